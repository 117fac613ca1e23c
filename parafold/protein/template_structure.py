"""The protein chains of an mmCIF or PDB file, as templates need them: whole sequences, and atoms by residue."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import cycle, takewhile
from pathlib import Path
from string import ascii_letters

import gemmi
import numpy as np
from Bio.Data.PDBData import protein_letters_3to1_extended
from jaxtyping import Bool, Float32

from parafold.errors import InputError
from parafold.protein.atoms import ATOM_COUNT, ATOM_INDEX
from parafold.protein.text_files import read_lines, uncompressed_name

MMCIF_SUFFIXES = (".cif", ".mmcif")
PDB_SUFFIXES = (".pdb", ".ent")

_RELEASE_DATE_TAGS = (
    "_pdbx_audit_revision_history.revision_date",
    "_database_PDB_rev.date",
)  # today's, and before 2017
_MMCIF_START = re.compile(r"(?:\s|#.*)*+data_", re.IGNORECASE)
# Amber's and CHARMM's names for protonation states, where the PDB does not give the name another meaning.
_FORCE_FIELD_LETTERS = {"HID": "H", "HIE": "H", "HSD": "H", "HSP": "H", "CYX": "C", "ASH": "D", "GLH": "E"}
_PEPTIDES = (gemmi.PolymerType.PeptideL, gemmi.PolymerType.PeptideD)
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_LONGEST_CA_STEP = 4.5  # Å between bonded residues
_LONGEST_UNLISTED_GAP = 100  # a longer jump in numbering is an author's offset
_CD, _NH1, _NH2 = (ATOM_INDEX[name] for name in ("CD", "NH1", "NH2"))


@dataclass(frozen=True, eq=False)
class TemplateChain:
    name: str  # the author's
    sequence: str  # with the residues that were not observed
    residues: dict[int, gemmi.Residue]  # the observed ones, by place in the sequence
    owner: gemmi.Structure  # the residues point into its memory

    @cached_property
    def atoms(self) -> tuple[Float32[np.ndarray, "residues 37 3"], Bool[np.ndarray, "residues 37"]]:
        """Positions and mask. Of alternate locations, the first of the most occupied is taken."""
        positions = np.zeros((len(self.sequence), ATOM_COUNT, 3), np.float32)
        mask = np.zeros((len(self.sequence), ATOM_COUNT), bool)
        for place, residue in self.residues.items():
            here, present = positions[place], mask[place]
            for atom in sorted(residue, key=lambda atom: -atom.occ):
                slot = ATOM_INDEX.get("SD" if (residue.name, atom.name) == ("MSE", "SE") else atom.name)
                if slot is not None and not present[slot] and np.isfinite(xyz := atom.pos.tolist()).all():
                    here[slot], present[slot] = xyz, True
            if residue.name == "ARG" and present[[_CD, _NH1, _NH2]].all():
                first, second = np.linalg.norm(here[[_NH1, _NH2]] - here[_CD], axis=1)
                if first > second:  # NH1 is by convention the one nearer CD
                    here[[_NH1, _NH2]] = here[[_NH2, _NH1]]
        return positions, mask


class TemplateStructure:
    """The first model of a file, which may be compressed. Reading and `chains` raise `InputError`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._block: gemmi.cif.Block | None = None
        self.seems_cut_short = False
        with self._reading():
            if not path.stat().st_size:
                raise ValueError("it is empty")
            self._text = "".join(line + "\n" for _, line in read_lines(path))
            if not _MMCIF_START.match(self._text):
                if "\nATOM " not in "\n" + self._text:
                    raise ValueError("it is neither mmCIF nor a PDB file with atoms")
                self.release_date = _pdb_release_date(self._text)
            else:
                self._block = gemmi.cif.read_string(self._text)[0]
                self.release_date = _mmcif_release_date(self._block)
                # The wwPDB closes every category with a `#` line, so even a cut between two rows shows.
                if self.release_date or self._block.find_values("_database_2.database_id"):
                    self.seems_cut_short = self._text.count("\n#") > 5 and not self._text.rstrip().endswith("#")

    @cached_property
    def chains(self) -> tuple[TemplateChain, ...]:
        with self._reading():
            if self._block is None:
                structure = gemmi.read_pdb_string("\n".join(_with_named_chains(self._text.splitlines())))
            else:
                structure = gemmi.make_structure_from_block(self._block)
            chains = tuple(_protein_chains(structure)) if len(structure) else ()
            if not chains:
                raise ValueError("it has no protein chain with atoms")
            return chains

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            raise InputError(f"{self.path.name} is missing") from error
        except (OSError, InputError, ValueError, RuntimeError, IndexError) as error:
            cause = getattr(error, "strerror", None) or " ".join(str(error).split()).rstrip(".")
            raise InputError(f"{self.path.name} cannot be read: {cause}") from error


