"""Lays weights and biases out as the kernels read them, in the order of `panel.cuh` and `weight_ring.cuh`."""

import jax.numpy as jnp
from jaxtyping import Array, Float

PANEL = 64
_STRIP = 16  # rows of one warp

Chunks = Float[Array, "chunks panels 4096"]


def _panels(weights: Float[Array, "inputs outputs"]) -> Float[Array, "input_panels output_panels 4096"]:
    # Both axes split into (panel, half, lane, word, number). Swapping lane and word is the shuffle of a panel.
    inputs, outputs = (size // PANEL for size in weights.shape)
    split = weights.astype(jnp.bfloat16).reshape(inputs, 2, 4, 4, 2, outputs, 2, 4, 4, 2)
    return split.transpose(0, 5, 1, 3, 6, 8, 7, 9, 2, 4).reshape(inputs, outputs, PANEL * PANEL)


def by_outputs(weights: Float[Array, "inputs outputs"]) -> Chunks:
    """One chunk per 64 outputs, for `WeightRing::narrow`. The last is filled up with zeros."""
    return _panels(jnp.pad(weights, ((0, 0), (0, -weights.shape[1] % PANEL)))).swapaxes(0, 1)


def by_inputs(weights: Float[Array, "inputs outputs"]) -> Chunks:
    """One chunk per 64 inputs, for `WeightRing::widen`."""
    return _panels(weights)


def alternating(first: Chunks, second: Chunks) -> Chunks:
    return jnp.stack([first, second], axis=1).reshape(-1, *first.shape[1:])


def bias_panels(bias: Float[Array, "heads length length"]) -> Float[Array, "heads strips tiles 1024"]:
    """Each 16 queries by 64 keys as four 512-byte loads of a warp, in the order of its registers."""
    heads, length, _ = bias.shape
    padded = jnp.pad(bias, ((0, 0), (0, -length % _STRIP), (0, -length % PANEL)))
    strips, tiles = padded.shape[1] // _STRIP, padded.shape[2] // PANEL
    # Queries split into (strip, r, quad), and keys into (tile, load, block, lane, number).
    split = padded.reshape(heads, strips, 2, 8, tiles, 4, 2, 4, 2)
    return split.transpose(0, 1, 4, 5, 3, 7, 6, 2, 8).reshape(heads, strips, tiles, _STRIP * PANEL)
