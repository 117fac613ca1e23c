"""The direction from each template residue to itself, as the official multimer code finds it.

It should be zero. The official code takes it as Rᵀp + Rᵀ(-p), whose halves XLA rounds differently on a CPU, and then
normalises what is left, so a residue of 1e-6 Å often becomes a feature of length 1. That moves atoms by about 0.02 Å,
more than the parity limit. So the same float32 operations are repeated here, each fused multiply-add where XLA has one.
It is NumPy on the host, which gives every device and compiler the same result.
"""

import numpy as np
from jaxtyping import Float32

from parafold.protein.atoms import CA, C, N

Vectors = Float32[np.ndarray, "3 residues"]


def _fused(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """a b + c. The product of two float32 numbers is exact in float64."""
    return (a.astype(np.float64) * b + c).astype(np.float32)


def _dot(a: Vectors, b: Vectors, rounded: int = 1) -> Float32[np.ndarray, "residues"]:
    """Of the first two products, one is rounded and the other is fused with their sum."""
    return _fused(a[2], b[2], _fused(a[1 - rounded], b[1 - rounded], a[rounded] * b[rounded]))


def _unit(vectors: Vectors) -> Vectors:
    return vectors / np.sqrt(np.maximum(_dot(vectors, vectors), np.float32(1e-12)))


def self_directions(positions: Float32[np.ndarray, "residues 37 3"]) -> Float32[np.ndarray, "residues 3"]:
    alpha = positions[:, CA].T
    x, towards_y = _unit(positions[:, C].T - alpha), positions[:, N].T - alpha
    overlaps = np.stack([_dot(towards_y, x, rounded) for rounded in (0, 1, 1)])  # computed anew for each coordinate
    y = _unit(_fused(-overlaps, x, towards_y))
    after, before = [1, 2, 0], [2, 0, 1]
    z = _fused(x[after], y[before], -x[before] * y[after])
    return _unit(np.stack([_dot(axis, alpha) - _dot(axis, alpha, rounded=0) for axis in (x, y, z)])).T
