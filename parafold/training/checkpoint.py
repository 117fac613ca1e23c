"""`checkpoint.npz`: the parameters and Adam's moments in float32, and how far the run has come."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from parafold.archives import open_archive
from parafold.artifacts.files import atomic_output
from parafold.errors import ArtifactError, UsageError
from parafold.training.settings import Settings
from parafold.training.step import State

_VERSION = 1


@dataclass(frozen=True)
class Position:
    step: int = 0
    progress: float = 0.0  # 0 to 1; ahead of the steps when a time limit has shortened the run


def _named(state: State) -> dict[str, Any]:
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(state)}


def write_checkpoint(path: Path, state: State, position: Position, settings: Settings) -> None:
    header = {"version": _VERSION, "position": asdict(position), "settings": asdict(settings)}
    with atomic_output(path) as stream:
        np.savez(stream, header=json.dumps(header), **_named(jax.device_get(state)))


def read_checkpoint(path: Path, shapes: State, settings: Settings) -> tuple[State, Position]:
    try:
        with open_archive(path) as archive:
            header = json.loads(archive["header"].item())
            if header["version"] != _VERSION:
                raise ValueError(f"its format is version {header['version']}")
            leaves = [archive[name].reshape(leaf.shape).astype(leaf.dtype) for name, leaf in _named(shapes).items()]
            position, began_with = Position(**header["position"]), header["settings"]
    except Exception as error:  # NumPy and zipfile raise almost anything for a damaged archive
        raise ArtifactError(f"Cannot resume from {path} ({error}). Move it away to start again.") from error
    if changed := [f"--{name} {value}" for name, value in began_with.items() if getattr(settings, name) != value]:
        raise UsageError(f"{path} was begun with {' '.join(changed)}. Give the same, or another --output_dir.")
    return jax.tree.unflatten(jax.tree.structure(shapes), leaves), position
