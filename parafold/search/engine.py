"""What every search engine offers, and the cores and scratch space that they share."""

import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from parafold.errors import SearchError
from parafold.protein.alignment import Alignment

# One sequence; for a template search, the rows of its alignment; for the server's pairing, a complex's chains.
Query = tuple[str, ...]


class Search(Protocol):
    """One engine on one database. The queries of equal searches are run together."""

    def __hash__(self) -> int: ...

    @property
    def name(self) -> str: ...

    @property
    def identity(self) -> dict[str, Any]:
        """JSON: all that a result depends on, apart from the query."""

    @property
    def queries_at_once(self) -> int | None: ...

    def run(self, queries: Sequence[Query], resources: "Resources") -> list[Alignment]:
        """An alignment for each query, with the best hit first. Raises `SearchError`."""


class Cancelled(BaseException):
    """Ends the threads of a run that was interrupted."""


class Resources:
    """Keeps searches that run side by side within the job's cores."""

    def __init__(self, cpus: int, scratch_dir: Path | None = None) -> None:
        self.cpus = cpus
        self._scratch_dir = scratch_dir
        self._free_cores = threading.Semaphore(cpus)
        self._queue = threading.Lock()  # held while waiting, so that small requests cannot starve a large one
        self._searches: set[Search] = set()
        self._cancelled = threading.Event()

    @contextmanager
    def cores(self, count: int) -> Iterator[None]:
        with self._queue:
            for _ in range(count):
                self._free_cores.acquire()
        try:
            self.pause(0)
            yield
        finally:
            self._free_cores.release(count)

    @contextmanager
    def running(self, search: Search) -> Iterator[None]:
        self._searches.add(search)
        try:
            yield
        finally:
            self._searches.discard(search)

    def program_cores(self) -> int:
        """Threads for a program that keeps them to its end: half the cores while other searches want some."""
        return max(1, self.cpus // 2) if len(self._searches) > 1 else self.cpus

    def cancel(self) -> None:
        self._cancelled.set()

    def pause(self, seconds: float) -> None:
        """Sleep. Raises `Cancelled` as soon as the run is interrupted."""
        if self._cancelled.wait(seconds):
            raise Cancelled

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A private folder, removed afterwards."""
        parent = self._scratch_dir or Path(tempfile.gettempdir())
        try:
            parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix="parafold-", dir=parent, ignore_cleanup_errors=True) as folder:
                yield Path(folder).absolute()
        except OSError as error:
            raise SearchError(
                f"Cannot use the scratch folder {parent}: {error.strerror or error}. Choose another with --scratch_dir."
            ) from error
