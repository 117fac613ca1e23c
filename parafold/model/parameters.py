"""Declares the parameters of the enclosing Haiku module, with the initial values that training starts from."""

from typing import Literal

import haiku as hk
import jax.numpy as jnp
from jaxtyping import Array, Float

from parafold.kernels.layers import Dense, Norm, layer_norm, linear

# "output" layers start at zero, so that a new block is the identity; "gate" layers start mostly open.
Role = Literal["linear", "relu", "output", "gate"]


def matrix(name: str, inputs: int, outputs: int, role: Role = "linear") -> Float[Array, "inputs outputs"]:
    variance = {"linear": 1, "relu": 2, "output": 0, "gate": 0}[role] / inputs
    return hk.get_parameter(f"{name}_weights", (inputs, outputs), init=hk.initializers.RandomNormal(variance**0.5))


def dense(name: str, inputs: int, outputs: int, role: Role = "linear") -> Dense:
    bias = hk.get_parameter(f"{name}_bias", (outputs,), init=jnp.ones if role == "gate" else jnp.zeros)
    return Dense(matrix(name, inputs, outputs, role), bias)


def norm(name: str, width: int) -> Norm:
    return Norm(
        hk.get_parameter(f"{name}_scale", (width,), init=jnp.ones),
        hk.get_parameter(f"{name}_offset", (width,), init=jnp.zeros),
    )


def apply_dense(
    name: str, x: Float[Array, "... inputs"], outputs: int, role: Role = "linear"
) -> Float[Array, "... outputs"]:
    return linear(x, dense(name, x.shape[-1], outputs, role))


def apply_norm(name: str, x: Float[Array, "... width"]) -> Float[Array, "... width"]:
    return layer_norm(x, norm(name, x.shape[-1]))
