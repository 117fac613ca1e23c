"""A predicted structure, and its PDB and mmCIF text."""

import string
import textwrap
from dataclasses import dataclass

import gemmi
import numpy as np
from jaxtyping import Float, Int

from parafold.protein.alphabet import RESIDUE_NAMES
from parafold.protein.atoms import ATOM_MASK, ATOM_NAMES
from parafold.protein.modelcif import modelcif_text

STRUCTURE_SUFFIXES = ("pdb", "cif")
# Å. Atoms clash when closer than the sum of these: van der Waals radii, less half of AlphaFold's 1.5 Å of tolerance.
CLASH_RADII = {element: radius - 0.75 for element, radius in {"C": 1.7, "N": 1.55, "O": 1.52, "S": 1.8}.items()}
_TITLE_REMARK = "REMARK 220 "
_CHAIN_LETTERS = string.ascii_uppercase + string.ascii_lowercase + string.digits
_PDB_COORDINATE_RANGE = (-999.999, 9999.999)  # Å; eight columns with three decimals
_PDB_MAX_RESIDUE_NUMBER = 9999


@dataclass(frozen=True)
class Structure:
    """Residues are in file order, and each chain's are consecutive. X has no atoms."""

    aatype: Int[np.ndarray, "residues"]
    residue_number: Int[np.ndarray, "residues"]  # from 1 in every chain
    chain_index: Int[np.ndarray, "residues"]  # from 0
    positions: Float[np.ndarray, "residues 37 3"]  # Å; NaN for an atom that a file lacks
    plddt: Float[np.ndarray, "residues"]

    @property
    def pdb_obstacle(self) -> str | None:
        """Why the PDB format's fixed columns cannot hold this structure, if they cannot."""
        low, high = _PDB_COORDINATE_RANGE
        if self.chain_index.max() >= len(_CHAIN_LETTERS):
            return f"more than {len(_CHAIN_LETTERS)} chains"
        if self.residue_number.max() > _PDB_MAX_RESIDUE_NUMBER:
            return f"residue numbers above {_PDB_MAX_RESIDUE_NUMBER}"
        if self.positions.min() < low or self.positions.max() > high:
            return "coordinates that are too large"
        return None


def chain_name(index: int) -> str:
    """A to Z, a to z, 0 to 9, and then two of those, and so on."""
    rest, last = divmod(index, len(_CHAIN_LETTERS))
    return (chain_name(rest - 1) if rest else "") + _CHAIN_LETTERS[last]


def structure_texts(structure: Structure, name: str, title: str) -> dict[str, str]:
    """The file's text by suffix: `cif` always, and `pdb` where that format can hold it. pLDDT is the B-factor."""
    model = _to_gemmi(structure, name)
    return {"cif": modelcif_text(model, title)} | ({} if structure.pdb_obstacle else {"pdb": pdb_text(model, title)})


def pdb_text(model: gemmi.Structure, title: str) -> str:
    model.raw_remarks = [_TITLE_REMARK + line for line in textwrap.wrap(title, 68)]
    return model.make_pdb_string(gemmi.PdbWriteOptions(cryst1_record=False))


def title_of(model: gemmi.Structure) -> str:
    """The title of a structure that was read from either format."""
    remarks = [line.removeprefix(_TITLE_REMARK).strip() for line in model.raw_remarks if line.startswith(_TITLE_REMARK)]
    return dict(model.info).get("_struct.title") or " ".join(remarks)


def _to_gemmi(structure: Structure, name: str) -> gemmi.Structure:
    result, model = gemmi.Structure(), gemmi.Model(1)
    result.name = name
    entities: dict[tuple[str, ...], list[str]] = {}
    for index in range(structure.chain_index.max() + 1):
        rows = np.flatnonzero(structure.chain_index == index)
        chain = gemmi.Chain(chain_name(index))
        for position, row in enumerate(rows.tolist(), start=1):
            if ATOM_MASK[structure.aatype[row]].any():
                chain.add_residue(_residue(structure, row, chain.name, position))
        model.add_chain(chain)
        entities.setdefault(tuple(RESIDUE_NAMES[token] for token in structure.aatype[rows]), []).append(chain.name)
    result.add_model(model)
    set_entities(result, entities)
    return result


def set_entities(model: gemmi.Structure, entities: dict[tuple[str, ...], list[str]]) -> None:
    """`entities` has the names of the chains for each distinct sequence of residue names."""
    model.entities.clear()
    for number, (sequence, chain_names) in enumerate(entities.items(), start=1):
        entity = gemmi.Entity(str(number))
        entity.entity_type, entity.polymer_type = gemmi.EntityType.Polymer, gemmi.PolymerType.PeptideL
        entity.full_sequence, entity.subchains = list(sequence), chain_names
        model.entities.append(entity)


def _residue(structure: Structure, row: int, chain: str, position: int) -> gemmi.Residue:
    residue = gemmi.Residue()
    residue.name = RESIDUE_NAMES[structure.aatype[row]]
    residue.seqid = gemmi.SeqId(int(structure.residue_number[row]), " ")
    residue.subchain, residue.label_seq = chain, position
    residue.entity_type, residue.het_flag = gemmi.EntityType.Polymer, "A"
    coordinates = structure.positions[row].astype(np.float64).round(3).tolist()
    atom = gemmi.Atom()
    atom.occ, atom.b_iso = 1.0, round(float(structure.plddt[row]), 2)
    for slot in np.flatnonzero(ATOM_MASK[structure.aatype[row]]).tolist():
        atom.name, atom.element = ATOM_NAMES[slot], gemmi.Element(ATOM_NAMES[slot][0])
        atom.pos = gemmi.Position(*coordinates[slot])
        residue.add_atom(atom)
    return residue
