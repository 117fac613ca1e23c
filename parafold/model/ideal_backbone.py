"""Backbones of ideal geometry (Engh and Huber, 1991), in NumPy."""

import functools

import numpy as np
from jaxtyping import Float

from parafold.protein.alphabet import RESIDUES
from parafold.protein.atoms import CA, CB, IDEAL_ATOMS, C, N

PEPTIDE_BOND = 1.33  # Å
_ANGLE_AT_C, _ANGLE_AT_N = 116.6, 121.4  # degrees
_ALANINE = {atom.slot: atom.position for atom in IDEAL_ATOMS if atom.token == RESIDUES.index("A")}
BACKBONE = np.array([_ALANINE[slot] for slot in (N, CA, C, CB)], np.float32)  # in the residue's own frame

Transforms = Float[np.ndarray, "... 4 4"]  # homogeneous, from a residue's frame


def frames_of(atoms: Float[np.ndarray, "... atoms 3"]) -> Transforms:
    """The frames of residues with these N, CA and C. Degenerate input gives zero axes."""
    x = _unit(atoms[..., C, :] - atoms[..., CA, :])
    z = _unit(np.cross(x, atoms[..., N, :] - atoms[..., CA, :]))
    frames = np.zeros((*x.shape[:-1], 4, 4))
    frames[..., :3, :], frames[..., 3, 3] = np.stack([x, np.cross(z, x), z, atoms[..., CA, :]], -1), 1
    return frames


def atoms_of(frames: Transforms) -> Float[np.ndarray, "... 4 3"]:
    """N, CA, C and CB."""
    return BACKBONE @ frames[..., :3, :3].swapaxes(-1, -2) + frames[..., None, :3, 3]


def regular_chain(phi: float, psi: float, count: int) -> Transforms:
    """The `count` residues after one at the origin, or before it if negative, in the order of the sequence."""
    step = _next_residue(phi, psi) if count > 0 else np.linalg.inv(_next_residue(phi, psi))
    powers = step[None]
    while len(powers) < abs(count):
        powers = np.concatenate([powers, powers[-1] @ powers])
    return powers[:count] if count > 0 else powers[:-count][::-1]


@functools.cache
def _next_residue(phi: float, psi: float) -> Transforms:
    to_n, to_c = BACKBONE[N].astype(float), BACKBONE[C].astype(float)
    angle_at_ca = np.degrees(np.arccos(_unit(to_n) @ _unit(to_c)))
    chain = [to_n, np.zeros(3), to_c]
    for length, angle, torsion in (
        (PEPTIDE_BOND, _ANGLE_AT_C, psi),
        (np.linalg.norm(to_n), _ANGLE_AT_N, 180.0),
        (np.linalg.norm(to_c), angle_at_ca, phi),
    ):
        along = _unit(chain[-1] - chain[-2])
        normal = _unit(np.cross(chain[-2] - chain[-3], along))
        bend, twist = np.radians([angle, torsion])
        sideways = np.cos(twist) * np.cross(normal, along) + np.sin(twist) * normal
        chain.append(chain[-1] + length * (np.sin(bend) * sideways - np.cos(bend) * along))
    return frames_of(np.stack(chain[3:]))


def _unit(vectors: Float[np.ndarray, "... 3"]) -> Float[np.ndarray, "... 3"]:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
