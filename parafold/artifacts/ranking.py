"""The files that sum up a target: ranked structures, timings, and the record that marks it as finished."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

from parafold.artifacts.files import read_json, remove, write_bytes, write_json
from parafold.artifacts.predictions import RECORD_FILE, SCHEMA_VERSION, Scores
from parafold.artifacts.relaxed import read_relax_metrics, relaxed_files
from parafold.errors import ArtifactError, InputError
from parafold.protein.structure import STRUCTURE_SUFFIXES

RANKING_FILE, TIMINGS_FILE = "ranking_debug.json", "timings.json"
# Stated once in the record, and again only for a prediction that differs, as after a resumed run.
_USUALLY_SHARED = ("versions", "device", "precision", "kernels")


Metric = Literal["auto", "plddt", "ptm", "iptm", "multimer"]
_LABELS = {"plddt": "plddts", "ptm": "ptms", "iptm": "iptms", "multimer": "iptm+ptm"}  # in RANKING_FILE


class Scored(Protocol):
    @property
    def ranking_confidence(self) -> float: ...
    @property
    def mean_plddt(self) -> float: ...
    @property
    def ptm(self) -> float | None: ...
    @property
    def iptm(self) -> float | None: ...


def resolve(metric: Metric, scores: Scored) -> Metric:
    """What `auto` stands for: the metric that AlphaFold ranks by, whose value is the ranking confidence."""
    return metric if metric != "auto" else "plddt" if scores.iptm is None else "multimer"


def score_by(metric: Metric, scores: Scored) -> float:
    score = {"plddt": scores.mean_plddt, "ptm": scores.ptm, "iptm": scores.iptm}.get(metric, scores.ranking_confidence)
    assert score is not None, f"the checkpoints were chosen to have {metric}"
    return score


def _best_first(predictions: Sequence[Scores], metric: Metric) -> list[str]:
    return [scores.name for scores in sorted(predictions, key=lambda scores: -score_by(metric, scores))]


def remove_ranking(folder: Path) -> None:
    """Mark the target as unfinished."""
    remove(folder / RECORD_FILE, folder / RANKING_FILE, folder / TIMINGS_FILE)
    remove(*(path for suffix in STRUCTURE_SUFFIXES for path in folder.glob(f"ranked_[0-9]*.{suffix}")))


def write_ranking(folder: Path, predictions: Sequence[Scores], metric: Metric, feature_seconds: float | None) -> None:
    """AlphaFold's own metric is always listed, for the scripts that read it."""
    order = _best_first(predictions, metric)
    _copy_ranked(folder, order)
    listed = (resolve("auto", predictions[0]), resolve(metric, predictions[0]))
    tables = {_LABELS[each]: {scores.name: score_by(each, scores) for scores in predictions} for each in listed}
    write_json(folder / RANKING_FILE, tables | {"order": order})
    timings = {} if feature_seconds is None else {"features": feature_seconds}
    timings |= {f"{step}_{scores.name}": time for scores in predictions for step, time in scores.timings.items()}
    write_json(folder / TIMINGS_FILE, timings | _relax_timings(folder))


def ranked_folders(folder: Path) -> list[Path]:
    """The folder itself if it is a ranked target's, or else those in it."""
    rankings = [*folder.glob(RANKING_FILE)] or sorted(folder.glob(f"*/{RANKING_FILE}"))
    if not rankings:
        raise InputError(f"{folder} holds no ranked predictions: neither it nor a folder in it has {RANKING_FILE}.")
    return [ranking.parent.resolve() for ranking in rankings]


def read_order(folder: Path) -> list[str]:
    """The names of a target's ranked predictions, best first. AlphaFold's own folders have them too."""
    stored = read_json(folder / RANKING_FILE)
    order = stored.get("order") if isinstance(stored, dict) else None
    if not order or not isinstance(order, list) or not all(isinstance(name, str) and "/" not in name for name in order):
        raise ArtifactError(f"{folder / RANKING_FILE} is damaged: it has no order of predictions.")
    return order


def read_timings(folder: Path) -> dict[str, float]:
    stored = read_json(folder / TIMINGS_FILE) if (folder / TIMINGS_FILE).exists() else {}
    if not isinstance(stored, dict):
        raise ArtifactError(f"{folder / TIMINGS_FILE} is damaged: it is not a JSON object.")
    return stored


def rank_relaxed(folder: Path) -> None:
    """Bring the ranked structures and the timings up to date with what has been relaxed."""
    _copy_ranked(folder, read_order(folder))
    timings = read_timings(folder)
    if (updated := timings | _relax_timings(folder)) != timings:
        write_json(folder / TIMINGS_FILE, updated)


def write_record(folder: Path, target: dict[str, Any], predictions: Sequence[Scores], metric: Metric) -> None:
    """Mark the target as finished. `target` describes it and its features."""
    best = max(predictions, key=lambda scores: score_by(metric, scores))
    shared = {key: best.record[key] for key in _USUALLY_SHARED}
    own = {
        scores.name: {"fingerprint": scores.fingerprint}
        | {key: value for key, value in scores.record.items() if key not in shared or value != shared[key]}
        for scores in predictions
    }
    record = {"schema_version": SCHEMA_VERSION, **target, **shared, "rank": metric, "predictions": own}
    write_json(folder / RECORD_FILE, record)


def is_ranked(folder: Path, predictions: Sequence[Scores], metric: Metric) -> bool:
    """Whether the target is finished with exactly these predictions, ranked by this metric."""
    try:
        record = read_json(folder / RECORD_FILE)
        fingerprints = {name: entry["fingerprint"] for name, entry in record["predictions"].items()}
    except (ArtifactError, KeyError, TypeError, AttributeError):
        return False
    if record.get("rank", "auto") != metric or fingerprints != {s.name: s.fingerprint for s in predictions}:
        return False
    files = [RANKING_FILE, TIMINGS_FILE, *_ranked_copies(folder, _best_first(predictions, metric))]
    return all((folder / file).is_file() for file in files)


def _relax_timings(folder: Path) -> dict[str, float]:
    return {
        f"relax_{name}": entry["seconds"] for name, entry in read_relax_metrics(folder).items() if "seconds" in entry
    }


def _copy_ranked(folder: Path, order: Sequence[str]) -> None:
    for name, original in _ranked_copies(folder, order).items():
        copy, content = folder / name, original.read_bytes()
        if not copy.is_file() or copy.read_bytes() != content:
            write_bytes(copy, content)


def _ranked_copies(folder: Path, order: Sequence[str]) -> dict[str, Path]:
    """The original of each ranked structure: the relaxed one, where there is one."""
    copies: dict[str, Path] = {}
    for rank, name in enumerate(order):
        unrelaxed = [folder / f"unrelaxed_{name}.{suffix}" for suffix in STRUCTURE_SUFFIXES]
        originals = [path for path in (*unrelaxed, *relaxed_files(folder, name)) if path.is_file()]
        copies |= {f"ranked_{rank}{path.suffix}": path for path in originals}
    return copies
