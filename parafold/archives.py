"""Opens npz files without pickles, from any thread."""

import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

# NumPy parses each array's header with `ast`, which in early Python 3.11 fails when two threads are inside it.
_ONE_AT_A_TIME: AbstractContextManager[Any] = threading.Lock() if sys.version_info < (3, 12) else nullcontext()


class _Archive(np.lib.npyio.NpzFile):
    def __getitem__(self, key: str) -> Any:
        with _ONE_AT_A_TIME:
            return super().__getitem__(key)


@contextmanager
def open_archive(path: Path) -> Iterator[np.lib.npyio.NpzFile]:
    """Besides `OSError`, NumPy and zipfile raise almost anything for a damaged file."""
    with path.open("rb") as stream, _Archive(stream, allow_pickle=False) as archive:
        yield archive
