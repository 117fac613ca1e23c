import numpy as np
import pytest

from parafold.errors import WeightsError
from parafold.presets import CHECKPOINTS
from parafold.weights.sources import open_weights
from parafold.weights.starter_file import BUNDLED_STARTER, read_starter, write_starter

SHAPES = {"layer": {"weights": (2,)}}


def test_the_bundled_file_is_small():
    assert BUNDLED_STARTER.stat().st_size < 10e6


def test_it_stands_in_for_every_checkpoint_and_keeps_their_names_and_heads():
    for name, checkpoint in CHECKPOINTS.items():
        fitted = open_weights("starter").fit(checkpoint)
        assert (fitted.name, fitted.architecture.has_templates) == (name, True)
        assert fitted.architecture.has_aligned_error == checkpoint.architecture.has_aligned_error


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"other": {"weights": [1, 2]}}, "lacks layer//weights"),
        ({"layer": {"weights": [1, 2, 3]}}, "not an array of"),
        ({"layer": {"weights": [1, np.nan]}}, "finite"),
    ],
)
def test_wrong_arrays_are_named(tmp_path, params, cause):
    with (tmp_path / "a.npz").open("wb") as stream:
        write_starter(stream, params, {})
    with pytest.raises(WeightsError, match=cause):
        read_starter(tmp_path / "a.npz", SHAPES)


@pytest.mark.parametrize(("arrays", "cause"), [({"a": 1}, "name the folder"), ({"starter_version": 2}, "upgrade")])
def test_a_foreign_or_newer_file_is_refused_when_it_is_named(tmp_path, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(WeightsError, match=cause):
        open_weights(str(tmp_path / "a.npz"))
