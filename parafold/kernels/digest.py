"""Ties an entry in a cache of compiled or probed code to the sources that it was made from."""

import hashlib
from pathlib import Path

_SOURCE_SUFFIXES = (".py", ".cu", ".cuh", ".tsv")


def text_digest(*parts: object) -> str:
    return hashlib.sha256("\n".join(map(str, parts)).encode()).hexdigest()[:32]


def source_digest(*folders: Path) -> str:
    files = [path for folder in folders for path in sorted(folder.rglob("*")) if path.suffix in _SOURCE_SUFFIXES]
    return text_digest(*((path.name, path.read_text("utf-8")) for path in files))
