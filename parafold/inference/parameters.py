"""The types in which a checkpoint is held. The trunk's matrices are rounded once here instead of at every use."""

from typing import Any

import jax
import jax.numpy as jnp

from parafold.model.network import parameter_shapes
from parafold.model.stages import EVOFORMER, EXTRA_STACK
from parafold.presets import Architecture
from parafold.weights.adapter import Params

_STACKS = tuple(f"{stage.module}/blocks/" for stage in (EVOFORMER, EXTRA_STACK))
_SCALED_BEFORE_ROUNDING = ("query_weights", "pair_bias_weights")


def _held_type(module: str, name: str, dtype: str) -> Any:
    is_rounded_at_use = module.startswith(_STACKS) and name.endswith("_weights") and name not in _SCALED_BEFORE_ROUNDING
    return jnp.dtype(dtype if is_rounded_at_use else "float32")


def parameter_specs(architecture: Architecture, dtype: str) -> Any:
    """The shapes and types of `held_params`, for a trunk that computes in `dtype`."""
    return {
        module: {name: jax.ShapeDtypeStruct(shape, _held_type(module, name, dtype)) for name, shape in shapes.items()}
        for module, shapes in parameter_shapes(architecture).items()
    }


def held_params(params: Params, dtype: str) -> Params:
    return {
        module: {name: array.astype(_held_type(module, name, dtype), copy=False) for name, array in arrays.items()}
        for module, arrays in params.items()
    }
