"""One suite for every backend of every operation. XLA in float32 is the reference."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from parafold.artifacts.files import cache_root
from parafold.kernels import probe
from parafold.kernels.plan import BACKENDS, Case, Machine, Plan, load_backend
from parafold.model.stacks import kernel_cases
from parafold.presets import Sizes

ATTENTION = [Case("attention", (width,)) for width in (8, 16, 32)]


def on_backends(cases):
    """XLA runs everywhere, and the others on a GPU."""
    pairs = [(backend, case) for backend in BACKENDS for case in cases if hasattr(load_backend(backend), case.op)]
    return pytest.mark.parametrize(
        ("backend", "case"),
        [pytest.param(b, case, id=f"{b}-{case}", marks=[] if b == "xla" else [pytest.mark.gpu]) for b, case in pairs],
        indirect=["backend"],
    )


@pytest.fixture
def backend(request):
    name, case = request.param, request.node.callspec.params["case"]
    if name != "xla":
        capability = tuple(map(int, jax.devices("gpu")[0].compute_capability.split(".")))
        if reason := load_backend(name).declines(case, "bfloat16", capability):
            pytest.skip(reason)
        load_backend(name).prepare(Machine(capability, cache_root() / "kernels"))
    return name


def kernel_of(backend, case, **plan):
    return Plan(((case, backend),), **plan).kernel(case.op, *case.widths)


def beside_definition(backend, case, call):
    return probe.run_beside_definition(Plan(((case, backend),)), case, call)


def error_of(backend, case, call):
    return probe.largest_error(*beside_definition(backend, case, call))


def distance(outputs, expected):
    return max(np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(outputs, expected, strict=True))


@on_backends(kernel_cases(Sizes()))
def test_is_as_close_to_float32_as_xla_is_in_bfloat16(backend, case):
    for call in probe.example_calls(case, "bfloat16", length=75 if backend != "xla" else 21):
        outputs, expected = beside_definition(backend, case, call)
        assert probe.largest_error(outputs, expected) < probe.TOLERANCE
        if backend != "xla":
            assert distance(outputs, expected) <= 1.05 * distance(*beside_definition("xla", case, call))


@pytest.mark.gpu
@on_backends(kernel_cases(Sizes()))
def test_grids_larger_than_one_round_of_blocks(backend, case):
    call = probe.example_calls(case, "bfloat16", rows=37 if case.op == "attention" else 230, length=328)[-1]
    assert error_of(backend, case, call) < probe.TOLERANCE


@pytest.mark.gpu
@pytest.mark.parametrize(("backend", "case"), [("cuda", ATTENTION[0])], indirect=["backend"])
def test_attention_so_long_that_its_tasks_are_dealt_out_differently(backend, case):
    call = probe.example_calls(case, "bfloat16", rows=26, length=2100)[0]
    assert error_of(backend, case, call) < probe.TOLERANCE


@on_backends([ATTENTION[2], Case("transition", (64, 128)), Case("outer_product_mean", (64, 32, 128))])
def test_chunks_that_do_not_divide_the_rows_change_nothing(backend, case):
    call = probe.example_calls(case, "bfloat16", rows=7, length=23)[0]
    whole = probe.run_call(kernel_of(backend, case), call)
    workspace = {"attention": 26_000, "transition": 18_000, "outer_product_mean": 250_000}[case.op]
    assert probe.largest_error(probe.run_call(kernel_of(backend, case, workspace_bytes=workspace), call), whole) < 0.02


@on_backends(ATTENTION)
def test_attention_in_float16(backend, case):
    for call in probe.example_calls(case, "float16"):
        assert error_of(backend, case, call) < 0.01


@on_backends(ATTENTION[2:])
def test_attention_gives_zeros_for_a_fully_masked_row_and_ignores_masked_keys(backend, case):
    query, key, value, mask, bias = probe.example_calls(case, "bfloat16")[0].arguments
    attend = jax.jit(kernel_of(backend, case))
    output = attend(query, key, value, mask, bias)
    assert not mask[-1].any()
    assert not np.asarray(output[-1], np.float32).any()
    changed = [np.where(mask[..., None, None], array, array[::-1]) for array in (key, value)]
    np.testing.assert_allclose(*(np.float32(x) for x in (attend(query, *changed, mask, bias), output)), atol=0.02)


@on_backends(ATTENTION)
@pytest.mark.parametrize(
    "trouble",
    [
        "a far larger logit in a late tile",
        "a rise in every tile",
        "all far below zero",
        "all at some distance from zero",
        "minus infinity",
        "no key in a tile",
    ],
)
def test_attention_survives_logits_of_any_range(backend, case, trouble):
    query, key, value, mask, bias = probe.example_calls(case, "bfloat16", length=330)[0].arguments
    if "larger" in trouble:
        bias[:, ::3, 300] = 500
    elif "rise" in trouble:
        bias[:, ::3] += (np.arange(330) // 64 * 20).astype(bias.dtype)
    elif "below" in trouble:
        bias[:, ::3] -= bias.dtype.type(300)
    elif "distance" in trouble:  # every 16 queries, a warp's share, have their own
        bias += (np.arange(330) // 16 * 7 - 90).astype(bias.dtype)[:, None]
    elif "infinity" in trouble:
        bias[:, ::3, :40] = bias[:, 1::3, 100:200] = -np.inf
    else:
        mask[1:3, :100] = mask[2:, 180:270] = False
    assert error_of(backend, case, probe.Call((query, key, value, mask, bias), {})) < probe.TOLERANCE


@on_backends(ATTENTION[1:2])
def test_attention_takes_leading_axes_and_vmap(backend, case):
    *arrays, bias = probe.example_calls(case, "bfloat16", rows=6)[0].arguments
    attend = kernel_of(backend, case)
    nested = [array.reshape(2, 3, *array.shape[1:]) for array in arrays]
    flat = np.float32(jax.jit(attend)(*arrays, bias)).reshape(nested[0].shape)
    np.testing.assert_allclose(np.float32(jax.jit(attend)(*nested, bias)), flat, atol=0.02)
    np.testing.assert_allclose(
        np.float32(jax.jit(jax.vmap(attend, (0, 0, 0, 0, None)))(*nested, bias)), flat, atol=0.02
    )
    own_biases = np.float32(jax.jit(jax.vmap(attend))(*nested, jnp.stack([bias, -bias])))
    np.testing.assert_allclose(own_biases[0], flat[0], atol=0.02)
    np.testing.assert_allclose(own_biases[1], np.float32(jax.jit(attend)(*(a[1] for a in nested), -bias)), atol=0.02)
