"""Predicts torsion angles and places every heavy atom by them (Algorithms 20 and 24)."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from parafold.model.base import Module
from parafold.model.geometry import Frames, rotation_about_x
from parafold.model.parameters import apply_dense
from parafold.protein.atoms import ATOM_MASK, CA, CB, CHI_ATOMS, CHI_EXISTS, IDEAL_ATOMS, RIGID_GROUPS, C, N

_TORSIONS = len(RIGID_GROUPS) - 1  # the backbone group has none
_PSI, _CHI1 = RIGID_GROUPS.index("psi"), RIGID_GROUPS.index("chi1")


class TorsionAngles(Module):
    def __call__(self, single: Array, initial_single: Array) -> Float[Array, "residues 7 2"]:
        """Sine and cosine of omega, phi, psi and four chis, not yet normalised."""
        width = self.sizes.side_chain
        hidden = apply_dense("current", jax.nn.relu(single), width)
        hidden += apply_dense("initial", jax.nn.relu(initial_single), width)
        for block in ("first", "second"):
            inner = apply_dense(f"{block}_inner", jax.nn.relu(hidden), width, "relu")
            hidden += apply_dense(f"{block}_outer", jax.nn.relu(inner), width, "output")
        return apply_dense("angles", jax.nn.relu(hidden), 2 * _TORSIONS).reshape(-1, _TORSIONS, 2)


class _IdealResidues(NamedTuple):
    atom_group: Int[np.ndarray, "22 37"]
    atom_position: Float[np.ndarray, "22 37 3"]  # in the frame of the atom's group
    group_rotation: Float[np.ndarray, "22 8 3 3"]  # at a torsion of zero, in the frame of the group's parent
    group_origin: Float[np.ndarray, "22 8 3"]


@functools.cache
def _ideal_residues() -> _IdealResidues:
    group, position = np.zeros(ATOM_MASK.shape, np.int32), np.zeros((*ATOM_MASK.shape, 3))
    for atom in IDEAL_ATOMS:
        group[atom.token, atom.slot], position[atom.token, atom.slot] = atom.group, atom.position
    rotation = np.tile(np.eye(3), (len(position), len(RIGID_GROUPS), 1, 1))
    origin = np.zeros(rotation.shape[:-1])
    for token in np.flatnonzero(ATOM_MASK.any(-1)):
        at = position[token]
        axes = {_PSI: (at[C] - at[CA], at[CA] - at[N], at[C])}  # x axis, a vector towards y, origin
        if CHI_EXISTS[token, 0]:
            axes[_CHI1] = (at[CB] - at[CA], at[N] - at[CA], at[CB])
        for chi in np.flatnonzero(CHI_EXISTS[token])[1:]:
            pivot = at[CHI_ATOMS[token, chi, 2]]
            axes[_CHI1 + int(chi)] = (pivot, np.array([-1.0, 0, 0]), pivot)
        for index, (along_x, towards_y, pivot) in axes.items():
            origin[token, index] = pivot
            x, z = (vector / np.linalg.norm(vector) for vector in (along_x, np.cross(along_x, towards_y)))
            rotation[token, index] = np.stack([x, np.cross(z, x), z], axis=-1)
    return _IdealResidues(group, *(array.astype(np.float32) for array in (position, rotation, origin)))


def place_atoms(
    aatype: Int[Array, "residues"], backbone: Frames, torsions: Float[Array, "residues 7 2"]
) -> Float[Array, "residues 37 3"]:
    """Atom positions from backbone frames in Å. Atoms that a residue lacks are at the origin."""
    atom_group, atom_position, rotation, origin = (jnp.asarray(table)[aatype] for table in _ideal_residues())
    torsions /= jnp.sqrt(jnp.maximum(jnp.square(torsions).sum(-1, keepdims=True), 1e-12))
    turns = Frames(rotation_about_x(torsions), jnp.zeros((*torsions.shape[:2], 3)))
    local = Frames(rotation[:, 1:], origin[:, 1:]).compose(turns)
    groups = [backbone]
    for index in range(1, len(RIGID_GROUPS)):
        parent = groups[-1] if index > _CHI1 else backbone
        groups.append(parent.compose(local.select(slice(None), index - 1)))
    stacked = Frames(*(jnp.stack(parts, axis=1) for parts in zip(*groups, strict=True)))
    atom_frames = stacked.select(jnp.arange(len(aatype))[:, None], atom_group)
    return atom_frames.to_global(atom_position) * jnp.asarray(ATOM_MASK)[aatype][..., None]
