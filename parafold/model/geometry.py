"""Rigid frames and the distance and angle features built on them.

Rotations are applied element by element, not as matrix products, so that no GPU lowers their precision.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from parafold.protein.alphabet import GLYCINE
from parafold.protein.atoms import CA, CB, C, N

_FIRST_BIN, _BIN_WIDTH, _LAST_EDGE_SQUARED = 3.25, 1.25, 1e8  # Å, Å, Å²
_IDENTITY = np.eye(3, dtype=np.float32)
_CROSS_PRODUCT = np.cross(_IDENTITY[:, None], _IDENTITY).swapaxes(1, 2)  # [k] is the matrix of v -> axis k x v


class Frames(NamedTuple):
    """Maps local to global coordinates. The rotation's columns are the local axes."""

    rotation: Float[Array, "*batch 3 3"]
    translation: Float[Array, "*batch 3"]

    @classmethod
    def identity(cls, count: int) -> "Frames":
        return cls(jnp.broadcast_to(jnp.eye(3), (count, 3, 3)), jnp.zeros((count, 3)))

    @classmethod
    def from_axes(cls, x_axis: Array, towards_y: Array, origin: Array) -> "Frames":
        """Gram-Schmidt (Algorithm 21). Degenerate input gives zero axes, not NaN."""
        x = unit(x_axis)
        y = unit(towards_y - x * (towards_y * x).sum(-1, keepdims=True))
        x, y = jax.lax.optimization_barrier((x, y))  # as in `compose`
        return cls(jnp.stack([x, y, jnp.cross(x, y)], axis=-1), origin)

    @classmethod
    def from_backbone(cls, atoms: Float[Array, "*batch atoms 3"]) -> "Frames":
        alpha = atoms[..., CA, :]
        return cls.from_axes(atoms[..., C, :] - alpha, atoms[..., N, :] - alpha, alpha)

    def scaled(self, factor: float) -> "Frames":
        return Frames(self.rotation, self.translation * factor)

    def to_global(self, points: Float[Array, "*batch 3"]) -> Float[Array, "*batch 3"]:
        return (self.rotation * points[..., None, :]).sum(-1) + self.translation

    def to_local(self, points: Float[Array, "*batch 3"]) -> Float[Array, "*batch 3"]:
        return (self.rotation * (points - self.translation)[..., :, None]).sum(-2)

    def compose(self, inner: "Frames") -> "Frames":
        """`inner`, which is given in this frame, in global coordinates."""
        rotation = (self.rotation[..., :, :, None] * inner.rotation[..., None, :, :]).sum(-2)
        # Fused into one expression, a chain of compositions takes XLA a minute to compile.
        return jax.lax.optimization_barrier(Frames(rotation, self.to_global(inner.translation)))

    def select(self, *index: object) -> "Frames":
        """Index the batch axes."""
        return Frames(self.rotation[index], self.translation[index])


def unit(vectors: Float[Array, "... n"]) -> Float[Array, "... n"]:
    return vectors / jnp.sqrt(jnp.square(vectors).sum(-1, keepdims=True) + 1e-8)


def rotation_from_quaternion_vector(vector: Float[Array, "... 3"]) -> Float[Array, "... 3 3"]:
    """The rotation of the normalised quaternion (1, b, c, d) (Algorithm 23), by the Euler-Rodrigues formula."""
    squared = jnp.square(vector).sum(-1)[..., None, None]
    cross = (vector[..., None, None] * _CROSS_PRODUCT).sum(-3)
    return ((1 - squared) * _IDENTITY + 2 * (vector[..., :, None] * vector[..., None, :] + cross)) / (1 + squared)


def rotation_about_x(sin_cos: Float[Array, "... 2"]) -> Float[Array, "... 3 3"]:
    sin, cos = sin_cos[..., 0, None, None], sin_cos[..., 1, None, None]
    return np.diag(_IDENTITY[0]) + cos * np.diag(1 - _IDENTITY[0]) + sin * _CROSS_PRODUCT[0]


def dihedral(points: Float[Array, "... 4 3"]) -> Float[Array, "... 2"]:
    """Sine and cosine of the torsion angle of four points, with IUPAC's sign."""
    a, b, c, d = jnp.moveaxis(points, -2, 0)
    local = Frames.from_axes(c - b, a - c, c).to_local(d)
    return unit(jnp.stack([local[..., 2], local[..., 1]], -1))


def pseudo_beta(aatype: Int[Array, "residues"], atoms: Array) -> Array:
    """The CB entry of a `[residues, 37, ...]` array, or the CA entry for glycine."""
    is_glycine = (aatype == GLYCINE).reshape(-1, *[1] * (atoms.ndim - 2))
    return jnp.where(is_glycine, atoms[:, CA], atoms[:, CB])


def squared_distances(points: Float[Array, "residues 3"]) -> Float[Array, "residues residues"]:
    return jnp.square(points[:, None] - points[None, :]).sum(-1)


def distance_bins(points: Float[Array, "residues 3"], bins: int) -> Bool[Array, "residues residues bins"]:
    """One-hot distances. Those under the first edge, the diagonal included, are in no bin."""
    lower = np.square(_FIRST_BIN + _BIN_WIDTH * np.arange(bins, dtype=np.float32))
    upper = np.append(lower[1:], np.float32(_LAST_EDGE_SQUARED))
    squared = squared_distances(points)[..., None]
    return (squared > lower) & (squared < upper)
