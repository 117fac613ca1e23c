"""The operations of `parafold.kernels.xla`, on the CUDA kernels. Each source file says what it expects, in order."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array

from parafold.kernels import xla
from parafold.kernels.chunks import split_rows
from parafold.kernels.cuda.library import call
from parafold.kernels.cuda.packing import alternating, bias_panels, by_inputs, by_outputs, mask_panels, pack_layer
from parafold.kernels.layers import Dense, Norm, OuterProductParams, TriangleParams
from parafold.kernels.plan import Case

LOGIT_SCALE = math.log2(math.e)  # the softmax is in base two, which saves a multiplication for every logit

_GRID_WIDTHS = {(64,), (128,), (256,)}
_WIDTHS: dict[str, set] = {
    "attention": {(8,), (16,), (32,)},
    "attention_inputs": _GRID_WIDTHS,
    "attention_output": _GRID_WIDTHS,
    "pair_bias": {(width, heads) for (width,) in _GRID_WIDTHS for heads in range(1, 9)},
    "transition": {(64, 128), (64, 256), (128, 512), (256, 1024)},
    "triangle_product": {(64,), (128,)},
    "outer_product_mean": {(64, 32, 128), (256, 32, 128)},
}
_GRID = 1  # the input that holds the activations, after the packed layer
_TRIANGLE_ALIGNMENT = 8  # residues


def declines(case: Case, dtype: str, capability: tuple[int, int]) -> str | None:
    if capability < (8, 0):
        return "it needs an Ampere or later GPU"
    if dtype != "bfloat16" and (case.op, dtype) != ("attention", "float16"):
        return f"it does not compute in {dtype}"
    return None if case.widths in _WIDTHS[case.op] else "it is not built for these widths"


def _like(array: Array, *shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape or array.shape, array.dtype)


def attention(
    query: Array, key: Array, value: Array, key_mask: Array, bias: Array | None, *, workspace_bytes: int
) -> Array:
    inputs = [query, key, value, mask_panels(key_mask)] + (
        [] if bias is None else [bias_panels(bias.astype(query.dtype))]
    )
    return call("attention", inputs, [_like(query)], overwrites=0, batches=True)[0]


def attention_inputs(
    x: Array, norm: Norm, weights: Array, bias_weights: Array | None, *, transposed: bool, workspace_bytes: int
) -> tuple[Array, Array, Array, Array | None]:
    grid = (x.shape[1], x.shape[0]) if transposed else x.shape[:2]
    matrices, outputs = list(weights), [_like(x, *grid, x.shape[2])] * 3
    if bias_weights is not None:
        matrices.append(bias_weights)
        outputs.append(_like(x, bias_weights.shape[1], *grid))
    layer = pack_layer([by_outputs(jnp.concatenate(matrices, axis=1))], *norm)
    query, key, value, *bias = call("attention_inputs", [layer, x], outputs, transposed=transposed)
    return query, key, value, bias[0] if bias else None


def pair_bias(pair: Array, norm: Norm, weights: Array, *, workspace_bytes: int) -> Array:
    output = _like(pair, weights.shape[1], *pair.shape[:2])
    return call("attention_inputs", [pack_layer([by_outputs(weights)], *norm), pair], [output])[0]


def attention_output(
    x: Array, attended: Array, norm: Norm, gate: Dense, output: Dense, *, transposed: bool, workspace_bytes: int
) -> Array:
    layer = pack_layer([by_outputs(gate.weights), by_outputs(output.weights)], *norm, gate.bias, output.bias)
    return call("attention_output", [layer, x, attended], [_like(x)], transposed=transposed, overwrites=_GRID)[0]


def transition(x: Array, norm: Norm, expand: Dense, contract: Dense, *, workspace_bytes: int) -> Array:
    chunks = alternating(by_outputs(expand.weights), by_inputs(contract.weights))
    layer = pack_layer([chunks], *norm, contract.bias, expand.bias)
    return call("transition", [layer, x], [_like(x)], overwrites=_GRID)[0]


def triangle_product(
    pair: Array, mask: Array, params: TriangleParams, *, incoming: bool, workspace_bytes: int
) -> Array:
    length, _, width = pair.shape
    padding = [(0, -length % _TRIANGLE_ALIGNMENT)] * 2  # none for a length bucket
    pair, mask = jnp.pad(pair, [*padding, (0, 0)]), jnp.pad(mask, padding)

    chunks = alternating(by_outputs(params.gates.weights), by_outputs(params.values.weights))
    layer = pack_layer([chunks], *params.input_norm, params.gates.bias, params.values.bias)
    left, right = call("triangle_factors", [layer, pair, mask], [_like(pair, width, *mask.shape)] * 2)
    product = xla.triangle_contraction(left, right, incoming)

    gate, output = params.output_gate, params.output
    vectors = (*params.input_norm, *params.product_norm, gate.bias, output.bias)
    layer = pack_layer([by_outputs(gate.weights), by_outputs(output.weights)], *vectors)
    return call("triangle_output", [layer, pair, product], [_like(pair)], overwrites=_GRID)[0][:length, :length]


def outer_product_mean(
    pair: Array, msa: Array, mask: Array, params: OuterProductParams, *, workspace_bytes: int
) -> Array:
    (rows, length), width = mask.shape, params.left.bias.size
    chunk = by_outputs(jnp.concatenate([params.left.weights, params.right.weights], axis=1))
    layer = pack_layer([chunk], *params.norm, params.left.bias, params.right.bias)
    left, right = call("outer_product_factors", [layer, msa, mask], [_like(msa, rows, length * width)] * 2)

    layer = pack_layer([by_inputs(params.output.weights)], params.output.bias)
    scale = xla.outer_product_scale(mask)
    chunk_count, chunk_rows = split_rows(length, length * width * width * pair.dtype.itemsize, workspace_bytes)

    def update(index: Array | int, pair: Array) -> Array:
        start = jnp.minimum(index * chunk_rows, length - chunk_rows)
        outer = jax.lax.dynamic_slice_in_dim(left, start * width, chunk_rows * width, axis=1).T @ right
        span = jnp.stack([start, index * chunk_rows]).astype(jnp.int32)
        return call("outer_product_output", [layer, pair, outer, scale, span], [_like(pair)], overwrites=_GRID)[0]

    return update(0, pair) if chunk_count == 1 else jax.lax.fori_loop(0, chunk_count, update, pair)
