"""The definition of every operation, in plain JAX. It runs everywhere, and every other backend must agree with it.

All backends of an operation have the signature given here. `workspace_bytes` bounds the largest intermediate array.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from parafold.kernels.chunks import map_row_chunks
from parafold.kernels.layers import Dense, Norm, OuterProductParams, TriangleParams, layer_norm, linear, project

MASKED_LOGIT = -1e9
OUTER_PRODUCT_EPSILON = 1e-3


def attention(
    query: Float[Array, "*batch length heads width"],
    key: Float[Array, "*batch length heads width"],
    value: Float[Array, "*batch length heads width"],
    key_mask: Bool[Array, "*batch length"],
    bias: Float[Array, "heads length length"] | None,
    *,
    workspace_bytes: int,
) -> Float[Array, "*batch length heads width"]:
    """Softmax attention with one bias for the whole batch. The query is already scaled.

    A row with no unmasked key gives zeros. Other backends take the query and the bias times `Plan.logit_scale`.
    """
    length, heads, width = query.shape[-3:]

    def attend(query: Array, key: Array, value: Array, key_mask: Array) -> Array:
        logits = jnp.einsum("bqhc,bkhc->bhqk", query, key).astype(jnp.float32)
        if bias is not None:
            logits += bias
        weights = jax.nn.softmax(logits + jnp.where(key_mask, 0, MASKED_LOGIT)[:, None, None, :])
        attended = jnp.einsum("bhqk,bkhc->bqhc", weights.astype(value.dtype), value)
        return jnp.where(key_mask.any(-1)[:, None, None, None], attended, 0)

    attended = map_row_chunks(
        attend,
        *(array.reshape(-1, length, heads, width) for array in (query, key, value)),
        key_mask.reshape(-1, length),
        row_bytes=2 * heads * length * length * query.dtype.itemsize,
        workspace_bytes=workspace_bytes,
    )
    return attended.reshape(query.shape)


def attention_inputs(
    x: Float[Array, "rows columns width"],
    norm: Norm,
    weights: Float[Array, "3 width width"],
    bias_weights: Float[Array, "width heads"] | None,
    *,
    transposed: bool,
    workspace_bytes: int,
) -> tuple[Array, Array, Array, Float[Array, "heads rows columns"] | None]:
    """Query, key, value and, with `bias_weights`, the pair bias: of `x`, or of `x` with rows and columns swapped."""
    normalised = layer_norm(x.swapaxes(0, 1) if transposed else x, norm)
    query, key, value = (project(normalised, weights[index]) for index in range(3))
    bias = None if bias_weights is None else jnp.moveaxis(project(normalised, bias_weights), -1, 0)
    return query, key, value, bias


def pair_bias(
    pair: Float[Array, "length length width"], norm: Norm, weights: Float[Array, "width heads"], *, workspace_bytes: int
) -> Float[Array, "heads length length"]:
    return jnp.moveaxis(project(layer_norm(pair, norm), weights), -1, 0)


def attention_output(
    x: Float[Array, "rows columns width"],
    attended: Float[Array, "_ _ width"],
    norm: Norm,
    gate: Dense,
    output: Dense,
    *,
    transposed: bool,
    workspace_bytes: int,
) -> Float[Array, "rows columns width"]:
    """`x` plus the gated and projected result of attention, which has rows and columns swapped if `transposed`."""
    gates = jax.nn.sigmoid(linear(layer_norm(x, norm), gate))
    return x + linear(gates * (attended.swapaxes(0, 1) if transposed else attended), output)


def transition(
    x: Float[Array, "rows columns width"], norm: Norm, expand: Dense, contract: Dense, *, workspace_bytes: int
) -> Float[Array, "rows columns width"]:
    """`x` plus a two-layer perceptron of its norm (Algorithms 9 and 15)."""
    return map_row_chunks(
        lambda rows: rows + linear(jax.nn.relu(linear(layer_norm(rows, norm), expand)), contract),
        x,
        row_bytes=math.prod(x.shape[1:-1]) * expand.bias.size * x.dtype.itemsize,
        workspace_bytes=workspace_bytes,
    )


def triangle_contraction(
    left: Float[Array, "width length length"], right: Float[Array, "width length length"], incoming: bool
) -> Float[Array, "width length length"]:
    return jnp.einsum("cki,ckj->cij" if incoming else "cik,cjk->cij", left, right)


def triangle_product(
    pair: Float[Array, "length length width"],
    mask: Bool[Array, "length length"],
    params: TriangleParams,
    *,
    incoming: bool,
    workspace_bytes: int,
) -> Float[Array, "length length width"]:
    """`pair` plus its triangular multiplicative update (Algorithms 11 and 12)."""
    normalised = layer_norm(pair, params.input_norm)
    width = pair.shape[-1]

    def channels_first(dense: Dense, half: slice) -> Array:  # the product transposes for free
        weights, bias = (array[..., half].astype(pair.dtype) for array in dense)
        return (weights.T @ normalised.reshape(-1, width).T + bias[:, None]).reshape(width, *mask.shape)

    left, right = (
        channels_first(params.values, half) * jax.nn.sigmoid(channels_first(params.gates, half)) * mask
        for half in (slice(width), slice(width, None))
    )
    product = triangle_contraction(left, right, incoming).reshape(width, -1).T.reshape(pair.shape)
    update = linear(layer_norm(product, params.product_norm), params.output)
    return pair + update * jax.nn.sigmoid(linear(normalised, params.output_gate))


def outer_product_scale(mask: Bool[Array, "rows length"]) -> Float[Array, "length length"]:
    """One over the number of rows that have both residues."""
    present = mask.astype(jnp.bfloat16)
    return 1 / (OUTER_PRODUCT_EPSILON + jnp.einsum("si,sj->ij", present, present, preferred_element_type=jnp.float32))


def outer_product_mean(
    pair: Float[Array, "length length pair_width"],
    msa: Float[Array, "rows length width"],
    mask: Bool[Array, "rows length"],
    params: OuterProductParams,
    *,
    workspace_bytes: int,
) -> Float[Array, "length length pair_width"]:
    """`pair` plus the projected mean over MSA rows of an outer product (Algorithm 10)."""
    normalised = layer_norm(msa, params.norm)
    left, right = (linear(normalised, dense) * mask[..., None] for dense in (params.left, params.right))

    def update(pair_rows: Array, left_rows: Array, scale: Array) -> Array:
        outer = jnp.einsum("isa,sjb->ijab", left_rows, right)
        # The bias is scaled too, as in the official code: with no rows at all it counts a thousandfold.
        total = linear(outer.reshape(*outer.shape[:2], -1), params.output)
        return pair_rows + (total * scale[..., None]).astype(pair.dtype)

    return map_row_chunks(
        update,
        pair,
        left.swapaxes(0, 1),
        outer_product_scale(mask),
        row_bytes=2 * pair.shape[1] * params.output.weights.shape[0] * pair.dtype.itemsize,
        workspace_bytes=workspace_bytes,
    )
