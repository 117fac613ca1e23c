"""Imitates evolution on a chain, since most chains have few real relatives: mutations, drift and gaps."""

import numpy as np
from Bio.Align import substitution_matrices
from jaxtyping import Float, Int
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from parafold.protein.alphabet import RESIDUES, UNKNOWN
from parafold.protein.atoms import ATOM_MASK, CA, CB, O
from parafold.training.entries import DENSE_SLOTS, Chain

_NEIGHBOURHOOD = 12.0  # Å
_SLIPS = 0.4  # share of gaps beside which the alignment is out of register


def _substitution_table() -> Float[np.ndarray, "21 20"]:
    """Cumulative chances of what a residue mutates to, from BLOSUM62's half-bit scores."""
    blosum, letters = substitution_matrices.load("BLOSUM62"), RESIDUES + "X"
    odds = np.array([[(old != new) * 2 ** (blosum[old][new] / 2) for new in RESIDUES] for old in letters])
    return np.cumsum(odds / odds.sum(1, keepdims=True), axis=1)


_SUBSTITUTIONS = _substitution_table()


def exposure(chain: Chain) -> Float[np.ndarray, "residues"]:
    """How freely each residue changes, with a mean of 1: the fewer neighbours, the more."""
    alphas = chain.dense_positions[:, CA]
    freedom = 1 / (KDTree(alphas).query_ball_point(alphas, _NEIGHBOURHOOD, return_length=True) + 4.0) ** 1.5
    return freedom / freedom.mean()


def mutate(
    aatype: Int[np.ndarray, "residues"], rates: Float[np.ndarray, "residues"], rng: np.random.Generator
) -> Int[np.ndarray, "residues"]:
    drawn = (rng.random((len(aatype), 1)) > _SUBSTITUTIONS[aatype]).sum(-1).clip(max=UNKNOWN - 1)
    return np.where(rng.random(len(aatype)) < rates, drawn, aatype).astype(np.uint8)


def mock_homologue(
    chain: Chain, freedom: Float[np.ndarray, "residues"], rng: np.random.Generator
) -> tuple[Chain, Int[np.ndarray, "residues"]]:
    """A relative of the chain, and its residue for each of the chain's, or -1."""
    count, divergence = len(chain.aatype), rng.uniform(0.02, 0.72)
    places = np.arange(count)
    unrest = freedom * np.exp(0.5 * _smooth_noise(rng, (count,), 4.0))
    for centre in rng.choice(count, rng.binomial(1 + count // 35, divergence), p=_shares(unrest**2)):
        unrest += 3 * np.exp(-np.square((np.arange(count) - centre) / 3))
        places[centre : centre + rng.geometric(0.3) - 1] = -1
        if rng.random() < _SLIPS:
            beside = slice(max(centre - rng.integers(1, 7), 0), centre)
            places[beside] = np.where(places[beside] < 0, -1, (places[beside] + rng.integers(1, 4)).clip(max=count - 1))
    for end in (places, places[::-1]):
        end[: min(int(rng.exponential(7 * divergence)), count // 4)] = -1

    aatype = mutate(chain.aatype, divergence * np.sqrt(unrest / unrest.mean()), rng)
    # Mutated residues are cut back to C-beta, and a share of the others too, whose rotamer would have changed.
    is_cut = (aatype != chain.aatype) | (rng.random(count) < 0.3 * divergence)
    slots = DENSE_SLOTS[aatype]
    was_alike = slots == DENSE_SLOTS[chain.aatype]
    mask = chain.dense_mask & was_alike & ATOM_MASK[aatype[:, None], slots] & (~is_cut[:, None] | (slots <= max(CB, O)))
    drift = _drift(chain, (0.1 + 0.55 * divergence) * unrest, rng)
    return Chain(aatype, chain.residue_index, (chain.dense_positions + drift).astype(np.float32), mask), places


def _drift(chain: Chain, size: Float[np.ndarray, "residues"], rng: np.random.Generator) -> np.ndarray:
    """[residues, 14, 3] Å: noise that is smooth along the chain, on a bend of the whole fold."""
    along = sum(weight * _smooth_noise(rng, (len(size), 3), width) for weight, width in ((0.45, 1.2), (0.8, 5.0)))
    along = along * gaussian_filter1d(size, 1.5)[:, None]
    # N and C lie a third of the way to the neighbours' CAs, and move with them, which keeps the bonds whole.
    towards = np.array([-1 / 3, 0, 1 / 3, 1 / 3, *[0] * 10], np.float32)[:, None]
    waves = np.sin(chain.dense_positions @ rng.normal(0, 0.07, (3, 4)) + rng.uniform(0, 2 * np.pi, 4))
    bend = waves @ rng.normal(0, 0.6 * np.median(size), (4, 3))
    return along[:, None] + towards * np.gradient(along, axis=0)[:, None] + bend


def _smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], width: float) -> np.ndarray:
    """Of unit variance, correlated over `width` residues."""
    return gaussian_filter1d(rng.normal(size=shape), width, axis=0) * np.sqrt(2 * np.sqrt(np.pi) * width)


def _shares(weights: Float[np.ndarray, "n"]) -> Float[np.ndarray, "n"]:
    return weights / weights.sum()
