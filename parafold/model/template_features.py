"""A template's coordinates as per-pair and per-residue features, in each family's version.

Absent atoms are at the origin, and the monomer's features do not mask all that is computed from them. Its
checkpoints were trained that way, so a template must never be centred or moved.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from parafold.model.geometry import Frames, dihedral, distance_bins, pseudo_beta
from parafold.model.types import Residues, Template
from parafold.presets import Family
from parafold.protein.alphabet import LETTERS
from parafold.protein.atoms import CA, CHI_ATOMS, CHI_EXISTS, CHI_IS_SYMMETRIC, C, N, O

_DISTANCE_BINS = 39
_PSI = 2  # among pre-omega, phi, psi and the four chis

RowFeatures = tuple[Float[Array, "residues channels"], Bool[Array, "residues"]]


def _outer(mask: Bool[Array, "residues"]) -> Bool[Array, "residues residues 1"]:
    return (mask[:, None] & mask[None, :])[..., None]


def template_pair_features(
    family: Family, template: Template, residues: Residues, dtype: str
) -> Float[Array, "residues residues 88"]:
    """Distance bins 39, their mask, type of j 22, type of i 22, direction of j from i 3, and its mask."""
    count = len(template.aatype)
    bins = distance_bins(pseudo_beta(template.aatype, template.positions), _DISTANCE_BINS)
    has_beta = _outer(pseudo_beta(template.aatype, template.mask))
    has_backbone = _outer(template.mask[:, N] & template.mask[:, CA] & template.mask[:, C])
    types = jnp.broadcast_to(jax.nn.one_hot(template.aatype, len(LETTERS)), (count, count, len(LETTERS)))
    if family == "multimer":
        has_beta &= residues.same_chain[..., None]
        has_backbone &= residues.same_chain[..., None]
        bins &= has_beta
        directions = _directions(template) * has_backbone
    else:
        directions = jnp.zeros((count, count, 3))
    parts = (bins, has_beta, types, types.swapaxes(0, 1), directions, has_backbone)
    features = jnp.concatenate([part.astype(dtype) for part in parts], axis=-1)
    return features if family == "multimer" else features * has_backbone


def _directions(template: Template) -> Float[Array, "residues residues 3"]:
    frames, alpha = Frames.from_backbone(template.positions), template.positions[:, CA]
    local = frames.select(slice(None), None).to_local(alpha[None, :])
    directions = local / jnp.sqrt(jnp.maximum(jnp.square(local).sum(-1, keepdims=True), 1e-12))
    return jnp.where(jnp.eye(len(alpha), dtype=bool)[..., None], template.self_directions[:, None], directions)


def chi_angles(template: Template) -> tuple[Float[Array, "residues 4 2"], Bool[Array, "residues 4"]]:
    residue = jnp.arange(len(template.aatype))[:, None, None]
    atoms = jnp.asarray(CHI_ATOMS)[template.aatype]
    exists = jnp.asarray(CHI_EXISTS)[template.aatype]
    angles = dihedral(template.positions[residue, atoms]) * exists[..., None]
    return angles, exists & template.mask[residue, atoms].all(-1)


def _backbone_quadruples(atoms: Array) -> Array:
    """For a `[residues, 37, ...]` array, the `[residues, 3, 4, ...]` entries of pre-omega, phi and psi."""
    before = jnp.concatenate([jnp.zeros_like(atoms[:1]), atoms[:-1]])
    chain = jnp.stack([before[:, CA], before[:, C], atoms[:, N], atoms[:, CA], atoms[:, C], atoms[:, O]], axis=1)
    return jnp.stack([chain[:, start : start + 4] for start in range(3)], axis=1)


def _monomer_rows(template: Template) -> RowFeatures:
    """Type 22, seven torsions 14, the same with symmetric side chains flipped 14, and the torsions' masks 7."""
    atom_masks = _backbone_quadruples(template.mask)
    # After an absent residue, pre-omega's frame is degenerate: its exact value is (0, 0), and float32 gives noise.
    follows_residue = atom_masks[:, 0, :2].any(-1)
    ones = jnp.ones(len(follows_residue))
    factors = jnp.stack([follows_residue, ones, -ones], axis=1)  # psi is measured on O, half a turn from the next N
    backbone = dihedral(_backbone_quadruples(template.positions)) * factors[..., None]
    chis, chi_mask = chi_angles(template)
    flipped = jnp.where(jnp.asarray(CHI_IS_SYMMETRIC)[template.aatype][..., None], -chis, chis)
    angles = jnp.concatenate([backbone, chis, backbone, flipped], axis=1).reshape(len(ones), -1)
    mask = jnp.concatenate([atom_masks.all(-1), chi_mask], axis=1)
    return jnp.concatenate([jax.nn.one_hot(template.aatype, len(LETTERS)), angles, mask], axis=-1), mask[:, _PSI]


def _multimer_rows(template: Template) -> RowFeatures:
    """Type 22, and the sines, cosines and masks of the four chis."""
    chis, mask = chi_angles(template)
    parts = [jax.nn.one_hot(template.aatype, len(LETTERS)), chis[..., 0] * mask, chis[..., 1] * mask, mask]
    return jnp.concatenate(parts, axis=-1), mask[:, 0]


template_row_features: dict[Family, Callable[[Template], RowFeatures]] = {
    "monomer": _monomer_rows,
    "multimer": _multimer_rows,
}
