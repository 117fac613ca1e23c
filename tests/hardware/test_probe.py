import jax
import numpy as np
import pytest

from parafold.hardware import probe
from parafold.hardware.proof import run_probe


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [
        ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        ((0xFFFFFFFF, 0xFFFFFFFF), (0xFFFFFFFF, 0xFFFFFFFF), (0x1CB996FC, 0xBB002BE7)),
        ((0x243F6A88, 0x85A308D3), (0x13198A2E, 0x03707344), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_the_reference_threefry_gives_random123s_known_answers(counter, key, expected):
    assert tuple(probe.threefry(key, np.array(counter)[:, None])[:, 0]) == expected


def test_one_wrong_bit_in_the_draws_is_caught(monkeypatch):
    bits = jax.random.bits
    monkeypatch.setattr(jax.random, "bits", lambda *arguments: np.asarray(bits(*arguments)) ^ (np.arange(256) == 7))
    with pytest.raises(probe.WrongNumbers, match="1 of 256"):
        probe.check_prng()


@pytest.mark.parametrize("check", [probe.check_matmul, probe.check_attention])
@pytest.mark.parametrize("factor", [1.001, np.nan])
def test_wrong_or_undefined_numbers_are_caught(monkeypatch, check, factor):
    jit = jax.jit
    monkeypatch.setattr(jax, "jit", lambda function: jit(lambda *inputs: factor * function(*inputs)))
    with pytest.raises(probe.WrongNumbers, match="float32 result is off"):
        check()


@pytest.mark.parametrize("check", [probe.check_matmul, probe.check_attention])
def test_a_card_with_bf16_is_tried_in_it_too(monkeypatch, check):
    monkeypatch.setattr(probe, "_capability", lambda: [8, 0])
    assert "in bfloat16" in check()


def test_a_jax_that_settles_for_the_cpu_does_not_pass_for_a_gpu():
    proof = run_probe("gpu", {"JAX_PLATFORMS": "cpu"})
    assert (proof.failed_step, proof.versions["jax"]) == ("jax", jax.__version__)
    assert "JAX found no GPU" in proof.error
