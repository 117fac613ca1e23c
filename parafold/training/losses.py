"""The losses of one example. Structure losses compare residues within a chain only, since the model does not dock."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from parafold.model.geometry import Frames, dihedral, pseudo_beta, unit
from parafold.model.heads import DISTANCE_EDGES, ERROR_BIN_WIDTH, ERROR_BINS, LDDT_BINS
from parafold.model.peptide_bonds import peptide_strain
from parafold.model.template_features import chi_angles
from parafold.model.types import Fold, Logits, Template, Trajectory
from parafold.protein.alphabet import UNKNOWN
from parafold.protein.atoms import ATOM_INDEX, ATOM_NAMES, CA, CHI_IS_SYMMETRIC, C, N, O
from parafold.training.entries import DENSE_EXISTS, DENSE_SLOTS
from parafold.training.examples import Example

WEIGHTS = {
    "backbone": 1.0,
    "local_distances": 1.0,
    "torsions": 0.2,
    "bonds": 0.4,
    "clashes": 0.03,
    "distogram": 0.15,
    "plddt": 0.05,
    "aligned_error": 0.05,
}
_FAPE_SCALE, _UNCLAMPED_SHARE = 10.0, 0.1  # Å, which is also the clamp
_LDDT_RADIUS, _LDDT_LIMITS = 15.0, np.array([0.5, 1, 2, 4], np.float32)  # Å
_BOND_SLACK = np.array([0.02, 0.06, 0.06, 0.08], np.float32)  # Å, for the four distances across a peptide bond
_RADII = np.array([{"C": 1.7, "N": 1.55, "O": 1.52, "S": 1.8}[name[0]] for name in ATOM_NAMES], np.float32)  # Å
_ALLOWED_OVERLAP = 0.7  # Å; hydrogen bonds overlap this much
_PSI_AND_CHIS = slice(2, None)

Pairs = Bool[Array, "residues residues"]


def losses(example: Example, fold: Fold, trajectory: Trajectory, logits: Logits) -> dict[str, Float[Array, ""]]:
    """One value per key of `WEIGHTS`, and `lddt`, which is only reported."""
    residues, truth = example.residues, example.true_positions
    known = residues.mask & (residues.aatype != UNKNOWN)  # X has a frame and no atoms
    pairs = known[:, None] & known[None, :]
    within = pairs & residues.same_chain
    true_frames = Frames.from_backbone(truth)
    errors = jax.vmap(_aligned_errors, (0, None))(trajectory.frames, true_frames)
    fape = (1 - _UNCLAMPED_SHARE) * jnp.minimum(errors, _FAPE_SCALE) + _UNCLAMPED_SHARE * errors

    true_distances = _distances(truth[:, CA])
    near = within & (true_distances < _LDDT_RADIUS) & ~jnp.eye(len(known), dtype=bool)
    deviation = jnp.abs(_distances(fold.positions[:, CA]) - true_distances)[..., None]
    lddt = _mean((deviation < _LDDT_LIMITS).mean(-1), near, axis=1)
    final_errors = _aligned_errors(Frames.from_backbone(fold.positions), true_frames)
    beta_distances = _distances(pseudo_beta(residues.aatype, truth))
    has_beta = pseudo_beta(residues.aatype, example.true_mask)
    strain, _ = peptide_strain(trajectory.frames.select(-1), residues)
    assert logits.aligned_error is not None
    return {
        "backbone": _mean(fape.mean(0), within) / _FAPE_SCALE,
        "local_distances": _mean(jax.nn.sigmoid(4 * (deviation / _LDDT_LIMITS - 1)).mean(-1), near),
        "torsions": _torsion_loss(example, trajectory.torsions, known),
        "bonds": _mean(jax.nn.relu(jnp.abs(strain) - _BOND_SLACK).mean(-1), residues.bonded),
        "clashes": _clash_loss(example, fold.positions, within),
        "distogram": _cross_entropy(
            logits.distogram,
            (beta_distances[..., None] > DISTANCE_EDGES).sum(-1),
            within & has_beta & has_beta[:, None],
        ),
        "plddt": _cross_entropy(logits.lddt, jnp.minimum(lddt * LDDT_BINS, LDDT_BINS - 1), near.any(1)),
        "aligned_error": _cross_entropy(
            logits.aligned_error, jnp.minimum(final_errors / ERROR_BIN_WIDTH, ERROR_BINS - 1), pairs
        ),
        "lddt": _mean(lddt, near.any(1)),
    }


def _mean(values: Array, mask: Array, axis: int | None = None) -> Array:
    return (values * mask).sum(axis) / jnp.maximum(mask.sum(axis), 1)


def _distances(points: Float[Array, "points 3"]) -> Float[Array, "points points"]:
    return jnp.sqrt(sum(jnp.square(axis[:, None] - axis[None, :]) for axis in points.T) + 1e-6)


def _aligned_errors(frames: Frames, true_frames: Frames) -> Float[Array, "residues residues"]:
    """The error in Å of each CA, seen from each residue's frame (Algorithm 28)."""
    found, true = (own.select(slice(None), None).to_local(own.translation[None]) for own in (frames, true_frames))
    return jnp.sqrt(jnp.square(found - true).sum(-1) + 1e-4)


