"""The gate on a real card. Each run is a new process, since a repair must come before JAX is imported."""

import json
import os
import subprocess
import sys

import pytest

from parafold.hardware import devices
from parafold.hardware.nvidia_smi import list_cards
from tests.hardware.stand_ins import write_toolkit

pytestmark = pytest.mark.gpu

COMPUTE_AFTER_THE_GATE = """
import json
from parafold.hardware.gate import pass_gate
repairs = pass_gate("auto").repairs
import jax
key = jax.random.split(jax.random.PRNGKey(0))[0]
print(json.dumps({"repairs": repairs, "platform": key.device.platform, "key": key.tolist()}))
"""


@pytest.fixture
def python(tmp_path, request):
    def run(*arguments, **settings):
        environment = {name: value for name, value in os.environ.items() if name != "JAX_PLATFORMS"}
        environment |= {"PARAFOLD_CACHE": str(tmp_path), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | settings
        done = subprocess.run(
            [sys.executable, *arguments], env=environment, cwd=request.config.rootpath, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    return run


def test_a_healthy_card_passes_and_then_passes_from_the_cache(python):
    first, second = (python("-m", "parafold", "doctor", "--json") for _ in range(2))
    assert (first["ok"], first["platform"], first["cached"]) == (True, "gpu", False)
    assert {"prng", "matmul", "attention"} <= {check["name"] for check in first["checks"]}
    assert {"jax", "driver", "cuda_runtime", "cudnn", "ptxas"} <= first["versions"].keys()
    assert (second["ok"], second["cached"], second["versions"]) == (True, True, first["versions"])
    assert 0 < second["gpus"][0]["free_bytes"] <= second["gpus"][0]["total_bytes"]


def test_the_driver_and_nvidia_smi_tell_of_the_same_card():
    seen = devices._ask_driver()[0]
    listing = list_cards()
    if listing.has_mig:
        pytest.skip("nvidia-smi does not describe MIG slices")
    listed = next(card for card in listing.gpus if card.uuid == seen.uuid)
    assert (seen.name, seen.compute_capability) == (listed.name, listed.compute_capability)
    assert seen.total_bytes == pytest.approx(listed.total_bytes, rel=0.05)
    assert 0 < seen.free_bytes < seen.total_bytes


@pytest.mark.parametrize("variables", [("PATH", "CUDA_HOME"), ("CUDA_ROOT",)], ids="+".join)
def test_a_ptxas_that_rejects_the_card_is_bypassed(python, tmp_path, variables):
    # It reports a version that XLA accepts, so XLA would not pass it over by itself.
    stale = write_toolkit(tmp_path / "stale", "12.8.61", rejects="sm_", libdevice=False)
    places = {"PATH": f"{stale}/bin:{os.environ['PATH']}", "CUDA_HOME": str(stale), "CUDA_ROOT": str(stale)}
    result = python("-c", COMPUTE_AFTER_THE_GATE, **{name: places[name] for name in variables})
    assert (result["platform"], result["key"]) == ("gpu", [0x6B200159, 0x99BA4EFE])  # Random123's vector for zeros
    if "CUDA_ROOT" in variables:  # PATH and CUDA_HOME come after the pip packages, and may need no repair
        assert str(stale) in result["repairs"][0]
