"""How much to trust the interface of each pair of chains. docs/outputs.md defines the scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial.distance import cdist

from parafold.protein.alphabet import GLYCINE
from parafold.protein.atoms import ATOM_MASK, CA, CB
from parafold.protein.structure import Structure, chain_name
from parafold.scoring.clashes import ChainAtoms
from parafold.scoring.confidence import interface_tm

DEFAULT_PAE_CUTOFF = 10.0  # Å
_CONTACT_DISTANCE = 8.0  # Å
_LIS_CUTOFF = 12.0  # Å
_PDOCKQ2_SCALE = 10.0  # Å

Errors = Float[np.ndarray, "aligned scored"]  # the PAE block with one chain's residues as rows


@dataclass(frozen=True)
class Interface:
    chains: tuple[str, str]
    iptm: float | None  # needs the network's TM terms, which no PAE file holds
    iptm_from_pae: float
    ipsae: float
    pdockq: float
    pdockq2: float
    lis: float
    interface_pae: float | None  # Å; None without contacts
    contacts: int
    clashes: int
    pae_cutoff: float  # Å, of ipSAE
    directed: dict[str, tuple[float, float]]  # with the first chain as the PAE's rows, and with the second


def score_interfaces(
    structure: Structure,
    aligned_error: Float[np.ndarray, "residues residues"],
    pae_cutoff: float = DEFAULT_PAE_CUTOFF,
    chain_names: Sequence[str] | None = None,
    tm_term: Float[np.ndarray, "residues residues"] | None = None,
) -> list[Interface]:
    """Every pair of chains, in file order."""
    positions = np.where(ATOM_MASK[structure.aatype, :, None], structure.positions, np.nan)
    centres = np.where((structure.aatype == GLYCINE)[:, None], positions[:, CA], positions[:, CB])
    rows = [np.flatnonzero(structure.chain_index == chain) for chain in range(structure.chain_index.max() + 1)]
    names = chain_names or [chain_name(chain) for chain in range(len(rows))]
    atoms = [ChainAtoms(positions[own]) for own in rows]

    def score_pair(a: int, b: int) -> Interface:
        both = np.concatenate([rows[a], rows[b]])
        errors = aligned_error[np.ix_(rows[a], rows[b])], aligned_error[np.ix_(rows[b], rows[a])]
        contacts = cdist(centres[rows[a]], centres[rows[b]]) <= _CONTACT_DISTANCE
        count = int(contacts.sum())
        touching = both[np.concatenate([contacts.any(1), contacts.any(0)])]
        plddt = float(structure.plddt[touching].mean(dtype=np.float64)) if count else 0.0
        directed = {
            "ipsae": (_ipsae(errors[0], pae_cutoff), _ipsae(errors[1], pae_cutoff)),
            "pdockq2": (_pdockq2(errors[0], contacts, plddt), _pdockq2(errors[1], contacts.T, plddt)),
            "lis": (_lis(errors[0]), _lis(errors[1])),
        }
        return Interface(
            chains=(names[a], names[b]),
            iptm=None if tm_term is None else interface_tm(tm_term[np.ix_(both, both)], structure.chain_index[both]),
            iptm_from_pae=max(float(_tm(block, _tm_scale(len(both))).mean(1).max()) for block in errors),
            ipsae=max(directed["ipsae"]),
            pdockq=_pdockq(count, plddt),
            pdockq2=max(directed["pdockq2"]),
            lis=sum(directed["lis"]) / 2,
            interface_pae=float((errors[0] + errors[1].T)[contacts].mean() / 2) if count else None,
            contacts=count,
            clashes=atoms[a].count_clashes(atoms[b]),
            pae_cutoff=pae_cutoff,
            directed=directed,
        )

    return [score_pair(a, b) for a, b in combinations(range(len(rows)), 2)]


def _tm(error: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    return 1 / (1 + (error / scale) ** 2)


def _tm_scale(residues: np.ndarray | int) -> np.ndarray:
    """The TM-score's d0 in Å, at least 1."""
    return np.maximum(1.0, 1.24 * np.cbrt(np.maximum(residues, 26) - 15) - 1.8)


def _ipsae(errors: Errors, cutoff: float) -> float:
    kept = errors < cutoff
    partners = kept.sum(1)
    return float(((_tm(errors, _tm_scale(partners)[:, None]) * kept).sum(1) / np.maximum(partners, 1)).max())


def _pdockq(contacts: int, plddt: float) -> float:
    return 0.018 + 0.724 / (1 + math.exp(-0.052 * (plddt * math.log10(contacts) - 152.611))) if contacts else 0.0


def _pdockq2(errors: Errors, contacts: Bool[np.ndarray, "aligned scored"], plddt: float) -> float:
    """IPSAE's variant: contacts between C-beta atoms, and the pLDDT of both chains' residues in contact."""
    if not contacts.any():
        return 0.0
    return 0.005 + 1.31 / (1 + math.exp(-0.075 * (plddt * _tm(errors[contacts], _PDOCKQ2_SCALE).mean() - 84.733)))


def _lis(errors: Errors) -> float:
    kept = errors[errors < _LIS_CUTOFF]
    return float(1 - kept.mean() / _LIS_CUTOFF) if kept.size else 0.0
