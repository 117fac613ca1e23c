"""Runs the searches that plans name, side by side, and hands out each one's result or failure."""

from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

from parafold.errors import ParafoldError, SearchError
from parafold.protein.alignment import Alignment
from parafold.search.cache import Cache
from parafold.search.engine import Query, Resources, Search
from parafold.search.own_files import AlignmentFile
from parafold.search.settings import Settings
from parafold.search.sources import Source


class Findings:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._cache = Cache(settings.search_cache_dir)
        self._resources = Resources(settings.cpus, settings.scratch_dir)
        self._failures: dict[tuple[Search, Query], ParafoldError] = {}
        self._read_file = lru_cache(8)(AlignmentFile.read)

    def search(self, jobs: Iterable[tuple[Source, Query]], cached_only: bool = False) -> None:
        """Bring every job's result into the cache. A failure is kept until its result is asked for."""
        queries: dict[Search, dict[Query, None]] = defaultdict(dict)
        for source, query in jobs:
            if not isinstance(source, AlignmentFile) and (source, query) not in self._failures:
                queries[source][query] = None
        fill = self._refuse if cached_only else lambda search, wanted: self._cache.fill(search, wanted, self._resources)
        with ThreadPoolExecutor(len(queries) or 1) as pool:
            try:
                futures = {search: pool.submit(fill, search, wanted) for search, wanted in queries.items()}
                for search, future in futures.items():
                    self._failures.update({(search, query): error for query, error in future.result().items()})
            except BaseException:
                self._resources.cancel()
                raise

    def _refuse(self, search: Search, queries: Iterable[Query]) -> dict[Query, ParafoldError]:
        return {
            query: SearchError(
                f"{self._settings.search_cache_dir} has no {search.name} search for the chain {query[0][:20]}..., "
                "and --cached_only forbids running it. See why that chain's search failed, or leave the flag out."
            )
            for query in self._cache.lacking(search, queries)
        }

    def check(self, source: Source, query: Query) -> None:
        if not isinstance(source, AlignmentFile) and (failure := self._failures.get((source, query))):
            raise failure

    def get(self, source: Source, query: Query) -> Alignment:
        self.check(source, query)
        if isinstance(source, AlignmentFile):
            return self._read_file(source, query[0])
        return self._cache.read(source, query)
