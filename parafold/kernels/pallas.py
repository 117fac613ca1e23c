"""The transition as a Pallas kernel for Mosaic GPU. It needs a Hopper GPU, and no compiler beyond JAX's own.

A block takes 64 rows. The hidden layer exists 64 columns at a time, in shared memory.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxtyping import Array

from parafold.kernels.layers import NORM_EPSILON, Dense, Norm
from parafold.kernels.plan import Case, Machine

_TILE = 64  # rows of a block, and hidden columns of a step
_SLOTS = 2  # steps whose weights are in shared memory or on their way
_MAX_WIDTH = 256  # of one wgmma


def declines(case: Case, dtype: str, capability: tuple[int, int]) -> str | None:
    width, hidden = case.widths
    if capability[0] != 9:
        return "it uses instructions that only Hopper GPUs have"
    if dtype != "bfloat16":
        return "it computes in bfloat16 only"
    if width % _TILE or width > _MAX_WIDTH or hidden % (_SLOTS * _TILE):
        return "it is not made for these widths"
    return None


def prepare(machine: Machine) -> None:
    """Mosaic GPU compiles together with the network."""


def transition(x: Array, norm: Norm, expand: Dense, contract: Dense, *, workspace_bytes: int) -> Array:
    width = x.shape[-1]
    rows = x.reshape(-1, width)
    padded = jnp.pad(rows, ((0, -len(rows) % _TILE), (0, 0)))
    # The norm's scale and offset move into the first layer, and each bias is repeated for a block's rows.
    hidden_bias = expand.bias + (norm.offset[:, None] * expand.weights).sum(0)
    params = (
        norm.scale[:, None] * expand.weights,
        jnp.tile(hidden_bias, (_TILE, 1)),
        contract.weights,
        jnp.tile(contract.bias, (_TILE, 1)),
    )

    def tile(*shape: int) -> Any:
        return plgpu.SMEM(shape, x.dtype, transforms=(plgpu.TilingTransform((8, _TILE)), plgpu.SwizzleTransform(128)))

    slots = [
        [tile(width, _TILE), tile(_TILE, _TILE), tile(_TILE, width), plgpu.Barrier(num_arrivals=3)]
        for _ in range(_SLOTS)
    ]
    kernel = plgpu.kernel(
        _transition_block,
        out_type=jax.ShapeDtypeStruct(padded.shape, x.dtype),
        scratch_types=[
            tile(_TILE, width),
            tile(_TILE, width),
            tile(_TILE, _TILE),
            plgpu.Barrier(num_arrivals=2),
            slots,
        ],
        grid=(len(padded) // _TILE,),
        grid_names=("block",),
        compiler_params=plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane),
    )
    return kernel(padded, *(array.astype(x.dtype) for array in params))[: len(rows)].reshape(x.shape)


def _transition_block(*refs: Any) -> None:
    x, expand, hidden_bias, contract, output_bias, output, x_tile, bias_tile, hidden, has_x, slots = refs
    own_rows = pl.ds(jax.lax.axis_index("block") * _TILE, _TILE)
    steps = expand.shape[1] // _TILE

    def fetch(step: Any, slot: list[Any]) -> None:
        columns = pl.ds(step * _TILE, _TILE)
        *tiles, is_full = slot
        for source, tile in zip(
            (expand.at[:, columns], hidden_bias.at[:, columns], contract.at[columns]), tiles, strict=True
        ):
            plgpu.copy_gmem_to_smem(source, tile, is_full)

    def store(tile: Any, values: Array) -> None:
        tile[...] = values.astype(tile.dtype)
        plgpu.commit_smem()

    def take_steps(first: Array, total: Array) -> Array:
        for offset, slot in enumerate(slots):
            step = first * _SLOTS + offset
            expand_tile, hidden_bias_tile, contract_tile, is_full = slot
            plgpu.barrier_wait(is_full)
            store(hidden, jnp.maximum(_product(x_tile, expand_tile) + _floats(hidden_bias_tile), 0))
            total = _product(hidden, contract_tile, total)
            plgpu.commit_smem()  # every warp has read the slot before it is overwritten
            pl.when(step + _SLOTS < steps)(functools.partial(fetch, step + _SLOTS, slot))
        return total

    plgpu.copy_gmem_to_smem(x.at[own_rows], x_tile, has_x)
    plgpu.copy_gmem_to_smem(output_bias, bias_tile, has_x)
    for step, slot in enumerate(slots):
        fetch(step, slot)
    plgpu.barrier_wait(has_x)
    store(x_tile, _standardised(residual := _floats(x_tile)))
    store(x_tile, jax.lax.fori_loop(0, steps // _SLOTS, take_steps, residual + _floats(bias_tile)))
    plgpu.copy_smem_to_gmem(x_tile, output.at[own_rows])
    plgpu.wait_smem_to_gmem(0)


def _floats(tile: Any) -> Array:
    return tile[...].astype(jnp.float32)


def _standardised(rows: Array) -> Array:
    def row_mean(values: Array) -> Array:
        return jax.lax.broadcast_in_dim(values.sum(1) / rows.shape[1], rows.shape, (0,))

    centred = rows - row_mean(rows)
    return centred * jax.lax.rsqrt(row_mean(centred * centred) + NORM_EPSILON)


def _product(left: Any, right: Any, start: Array | None = None) -> Array:
    def multiply(sums: Any) -> Array:
        plgpu.wgmma(sums, left, right)
        return sums[...]

    product = pl.run_scoped(multiply, plgpu.ACC((left.shape[0], right.shape[1]), jnp.float32))
    return product if start is None else start + product
