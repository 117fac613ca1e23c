"""The last layer of a refining network: it moves whole residues until their peptide bonds have ideal geometry."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from parafold.model.geometry import Frames, rotation_from_quaternion_vector
from parafold.model.ideal_backbone import BACKBONE, PEPTIDE_BOND
from parafold.model.types import Residues
from parafold.protein.alphabet import RESIDUES
from parafold.protein.atoms import CA, C, N

# Four distances across a bond fix its length, its two angles and omega: C-N, CA-N, C-CA and CA-CA.
_BEFORE, _AFTER = BACKBONE[[C, CA, C, CA]], BACKBONE[[N, N, CA, CA]]
_TRANS = np.array([PEPTIDE_BOND, 2.425, 2.435, 3.80], np.float32)  # Å
_CIS = np.array([PEPTIDE_BOND, 2.46, 2.48, 2.95], np.float32)
_STIFFNESS = np.array([2.0, 0.7, 0.7, 0.3], np.float32)
_STEPS, _STEP_SIZE, _MOMENTUM = 60, 0.1, 0.75
_INERTIA = 1.5  # Å², against turning
_LARGEST_STRAIN = 1.0  # Å; a wide gap closes at a steady pace


def peptide_strain(frames: Frames, residues: Residues) -> tuple[Float[Array, "bonds 4"], Float[Array, "bonds 4 3"]]:
    """How much too long each bond's four distances are, in Å, and their directions. Zero where there is no bond."""
    before, after = frames.select(slice(-1), None), frames.select(slice(1, None), None)
    vectors = after.to_global(jnp.asarray(_AFTER)) - before.to_global(jnp.asarray(_BEFORE))
    distances = jnp.sqrt(jnp.square(vectors).sum(-1) + 1e-8)
    is_cis = (residues.aatype[1:] == RESIDUES.index("P")) & (distances[:, -1] < (_CIS[-1] + _TRANS[-1]) / 2)
    strain = (distances - jnp.where(is_cis[:, None], _CIS, _TRANS)) * residues.bonded[:, None]
    return strain, vectors / distances[..., None]


def close_peptide_bonds(frames: Frames, residues: Residues) -> Frames:
    """Gradient descent with momentum on springs between rigid residues. Gradients pass as if nothing had moved."""

    def step(state: tuple[Frames, Array], _: None) -> tuple[tuple[Frames, Array], None]:
        frames, velocity = state
        strain, directions = peptide_strain(frames, residues)
        pull = (_STIFFNESS * jnp.clip(strain, -_LARGEST_STRAIN, _LARGEST_STRAIN))[..., None] * directions
        forces = jnp.concatenate([jnp.pad(pull, ((0, 1), (0, 0), (0, 0))), jnp.pad(-pull, ((1, 0), (0, 0), (0, 0)))], 1)
        local_forces = Frames(frames.rotation[:, None], jnp.zeros(3)).to_local(forces)
        torque = jnp.cross(np.concatenate([_BEFORE, _AFTER]), local_forces).sum(1)
        velocity = _MOMENTUM * velocity + _STEP_SIZE * jnp.stack([forces.sum(1), torque / _INERTIA])
        turned = frames.compose(Frames(rotation_from_quaternion_vector(velocity[1] / 2), jnp.zeros(3)))
        return (Frames(turned.rotation, frames.translation + velocity[0]), velocity), None

    start = (jax.lax.stop_gradient(frames), jnp.zeros((2, *frames.translation.shape)))
    (closed, _), _ = jax.lax.scan(step, start, None, length=_STEPS)
    return jax.tree.map(lambda new, old: new + (old - jax.lax.stop_gradient(old)), closed, frames)
