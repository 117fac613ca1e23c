"""What the workflow remembers about a target, so that it submits no job for one that is up to date.

A stamp only saves a job. Where it is missing or does not match, the job runs, and the CLI decides what to compute.
"""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import parafold
from parafold.artifacts.failures import FAILURE_FILE
from parafold.artifacts.features import FEATURES_FILE
from parafold.artifacts.files import read_json, write_json
from parafold.artifacts.predictions import RECORD_FILE
from parafold.artifacts.relaxed import RELAX_METRICS_FILE
from parafold.errors import ArtifactError

SCHEMA_VERSION = 1
# The file that marks each stage's work as whole.
OUTPUT_FILES = {"features": FEATURES_FILE, "predict": RECORD_FILE, "relax": RELAX_METRICS_FILE}
_TAIL_BYTES = 65536  # all of a record, and an npz file's directory with the checksum of every array


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:32]


def fingerprint(path: Path) -> str | None:
    """Identifies a features or record file from one short read, and survives a copy. None when there is no file."""
    try:
        with path.open("rb") as stream:
            size = stream.seek(0, os.SEEK_END)
            stream.seek(max(0, size - _TAIL_BYTES))
            return f"{size}-{hashlib.sha256(stream.read()).hexdigest()[:32]}"
    except OSError:
        return None


def file_identity(path: Path) -> tuple[int, int, int] | None:
    """For files too large to read at every start. The change time also shows a copy that kept the old date."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def predict_settings(arguments: list[str], weights: str) -> str:
    """Changes with a flag, and with any file of weights. The package's own go by its version."""
    path = Path(weights)
    files = [path] if path.is_file() else sorted([*path.glob("*.npz"), *path.glob("params/*.npz")])
    return digest(arguments, [(file.name, file_identity(file)) for file in files] or [weights, parafold.__version__])


def predict_key(settings: str, features: Path) -> str:
    is_npz = features.suffix == ".npz"
    return digest(settings, fingerprint(features) if is_npz else file_identity(features))


def relax_key(arguments: list[str], folder: Path) -> str:
    return digest(arguments, fingerprint(folder / RECORD_FILE))


def write_stamp(folder: Path, stage: str, key: str, run: str) -> None:
    """Note that the stage's present output answers `key`, a digest of all that it depends on."""
    visible = (name for name in _names_in(folder) if not name.startswith(".") and name != FAILURE_FILE)
    files = sorted(name for name in visible if stage == ("relax" if name.startswith("relax") else "predict"))
    stamp = {"key": key, "output": fingerprint(folder / OUTPUT_FILES[stage]), "run": run, "files": files}
    write_json(_path(folder, stage), {"schema_version": SCHEMA_VERSION, **stamp})


def is_current(folder: Path, stage: str, key: str) -> bool:
    stamp = read_stamp(folder, stage)
    return (
        stamp.get("key") == key
        and stamp.get("output") == fingerprint(folder / OUTPUT_FILES[stage])
        and (not stamp.get("files") or _names_in(folder).issuperset(stamp["files"]))
    )


def read_stamp(folder: Path, stage: str) -> dict[str, Any]:
    """Empty when there is none that this version can read."""
    try:
        stamp = read_json(_path(folder, stage))
    except ArtifactError:
        return {}
    return stamp if isinstance(stamp, dict) and stamp.get("schema_version") == SCHEMA_VERSION else {}


def _path(folder: Path, stage: str) -> Path:
    return folder / f".{stage}.stamp"


def _names_in(folder: Path) -> set[str]:
    try:
        return set(os.listdir(folder))  # noqa: PTH208 (no Path object for each of a million files)
    except OSError:
        return set()
