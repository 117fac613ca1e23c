"""Choosing backends, without a GPU: a backend's load or probe is made to fail, or fails for want of one."""

import sys
from dataclasses import replace

import jax
import numpy as np
import pytest

from parafold.errors import KernelError
from parafold.kernels import cuda, ladder, probe, probe_process, xla
from parafold.kernels.plan import BACKENDS, Case, Machine, Plan, load_backend
from parafold.model import stages
from parafold.model.network import parameter_shapes
from parafold.model.stacks import kernel_cases
from parafold.model.types import Config, Residues
from parafold.presets import CHECKPOINTS, SMALL_SIZES, Sizes
from parafold.weights.untrained import synthetic_params
from tests.examples import MULTIMER

CASES = kernel_cases(Sizes())
ATTENTION, TRANSITION = Case("attention", (32,)), Case("transition", (256, 1024))
TRIANGLE = Case("triangle_product", (128,))


@pytest.fixture
def probes(monkeypatch):
    """Every probe passes unless `failing` names it."""

    class Probes:
        def __init__(self):
            self.failing, self.ran = set(), []

        def __call__(self, backend, cases, dtype, machine):
            self.ran.append(backend)
            return {case: "wrong numbers" if (backend, case) in self.failing else None for case in cases}

    monkeypatch.setattr(cuda, "prepare", lambda machine: None)
    monkeypatch.setattr(ladder, "probe_in_child", stand_in := Probes())
    return stand_in


@pytest.fixture
def select(tmp_path):
    def choose(requested="auto", dtype="bfloat16", capability=(9, 0), identity=""):
        return ladder.select(CASES, dtype, requested, Machine(capability, tmp_path, identity))

    return choose


def backends(selection):
    return [selection.plan.backend(case) for case in (ATTENTION, TRANSITION, TRIANGLE)]


def no_compiler(machine):
    raise KernelError("no compiler: nvcc was not found")


def test_every_rung_implements_an_operation_that_the_network_uses():
    for backend in BACKENDS:
        assert any(hasattr(load_backend(backend), case.op) for case in CASES)


def test_a_healthy_hopper_runs_everything_on_cuda_and_probes_once(select, probes):
    assert select().backends == select().backends == ["cuda"]
    assert probes.ran == ["cuda"]
    select(identity="a new driver")
    assert probes.ran == ["cuda", "cuda"]


def test_a_failed_probe_costs_only_its_own_case_and_is_tried_again_next_time(select, probes):
    probes.failing = {("cuda", ATTENTION), ("cuda", TRANSITION), ("pallas", TRANSITION)}
    selection = select()
    assert backends(selection) == ["cudnn", "xla", "cuda"]
    assert {"op": "attention[32]", "backend": "cuda", "reason": "wrong numbers"} in selection.describe()["rejected"]
    probes.failing = set()
    assert select().backends == ["cuda"]


def test_a_failed_build_is_logged_and_the_ladder_goes_on(select, probes, monkeypatch, caplog):
    monkeypatch.setattr(cuda, "prepare", no_compiler)
    assert backends(select()) == ["cudnn", "pallas", "xla"]
    assert backends(select(capability=(8, 0))) == ["cudnn", "xla", "xla"]
    assert "nvcc was not found" in caplog.text


@pytest.mark.parametrize("options", [{"dtype": "float32"}, {"capability": (7, 0)}])
def test_float32_and_old_cards_run_on_xla_with_reasons_and_no_probe(select, probes, options):
    selection = select(**options)
    assert (selection.backends, probes.ran) == (["xla"], [])
    assert {rejection.backend for rejection in selection.rejections} == {"cuda", "pallas", "cudnn"}


def test_a_named_backend_starts_the_ladder_there(select, probes):
    assert backends(select("pallas")) == ["cudnn", "pallas", "xla"]
    assert backends(select("cudnn")) == ["cudnn", "xla", "xla"]
    assert select("xla").backends == ["xla"]


