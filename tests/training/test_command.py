import math
import sys
import time

import numpy as np
import pytest

from parafold.cli.main import run_command
from parafold.errors import ArtifactError, InputError, PredictionError, UsageError
from parafold.model.network import parameter_shapes
from parafold.presets import STARTER
from parafold.training import batches, loop
from parafold.training.checkpoint import Position, read_checkpoint, write_checkpoint
from parafold.training.settings import Settings
from parafold.training.step import State
from parafold.weights.sources import open_weights

TOY = State({"layer": {"weights": np.arange(3, dtype=np.float32)}}, (np.int32(7),))


def toy_run(folder, settings, first=Position(), deadline=math.inf, skipped=False):  # noqa: B008
    rates = []

    def step(state, batch, rate):
        rates.append(rate)
        return state, {"backbone": 1.0, "skipped": skipped}

    return loop._run_steps(step, TOY, first, iter(range(10**9)), folder, settings, deadline)[1], rates


def test_the_rate_rises_and_falls_and_a_resumed_run_takes_it_up(tmp_path):
    settings = Settings(steps=1000)
    position, rates = toy_run(tmp_path, settings)
    assert position == Position(1000, 1)
    assert max(rates) == pytest.approx(settings.learning_rate)
    assert max(rates[0], rates[-1]) <= 0.011 * settings.learning_rate
    assert toy_run(tmp_path, settings, Position(600, 0.6))[1] == rates[600:]


def test_a_deadline_ends_the_schedule_early(tmp_path):
    assert toy_run(tmp_path, Settings(), deadline=time.monotonic())[0] == Position(1, 1)


def test_gradients_that_stay_infinite_end_the_run(tmp_path):
    with pytest.raises(PredictionError, match="Lower --learning_rate"):
        toy_run(tmp_path, Settings(steps=3), skipped=True)


def test_a_checkpoint_resumes_only_whole_and_with_its_own_settings(tmp_path):
    path = tmp_path / "checkpoint.npz"
    write_checkpoint(path, TOY, Position(4, 0.5), Settings())
    state, position = read_checkpoint(path, TOY, Settings())
    np.testing.assert_equal((state, position), (TOY, Position(4, 0.5)))
    with pytest.raises(UsageError, match="begun with --crop 96"):
        read_checkpoint(path, TOY, Settings(crop=64))
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ArtifactError, match="Cannot resume"):
        read_checkpoint(path, TOY, Settings())


def test_missing_input_and_missing_optax_are_named(tmp_path, capsys, monkeypatch):
    command = ["train", str(tmp_path / "absent"), f"--output_dir={tmp_path}"]
    assert run_command(command) == InputError.exit_code
    monkeypatch.setitem(sys.modules, "optax", None)
    assert run_command(command) == UsageError.exit_code
    assert "parafold[train]" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.longest
def test_an_interrupted_run_resumes_to_the_same_weights(structures, tmp_path, monkeypatch, capsys):
    def train(name):
        flags = ["--steps=4", "--batch_size=1", "--crop=8", "--learning_rate=0.05", "--device=cpu"]
        return run_command(["train", str(structures), f"--output_dir={tmp_path / name}", *flags])

    def weights(name):
        return open_weights(str(tmp_path / name / "starter.npz")).load(None, parameter_shapes(STARTER)).params

    def interrupt_the_third(self):
        if len(drawn) == 2:
            raise KeyboardInterrupt
        drawn.append(draw(self))
        return drawn[-1]

    # Unoptimised code compiles in half the time.
    monkeypatch.setattr(loop, "COMPILER_OPTIONS", {"xla_backend_optimization_level": 0})
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    draw, drawn = batches.Batches.__next__, []
    with monkeypatch.context() as patch:
        patch.setattr(batches.Batches, "__next__", interrupt_the_third)
        assert train("broken") == 130
    halfway = weights("broken")["structure/iteration"]["frame_update_weights"]
    assert (train("broken"), train("whole")) == (0, 0)
    assert "Resuming after step 2" in capsys.readouterr().err
    np.testing.assert_equal(weights("broken"), weights("whole"))
    assert np.abs(weights("whole")["structure/iteration"]["frame_update_weights"] - halfway).max() > 1e-4
