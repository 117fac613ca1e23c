"""Search results kept on disk, shared between jobs so that each search runs once."""

import errno
import fcntl
import gzip
import logging
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO

from parafold.artifacts.files import write_bytes, write_json
from parafold.errors import ArtifactError, ParafoldError, SearchError
from parafold.protein.alignment import Alignment
from parafold.search.engine import Query, Resources, Search
from parafold.search.fingerprint import digest

log = logging.getLogger(__name__)

_FORMAT = "v1"
_POLL_SECONDS = 0.5
_ALIGNMENTS_IN_MEMORY = 16  # a bait's stay while a screen's candidates pass


class Cache:
    """`ROOT/v1/NAME-IDENTITY/ab/QUERY.a3m.gz`, with `search.json` and a lock file in each search's folder."""

    def __init__(self, root: Path) -> None:
        self.root = root / _FORMAT
        self._read = lru_cache(_ALIGNMENTS_IN_MEMORY)(_read_entry)

    def read(self, search: Search, query: Query) -> Alignment:
        return self._read(self._path(search, query))

    def lacking(self, search: Search, queries: Iterable[Query]) -> list[Query]:
        return [query for query in queries if not _is_whole(self._path(search, query))]

    def fill(self, search: Search, queries: Iterable[Query], resources: Resources) -> dict[Query, ParafoldError]:
        """Search for what is not stored, wait for what other jobs are searching for, and return the failures."""
        failures: dict[Query, ParafoldError] = {}
        waiting = self.lacking(search, queries)
        announced = False
        while waiting:
            with self._claim(search, waiting) as claimed:
                # Another job may have finished one between the look and the claim.
                if batch := self.lacking(search, claimed):
                    try:
                        self._run(search, batch, resources)
                    except ParafoldError as error:
                        failures.update(dict.fromkeys(self.lacking(search, batch), error))
            if claimed:
                done = set(claimed)
                waiting = [query for query in waiting if query not in done]
                continue
            if not announced:
                log.info("%s: waiting for %d searches that another job is running.", search.name, len(waiting))
                announced = True
            resources.pause(_POLL_SECONDS)
        return failures

    def _run(self, search: Search, batch: list[Query], resources: Resources) -> None:
        log.info("Searching %s for %d %s.", search.name, len(batch), "query" if len(batch) == 1 else "queries")
        with resources.running(search):
            results = search.run(batch, resources)
        for query, alignment in zip(batch, results, strict=True):
            write_bytes(self._path(search, query), gzip.compress(alignment.to_a3m().encode(), compresslevel=3, mtime=0))

    def _folder(self, search: Search) -> Path:
        return self.root / f"{search.name}-{digest(search.identity)}"

    def _path(self, search: Search, query: Query) -> Path:
        key = digest(query)
        return self._folder(search) / key[:2] / f"{key}.a3m.gz"

    @contextmanager
    def _claim(self, search: Search, queries: list[Query]) -> Iterator[list[Query]]:
        """Lock a batch of the queries that no other job has locked. A lock ends with its job, however that ends."""
        folder = self._folder(search)
        try:
            if not (folder / "search.json").exists():
                write_json(folder / "search.json", search.identity)
            lock_file = (folder / "lock").open("ab")
        except (OSError, ArtifactError) as error:
            cause = getattr(error.__cause__ or error, "strerror", error)
            raise SearchError(
                f"Cannot write to the search cache {folder}: {cause}. Choose another with --search_cache_dir."
            ) from error
        with lock_file:
            claimed = []
            for query in queries:
                if try_lock(lock_file, int(digest(query), 16) % 2**31):
                    claimed.append(query)
                    if len(claimed) == search.queries_at_once:
                        break
            yield claimed


def try_lock(file: IO[bytes], byte: int) -> bool:
    """Lock one byte until the file is closed. One descriptor serves any number of locks, over NFS too."""
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EAGAIN):
            return False
        _warn_of_no_locks(error.strerror)
    return True


@lru_cache
def _warn_of_no_locks(cause: str) -> None:
    log.warning("The search cache's file system has no locks (%s): jobs that race may repeat a search.", cause)


def _is_whole(path: Path) -> bool:
    """Writes are atomic, but a copied or crashed file system may still hold a damaged entry."""
    try:
        return bool(gzip.decompress(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return False
    except (OSError, EOFError, zlib.error) as error:
        log.warning("Ignoring the damaged cache entry %s: %s.", path, error)
        return False


def _read_entry(path: Path) -> Alignment:
    try:
        lines = gzip.decompress(path.read_bytes()).decode().split("\n")[:-1]
    except (OSError, EOFError, zlib.error) as error:
        raise SearchError(f"Cannot read the cache entry {path}: {error}. Run the same command again.") from error
    return Alignment(tuple(header[1:] for header in lines[0::2]), tuple(lines[1::2]))
