"""The proteins of known structure. SOURCES.md says where they come from."""

from dataclasses import dataclass
from pathlib import Path

from parafold.presets import Family

DATABASES = Path(__file__).parents[1] / "example" / "databases"  # they hold homologues of every case
_PROTEINS = Path(__file__).parent / "proteins"


@dataclass(frozen=True)
class Case:
    name: str
    family: Family

    @property
    def fasta(self) -> Path:
        return _PROTEINS / f"{self.name}.fasta"

    @property
    def structure(self) -> Path:
        """The experimental C-alpha atoms, one for every residue of the sequence."""
        return _PROTEINS / f"{self.name}.pdb"


CASES = (Case("horse_cytochrome_c", "monomer"), Case("bovine_trypsin", "monomer"), Case("human_hemoglobin", "multimer"))