def test_a_named_backend_fails_loudly(select, probes, monkeypatch):
    probes.failing = {("cudnn", ATTENTION)}
    with pytest.raises(KernelError, match="cudnn failed for attention: wrong numbers"):
        select("cudnn")
    with pytest.raises(KernelError, match="only Hopper"):
        select("pallas", capability=(8, 0))
    with pytest.raises(KernelError, match="needs a GPU"):
        ladder.select(CASES, "bfloat16", "cuda", None)
    monkeypatch.setattr(cuda, "prepare", no_compiler)
    with pytest.raises(KernelError, match="nvcc was not found"):
        select("cuda")


def test_stepping_down_leaves_one_backend_at_a_time(select, probes, tmp_path):
    selection, seen = select(), []
    while selection.backends != ["xla"]:
        selection = ladder.step_down(selection, "it crashed", "bfloat16", Machine((9, 0), tmp_path))
        seen.append(backends(selection))
    assert seen == [["cudnn", "pallas", "xla"], ["cudnn", "xla", "xla"], ["xla", "xla", "xla"]]


def test_a_backend_that_cannot_lower_an_operation_is_rejected_with_its_error(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    verdicts = probe_process.probe_in_child("cudnn", [ATTENTION], "bfloat16", Machine((9, 0), tmp_path))
    assert "cudnn" in verdicts[ATTENTION].lower()


@pytest.mark.parametrize(
    ("code", "reason"),
    [("print('Check failed', file=sys.stderr); os.abort()", "signal 6: Check failed"), ("time.sleep(60)", "hung")],
)
def test_a_probe_that_aborts_or_hangs_is_survived(monkeypatch, code, reason):
    monkeypatch.setattr(probe_process, "TIME_LIMIT_SECONDS", 1 if reason == "hung" else 60)
    assert reason in probe_process.run_child([sys.executable, "-c", f"import os, sys, time; {code}"], {})[1]


def attend_in_base_two(query, key, value, key_mask, bias, **options):
    """What the CUDA kernel computes."""
    scaled_query, bias = jax.tree.map(lambda array: np.float32(np.log(2)) * array, (query, bias))
    return xla.attention(scaled_query, key, value, key_mask, bias, **options).astype(query.dtype)


@pytest.mark.parametrize(
    "fault", ["ignores the mask", "ignores the bias", "uses base e", "gives NaN for a fully masked row", None]
)
def test_the_probe_catches_a_wrong_kernel(monkeypatch, fault):
    def attention(query, key, value, key_mask, bias, **options):
        mask = key_mask | (fault == "ignores the mask")
        attend = xla.attention if fault == "uses base e" else attend_in_base_two
        output = attend(query, key, value, mask, None if fault == "ignores the bias" else bias, **options)
        return output / key_mask.any(-1)[:, None, None, None] if "NaN" in str(fault) else output

    monkeypatch.setattr(cuda, "attention", attention)
    if fault is None:
        assert probe.probe(ATTENTION, "cuda", "bfloat16") is None
    else:
        with pytest.raises(KernelError, match="differs from XLA"):
            probe.probe(ATTENTION, "cuda", "bfloat16")


def test_the_network_scales_its_logits_for_the_backend_that_takes_them(monkeypatch):
    monkeypatch.setattr(cuda, "attention", attend_in_base_two)
    architecture = replace(CHECKPOINTS[MULTIMER].architecture, sizes=SMALL_SIZES)
    params = synthetic_params(parameter_shapes(architecture), "test")
    rng = np.random.default_rng(0)
    pair, msa = (rng.standard_normal((9, 9, width), np.float32) for width in (SMALL_SIZES.pair, SMALL_SIZES.msa))
    arguments = (pair, msa, np.ones((9, 9), bool), Residues(*[np.zeros(9, int)] * 5, np.ones(9, bool)))
    in_base_two = Plan(tuple((case, "cuda") for case in kernel_cases(SMALL_SIZES) if case.op == "attention"))
    outputs = [
        jax.jit(stages.EVOFORMER.apply)(params, Config.of(architecture, plan=plan), *arguments)
        for plan in (in_base_two, Plan())
    ]
    jax.tree.map(lambda *both: np.testing.assert_allclose(*both, atol=1e-4), *outputs)
