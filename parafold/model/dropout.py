"""Dropout at AlphaFold's places and rates, which makes the seeds of a prediction differ more."""

import haiku as hk
import jax.numpy as jnp
from jaxtyping import Array

from parafold.model.types import Config


def drop_out(config: Config, x: Array, rate: float) -> Array:
    return hk.dropout(hk.next_rng_key(), rate, x) if config.dropout else x


def drop_update(config: Config, before: Array, after: Array, rate: float, shared_axis: int) -> Array:
    """Dropout on a residual step's update, with one mask along `shared_axis`. The kernels return only the sum."""
    if not config.dropout:
        return after
    update = hk.dropout(hk.next_rng_key(), rate, after.astype(jnp.float32) - before, broadcast_dims=(shared_axis,))
    return (before + update).astype(after.dtype)
