from contextlib import closing

import jax
import numpy as np
import pytest

from parafold.inference import compile_cache
from parafold.inference.compile_cache import CompileCache
from parafold.inference.executables import Executables
from parafold.model.stages import Stage


@pytest.fixture
def run(tmp_path):
    """Runs a stage as a new process would, and returns whether it had to be traced."""
    device = jax.devices("cpu")[0]

    def run_once(length=3, identity=""):
        traces = []
        stage = Stage("double", "double", None, lambda params, config, x: traces.append(x) or {"y": 2 * x}, False)
        with closing(Executables(device, CompileCache(tmp_path / "cache", device, identity))) as executables:
            assert executables.run(stage, {}, None, np.ones(length, np.float32))["y"].tolist() == [2] * length
        return bool(traces)

    return run_once


def test_a_stored_stage_is_reused_for_the_same_shapes_and_software_only(run):
    assert [run(), run(), run(length=4), run(identity="another driver"), run()] == [True, False, True, True, False]


@pytest.mark.parametrize("damage", [lambda content: content[:-20], lambda content: content[:99] + b"!" + content[100:]])
def test_a_damaged_entry_is_compiled_again_and_replaced(run, tmp_path, damage):
    run()
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [run(), run()] == [True, False]


def test_a_cache_that_cannot_be_written_costs_only_a_warning(run, tmp_path, caplog):
    (tmp_path / "cache").touch()
    assert [run(), run()] == [True, True]
    assert "not kept" in caplog.text


def test_the_cache_is_bounded(run, tmp_path, monkeypatch):
    run()
    monkeypatch.setattr(compile_cache, "_MAX_BYTES", 1)
    run(length=4)
    assert len(list((tmp_path / "cache").iterdir())) == 1
