import os

import pytest

from parafold.hardware.report import Gpu, Hardware
from parafold.inference.environment import configure_memory
from parafold.memory import GIB

FRACTION, UNIFIED = "XLA_PYTHON_CLIENT_MEM_FRACTION", "TF_FORCE_UNIFIED_MEMORY"


@pytest.fixture
def configured(monkeypatch):
    def configure(free=80, unified=False, **settings):
        monkeypatch.setattr(os, "environ", settings)
        gpu = Gpu(name="H100", compute_capability=(9, 0), total_bytes=80 * GIB, free_bytes=free * GIB)
        configure_memory(Hardware("gpu", (gpu,), {}, ()), unified)
        return float(settings[FRACTION]), UNIFIED in settings

    return configure


def test_jax_gets_what_is_free_less_a_reserve_unless_the_user_chose(configured):
    assert configured() == (0.975, False)
    assert configured(free=42) == (0.5, False)
    assert configured(**{FRACTION: "0.3"}) == (0.3, False)


def test_an_old_job_script_does_not_oversubscribe_the_card(configured, caplog):
    assert configured(**{FRACTION: "4.0", UNIFIED: "1"}) == (0.975, False)
    assert "--unified_memory" in caplog.text


def test_spilling_is_sized_to_the_job(configured):
    assert configured(unified=True, SLURM_MEM_PER_NODE="2048") == (pytest.approx((78 + 1.5) / 80, abs=1e-3), True)
