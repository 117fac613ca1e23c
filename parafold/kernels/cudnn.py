"""Attention by cuDNN's fused kernel."""

import jax
import jax.custom_batching
import jax.numpy as jnp
from jaxtyping import Array

from parafold.kernels.chunks import map_row_chunks
from parafold.kernels.plan import Case, Machine

_ALIGNMENT = 8  # of head widths and lengths
_MAX_WIDTH = 120
_MAX_ROWS = 4096  # per call; cuDNN's grids and offsets are bounded
_MASKED_LOGIT = -30_000  # float16 holds it


def declines(case: Case, dtype: str, capability: tuple[int, int]) -> str | None:
    (width,) = case.widths
    if capability < (8, 0):
        return "it needs an Ampere or later GPU"
    if dtype not in ("bfloat16", "float16"):
        return "it computes in 16-bit types only"
    if width % _ALIGNMENT or width > _MAX_WIDTH:
        return "it is not made for this head width"
    return None


def prepare(machine: Machine) -> None:
    """JAX loads cuDNN itself."""


@jax.custom_batching.sequential_vmap  # JAX's own rule cannot batch a bias that rows share
def _fused_attention(query: Array, key: Array, value: Array, bias: Array | None) -> Array:
    return jax.nn.dot_product_attention(query, key, value, bias, scale=1.0, implementation="cudnn")


def attention(
    query: Array, key: Array, value: Array, key_mask: Array, bias: Array | None, *, workspace_bytes: int
) -> Array:
    """cuDNN would add a mask to the bias, which makes it cubic in size. So the mask rides in an extra channel of each
    head instead: 1 in the query, and 0 or a large negative number in the key."""
    length, heads, width = query.shape[-3:]
    padding = -length % _ALIGNMENT
    padded_bias = None if bias is None else jnp.pad(bias, ((0, 0), (0, padding), (0, padding)))[None]

    def widen(array: Array, channel: Array | float) -> Array:
        padded = jnp.pad(array, ((0, 0), (0, padding), (0, 0), (0, _ALIGNMENT)))
        return jnp.where(jnp.arange(width + _ALIGNMENT) == width, jnp.asarray(channel, array.dtype), padded)

    def attend(query: Array, key: Array, value: Array, key_mask: Array) -> Array:
        penalty = jnp.where(jnp.pad(key_mask, ((0, 0), (0, padding))), 0, _MASKED_LOGIT)[..., None, None]
        attended = _fused_attention(widen(query, 1), widen(key, penalty), widen(value, 0), padded_bias)
        return jnp.where(key_mask.any(-1)[:, None, None, None], attended[:, :length, :, :width], 0)

    row_bytes = 4 * length * heads * (width + _ALIGNMENT) * query.dtype.itemsize
    attended = map_row_chunks(
        attend,
        *(array.reshape(-1, length, heads, width) for array in (query, key, value)),
        key_mask.reshape(-1, length),
        row_bytes=row_bytes,
        workspace_bytes=min(workspace_bytes, _MAX_ROWS * row_bytes),
    )
    return attended.reshape(query.shape)
