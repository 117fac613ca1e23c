"""The Pallas kernel without a GPU: interpreted, and lowered for one."""

import jax
import pytest

from parafold.kernels import pallas, probe
from parafold.kernels.plan import Case, Plan

CASES = [Case("transition", widths) for widths in ((64, 256), (256, 1024))]


def plan_and_call(case):
    assert pallas.declines(case, "bfloat16", (9, 0)) is None
    return Plan(((case, "pallas"),)), probe.example_calls(case, "bfloat16", rows=1)[0]


def test_the_interpreted_kernel_agrees_with_xla():
    interpreter = pytest.importorskip("jax._src.pallas.mosaic_gpu.interpret.params")
    plan, call = plan_and_call(CASES[0])
    with interpreter.force_gpu_interpret_mode(), jax.default_device(jax.devices("cpu")[0]):
        outputs, expected = probe.run_beside_definition(plan, CASES[0], call)
    assert probe.largest_error(outputs, expected) < 0.02


def test_the_widest_kernel_fits_in_shared_memory():
    plan, call = plan_and_call(CASES[1])
    kernel = plan.kernel(CASES[1].op, *CASES[1].widths)
    assert "mosaic_gpu" in jax.jit(kernel).trace(*call.arguments).lower(lowering_platforms=("cuda",)).as_text()
