"""The script that the gate runs in a child process: `python probe.py gpu|cpu`.

It computes on JAX's default device and compares with NumPy. Each step prints a line of JSON when it ends, so that
after an abort or a hang the parent knows how far it got. It imports nothing from this package.
"""

import json
import re
import sys
from collections.abc import Callable
from contextlib import suppress

import numpy as np

_SEED = 0x13198A2E
_SIZE = 256
_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_KEY_PARITY = 0x1BD11BDA
# Largest error, as a share of the largest value: about ten times what rounding in that type gives.
_TOLERANCES = {"float32": 1e-4, "bfloat16": 5e-2}


class WrongNumbers(Exception):
    pass


def threefry(key: tuple[int, int], counters: np.ndarray) -> np.ndarray:
    """Threefry-2x32 with 20 rounds (Salmon et al. 2011), on counters [2, n]."""
    keys = np.array([*key, key[0] ^ key[1] ^ _KEY_PARITY], np.uint32)
    left, right = counters.astype(np.uint32) + keys[:2, None]
    for index in range(20):
        bits = _ROTATIONS[index % 8]
        left = left + right
        right = (right << bits | right >> (32 - bits)) ^ left
        if index % 4 == 3:
            injection = index // 4 + 1
            left, right = left + keys[injection % 3], right + keys[(injection + 1) % 3] + injection
    return np.stack([left, right])


def check_prng() -> str:
    import jax

    drawn = np.asarray(jax.random.bits(jax.random.PRNGKey(_SEED), (_SIZE,), "uint32"))
    # JAX's key is (0, seed), and draw i is the exclusive or of the two words for counter (0, i).
    left, right = threefry((0, _SEED), np.stack([np.zeros(_SIZE), np.arange(_SIZE)]))
    if wrong := int((drawn != left ^ right).sum()):
        raise WrongNumbers(f"{wrong} of {_SIZE} random draws differ from the known Threefry values")
    return f"{_SIZE} draws from a key made on the device equal the known Threefry values"


def check_matmul() -> str:
    import jax

    left, right = np.random.default_rng(0).normal(size=(2, _SIZE, _SIZE))
    return _compare(lambda a, b: jax.numpy.matmul(a, b, precision="highest"), (left, right), left @ right)


def check_attention() -> str:
    import jax

    def attend(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
        logits = jax.numpy.einsum("hqc,hkc->hqk", query, key, precision="highest") / 4
        return jax.numpy.einsum("hqk,hkc->hqc", jax.nn.softmax(logits), value, precision="highest")

    query, key, value = np.random.default_rng(1).normal(size=(3, 4, 48, 16))  # [heads, positions, channels] each
    weights = np.exp(query @ key.swapaxes(1, 2) / 4)
    return _compare(attend, (query, key, value), weights / weights.sum(-1, keepdims=True) @ value)


def _compare(function: Callable[..., object], inputs: tuple[np.ndarray, ...], expected: np.ndarray) -> str:
    import jax

    errors = []
    for dtype in ("float32", "bfloat16") if _capability() >= [8, 0] else ("float32",):
        result = jax.jit(function)(*(array.astype(jax.numpy.dtype(dtype)) for array in inputs))
        error = np.abs(np.asarray(result).astype(np.float64) - expected).max() / np.abs(expected).max()
        if not error <= _TOLERANCES[dtype]:
            raise WrongNumbers(f"the {dtype} result is off by {error:.2g}; {_TOLERANCES[dtype]:g} is allowed")
        errors.append(f"{error:.0e} in {dtype}")
    return f"agrees with NumPy to {' and '.join(errors)}"


def _capability() -> list[int]:
    import jax

    return [int(part) for part in re.findall(r"\d+", getattr(jax.devices()[0], "compute_capability", "0.0"))]


def _start(platform: str) -> str:
    try:
        import jax

        _say(versions={"jax": jax.__version__, "jaxlib": sys.modules["jaxlib"].__version__})
        device = jax.devices()[0]
    finally:
        if platform == "gpu":
            _say(versions=_cuda_versions())
    if device.platform != platform:
        raise RuntimeError(f"JAX found no {platform.upper()}, only a {device.platform.upper()}")
    _say(name=device.device_kind, capability=_capability())
    return device.device_kind


def _cuda_versions() -> dict[str, str]:
    """Of the libraries that the plugin has loaded, which need not be those that pip installed."""
    plugins = [module for name, module in sys.modules.items() if name.startswith("jax") and name.endswith("._versions")]
    versions = {}
    for plugin in plugins[:1]:
        for name, units in (("cuda_runtime", (1000, 10)), ("cudnn", (10000, 100, 1)), ("cublas", (10000, 100, 1))):
            with suppress(Exception):  # a library that is missing is named by the error that follows
                rest, parts = getattr(plugin, f"{name}_get_version")(), []
                for unit in units:
                    part, rest = divmod(rest, unit)
                    parts.append(str(part))
                versions[name] = ".".join(parts)
    return versions


def _say(**message: object) -> None:
    print("\n" + json.dumps({"probe": message}), flush=True)


def main(platform: str) -> None:
    steps = {"jax": lambda: _start(platform), "prng": check_prng, "matmul": check_matmul, "attention": check_attention}
    for name, step in steps.items():
        try:
            _say(passed={name: step()})
        except Exception as error:
            _say(error=f"{type(error).__name__}: {error}")
            return


if __name__ == "__main__":
    main(sys.argv[1])
