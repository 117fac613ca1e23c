"""The state of every target of an output folder, whether the workflow or the CLI fills it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from parafold.artifacts.activity import running_stages
from parafold.artifacts.failures import FAILURE_FILE, read_failure
from parafold.artifacts.features import FEATURES_FILE
from parafold.artifacts.files import read_json, write_json
from parafold.artifacts.predictions import RECORD_FILE
from parafold.errors import ArtifactError
from parafold.workflow.stamps import fingerprint, read_stamp

State = Literal["done", "running", "waiting", "failed"]
STATES: tuple[State, ...] = ("done", "running", "waiting", "failed")
SCHEMA_VERSION = 1


@dataclass(frozen=True)
class TargetStatus:
    name: str
    state: State
    stage: str = ""  # that is running, awaited or failed
    message: str = ""


@dataclass(frozen=True)
class Planned:
    """What the latest run set out to replace: by target, the fingerprint of the old file, if there was one."""

    run: str
    features: dict[str, str | None]
    predict: dict[str, str | None]


def write_planned(output_dir: Path, planned: Planned) -> None:
    write_json(_planned_path(output_dir), {"schema_version": SCHEMA_VERSION, **vars(planned)})


def read_statuses(output_dir: Path) -> list[TargetStatus]:
    planned, running = _read_planned(output_dir), running_stages(output_dir)
    try:
        started = {folder.name for folder in output_dir.iterdir() if _is_target(folder)}
    except OSError as error:
        raise ArtifactError(f"Cannot read {output_dir}: {error.strerror}.") from error
    names = sorted({*started, *planned.predict, *running})
    return [_status(output_dir / name, planned, running.get(name)) for name in names]


def failed_stage(folder: Path) -> str | None:
    """None when the target has no failure."""
    try:
        failure = read_failure(folder)
    except ArtifactError:
        return "unknown"
    return failure.stage if failure else None


def features_have_failed(folder: Path) -> bool:
    """If so, any features in the folder are those of an earlier sequence or setting."""
    return failed_stage(folder) in ("search", "features")


def _status(folder: Path, planned: Planned, running_stage: str | None) -> TargetStatus:
    try:
        failure = read_failure(folder)
    except ArtifactError as error:
        return TargetStatus(folder.name, "failed", message=str(error))
    if failure:
        return TargetStatus(folder.name, "failed", failure.stage, failure.message)
    if running_stage != "relax" and _has_output(folder / RECORD_FILE, "predict", planned.predict, planned.run):
        return TargetStatus(folder.name, "done")
    if running_stage:
        return TargetStatus(folder.name, "running", running_stage)
    has_features = _has_output(folder / FEATURES_FILE, "features", planned.features, planned.run)
    return TargetStatus(folder.name, "waiting", "predict" if has_features else "features")


def _has_output(path: Path, stage: str, outdated: dict[str, str | None], run: str) -> bool:
    """An output that was there before the latest run counts once that run has replaced or confirmed it."""
    if not path.is_file():
        return False
    old = outdated.get(path.parent.name)
    return old is None or fingerprint(path) != old or read_stamp(path.parent, stage).get("run") == run


def _is_target(folder: Path) -> bool:
    return any((folder / name).is_file() for name in (RECORD_FILE, FEATURES_FILE, FAILURE_FILE))


def _planned_path(output_dir: Path) -> Path:
    return output_dir / "_workflow" / "planned.json"


def _read_planned(output_dir: Path) -> Planned:
    if not (path := _planned_path(output_dir)).is_file():
        return Planned("", {}, {})
    stored = read_json(path)
    try:
        return Planned(stored["run"], dict(stored["features"]), dict(stored["predict"]))
    except (KeyError, TypeError, ValueError) as error:
        raise ArtifactError(f"{path} is damaged. Remove it; the next run writes it again.") from error
