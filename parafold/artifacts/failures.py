"""`failure.json`: why a target has no result, kept in its folder until the stage succeeds."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path

from parafold.artifacts.files import read_json, write_json
from parafold.errors import ArtifactError

FAILURE_FILE = "failure.json"
SCHEMA_VERSION = 1

# Wraps work on the named target, and keeps a failure from reaching the other targets.
Attempt = Callable[[str], AbstractContextManager[None]]


@dataclass(frozen=True)
class Failure:
    target: str
    stage: str  # the command that failed, such as "features" or "predict"
    message: str


def write_failure(folder: Path, failure: Failure) -> None:
    write_json(folder / FAILURE_FILE, {"schema_version": SCHEMA_VERSION, **asdict(failure)})


def read_failure(folder: Path) -> Failure | None:
    path = folder / FAILURE_FILE
    if not path.exists():
        return None
    stored = read_json(path)
    try:
        return Failure(stored["target"], stored["stage"], stored["message"])
    except (KeyError, TypeError) as error:
        raise ArtifactError(f"{path} is not a parafold failure record.") from error


def clear_failure(folder: Path) -> None:
    (folder / FAILURE_FILE).unlink(missing_ok=True)
