"""The stages. Each finishes every target that it can before it raises for those that failed."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, Unpack

from parafold.api.options import (
    AnyPath,
    FeatureOptions,
    ModelPreset,
    PredictOptions,
    RelaxOptions,
    as_flags,
    check_names,
)
from parafold.api.predictions import Prediction, load_predictions, load_target
from parafold.artifacts.features import Features
from parafold.artifacts.ranking import ranked_folders
from parafold.cli import features as features_command
from parafold.cli import predict as predict_command
from parafold.cli import relax as relax_command
from parafold.cli.common import Batch, writable_output_dir
from parafold.cli.predict_inputs import find_sources
from parafold.cli.screens import targets_from
from parafold.errors import UsageError
from parafold.hardware.gate import pass_gate
from parafold.inference.jobs import Source
from parafold.inputs import read_sequences, safe_name
from parafold.protein.target import Target

# After the first prediction this process holds the GPU's memory, and a second check would find the card full.
_hardware = functools.cache(pass_gate)


def read_targets(
    inputs: AnyPath | Sequence[AnyPath] | Mapping[str, str],
    *,
    model_preset: ModelPreset = "auto",
    protein_lists: Sequence[AnyPath] = (),
    mode: Literal["pulldown", "all_vs_all", "custom", "homo-oligomer"] | None = None,
) -> list[Target]:
    """As `parafold check`: files and folders. Or sequences by name, with `:` between chains."""
    flags = as_flags("check", {"model_preset": model_preset, "protein_lists": protein_lists, "mode": mode})
    if not isinstance(inputs, Mapping):
        return targets_from(list(map(str, _paths(inputs))), flags)
    if protein_lists or mode:
        raise UsageError("A screen takes its sequences from files.")
    return read_sequences(inputs, model_preset)


def build_features(
    targets: Sequence[Target], output_dir: AnyPath, **options: Unpack[FeatureOptions]
) -> dict[str, Features]:
    """As `parafold features`. Returns each target's features by its name."""
    check_names(options, FeatureOptions)
    _check_folder_names(target.name for target in targets)
    flags = as_flags("features", {**options, "output_dir": Path(output_dir).expanduser()})
    batch = Batch(writable_output_dir(flags))
    sources = features_command.build_features(list(targets), flags, batch)
    batch.finish()
    return {source.name: source.load() for source in sources}


def load_features(inputs: AnyPath | Sequence[AnyPath], *, model_preset: ModelPreset = "auto") -> dict[str, Features]:
    """What `parafold predict` reads: features.npz, AlphaFold's features.pkl, alignments, and folders of them."""
    flags = as_flags("predict", {"model_preset": model_preset})
    return {source.name: source.load() for source in find_sources(_paths(inputs), flags.model_preset)}


def predict(
    features: Mapping[str, Features], output_dir: AnyPath, **options: Unpack[PredictOptions]
) -> dict[str, list[Prediction]]:
    """As `parafold predict`. Returns each target's predictions, best first."""
    check_names(options, PredictOptions)
    _check_folder_names(features)
    flags = as_flags("predict", {**options, "output_dir": Path(output_dir).expanduser()})
    settings = predict_command.read_settings(flags)
    batch = Batch(writable_output_dir(flags))
    sources = [
        Source(name, own.length, functools.partial(features.__getitem__, name)) for name, own in features.items()
    ]
    predict_command.predict_sources(sources, settings, batch, _hardware(flags.device))
    batch.finish()
    return {name: load_target(batch.output_dir / name) for name in features}


def relax(folder: AnyPath, **options: Unpack[RelaxOptions]) -> dict[str, list[Prediction]]:
    """As `parafold relax`, on an output folder or one target's. Returns what `load_predictions` then does."""
    check_names(options, RelaxOptions)
    flags = as_flags("relax", options)
    relax_command.check_settings(flags)
    relax_command.relax_targets(ranked_folders(Path(folder).expanduser()), flags)
    return load_predictions(folder)


def _paths(inputs: AnyPath | Sequence[AnyPath]) -> list[Path]:
    several = inputs if isinstance(inputs, Sequence) and not isinstance(inputs, str) else [inputs]
    return [Path(path).expanduser() for path in several]


def _check_folder_names(names: Iterable[str]) -> None:
    seen: set[str] = set()
    for name in names:
        if safe_name(name) != name:
            raise UsageError(f"{name!r} is not safe as a folder's name. Call the target {safe_name(name)!r}.")
        if name.casefold() in seen:
            raise UsageError(f"Two targets have the same name {name}.")
        seen.add(name.casefold())
