"""Writes that leave either the whole file or nothing, and the folder for what is kept between runs."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from parafold.errors import ArtifactError


def cache_root() -> Path:
    """`$PARAFOLD_CACHE`, or `parafold` in the user's cache folder. It may not exist yet."""
    if chosen := os.environ.get("PARAFOLD_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "parafold"


@contextmanager
def atomic_output(path: Path) -> Iterator[IO[bytes]]:
    """Open a hidden file beside `path`, and give it that name once it is whole and on disk."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise ArtifactError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ArtifactError(f"Cannot create {path}: {error.strerror or error}.") from error


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_output(path) as stream:
        stream.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8"))


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise ArtifactError(f"Cannot read {path}: {error.strerror or error}.") from error
    except ValueError as error:
        raise ArtifactError(f"{path} is not valid JSON: {error}.") from error


def remove_partial_files(folder: Path) -> None:
    """Delete what a killed process was writing."""
    remove(*folder.glob(".*.partial"))


def remove(*paths: Path) -> None:
    """Delete those of the files that exist, in order."""
    for path in paths:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise ArtifactError(f"Cannot remove {path}: {error.strerror or error}.") from error
