"""Writes pickles of arrays that NumPy 1 can read too. The tools that want them often run on it."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from parafold.artifacts.files import atomic_output


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """NumPy 2 names a constructor in `numpy._core`, which NumPy 1 lacks. The class itself does as well."""
        if isinstance(value, np.ndarray):
            return np.ndarray, ((0,), "b"), value.__reduce__()[2]
        return NotImplemented


def write_pickle(path: Path, arrays: dict[str, Any]) -> None:
    """`arrays` holds arrays, Python's own values and dictionaries of them, but no NumPy scalars."""
    with atomic_output(path) as stream:
        _Pickler(stream, protocol=4).dump(arrays)
