"""The first pair and MSA representations of a pass, from the target, the sampled MSA and the pass before."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from parafold.model.base import Module
from parafold.model.blocks import Grid, GridMask
from parafold.model.geometry import distance_bins, pseudo_beta
from parafold.model.parameters import apply_dense, apply_norm, dense
from parafold.model.template_features import template_row_features
from parafold.model.types import Clusters, Residues, Template
from parafold.protein.alphabet import UNKNOWN

_RECYCLING_BINS = 15
_MAX_OFFSET = 32  # residues
_MAX_COPY_OFFSET = 2  # copies of one sequence
_OFFSET_CLASSES = 2 * _MAX_OFFSET + 2  # the last is for another chain
RELATIVE_POSITION_CHANNELS = _OFFSET_CLASSES + 1 + 2 * _MAX_COPY_OFFSET + 2


def _target_features(residues: Residues, dtype: str) -> Float[Array, "residues 21"]:
    return jax.nn.one_hot(residues.aatype, UNKNOWN + 1, dtype=dtype)


def _offset_class(values: Array, limit: int, comparable: Bool[Array, "residues residues"]) -> Array:
    return jnp.where(comparable, jnp.clip(values[:, None] - values[None, :], -limit, limit) + limit, 2 * limit + 1)


class PairEmbedding(Module):
    """Algorithms 3, 4 and 32. The first pass feeds zeros through the recycling layers."""

    def __call__(self, residues: Residues, previous_pair: Grid, previous_positions: Array) -> Grid:
        width, dtype = self.sizes.pair, self.config.dtype
        target = _target_features(residues, dtype)
        terms = [
            apply_dense("left", target, width)[:, None],
            apply_dense("right", target, width)[None, :],
            self._recycled_distances(residues, previous_positions),
            # Kept apart, since XLA cannot fuse look-ups into a norm and would store each of them in float32.
            jax.lax.optimization_barrier(apply_norm("recycled_norm", previous_pair)),
        ]
        return sum((term.astype(jnp.float32) for term in terms), self._relative_positions(residues)).astype(dtype)

    def _recycled_distances(self, residues: Residues, positions: Array) -> Grid:
        """A linear layer on the bins, as a look-up. A short distance is in no bin."""
        weights, bias = dense("recycled_distances", _RECYCLING_BINS, self.sizes.pair)
        bins = distance_bins(pseudo_beta(residues.aatype, positions), _RECYCLING_BINS)
        return jnp.pad(weights, ((1, 0), (0, 0)))[(bins * jnp.arange(1, _RECYCLING_BINS + 1)).sum(-1)] + bias

    def _relative_positions(self, residues: Residues) -> Grid:
        """A linear layer on one-hot classes, as look-ups: residue offset, same entity, offset between copies."""
        weights, bias = dense("relative_position", RELATIVE_POSITION_CHANNELS, self.sizes.pair)
        same_entity = residues.entity_id[:, None] == residues.entity_id[None, :]
        offset = _offset_class(residues.residue_index, _MAX_OFFSET, residues.same_chain)
        copy_offset = _offset_class(residues.sym_id, _MAX_COPY_OFFSET, same_entity)
        entity_term = same_entity[..., None] * weights[_OFFSET_CLASSES]
        return weights[offset] + entity_term + weights[_OFFSET_CLASSES + 1 + copy_offset] + bias


class MsaEmbedding(Module):
    """Algorithms 3 and 32, with one row per template slot appended below the clusters."""

    def __call__(
        self, residues: Residues, clusters: Clusters, previous_first_row: Array, templates: tuple[Template, ...]
    ) -> tuple[Grid, GridMask]:
        width, dtype = self.sizes.msa, self.config.dtype
        msa = apply_dense("clusters", clusters.features, width)
        msa += apply_dense("target", _target_features(residues, dtype), width)
        msa = msa.at[0].add(apply_norm("recycled_norm", previous_first_row))
        mask = clusters.mask[:, None] & residues.mask
        if not templates:
            return msa, mask
        stacked = jax.tree.map(lambda *slots: jnp.stack(slots), *templates)
        features, template_mask = jax.vmap(template_row_features[self.config.family])(stacked)
        hidden = jax.nn.relu(apply_dense("template_input", features.astype(dtype), width, "relu"))
        rows = apply_dense("template_output", hidden, width, "relu")
        return jnp.concatenate([msa, rows]), jnp.concatenate([mask, template_mask])