def _cross_entropy(logits: Array, bins: Array, mask: Array) -> Float[Array, ""]:
    labels = jax.nn.one_hot(bins.astype(jnp.int32), logits.shape[-1])
    return _mean(-(labels * jax.nn.log_softmax(logits)).sum(-1), mask)


def _torsion_loss(example: Example, torsions: Float[Array, "residues 7 2"], known: Array) -> Float[Array, ""]:
    """Psi, which places O, and the chis (Algorithm 27)."""
    aatype, positions, mask = example.residues.aatype, example.true_positions, example.true_mask
    chis, has_chi = chi_angles(Template(aatype, positions, mask, positions[:, CA]))
    true = jnp.concatenate([-dihedral(positions[:, None, [N, CA, C, O]]), chis], axis=1)
    exists = jnp.concatenate([mask[:, O, None], has_chi], axis=1) & known[:, None]
    is_symmetric = jnp.pad(jnp.asarray(CHI_IS_SYMMETRIC)[aatype], ((0, 0), (1, 0)))
    cosine = (unit(torsions[:, _PSI_AND_CHIS]) * true).sum(-1)
    # The chord, not its square: between two likely rotamers the best guess is then one of them, not their mean.
    chord = jnp.sqrt(2 - 2 * jnp.where(is_symmetric, jnp.abs(cosine), cosine) + 1e-2)
    length = jnp.sqrt(jnp.square(torsions[:, _PSI_AND_CHIS]).sum(-1) + 1e-6)
    return _mean(chord + 0.05 * jnp.abs(length - 1), exists)


def _clash_loss(example: Example, positions: Float[Array, "residues 37 3"], within: Pairs) -> Float[Array, ""]:
    """Overlap in Å per residue, between atoms of residues that are not neighbours in the chain."""
    aatype, index = example.residues.aatype, example.residues.residue_index
    slots = jnp.asarray(DENSE_SLOTS)[aatype]
    atoms = (jax.nn.one_hot(slots, len(ATOM_NAMES))[..., None] * positions[:, None]).sum(2).reshape(-1, 3)
    is_checked = jnp.asarray(DENSE_EXISTS)[aatype] & (slots != ATOM_INDEX["SG"])  # SG may be in a disulphide
    radii = jnp.where(is_checked, jnp.asarray(_RADII)[slots], -_LDDT_RADIUS).ravel()
    overlap = jax.nn.relu(radii[:, None] + radii[None, :] - _ALLOWED_OVERLAP - _distances(atoms))
    apart = within & (jnp.abs(index[:, None] - index[None, :]) > 1)
    per_residue = slots.shape[1]
    return (overlap * apart.repeat(per_residue, 0).repeat(per_residue, 1)).sum() / example.residues.mask.sum()
