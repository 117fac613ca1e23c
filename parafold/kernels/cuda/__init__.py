"""The project's own CUDA kernels, for Ampere and later GPUs. `sources/` is compiled on first use."""

from parafold.kernels.cuda.library import prepare
from parafold.kernels.cuda.operations import (
    LOGIT_SCALE,
    attention,
    attention_inputs,
    attention_output,
    declines,
    outer_product_mean,
    pair_bias,
    transition,
    triangle_product,
)

__all__ = [
    "LOGIT_SCALE",
    "attention",
    "attention_inputs",
    "attention_output",
    "declines",
    "outer_product_mean",
    "pair_bias",
    "prepare",
    "transition",
    "triangle_product",
]
