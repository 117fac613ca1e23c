"""Bounds the size of an operation's intermediate arrays by running it on a few rows at a time."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array


def split_rows(rows: int, row_bytes: int, workspace_bytes: int) -> tuple[int, int]:
    """The fewest chunks of equal size that fit in the workspace: how many, and the rows of each."""
    chunk_count = -(-rows // max(1, workspace_bytes // row_bytes))
    return chunk_count, -(-rows // chunk_count)


def map_row_chunks(function: Callable[..., Array], *arrays: Array, row_bytes: int, workspace_bytes: int) -> Array:
    """`function(*arrays)`, for a function that treats the rows of the leading axis apart.

    `row_bytes` is what one row's intermediates take. Nothing is chunked when all rows fit in the workspace.
    """
    rows = arrays[0].shape[0]
    chunk_count, chunk_rows = split_rows(rows, row_bytes, workspace_bytes)
    if chunk_count == 1:
        return function(*arrays)

    def run_chunk(start: Array | int) -> Array:
        return function(*(jax.lax.dynamic_slice_in_dim(array, start, chunk_rows) for array in arrays))

    def write_chunk(index: Array, output: Array) -> Array:
        # The last chunk overlaps the one before it, so that one compiled shape serves all.
        start = jnp.minimum(index * chunk_rows, rows - chunk_rows)
        return jax.lax.dynamic_update_slice_in_dim(output, run_chunk(start), start, axis=0)

    chunk = jax.eval_shape(run_chunk, 0)
    return jax.lax.fori_loop(0, chunk_count, write_chunk, jnp.empty((rows, *chunk.shape[1:]), chunk.dtype))
