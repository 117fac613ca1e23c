"""The Pallas kernel without a GPU: interpreted, and lowered for one."""

import jax
import pytest

from parafold.kernels import pallas, probe
from parafold.kernels.plan import Case, Plan

CASES = [Case("transition", widths) for widths in ((64, 256), (256, 1024))]


def kernel_and_call(case):
    assert pallas.declines(case, "bfloat16", (9, 0)) is None
    return Plan(((case, "pallas"),)).kernel(case.op, *case.widths), probe.example_calls(case, "bfloat16", rows=1)[0]


def test_the_interpreted_kernel_agrees_with_xla():
    interpreter = pytest.importorskip("jax._src.pallas.mosaic_gpu.interpret.params")
    kernel, call = kernel_and_call(CASES[0])
    with interpreter.force_gpu_interpret_mode(), jax.default_device(jax.devices("cpu")[0]):
        outputs = probe.run_call(kernel, call)
    assert probe.largest_error(outputs, probe.expected_outputs(CASES[0], call)) < 0.02


def test_the_widest_kernel_fits_in_shared_memory():
    kernel, call = kernel_and_call(CASES[1])
    assert "mosaic_gpu" in jax.jit(kernel).trace(*call.arguments).lower(lowering_platforms=("cuda",)).as_text()
