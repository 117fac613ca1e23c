"""Embeds each template as a pair representation, and pools the four slots into the trunk's."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from parafold.kernels.chunks import map_row_chunks
from parafold.kernels.layers import project
from parafold.kernels.xla import MASKED_LOGIT
from parafold.model.base import Module
from parafold.model.blocks import Grid
from parafold.model.parameters import apply_dense, apply_norm, matrix
from parafold.model.stacks import template_stack
from parafold.model.template_features import template_pair_features
from parafold.model.types import Residues, Template

_ATTENTION_COPIES = 10  # of one slot: the query, the result, and each slot's key and value


class TemplateEmbedding(Module):
    """One template. The multimer's version also reads the trunk's `pair`; the monomer's is given None."""

    def __call__(self, template: Template, residues: Residues, pair: Grid | None) -> Grid:
        family, width = self.config.family, self.sizes.template
        features = template_pair_features(family, template, residues, self.config.dtype)
        embedded = apply_dense("input", features, width, "relu")
        if pair is not None:
            embedded += apply_dense("query", apply_norm("query_norm", pair), width, "relu")
        embedded = template_stack(self.config, embedded, residues.pair_mask, products_first=family == "multimer")
        return apply_norm("output_norm", embedded)


class TemplatePooling(Module):
    def __call__(self, pair: Grid, slots: tuple[Grid, ...], filled: Bool[Array, "slots"]) -> Grid:
        if self.config.family == "multimer":  # empty slots count too, and slots may come added up already
            pooled = jax.nn.relu(sum(slot.astype(jnp.float32) for slot in slots) / len(filled)).astype(pair.dtype)
        else:
            pooled = map_row_chunks(
                lambda pair_rows, *slot_rows: self._attend(pair_rows, slot_rows, filled),
                pair,
                *slots,
                row_bytes=_ATTENTION_COPIES * slots[0][0].size * pair.dtype.itemsize,
                workspace_bytes=self.config.plan.workspace_bytes,
            )
        return pair + apply_dense("output", pooled, self.sizes.pair, "output")

    def _attend(self, pair: Grid, slots: tuple[Grid, ...], filled: Bool[Array, "slots"]) -> Grid:
        """Algorithm 17: each pair of residues attends over the filled slots."""
        width, heads = self.sizes.template, self.sizes.pair_heads

        def per_head(x: Grid, weights: Array) -> Array:
            return project(x, weights).reshape(*x.shape[:2], heads, -1).astype(jnp.float32)

        query = per_head(pair, matrix("query", self.sizes.pair, width) * (width // heads) ** -0.5)
        key_weights, value_weights = matrix("key", width, width), matrix("value", width, width)
        logits = jnp.stack([(query * per_head(slot, key_weights)).sum(-1) for slot in slots])
        weights = jax.nn.softmax(jnp.where(filled[:, None, None, None], logits, MASKED_LOGIT), axis=0)
        terms = [weight[..., None] * per_head(slot, value_weights) for weight, slot in zip(weights, slots, strict=True)]
        return sum(terms[1:], terms[0]).reshape(slots[0].shape).astype(pair.dtype)
