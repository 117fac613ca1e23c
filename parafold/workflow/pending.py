"""Which of a run's targets still need features, predictions or relaxation."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from parafold.artifacts.features import FEATURES_FILE
from parafold.cli.predict_inputs import features_files, find_sources
from parafold.cli.screens import is_screen, targets_from
from parafold.errors import SearchError, UsageError
from parafold.inputs.reader import holds_sequences
from parafold.presets import Family, choose_family
from parafold.protein.target import Target
from parafold.workflow.config import Config
from parafold.workflow.preflight import databases_digest
from parafold.workflow.stamps import digest, file_identity, is_current, predict_key, relax_key
from parafold.workflow.status import failed_stage

_UNKNOWN_LENGTH = 1000  # planned for a pickle, whose length is known only once all of it is read
_NO_EFFECT_ON_FEATURES = ("--scratch_dir=", "--search_cache_dir=")


@dataclass(frozen=True)
class Work:
    """A target that is not up to date."""

    name: str
    family: Family | None  # None for a pickle or a damaged file
    length: int
    features_path: Path
    features_key: str = ""  # empty when the user brought the features
    unbuilt: Target | None = None  # set when it needs features first
    kind: str = ""  # which searches its chains need: monomer, homomer, heteromer, or none
    is_predicted: bool = False  # only its relaxation is left


def find_pending(config: Config, predict_settings: str) -> tuple[int, list[Work]]:
    """The number of targets, and the work that is left."""
    found = [
        [] if path.is_dir() and holds_sequences(path) else features_files(path) for path in map(Path, config.inputs)
    ]
    if not any(found):
        targets = targets_from(config.inputs, config.flags)
        return len(targets), _unfinished(_from_sequences(targets, config), config, predict_settings)
    if not all(found) or is_screen(config.flags):
        raise UsageError("Features cannot be mixed with sequences or screened. Run the workflow once for each.")
    files = list({file.resolve(): file for files in found for file in files}.values())
    sources = find_sources(files, config.flags.model_preset)
    works = [
        Work(source.name, _family(path) if source.length else None, source.length or _UNKNOWN_LENGTH, path)
        for source, path in zip(sources, files, strict=True)
    ]
    return len(works), _unfinished(works, config, predict_settings)


def _unfinished(works: list[Work], config: Config, predict_settings: str) -> list[Work]:
    relax_arguments = config.arguments("relax")
    left = []
    for work in works:
        folder = config.output_dir / work.name
        failed = failed_stage(folder)
        key = None if work.unbuilt else predict_key(predict_settings, work.features_path)
        if key is None or failed not in (None, "relax") or not is_current(folder, "predict", key):
            left.append(work)
        elif config.relaxes and (failed or not is_current(folder, "relax", relax_key(relax_arguments, folder))):
            left.append(replace(work, is_predicted=True))
    return left


def _family(features: Path) -> Family:
    with np.load(features, allow_pickle=False) as arrays:
        return "multimer" if arrays.get("family") == "multimer" else "monomer"


def _from_sequences(targets: list[Target], config: Config) -> list[Work]:
    output_dir, model_preset = config.output_dir, config.flags.model_preset
    by_kind: dict[str, list[Target]] = {}
    for target in targets:
        by_kind.setdefault(_kind(target, model_preset), []).append(target)
    works = []
    for kind, alike in by_kind.items():
        settings = _feature_settings(alike, config)
        for target in alike:
            folder, family = output_dir / target.name, choose_family(model_preset, len(target.chains))
            alignment = target.alignment_path and file_identity(target.alignment_path)
            key = digest(settings, family, target.chains, target.regions, alignment)
            unbuilt = None if is_current(folder, "features", key) else target
            works.append(Work(target.name, family, target.length, folder / FEATURES_FILE, key, unbuilt, kind))
    return works


def _kind(target: Target, model_preset: str) -> str:
    if target.alignment_path:
        return "none"
    if choose_family(model_preset, len(target.chains)) == "monomer":
        return "monomer"
    return "homomer" if len(target.distinct_chains) == 1 else "heteromer"


def _feature_settings(targets: list[Target], config: Config) -> str:
    try:
        databases = databases_digest(targets, config)
    except (SearchError, UsageError) as error:
        if not (config.output_dir / targets[0].name / FEATURES_FILE).exists():
            raise
        raise type(error)(f"{error} To predict from existing features, give their folder as the input.") from error
    return digest(databases, [a for a in config.arguments("features") if not a.startswith(_NO_EFFECT_ON_FEATURES)])
