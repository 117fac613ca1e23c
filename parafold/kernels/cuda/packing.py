"""Lays weights and biases out as the kernels read them, in the order of `panel.cuh` and `weight_ring.cuh`."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, UInt16

PANEL = 64
_QUERIES, _LEAST_TILES = 128, 2  # as in attention.cu

Chunks = Float[Array, "chunks panels 64 64"]


def by_inputs(weights: Float[Array, "inputs outputs"]) -> Chunks:
    """One chunk per 64 inputs, for `WeightRing::widen`."""
    return weights.astype(jnp.bfloat16).reshape(len(weights) // PANEL, PANEL, -1, PANEL).swapaxes(1, 2)


def by_outputs(weights: Float[Array, "inputs outputs"]) -> Chunks:
    """One chunk per 64 outputs, for `WeightRing::narrow`. The last is filled up with zeros."""
    return by_inputs(jnp.pad(weights, ((0, 0), (0, -weights.shape[1] % PANEL)))).swapaxes(0, 1)


def pack_layer(chunks: list[Chunks], *vectors: Float[Array, "_"]) -> UInt16[Array, "halves"]:
    """The weights and then the float32 vectors, in one array, so that XLA packs a layer with one small kernel."""
    # Both axes of a panel split into (half, lane, word, number). Swapping lane and word is the shuffle of a panel.
    weights = jnp.concatenate(chunks).reshape(-1, 2, 4, 4, 2, 2, 4, 4, 2).transpose(0, 1, 3, 5, 7, 6, 8, 2, 4)
    words = jnp.concatenate(vectors).view(jnp.uint32)
    halves = (words[:, None] >> 16 * jnp.arange(2, dtype=jnp.uint32)).astype(jnp.uint16)  # a plain view is not fused
    return jnp.concatenate([weights.view(jnp.uint16).ravel(), halves.ravel()])


def alternating(first: Chunks, second: Chunks) -> Chunks:
    return jnp.stack([first, second], axis=1).reshape(-1, *first.shape[1:])


def _key_padding(length: int) -> tuple[int, int]:
    return 0, max(-length % PANEL, _LEAST_TILES * PANEL - length)


def mask_panels(key_mask: Bool[Array, "*batch length"]) -> Bool[Array, "*batch keys"]:
    return jnp.pad(key_mask, [(0, 0)] * (key_mask.ndim - 1) + [_key_padding(key_mask.shape[-1])])


def bias_panels(bias: Float[Array, "heads length length"]) -> Float[Array, "heads query_blocks tiles 8192"]:
    """Each 128 queries by 64 keys as eight strips, and each strip as four 512-byte loads in a warp's register order."""
    heads, length, _ = bias.shape
    finite = jnp.maximum(bias, jnp.finfo(bias.dtype).min)
    padded = jnp.pad(finite, ((0, 0), (0, -length % _QUERIES), _key_padding(length)))
    blocks, tiles = padded.shape[1] // _QUERIES, padded.shape[2] // PANEL
    # Queries split into (query block, strip, r, quad), and keys into (tile, load, block, lane, number).
    split = padded.reshape(heads, blocks, 8, 2, 8, tiles, 4, 2, 4, 2)
    return split.transpose(0, 1, 5, 2, 6, 4, 8, 7, 3, 9).reshape(heads, blocks, tiles, _QUERIES * PANEL)
