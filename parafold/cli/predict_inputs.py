"""Finds the targets among the arguments of `predict`: features of either format, alignments and sequences."""

import functools
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from parafold.artifacts.alphafold_pickle import PICKLE_NAMES, read_alphafold_features
from parafold.artifacts.features import FEATURES_FILE, read_features, read_size
from parafold.errors import ArtifactError, InputError
from parafold.features import features_without_search
from parafold.inference.jobs import Source
from parafold.inputs import read_targets, safe_name
from parafold.presets import choose_family
from parafold.protein.target import Target

log = logging.getLogger(__name__)

_FEATURES_NAME = re.compile(r"(?P<stem>.+?)\.(npz|(pkl|pickle)(\.(xz|gz|bz2))?)", re.IGNORECASE)
_IN_TARGET_FOLDER = (FEATURES_FILE, *PICKLE_NAMES)  # by preference


def find_sources(paths: Sequence[Path], model_preset: str) -> list[Source]:
    found = [(path, features_files(path)) for path in paths]
    files = {file.resolve(): file for _, files in found for file in files}.values()
    sources = [(features_source(file), str(file)) for file in files]
    if sequence_paths := [path for path, files in found if not files]:
        targets = read_targets(sequence_paths, model_preset)
        _announce_single_sequences(targets)
        sources += [(_sequence_source(target, model_preset), f"the record {target.name}") for target in targets]
    origins: dict[str, str] = {}
    for source, origin in sources:
        if origins.setdefault(source.name.casefold(), origin) != origin:
            raise InputError(
                f"Two inputs have the same name {source.name}: {origins[source.name.casefold()]} and {origin}. "
                "Rename one, or predict them into different folders."
            )
    return [source for source, _ in sources]


def features_source(path: Path) -> Source:
    """A file called `features` gives its folder's name to the target, and any other its own."""
    stem = _FEATURES_NAME.sub(r"\g<stem>", path.name)
    name = safe_name(path.absolute().parent.resolve().name if stem == "features" else stem)
    if path.suffix.lower() != ".npz":
        return Source(name, 0, functools.partial(read_alphafold_features, path))
    length = 0
    with suppress(ArtifactError):  # reported when the target's turn comes, so that it stops no other
        length = read_size(path)
    return Source(name, length, functools.partial(read_features, path))


def features_files(path: Path) -> list[Path]:
    """The features that a file or a folder stands for; none if it holds sequences."""
    if not path.is_dir():
        if _FEATURES_NAME.fullmatch(path.name) and not path.exists():
            raise InputError(f"{path} does not exist.")
        return [path] if _FEATURES_NAME.fullmatch(path.name) else []
    try:
        if own := _target_features(path):
            return own
        entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
        return [file for entry in entries for file in (_target_features if entry.is_dir() else features_files)(entry)]
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error


def _target_features(folder: Path) -> list[Path]:
    return [folder / name for name in _IN_TARGET_FOLDER if (folder / name).is_file()][:1]


def _sequence_source(target: Target, model_preset: str) -> Source:
    family = choose_family(model_preset, len(target.chains))
    return Source(target.name, target.length, functools.partial(features_without_search, target, family))


def _announce_single_sequences(targets: Sequence[Target]) -> None:
    if count := sum(target.alignment_path is None for target in targets):
        log.warning(
            "Single-sequence mode for %d target(s): `predict` searches no database, and without an alignment most "
            "predictions are poor. `parafold run` searches first.",
            count,
        )
