"""jackhmmer and hmmsearch with AlphaFold's settings, embedded. One pass over a database serves many queries."""

import ctypes
import io
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from itertools import repeat
from typing import Any

from pyhmmer import easel, plan7

from parafold.errors import SearchError
from parafold.progress import progress
from parafold.protein.alignment import Alignment
from parafold.protein.stockholm import format_stockholm
from parafold.search.databases import Database
from parafold.search.engine import Query, Resources
from parafold.search.fasta_chunks import Chunk, describe_fault, read_chunks
from parafold.search.hmmer_hits import BestHits, Domain, Hit, Thresholds, find_hits
from parafold.search.prefilter import Prefilter, Records, best_library

_JACKHMMER = Thresholds(filters=(5e-4, 5e-5, 5e-7), sequence_e=1e-4, domain_e=1e-3)
_HMMSEARCH = Thresholds(filters=(0.1, 0.1, 0.1), sequence_e=100, domain_e=100)
_OWN_TEMPLATES = Thresholds(filters=(1, 1, 1), sequence_e=1e-3, domain_e=1e-3)
_CHUNK_BYTES = (2**16, 2**21)  # least and most
_PREFILTER_FROM_BYTES = 2**22  # a smaller database is searched sooner than the prefilter is compiled
_AMINO = easel.Alphabet.amino()
_PARSING = threading.Lock()  # two threads that both parse would spend their time handing the GIL back and forth

_TargetReader = Callable[[bytes], Iterator[Any]]  # from a chunk's text to what each profile is to search


