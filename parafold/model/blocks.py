"""The residual steps that the Evoformer, the extra-MSA stack and the template stack are built from.

Each returns its input plus its update, so that a backend can fuse the sum.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from parafold.kernels.layers import Norm, OuterProductParams, TriangleParams, layer_norm, project
from parafold.kernels.plan import Case
from parafold.kernels.xla import MASKED_LOGIT
from parafold.model.base import Module
from parafold.model.parameters import dense, matrix, norm

Grid = Float[Array, "rows columns width"]
GridMask = Bool[Array, "rows columns"]


class _GatedAttention(Module):
    def _logit_scale(self, head_width: int) -> float:
        return self.config.plan.logit_scale(Case("attention", (head_width,)))

    def _bias_weights(self, pair_width: int, heads: int, width: int) -> Float[Array, "pair_width heads"]:
        return matrix("pair_bias", pair_width, heads) * self._logit_scale(width // heads)

    def _attend(
        self,
        x: Grid,
        mask: GridMask,
        heads: int,
        *,
        transposed: bool = False,
        bias: Array | None = None,
        bias_weights: Array | None = None,
    ) -> Grid:
        """Attention within rows, or within columns if `transposed`, with a bias that is given or projected from x."""
        width = x.shape[-1]
        head_width = width // heads
        input_norm = norm("norm", width)
        query_weights, *others = (matrix(name, width, width) for name in ("query", "key", "value"))
        query_weights = query_weights * (head_width**-0.5 * self._logit_scale(head_width))
        *inputs, own_bias = self.kernel("attention_inputs", width)(
            x, input_norm, jnp.stack([query_weights, *others]), bias_weights, transposed=transposed
        )
        attended = self.kernel("attention", head_width)(
            *(array.reshape(*array.shape[:2], heads, head_width) for array in inputs),
            mask.T if transposed else mask,
            own_bias if bias is None else bias,
        )
        return self._add_gated(x, attended.reshape(inputs[0].shape), input_norm, transposed)

    def _add_gated(self, x: Grid, attended: Array, input_norm: Norm, transposed: bool) -> Grid:
        width = x.shape[-1]
        gate, output = dense("gate", width, width, "gate"), dense("output", width, width, "output")
        return self.kernel("attention_output", width)(x, attended, input_norm, gate, output, transposed=transposed)


class RowAttention(_GatedAttention):
    """Algorithm 7."""

    def __call__(self, msa: Grid, mask: GridMask, pair: Grid) -> Grid:
        width, heads = pair.shape[-1], self.sizes.msa_heads
        pair_norm, bias_weights = norm("pair_norm", width), self._bias_weights(width, heads, msa.shape[-1])
        bias = self.kernel("pair_bias", width, heads)(pair, pair_norm, bias_weights)
        return self._attend(msa, mask, heads, bias=bias)


class ColumnAttention(_GatedAttention):
    """Algorithm 8."""

    def __call__(self, msa: Grid, mask: GridMask) -> Grid:
        return self._attend(msa, mask, self.sizes.msa_heads, transposed=True)


class GlobalColumnAttention(_GatedAttention):
    """Algorithm 19: one mean query per column, and one key and value for all heads."""

    def __call__(self, msa: Grid, mask: GridMask) -> Grid:
        _, residues, width = msa.shape
        head_width = width // self.sizes.msa_heads
        input_norm = norm("norm", width)
        normalised = layer_norm(msa, input_norm)
        mean = (normalised * mask[..., None]).sum(0, dtype=jnp.float32) / (mask.sum(0)[:, None] + 1e-10)
        query = project(mean.astype(msa.dtype), matrix("query", width, width) * head_width**-0.5)
        key_value_weights = jnp.concatenate([matrix(name, width, head_width) for name in ("key", "value")], axis=1)
        key, value = jnp.split(project(normalised, key_value_weights), 2, axis=-1)
        logits = jnp.einsum("rhc,src->rhs", query.reshape(residues, -1, head_width), key).astype(jnp.float32)
        weights = jax.nn.softmax(jnp.where(mask.T[:, None], logits, MASKED_LOGIT)).astype(msa.dtype)
        attended = jnp.einsum("rhs,src->rhc", weights, value).reshape(residues, width)
        return self._add_gated(msa, jnp.broadcast_to(attended, msa.shape), input_norm, transposed=False)


class TriangleAttention(_GatedAttention):
    """Algorithms 13 and 14. Around the ending node, everything is transposed, the bias included."""

    def __call__(self, pair: Grid, mask: GridMask, *, ending: bool) -> Grid:
        width, heads = pair.shape[-1], self.sizes.pair_heads
        bias_weights = self._bias_weights(width, heads, width)
        return self._attend(pair, mask, heads, transposed=ending, bias_weights=bias_weights)


class TriangleProduct(Module):
    """Algorithms 11 and 12."""

    def __call__(self, pair: Grid, mask: GridMask, *, incoming: bool) -> Grid:
        width = pair.shape[-1]
        params = TriangleParams(
            input_norm=norm("input_norm", width),
            values=dense("values", width, 2 * width),
            gates=dense("gates", width, 2 * width, "gate"),
            product_norm=norm("product_norm", width),
            output=dense("output", width, width, "output"),
            output_gate=dense("output_gate", width, width, "gate"),
        )
        return self.kernel("triangle_product", width)(pair, mask, params, incoming=incoming)


class Transition(Module):
    """Algorithms 9 and 15."""

    def __call__(self, x: Grid, factor: int) -> Grid:
        width = x.shape[-1]
        hidden = factor * width
        expand, contract = dense("expand", width, hidden, "relu"), dense("contract", hidden, width, "output")
        return self.kernel("transition", width, hidden)(x, norm("norm", width), expand, contract)


class OuterProductMean(Module):
    """Algorithm 10."""

    def __call__(self, pair: Grid, msa: Grid, mask: GridMask) -> Grid:
        widths = msa_width, factor_width, pair_width = msa.shape[-1], self.sizes.outer_product, pair.shape[-1]
        params = OuterProductParams(
            norm=norm("norm", msa_width),
            left=dense("left", msa_width, factor_width),
            right=dense("right", msa_width, factor_width),
            output=dense("output", factor_width**2, pair_width, "output"),
        )
        return self.kernel("outer_product_mean", *widths)(pair, msa, mask, params)
