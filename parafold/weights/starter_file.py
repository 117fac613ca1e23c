"""The file that `parafold train` writes: float16 arrays named MODULE//NAME, a format version, and how it was made."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from parafold.archives import open_archive
from parafold.errors import WeightsError
from parafold.weights.adapter import Params, Shapes

BUNDLED_STARTER = Path(__file__).with_name("starter.npz")
_VERSION_KEY, _VERSION = "starter_version", 1


def write_starter(stream: IO[bytes], params: Mapping[str, Mapping[str, Any]], training: Mapping[str, Any]) -> None:
    arrays: dict[str, Any] = {
        f"{module}//{name}": np.asarray(array, np.float16)
        for module, own in params.items()
        for name, array in own.items()
    }
    arrays |= {_VERSION_KEY: _VERSION, "training": json.dumps(training)}
    np.savez_compressed(stream, **arrays)


def read_starter(path: Path, shapes: Shapes) -> Params:
    """The parameters that `shapes` names, in float32."""
    try:
        with open_archive(path) as archive:
            if _VERSION_KEY not in archive:
                raise ValueError("for DeepMind's files, name the folder that holds them")
            if archive[_VERSION_KEY] != _VERSION:
                raise ValueError(f"its format is version {archive[_VERSION_KEY]}; upgrade parafold")
            return {
                module: {name: _checked(archive, f"{module}//{name}", shape) for name, shape in own.items()}
                for module, own in shapes.items()
            }
    except OSError as error:
        raise WeightsError(f"Cannot read {path}: {error.strerror or error}.") from error
    except Exception as error:  # NumPy and zipfile raise almost anything for a damaged archive
        raise WeightsError(f"{path} is damaged or was not written by `parafold train` ({error}).") from error


def _checked(archive: Mapping[str, np.ndarray], key: str, shape: tuple[int, ...]) -> np.ndarray:
    if key not in archive:
        raise ValueError(f"it lacks {key}")
    array = archive[key].astype(np.float32)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{key} is not an array of {shape} finite numbers")
    return array
