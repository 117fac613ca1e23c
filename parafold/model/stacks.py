"""The three stacks of repeated blocks. Each is scanned over a leading axis of its parameters."""

import haiku as hk
import jax
from jaxtyping import Array

from parafold.kernels.plan import Case
from parafold.model import blocks
from parafold.model.base import Module
from parafold.model.blocks import Grid, GridMask
from parafold.model.dropout import drop_update
from parafold.model.msa_sampling import row_features
from parafold.model.parameters import apply_dense
from parafold.model.types import Config, Embeddings, MsaRows, Residues
from parafold.presets import Sizes

_TRUNK_EXPANSION, _TEMPLATE_EXPANSION = 4, 2
_ROW_DROPOUT, _TRIANGLE_DROPOUT = 0.15, 0.25


def kernel_cases(sizes: Sizes) -> tuple[Case, ...]:
    """Every operation that the stacks ask the plan for, at the widths that they ask for it."""
    grids = [
        (sizes.msa, sizes.msa_heads, _TRUNK_EXPANSION),
        (sizes.extra_msa, sizes.msa_heads, _TRUNK_EXPANSION),
        (sizes.pair, sizes.pair_heads, _TRUNK_EXPANSION),
        (sizes.template, sizes.pair_heads, _TEMPLATE_EXPANSION),
    ]
    cases = {Case("pair_bias", (sizes.pair, sizes.msa_heads))}
    for width, heads, expansion in grids:
        cases |= {Case("attention", (width // heads,)), Case("transition", (width, expansion * width))}
        cases |= {Case("attention_inputs", (width,)), Case("attention_output", (width,))}
    cases |= {Case("triangle_product", (width,)) for width in (sizes.pair, sizes.template)}
    cases |= {Case("outer_product_mean", (w, sizes.outer_product, sizes.pair)) for w in (sizes.msa, sizes.extra_msa)}
    return tuple(sorted(cases))


def _multiply_triangles(config: Config, pair: Grid, mask: GridMask) -> Grid:
    for name, incoming in (("outgoing_product", False), ("incoming_product", True)):
        updated = blocks.TriangleProduct(config, name)(pair, mask, incoming=incoming)
        pair = drop_update(config, pair, updated, _TRIANGLE_DROPOUT, shared_axis=0)
    return pair


def _attend_triangles(config: Config, pair: Grid, mask: GridMask) -> Grid:
    for name, ending in (("starting_attention", False), ("ending_attention", True)):
        updated = blocks.TriangleAttention(config, name)(pair, mask, ending=ending)
        pair = drop_update(config, pair, updated, _TRIANGLE_DROPOUT, shared_axis=int(ending))
    return pair


def template_stack(config: Config, pair: Grid, mask: GridMask, *, products_first: bool) -> Grid:
    """Algorithm 16."""
    steps = (_multiply_triangles, _attend_triangles) if products_first else (_attend_triangles, _multiply_triangles)

    def block(pair: Grid) -> Grid:
        for step in steps:
            pair = step(config, pair, mask)
        return blocks.Transition(config, "pair_transition")(pair, _TEMPLATE_EXPANSION)

    return hk.layer_stack(config.sizes.template_blocks, name="blocks")(block)(pair)


def _evoformer_stack(
    config: Config,
    depth: int,
    column_attention: type[blocks.ColumnAttention | blocks.GlobalColumnAttention],
    grids: tuple[Grid, Grid],
    masks: tuple[GridMask, GridMask],
) -> tuple[Grid, Grid]:
    msa_mask, pair_mask = masks

    def block(msa: Grid, pair: Grid) -> tuple[Grid, Grid]:
        outer_product = blocks.OuterProductMean(config, "outer_product")
        if config.outer_product_first:
            pair = outer_product(pair, msa, msa_mask)
            # Or XLA starts on the row attention meanwhile, and holds the intermediates of both. Float32 does without,
            # since the barrier moves its last digits, and with them a reference distance across the edge of a bin.
            if config.dtype != "float32":
                msa, pair = jax.lax.optimization_barrier((msa, pair))
        updated = blocks.RowAttention(config, "row_attention")(msa, msa_mask, pair)
        msa = drop_update(config, msa, updated, _ROW_DROPOUT, shared_axis=0)
        msa = column_attention(config, "column_attention")(msa, msa_mask)
        msa = blocks.Transition(config, "msa_transition")(msa, _TRUNK_EXPANSION)
        if not config.outer_product_first:
            pair = outer_product(pair, msa, msa_mask)
        # Tells XLA that the MSA's steps have read the pair before it is overwritten, or XLA would copy it.
        msa, pair = jax.lax.optimization_barrier((msa, pair))
        pair = _attend_triangles(config, _multiply_triangles(config, pair, pair_mask), pair_mask)
        return msa, blocks.Transition(config, "pair_transition")(pair, _TRUNK_EXPANSION)

    return hk.layer_stack(depth, name="blocks")(block)(*grids)


class ExtraMsaStack(Module):
    """Algorithm 18. It changes the pair representation even when there are no extra rows, so it always runs."""

    def __call__(self, pair: Grid, extra: MsaRows, residues: Residues) -> Grid:
        msa = apply_dense("embedding", row_features(extra).astype(pair.dtype), self.sizes.extra_msa)
        masks = (extra.mask[:, None] & residues.mask, residues.pair_mask)
        _, pair = _evoformer_stack(
            self.config, self.sizes.extra_blocks, blocks.GlobalColumnAttention, (msa, pair), masks
        )
        return pair


class Evoformer(Module):
    """Algorithm 6. The whole MSA is returned too, only so that it can be updated in place."""

    def __call__(self, pair: Grid, msa: Grid, msa_mask: Array, residues: Residues) -> tuple[Embeddings, Grid]:
        masks = (msa_mask, residues.pair_mask)
        msa, pair = _evoformer_stack(self.config, self.sizes.blocks, blocks.ColumnAttention, (msa, pair), masks)
        return Embeddings(msa[0], pair), msa
