"""Features that a target's folder already holds, used in place of a search."""

import logging
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from parafold.artifacts.alphafold_pickle import PICKLE_NAMES, read_alphafold_features
from parafold.artifacts.features import FEATURES_FILE, Features, read_features
from parafold.errors import ArtifactError, ParafoldError
from parafold.inference.jobs import Source
from parafold.presets import Family
from parafold.protein.target import Target

log = logging.getLogger(__name__)

_REMEDY = "To search again, remove the file or give --nouse_precomputed_features."


def foreign_features(target: Target, family: Family, folder: Path) -> Source | None:
    """A pickle that another program wrote or changed. Ours only repeats features.npz, which knows its settings."""
    path = next((folder / name for name in PICKLE_NAMES if (folder / name).is_file()), None)
    if path is None:
        return None
    try:
        features = read_alphafold_features(path)
    except ArtifactError as error:
        raise ArtifactError(f"{error} {_REMEDY}") from error
    own = _own_features(folder)
    if own and len(own.chains) == len(features.chains) and _is_copy(features, own):
        return None
    if sorted(features.chains) != sorted(target.chains):
        raise ArtifactError(f"{path} was made for other sequences than those of {target.name}. {_REMEDY}")
    if features.family != family:
        raise ArtifactError(f"{path} holds {features.family} features, and {family} features are needed. {_REMEDY}")
    log.warning("%s: using %s, whatever databases and template date it was made with. %s", target.name, path, _REMEDY)
    return Source(target.name, target.length, partial(_in_users_order, path, target))


def unchecked_features(target: Target, family: Family, folder: Path, obstacle: ParafoldError) -> Source | None:
    """Our own features of these sequences, on a node that lacks the databases or programs to check them against."""
    own = _own_features(folder)
    if own is None or (own.chains, own.family) != (target.chains, family):
        return None
    log.warning("%s: using %s as it is, since no search could run. %s", target.name, folder / FEATURES_FILE, obstacle)
    return Source(target.name, target.length, partial(read_features, folder / FEATURES_FILE))


def _own_features(folder: Path) -> Features | None:
    try:
        return read_features(folder / FEATURES_FILE)
    except ArtifactError:
        return None


def _is_copy(pickled: Features, own: Features) -> bool:
    return replace(pickled, chain_order=own.chain_order).digest() == own.digest()


def _in_users_order(path: Path, target: Target) -> Features:
    """A pickle has the chains grouped by sequence, and does not say where each stood in the input."""
    started = time.monotonic()
    features = read_alphafold_features(path)
    places = {chain: iter([i for i, other in enumerate(target.chains) if other == chain]) for chain in target.chains}
    return replace(
        features,
        chain_order=np.array([next(places[chain]) for chain in features.chains]),
        provenance=features.provenance | {"seconds": round(time.monotonic() - started, 3)},
    )
