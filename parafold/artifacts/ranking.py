"""The files that sum up a target: ranked structures, timings, and the record that marks it as finished."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from parafold.artifacts.files import read_json, remove, write_bytes, write_json
from parafold.artifacts.predictions import RECORD_FILE, SCHEMA_VERSION, STRUCTURE_SUFFIXES, Scores
from parafold.errors import ArtifactError

_RANKING_FILE, _TIMINGS_FILE = "ranking_debug.json", "timings.json"
# Stated once in the record, and again only for a prediction that differs, as after a resumed run.
_USUALLY_SHARED = ("versions", "device", "precision", "kernels")


def best_first(predictions: Sequence[Scores]) -> list[Scores]:
    return sorted(predictions, key=lambda scores: -scores.ranking_confidence)


def remove_ranking(folder: Path) -> None:
    """Mark the target as unfinished."""
    remove(folder / RECORD_FILE, folder / _RANKING_FILE, folder / _TIMINGS_FILE)
    remove(*(path for suffix in STRUCTURE_SUFFIXES for path in folder.glob(f"ranked_[0-9]*.{suffix}")))


def write_ranking(folder: Path, predictions: Sequence[Scores], feature_seconds: float | None) -> None:
    ranked = best_first(predictions)
    for copy, original in _ranked_copies(ranked).items():
        write_bytes(folder / copy, (folder / original).read_bytes())
    label = "plddts" if ranked[0].iptm is None else "iptm+ptm"
    confidences = {scores.name: scores.ranking_confidence for scores in predictions}
    write_json(folder / _RANKING_FILE, {label: confidences, "order": [scores.name for scores in ranked]})
    timings = {} if feature_seconds is None else {"features": feature_seconds}
    timings |= {f"{step}_{scores.name}": time for scores in predictions for step, time in scores.timings.items()}
    write_json(folder / _TIMINGS_FILE, timings)


def write_record(folder: Path, target: dict[str, Any], predictions: Sequence[Scores]) -> None:
    """Mark the target as finished. `target` describes it and its features."""
    shared = {key: best_first(predictions)[0].record[key] for key in _USUALLY_SHARED}
    own = {
        scores.name: {"fingerprint": scores.fingerprint}
        | {key: value for key, value in scores.record.items() if key not in shared or value != shared[key]}
        for scores in predictions
    }
    write_json(folder / RECORD_FILE, {"schema_version": SCHEMA_VERSION, **target, **shared, "predictions": own})


def is_ranked(folder: Path, predictions: Sequence[Scores]) -> bool:
    """Whether the target is finished with exactly these predictions."""
    try:
        recorded = read_json(folder / RECORD_FILE)["predictions"]
        fingerprints = {name: entry["fingerprint"] for name, entry in recorded.items()}
    except (ArtifactError, KeyError, TypeError, AttributeError):
        return False
    files = [_RANKING_FILE, _TIMINGS_FILE, *_ranked_copies(best_first(predictions))]
    return fingerprints == {s.name: s.fingerprint for s in predictions} and all((folder / f).is_file() for f in files)


def _ranked_copies(ranked: Sequence[Scores]) -> dict[str, str]:
    return {
        f"ranked_{rank}.{suffix}": original
        for rank, scores in enumerate(ranked)
        for suffix in STRUCTURE_SUFFIXES
        if (original := f"unrelaxed_{scores.name}.{suffix}") in scores.files
    }
