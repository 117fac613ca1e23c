"""Tries a backend on a small case of an operation and compares it with the definition, in float32 on the CPU.

The inputs have masked keys, a fully masked row, and lengths that are no multiple of any tile.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from parafold.errors import KernelError
from parafold.kernels.layers import Dense, Norm, OuterProductParams, TriangleParams
from parafold.kernels.plan import COMPILER_OPTIONS, Case, Plan

TOLERANCE = 0.08  # of any one number, relative to 1 + its size; bfloat16 rounding stays under half of this
ROWS, LENGTH, HEADS = 5, 75, 4


class Call(NamedTuple):
    arguments: tuple[Any, ...]
    options: dict[str, bool]


class _Draw:
    """Seeded arrays of about unit size. Activations have the probed type, and parameters are float32."""

    def __init__(self, dtype: str) -> None:
        self._generator = np.random.default_rng(0)
        self._dtype = jnp.dtype(dtype)

    def normal(self, *shape: int, spread: float = 1.0) -> np.ndarray:
        return np.float32(spread) * self._generator.standard_normal(shape, np.float32)

    def activations(self, *shape: int, spread: float = 1.0) -> np.ndarray:
        return self.normal(*shape, spread=spread).astype(self._dtype)

    def mask(self, rows: int, length: int) -> np.ndarray:
        mask = self._generator.random((rows, length)) < 0.8
        mask[0], mask[-1] = True, False
        return mask

    def matrix(self, *shape: int) -> np.ndarray:
        return self.normal(*shape, spread=shape[-2] ** -0.5)

    def dense(self, inputs: int, outputs: int) -> Dense:
        return Dense._make([self.matrix(inputs, outputs), self.normal(outputs, spread=0.3)])

    def norm(self, width: int) -> Norm:
        return Norm._make([1 + self.normal(width, spread=0.2), self.normal(width, spread=0.2)])


def example_calls(case: Case, dtype: str, rows: int = ROWS, length: int = LENGTH) -> list[Call]:
    """Arguments for each way in which the network calls the operation."""
    draw, width = _Draw(dtype), case.widths[0]
    grid = functools.partial(draw.activations, rows, length)
    square = functools.partial(draw.activations, length, length)
    arguments: tuple[Any, ...]
    match case.op:
        case "attention":
            query = grid(HEADS, width, spread=2 * width**-0.5)
            arguments = (query, grid(HEADS, width), grid(HEADS, width), draw.mask(rows, length))
            return [Call((*arguments, bias), {}) for bias in (draw.activations(HEADS, length, length), None)]
        case "attention_inputs":
            arguments = (grid(width), draw.norm(width), draw.matrix(3, width, width))
            pairs = ((None, False), (draw.matrix(width, HEADS), True))
            return [Call((*arguments, bias), {"transposed": transposed}) for bias, transposed in pairs]
        case "pair_bias":
            return [Call((square(width), draw.norm(width), draw.matrix(*case.widths)), {})]
        case "attention_output":
            params = (draw.norm(width), draw.dense(width, width), draw.dense(width, width))
            return [
                Call((grid(width), grid(width), *params), {"transposed": False}),
                Call((grid(width), draw.activations(length, rows, width), *params), {"transposed": True}),
            ]
        case "transition":
            expand, contract = draw.dense(*case.widths), draw.dense(*case.widths[::-1])
            return [Call((grid(width), draw.norm(width), expand, contract), {})]
        case "triangle_product":
            values, gates, output, gate = (draw.dense(width, factor * width) for factor in (2, 2, 1, 1))
            triangle = TriangleParams(draw.norm(width), values, gates, draw.norm(width), output, gate)
            arguments = (square(width), draw.mask(length, length), triangle)
            return [Call(arguments, {"incoming": incoming}) for incoming in (False, True)]
        case "outer_product_mean":
            _, factor, pair = case.widths
            left, right = draw.dense(width, factor), draw.dense(width, factor)
            outer = OuterProductParams(draw.norm(width), left, right, draw.dense(factor**2, pair))
            return [Call((square(pair), grid(width), draw.mask(rows, length), outer), {})]
    raise ValueError(f"There is no operation {case.op!r}.")


def run_call(kernel: Callable[..., Any], call: Call) -> list[np.ndarray]:
    outputs = jax.jit(functools.partial(kernel, **call.options), compiler_options=COMPILER_OPTIONS)(*call.arguments)
    return [np.asarray(output, np.float32) for output in jax.tree.leaves(outputs)]


def _scale_logits(call: Call, factor: float) -> Call:
    if factor == 1:
        return call
    query, *others, bias = call.arguments
    query, bias = jax.tree.map(lambda array: (array * np.float32(factor)).astype(array.dtype), (query, bias))
    return Call((query, *others, bias), call.options)


def run_beside_definition(plan: Plan, case: Case, call: Call) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The outputs of the plan's backend, and those of the definition for the numbers that the backend was given."""
    scale = plan.logit_scale(case)
    call = _scale_logits(call, scale)
    outputs = run_call(plan.kernel(case.op, *case.widths), call)
    exact = jax.tree.map(lambda array: array if array.dtype == bool else array.astype(np.float32), call.arguments)
    with jax.default_device(jax.devices("cpu")[0]):
        definition = Plan().kernel(case.op, *case.widths)
        return outputs, run_call(definition, _scale_logits(Call(exact, call.options), 1 / scale))


def largest_error(outputs: list[np.ndarray], expected: list[np.ndarray]) -> float:
    """NaN if any output is."""
    return float(np.max([(np.abs(a - b) / (1 + np.abs(b))).max() for a, b in zip(outputs, expected, strict=True)]))


def probe(case: Case, backend: str, dtype: str) -> None:
    """Raise if the backend does not compile, run and agree with the definition."""
    plan = Plan(((case, backend),))
    for call in example_calls(case, dtype):
        error = largest_error(*run_beside_definition(plan, case, call))
        if not error <= TOLERANCE:
            raise KernelError(f"its result differs from XLA's by {error:.2g}, and {TOLERANCE} is allowed")
