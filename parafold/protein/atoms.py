"""Which heavy atoms each residue type has, in the 37-slot layout, and which of them define its side-chain angles.

Tables are indexed by token and have rows for X and the gap, which own no atoms.
"""

import csv
from dataclasses import dataclass
from importlib import resources

import numpy as np
from jaxtyping import Bool, Int

from parafold.protein.alphabet import LETTERS, RESIDUE_NAMES

ATOM_NAMES = (
    "N", "CA", "C", "CB", "O", "CG", "CG1", "CG2", "OG", "OG1", "SG", "CD", "CD1", "CD2", "ND1", "ND2", "OD1", "OD2",
    "SD", "CE", "CE1", "CE2", "CE3", "NE", "NE1", "NE2", "OE1", "OE2", "CH2", "NH1", "NH2", "OH", "CZ", "CZ2", "CZ3",
    "NZ", "OXT",
)  # fmt: skip
ATOM_INDEX = {name: index for index, name in enumerate(ATOM_NAMES)}
ATOM_COUNT = len(ATOM_NAMES)
N, CA, C, CB, O = range(5)  # noqa: E741

RIGID_GROUPS = ("backbone", "omega", "phi", "psi", "chi1", "chi2", "chi3", "chi4")

# Chi k is the dihedral of four consecutive atoms of N, CA, CB and this path, starting at the k-th.
_SIDE_CHAIN_PATHS = {
    "ARG": "CG CD NE CZ", "ASN": "CG OD1", "ASP": "CG OD1", "CYS": "SG", "GLN": "CG CD OE1", "GLU": "CG CD OE1",
    "HIS": "CG ND1", "ILE": "CG1 CD1", "LEU": "CG CD1", "LYS": "CG CD CE NZ", "MET": "CG SD CE", "PHE": "CG CD1",
    "PRO": "CG CD", "SER": "OG", "THR": "OG1", "TRP": "CG CD1", "TYR": "CG CD1", "VAL": "CG1",
}  # fmt: skip
# A half turn about the last chi of these only swaps the names of equivalent atoms.
_SYMMETRIC_TIPS = ("ASP", "GLU", "PHE", "TYR")


@dataclass(frozen=True)
class IdealAtom:
    token: int
    slot: int  # of 37
    group: int  # index into RIGID_GROUPS
    position: tuple[float, float, float]  # Å, in the group's frame


def _read_ideal_atoms() -> tuple[IdealAtom, ...]:
    lines = resources.files(__package__).joinpath("ideal_atoms.tsv").read_text("utf-8").splitlines()
    return tuple(
        IdealAtom(
            RESIDUE_NAMES.index(row["residue"]),
            ATOM_INDEX[row["atom"]],
            RIGID_GROUPS.index(row["group"]),
            (float(row["x"]), float(row["y"]), float(row["z"])),
        )
        for row in csv.DictReader((line for line in lines if not line.startswith("#")), delimiter="\t")
    )


def _atom_mask() -> Bool[np.ndarray, "22 37"]:
    mask = np.zeros((len(LETTERS), ATOM_COUNT), bool)
    for atom in IDEAL_ATOMS:
        mask[atom.token, atom.slot] = True
    return mask


def _chi_tables() -> tuple[Int[np.ndarray, "22 4 4"], Bool[np.ndarray, "22 4"], Bool[np.ndarray, "22 4"]]:
    atoms = np.zeros((len(LETTERS), 4, 4), np.int32)
    exists, symmetric = np.zeros((2, len(LETTERS), 4), bool)
    for name, tail in _SIDE_CHAIN_PATHS.items():
        token = RESIDUE_NAMES.index(name)
        path = [N, CA, CB, *(ATOM_INDEX[atom] for atom in tail.split())]
        count = len(path) - 3
        atoms[token, :count] = [path[chi : chi + 4] for chi in range(count)]
        exists[token, :count] = True
        symmetric[token, count - 1] = name in _SYMMETRIC_TIPS
    return atoms, exists, symmetric


IDEAL_ATOMS = _read_ideal_atoms()
ATOM_MASK = _atom_mask()
CHI_ATOMS, CHI_EXISTS, CHI_IS_SYMMETRIC = _chi_tables()
