"""The experimental structures that training reads: folders of mmCIF and PDB files, or archives of arrays."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree

from parafold.archives import open_archive
from parafold.errors import InputError
from parafold.protein.alphabet import LETTERS, UNKNOWN, decode, encode_target
from parafold.protein.atoms import ATOM_COUNT, CA, IDEAL_ATOMS, C, N
from parafold.protein.template_structure import (
    MMCIF_SUFFIXES,
    PDB_SUFFIXES,
    TemplateChain,
    TemplateStructure,
    structure_suffix,
)

log = logging.getLogger(__name__)

_ARCHIVE_UNIT = 0.02  # Å
_LEAST_RESIDUES = 20
_LONGEST_PEPTIDE_BOND = 2.0  # Å
_CONTACT, _LEAST_CONTACTS = 8.0, 10  # Å between CAs, and how many such pairs make two chains a complex


def _dense_layout() -> tuple[Int[np.ndarray, "22 14"], Bool[np.ndarray, "22 14"]]:
    slots, exists = np.zeros((len(LETTERS), 14), np.int32), np.zeros((len(LETTERS), 14), bool)
    for token in range(UNKNOWN):
        own = [atom.slot for atom in IDEAL_ATOMS if atom.token == token]
        slots[token, : len(own)], exists[token, : len(own)] = own, True
    slots[UNKNOWN, :4], exists[UNKNOWN, :4] = slots[0, :4], True
    return slots, exists


# Where each of a residue's at most 14 atoms stands among the 37, and whether it has that many.
DENSE_SLOTS, DENSE_EXISTS = _dense_layout()


@dataclass(frozen=True, eq=False)
class Chain:
    """Observed residues only."""

    aatype: Int[np.ndarray, "residues"]
    residue_index: Int[np.ndarray, "residues"]  # steps by more than 1 at a break
    dense_positions: Float[np.ndarray, "residues 14 3"]
    dense_mask: Bool[np.ndarray, "residues 14"]

    @property
    def sequence(self) -> str:
        return decode(self.aatype)

    def atoms(self) -> tuple[Float[np.ndarray, "residues 37 3"], Bool[np.ndarray, "residues 37"]]:
        positions = np.zeros((len(self.aatype), ATOM_COUNT, 3), np.float32)
        mask = np.zeros(positions.shape[:2], bool)
        residue, atom = np.nonzero(self.dense_mask & DENSE_EXISTS[self.aatype])
        slot = DENSE_SLOTS[self.aatype[residue], atom]
        positions[residue, slot], mask[residue, slot] = self.dense_positions[residue, atom], True
        return positions, mask


@dataclass(frozen=True)
class Entry:
    """One chain, or two in contact. Entries of one cluster share their chance of being drawn."""

    chains: tuple[Chain, ...]
    cluster: str


def read_entries(paths: Sequence[Path]) -> list[Entry]:
    entries = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        found = list(_read_folder(path) if path.is_dir() else _read_archive(path))
        if not found:
            raise InputError(f"{path} has no mmCIF or PDB file with a chain of {_LEAST_RESIDUES} residues or more.")
        entries += found
    return entries


def _read_archive(path: Path) -> list[Entry]:
    entries = []
    try:
        with open_archive(path) as archive:
            arrays = dict(archive)
        positions = arrays["atom14"] * np.float32(_ARCHIVE_UNIT)
        columns = arrays["aatype"].astype(np.uint8), arrays["residue_index"], positions, arrays["atom14_mask"]
        chain_of = arrays.get("chain", np.zeros(len(positions)))
        if any(len(column) != arrays["offset"][-1] for column in columns) or positions.shape[1:] != (14, 3):
            raise ValueError("its arrays differ in length, or atom14 is not [residues, 14, 3]")
        for cluster, (start, stop) in zip(arrays["cluster"], itertools.pairwise(arrays["offset"]), strict=True):
            cuts = [start, *(start + 1 + np.flatnonzero(np.diff(chain_of[start:stop]))), stop]
            chains = tuple(Chain(*(column[a:b] for column in columns)) for a, b in itertools.pairwise(cuts))
            entries.append(Entry(chains, f"{path.name} {cluster}"))
    except KeyError as error:
        raise InputError(f"{path} is not an archive of structures: it lacks the array {error}.") from error
    except Exception as error:  # NumPy and zipfile raise almost anything for a damaged archive
        raise InputError(f"{path} is neither a folder nor an archive of structures ({error}).") from error
    return entries


def _read_folder(folder: Path) -> Iterator[Entry]:
    for path in sorted(folder.rglob("[!.]*")):
        if structure_suffix(path) not in MMCIF_SUFFIXES + PDB_SUFFIXES:
            continue
        try:
            structure = TemplateStructure(path)
            if structure.seems_cut_short:
                raise InputError(f"{path.name} is cut short")
            chains = [_observed(chain) for chain in structure.chains]
        except InputError as problem:
            log.warning("A structure was skipped: %s.", problem)
            continue
        chains = [chain for chain in chains if len(chain.aatype) >= _LEAST_RESIDUES]
        groups = [(chain,) for chain in chains] + [pair for pair in itertools.combinations(chains, 2) if _touch(*pair)]
        yield from (Entry(group, " ".join(sorted(chain.sequence for chain in group))) for group in groups)


def _observed(chain: TemplateChain) -> Chain:
    positions, mask = chain.atoms
    kept = np.flatnonzero(mask[:, : C + 1].all(-1))
    aatype = encode_target(chain.sequence)[kept]
    is_break = np.linalg.norm(positions[kept[1:], N] - positions[kept[:-1], C], axis=-1) > _LONGEST_PEPTIDE_BOND
    index = np.cumsum([0, *np.maximum(np.diff(kept), 1 + is_break)])[: len(kept)]
    dense = kept[:, None], DENSE_SLOTS[aatype]
    return Chain(aatype, index, positions[dense], mask[dense] & DENSE_EXISTS[aatype])


def _touch(first: Chain, second: Chain) -> bool:
    trees = [KDTree(chain.dense_positions[:, CA]) for chain in (first, second)]
    return bool(trees[0].count_neighbors(trees[1], _CONTACT) >= _LEAST_CONTACTS)
