"""Turns an official parameter file into the network's parameters. Every array is used or dropped by name."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from parafold.archives import open_archive
from parafold.errors import WeightsError
from parafold.presets import Checkpoint
from parafold.weights.official_names import PREFIX, UNUSED_HEADS, Rule, rules

Params = dict[str, dict[str, np.ndarray]]  # by module, then by name
Shapes = Mapping[str, Mapping[str, tuple[int, ...]]]


def read_official(path: Path, checkpoint: Checkpoint, shapes: Shapes) -> Params:
    try:
        with open_archive(path) as archive:
            official = dict(archive)
    except OSError as error:
        raise WeightsError(f"Cannot read {path}: {error.strerror or error}.") from error
    except Exception as error:  # NumPy and zipfile raise almost anything for a damaged archive
        raise WeightsError(f"{path} is damaged or is not a parameter file ({error}). Fetch it again.") from error
    try:
        return adapt(official, checkpoint, shapes)
    except ValueError as error:
        raise WeightsError(f"{path} does not hold the parameters of {checkpoint.name}: {error}.") from error


def adapt(official: Mapping[str, np.ndarray], checkpoint: Checkpoint, shapes: Shapes) -> Params:
    """Raises `ValueError`, naming the official key, for an array that is missing, unknown, misshapen or not finite."""
    params: Params = {}
    unused = {key for key in official if not key.removeprefix(PREFIX).startswith(UNUSED_HEADS)}
    for rule in rules(checkpoint.architecture):
        params.setdefault(rule.module, {})[rule.name] = _apply(rule, official, shapes[rule.module][rule.name])
        unused -= {PREFIX + source for source in rule.sources}
    if unused:
        raise ValueError(f"it has {len(unused)} arrays that this model lacks, such as {min(unused)}")
    return params


def _apply(rule: Rule, official: Mapping[str, np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    keys = [PREFIX + source for source in rule.sources]
    for key in keys:
        if key not in official:
            raise ValueError(f"it lacks {key}")
        if np.asarray(official[key]).dtype.kind != "f" or not np.isfinite(official[key]).all():
            raise ValueError(f"{key} holds values that are not finite numbers")
    try:
        array = np.ascontiguousarray(rule.convert(*(official[key] for key in keys)), np.float32)
    except (ValueError, IndexError):
        array = None
    if array is None or array.shape != shape:
        raise ValueError("an unexpected shape in " + ", ".join(f"{key} {official[key].shape}" for key in keys))
    return array
