"""Short names for contents, by which cached searches and finished features are recognised."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

_READ_WHOLE_BYTES = 16 * 2**20
_SAMPLES = 16
_SAMPLE_BYTES = 4096


def digest(value: Any) -> str:
    """Of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def fingerprint(path: Path) -> str:
    """Of a small file's content, or of a large one's size, time of change and samples. Raises `OSError`.

    The path plays no part, so a database that is moved, or copied with its times, keeps its cached searches.
    """
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        if status.st_size <= _READ_WHOLE_BYTES:
            return hashlib.sha256(file.read()).hexdigest()[:32]
        summary = hashlib.sha256(f"{status.st_size} {int(status.st_mtime)}".encode())
        for sample in range(_SAMPLES):
            file.seek((status.st_size - _SAMPLE_BYTES) * sample // (_SAMPLES - 1))
            summary.update(file.read(_SAMPLE_BYTES))
        return summary.hexdigest()[:32]


def fingerprint_if_readable(path: Path) -> str | None:
    try:
        return fingerprint(path)
    except OSError:
        return None
