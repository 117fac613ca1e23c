"""The parameters that operations take, and the two layers that they are all made of."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

NORM_EPSILON = 1e-5


class Norm(NamedTuple):
    scale: Float[Array, "width"]
    offset: Float[Array, "width"]


class Dense(NamedTuple):
    weights: Float[Array, "inputs outputs"]
    bias: Float[Array, "outputs"]


class TriangleParams(NamedTuple):
    input_norm: Norm
    values: Dense  # to twice the width: the left factor, then the right
    gates: Dense  # likewise
    product_norm: Norm
    output: Dense
    output_gate: Dense


class OuterProductParams(NamedTuple):
    norm: Norm
    left: Dense
    right: Dense
    output: Dense  # from the flattened [left, right] channels


def layer_norm(x: Float[Array, "... width"], norm: Norm) -> Float[Array, "... width"]:
    """Computed in float32, returned in the type of `x`."""
    centred = x.astype(jnp.float32)
    centred -= centred.mean(-1, keepdims=True)
    variance = jnp.square(centred).mean(-1, keepdims=True)
    return (centred * jax.lax.rsqrt(variance + NORM_EPSILON) * norm.scale + norm.offset).astype(x.dtype)


def project(x: Float[Array, "... inputs"], weights: Float[Array, "inputs outputs"]) -> Float[Array, "... outputs"]:
    """Parameters are stored in float32 and cast to the type of `x` at use."""
    return x @ weights.astype(x.dtype)


def linear(x: Float[Array, "... inputs"], dense: Dense) -> Float[Array, "... outputs"]:
    return project(x, dense.weights) + dense.bias.astype(x.dtype)