@dataclass(frozen=True)
class HmmerSearch:
    """One round of jackhmmer; or, `for_templates`, hmmbuild on the query's rows and hmmsearch on the PDB's proteins."""

    database: Database
    max_rows: int | None = None  # with the query
    for_templates: bool = False
    queries_at_once = 32  # bounds the hits held in memory, and the work that a killed job loses

    @property
    def name(self) -> str:
        return self.database.name

    @property
    def identity(self) -> dict[str, Any]:
        engine = "hmmsearch" if self.for_templates else "jackhmmer"
        settings = {**asdict(self._thresholds), "max_rows": self.max_rows}
        return {"engine": engine, "database": self.database.fingerprint, **settings}

    @property
    def _thresholds(self) -> Thresholds:
        return _HMMSEARCH if self.for_templates else _JACKHMMER

    def run(self, queries: Sequence[Query], resources: Resources) -> list[Alignment]:
        def build(query: Query) -> plan7.HMM:
            with resources.cores(1):
                return _alignment_profile(query) if self.for_templates else _sequence_profile(query[0])

        best = [BestHits(self._thresholds, self.max_rows and self.max_rows - 1) for _ in queries]
        size = self.database.path.stat().st_size
        chunk_bytes = min(max(size // (4 * resources.cpus), _CHUNK_BYTES[0]), _CHUNK_BYTES[1])
        pending: deque[tuple[int, Future[list[list[Hit]]]]] = deque()
        records = 0
        with ThreadPoolExecutor(resources.cpus) as pool, progress(self.name, size) as advance:

            def collect(until: int) -> None:
                while len(pending) > until:
                    file_bytes, future = pending.popleft()
                    for kept, hits in zip(best, future.result(), strict=True):
                        kept.add(hits)
                    advance(file_bytes)

            profiles = list(pool.map(build, queries))
            read_targets = self._target_reader(profiles, size, resources)
            for chunk in read_chunks(self.database, chunk_bytes, proteins_only=self.for_templates):
                searching = pool.submit(self._search_chunk, chunk, profiles, read_targets, resources)
                pending.append((chunk.file_bytes, searching))
                records = chunk.records_so_far
                collect(until=resources.cpus + 1)
            collect(until=0)
        return [
            Alignment.of_query(query[0], ((domain.header, domain.row) for domain in kept.domains(records)))
            for query, kept in zip(queries, best, strict=True)
        ]

    def _target_reader(self, profiles: list[plan7.HMM], size: int, resources: Resources) -> _TargetReader:
        # The template search lets a tenth of all records through its first filter, so a prefilter would gain little.
        if not self.for_templates and size >= _PREFILTER_FROM_BYTES and (library := best_library()):
            prefilters = [Prefilter(hmm, self._thresholds.filters[0]) for hmm in profiles]
            return partial(_prefiltered, prefilters=prefilters, library=library)
        # Parsing into a block is done once but holds the GIL; parsing on the fly is per query but does not.
        if len(profiles) > max(4, 2 * resources.cpus):
            return lambda text: repeat(_parse(text), len(profiles))
        return partial(_streamed, count=len(profiles), resources=resources)

    def _search_chunk(
        self, chunk: Chunk, profiles: list[plan7.HMM], read_targets: _TargetReader, resources: Resources
    ) -> list[list[Hit]]:
        found = []
        with resources.cores(1):
            try:
                for hmm, targets in zip(profiles, read_targets(chunk.text), strict=True):
                    resources.pause(0)
                    found.append(find_hits(hmm, targets, self._thresholds, chunk.records_so_far))
            except (ValueError, OverflowError) as error:
                cause = describe_fault(chunk.text) or error
                raise SearchError(f"Cannot search the {self.name} database {self.database.path}: {cause}.") from error
        return found


def align_to_profile(rows: Query, sequences: Sequence[str]) -> list[tuple[int, Domain]]:
    """The significant matches of an alignment's profile in a few sequences, best first, each with its index."""
    hmm = _alignment_profile(rows)
    named = (easel.TextSequence(name=str(index), sequence=text) for index, text in enumerate(sequences))
    hits = find_hits(hmm, easel.TextSequenceBlock(named).digitize(_AMINO), _OWN_TEMPLATES, records=1)
    return [(int(hit.rank[1]), domain) for hit in hits for domain in hit.domains]


def _sequence_profile(sequence: str) -> plan7.HMM:
    query = easel.TextSequence(name="query", sequence=sequence).digitize(_AMINO)
    return plan7.Builder(_AMINO).build(query, plan7.Background(_AMINO))[0]


def _alignment_profile(rows: Query) -> plan7.HMM:
    stockholm = format_stockholm(Alignment(("",) * len(rows), rows)).encode()
    with easel.MSAFile(io.BytesIO(stockholm), "stockholm", digital=True, alphabet=_AMINO) as file:
        msa: Any = file.read()
    msa.name = "query"
    hmm = plan7.Builder(_AMINO, architecture="hand").build_msa(msa, plan7.Background(_AMINO))[0]
    # hmmbuild hands hmmsearch a text file, whose five decimals decide the close cases.
    text = io.BytesIO()
    hmm.write(text)
    text.seek(0)
    return next(plan7.HMMFile(text))


def _parse(text: bytes) -> Any:
    if not text:
        return easel.DigitalSequenceBlock(_AMINO)
    with _PARSING, easel.SequenceFile(io.BytesIO(text), "fasta", digital=True, alphabet=_AMINO) as file:
        return file.read_block()


def _prefiltered(text: bytes, prefilters: list[Prefilter], library: ctypes.CDLL) -> Iterator[Any]:
    records = Records(text, library)
    return (_parse(prefilter.survivors(records)) for prefilter in prefilters)


def _streamed(text: bytes, count: int, resources: Resources) -> Iterator[Any]:
    with _as_file(text, resources) as path:
        for _ in range(count):
            with easel.SequenceFile(path, "fasta", digital=True, alphabet=_AMINO) as file:
                yield file


@contextmanager
def _as_file(text: bytes, resources: Resources) -> Iterator[str]:
    """HMMER streams from a named file only. On Linux that file is in memory."""
    if hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("parafold-chunk"), "wb") as file:
            file.write(text)
            file.flush()
            yield f"/proc/self/fd/{file.fileno()}"
    else:
        with resources.scratch() as folder:
            (folder / "chunk.fasta").write_bytes(text)
            yield str(folder / "chunk.fasta")