def structure_suffix(path: Path) -> str:
    return uncompressed_name(path).suffix.lower()


def _with_named_chains(lines: list[str]) -> Iterator[str]:
    """The first model of a PDB file as simulation programs write it, in a form that gemmi reads whole.

    A blank chain gets a name. After a TER, rising numbers continue the chain, and others start a new one.
    """
    used = {line[21:22] for line in lines if line.startswith(("ATOM", "HETATM"))}
    unused = (name for name in cycle(ascii_letters) if name not in used or used.issuperset(ascii_letters))
    names = {" ": next(unused)}
    last, ter = "", ""  # the latest ATOM line, and a TER that waits for the next one
    for line in takewhile(lambda line: not line.startswith("ENDMDL"), lines):
        if line.startswith("TER"):
            ter = "TER"
            continue
        if line.startswith("ATOM") and len(line) > 26:
            if ter and line[21] == last[21:22] and _letter(line[17:20]) != "X":
                if line[22:27] >= last[22:27]:  # right-aligned, so the text sorts as the number does
                    ter = ""
                else:
                    names[line[21]] = next(unused)
            last = line
        if ter:
            yield ter
            ter = ""
        column = 21 if line.startswith(("ATOM", "HETATM")) else 11 if line.startswith("SEQRES") else len(line)
        name = line[column : column + 1]
        yield line[:column] + names.get(name, name) + line[column + 1 :]
    yield ter
    yield ""


def _mmcif_release_date(block: gemmi.cif.Block) -> date | None:
    for tag in _RELEASE_DATE_TAGS:
        if dates := [text for value in block.find_values(tag) if (text := gemmi.cif.as_string(value))]:
            return date.fromisoformat(min(dates))
    return None


def _pdb_release_date(text: str) -> date | None:
    """From revision 1, as in `REVDAT   1   14-OCT-98`. The archive began in 1971."""
    _, found, rest = text.partition("REVDAT   1   ")
    if not (found and rest[:2].isdecimal() and rest[3:6] in _MONTHS and rest[7:9].isdecimal()):
        return None
    year = int(rest[7:9])
    return date(year + (1900 if year > 70 else 2000), _MONTHS.index(rest[3:6]) + 1, int(rest[:2]))


def _protein_chains(structure: gemmi.Structure) -> Iterator[TemplateChain]:
    """By entity, the order in which AlphaFold looks through them."""
    structure.setup_entities()
    structure.assign_label_seq_id(force=False)
    polymers = {
        span.subchain_id(): (chain.name, span) for chain in structure[0] for span in chain.subchains() if len(span)
    }
    for entity in structure.entities:
        if entity.entity_type != gemmi.EntityType.Polymer or entity.polymer_type not in _PEPTIDES:
            continue
        # A place may list several residue types; the sequence databases take the first.
        listed = [gemmi.Entity.first_mon(item) for item in entity.full_sequence]
        for name, span in (polymers[subchain] for subchain in entity.subchains if subchain in polymers):
            if listed and all(1 <= (residue.label_seq or 0) <= len(listed) for residue in span):
                names, residues = listed, _listed_residues(span, listed)
            else:
                residues = _unlisted_residues(span)
                names = [residues[place].name if place in residues else "UNK" for place in range(max(residues) + 1)]
            yield TemplateChain(name, "".join(map(_letter, names)), residues, structure)


def _listed_residues(span: gemmi.ResidueSpan, names: list[str]) -> dict[int, gemmi.Residue]:
    residues: dict[int, gemmi.Residue] = {}
    for residue in span:
        place = (residue.label_seq or 0) - 1
        if place not in residues or residue.name == names[place]:
            residues[place] = residue
    return residues


def _unlisted_residues(span: gemmi.ResidueSpan) -> dict[int, gemmi.Residue]:
    """Where the file lists no sequence, the author's numbers tell how many residues a break in the chain lacks."""
    residues: dict[int, gemmi.Residue] = {}
    place = -1
    for residue in span.first_conformer():
        step = 1
        if before := residues.get(place):
            jump = (residue.seqid.num or 0) - (before.seqid.num or 0)
            first, second = before.get_ca(), residue.get_ca()
            if 1 < jump <= _LONGEST_UNLISTED_GAP and first and second and first.pos.dist(second.pos) > _LONGEST_CA_STEP:
                step = jump
        place += step
        residues[place] = residue
    return residues


def _letter(residue_name: str) -> str:
    """A modified residue counts as its parent."""
    letter = _FORCE_FIELD_LETTERS.get(residue_name) or protein_letters_3to1_extended.get(residue_name, "X")
    return letter if len(letter) == 1 else "X"
