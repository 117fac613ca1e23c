"""How close a prediction is to a known structure. Row i of both arrays is the same residue's C-alpha, in Å."""

import numpy as np
from jaxtyping import Bool, Float

_SHORTEST_SEED = 4
_MOST_SEEDS_PER_LENGTH = 128
_MOST_ROUNDS = 20
_LDDT_RADIUS = 15.0  # Å
_LDDT_TOLERANCES = (0.5, 1.0, 2.0, 4.0)  # Å

Coordinates = Float[np.ndarray, "residues 3"]


def tm_score(predicted: Coordinates, true: Coordinates, length: int | None = None) -> float:
    """TM-score (Zhang and Skolnick, 2004), normalised by `length`, which is by default the number of rows.

    Fragments of every scale seed a superposition, which is refitted on the residues that it brings close.
    """
    predicted, true = _checked(predicted, true)
    length = len(true) if length is None else length
    if length < len(true):
        raise ValueError(f"The normalising length {length} is less than the {len(true)} matched residues.")
    scale = max(1.24 * np.cbrt(length - 15) - 1.8, 0.5)
    reach = np.clip(scale, 4.5, 8.0)
    fitted, best = _seed_fragments(len(true)), 0.0
    for round_ in range(_MOST_ROUNDS):
        distances = _distances_after_fit(predicted, true, fitted)
        best = max(best, (1 / (1 + (distances / scale) ** 2)).sum(1).max())
        third_closest = np.sort(distances)[:, :3][:, -1:]  # a fit needs three points
        close = distances <= np.maximum(reach + (1 if round_ else -1), third_closest)
        unsettled = (close != fitted).any(1) | (round_ == 0)
        if not unsettled.any():
            break
        fitted = np.unique(close[unsettled], axis=0)
    return float(best / length)


def lddt(predicted: Coordinates, true: Coordinates) -> Float[np.ndarray, "residues"]:
    """C-alpha lDDT (Mariani et al., 2013) from 0 to 1. A residue with no true neighbour has nothing wrong: 1."""
    predicted, true = _checked(predicted, true)
    true_distances = np.linalg.norm(true[:, None] - true, axis=-1)
    errors = np.abs(np.linalg.norm(predicted[:, None] - predicted, axis=-1) - true_distances)
    neighbours = (true_distances < _LDDT_RADIUS) & ~np.eye(len(true), dtype=bool)
    kept = np.mean([(neighbours & (errors < tolerance)).sum(1) for tolerance in _LDDT_TOLERANCES], axis=0)
    return np.divide(kept, neighbours.sum(1), out=np.ones(len(true)), where=neighbours.any(1))


def _checked(predicted: Coordinates, true: Coordinates) -> tuple[Coordinates, Coordinates]:
    predicted, true = np.asarray(predicted, np.float64), np.asarray(true, np.float64)
    if predicted.shape != true.shape or true.shape[1:] != (3,) or not len(true):
        raise ValueError(f"Expected two arrays of shape [residues, 3], not {predicted.shape} and {true.shape}.")
    if not (np.isfinite(predicted).all() and np.isfinite(true).all()):
        raise ValueError("Coordinates must be finite. Leave out the residues that either structure lacks.")
    return predicted, true


def _seed_fragments(count: int) -> Bool[np.ndarray, "seeds residues"]:
    """Windows of the whole chain, half of it, a quarter, and so on."""
    sizes = {max(count >> halvings, min(count, _SHORTEST_SEED)) for halvings in range(count.bit_length())}
    rows, windows = np.arange(count), []
    for size in sorted(sizes):
        places = count - size + 1
        starts = np.linspace(0, places - 1, min(places, _MOST_SEEDS_PER_LENGTH)).round()[:, None]
        windows.append((starts <= rows) & (rows < starts + size))
    return np.concatenate(windows)


def _distances_after_fit(
    moving: Coordinates, fixed: Coordinates, fitted: Bool[np.ndarray, "seeds residues"]
) -> Float[np.ndarray, "seeds residues"]:
    """Kabsch's least-squares superposition on each row's residues, without reflection."""
    weights = fitted / fitted.sum(1, keepdims=True)
    moved, target = moving - (weights @ moving)[:, None], fixed - (weights @ fixed)[:, None]
    left, _, right = np.linalg.svd((weights[..., None] * moved).swapaxes(1, 2) @ target)
    left[..., -1] *= np.sign(np.linalg.det(left @ right))[:, None]
    return np.linalg.norm(moved @ (left @ right) - target, axis=-1)
