"""MMseqs2 on plain sequence databases and on ColabFold's clustered ones, with all of a batch's chains at once."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parafold.errors import SearchError
from parafold.progress import format_bytes
from parafold.protein.a3m import read_alignment
from parafold.protein.alignment import Alignment
from parafold.search.cache import try_lock
from parafold.search.databases import Database, is_mmseqs_database
from parafold.search.engine import Query, Resources
from parafold.search.programs import run_program

log = logging.getLogger(__name__)

_PLAIN_SEARCH = "-a -s 7.5 -e 0.001"
_MOST_HITS = 50_000
# ColabFold's settings, which its server also uses.
_PROFILE_SEARCH = "--num-iterations 3 -a -e 0.1 --max-seqs 10000 --k-score seq:96,prof:80"
_EXPAND = "--expansion-mode 0 -e inf"
_EXPAND_THINNED = f"{_EXPAND} --expand-filter-clusters 1 --max-seq-id 0.95"
_REALIGN = "-e 10 --max-accept 100000 --alt-ali 10 -a"
_REALIGN_FOR_PAIRING = "-e 0.001 --max-accept 1000000 -a"
_FILTER = "--qid 0 --qsc 0.8 --diff 0 --max-seq-id 1.0 --filter-min-enable 100"
_TO_A3M = (
    "--msa-format-mode 6 --filter-msa 1 --filter-min-enable 1000 --diff 3000 "
    "--qid 0.0,0.2,0.4,0.6,0.8,1.0 --qsc 0 --max-seq-id 0.95"
)
_WITHOUT_THREADS = ("createdb", "mvdb", "lndb")


@dataclass(frozen=True)
class MmseqsSearch:
    """One round against an MMseqs2 sequence database, or against FASTA, which is converted once."""

    program: str
    database: Database
    max_rows: int | None
    converted_dir: Path
    queries_at_once = None

    @property
    def name(self) -> str:
        return self.database.name

    @property
    def identity(self) -> dict[str, Any]:
        return {"engine": "mmseqs2", "database": self.database.fingerprint, "options": self._options}

    @property
    def _options(self) -> str:
        return f"{_PLAIN_SEARCH} --max-seqs {(self.max_rows or _MOST_HITS) - 1}"

    def run(self, queries: Sequence[Query], resources: Resources) -> list[Alignment]:
        with _session(self.program, queries, resources) as session:
            path = self.database.path
            target = path if is_mmseqs_database(path) else self._convert(session)
            session.call("search", "queries", target, "hits", "work", options=self._options)
            return session.pairwise_alignments(target, "hits")

    def _convert(self, session: "_Session") -> Path:
        folder = self.converted_dir.absolute() / f"{self.name}-{self.database.fingerprint}"
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with folder.with_suffix(".lock").open("ab") as lock_file:
                while not try_lock(lock_file, 0):
                    session.resources.pause(1)
                if not folder.exists():
                    size = format_bytes(self.database.path.stat().st_size)
                    log.info("Converting %s for MMseqs2, once: about %s in %s.", self.name, size, folder)
                    partial = folder.with_suffix(".partial")
                    shutil.rmtree(partial, ignore_errors=True)
                    partial.mkdir()
                    session.call("createdb", self.database.path, partial / "db", options="--dbtype 1")
                    partial.rename(folder)
        except OSError as error:
            raise SearchError(f"Cannot write {folder}: {error.strerror}. Choose another --search_cache_dir.") from error
        return folder / "db"


@dataclass(frozen=True)
class ColabfoldSearch:
    """Three rounds against cluster representatives, whose members are then aligned. UniRef's profile seeds the rest.

    `for_pairing` keeps every UniRef member unthinned, and adds its taxon to its header.
    """

    program: str
    uniref: Database
    environmental: Database | None = None
    for_pairing: bool = False
    queries_at_once = None

    @property
    def name(self) -> str:
        return "colabfold_pairing" if self.for_pairing else "colabfold"

    @property
    def identity(self) -> dict[str, Any]:
        databases = [database.fingerprint for database in (self.uniref, self.environmental) if database]
        options = [_EXPAND, _REALIGN_FOR_PAIRING] if self.for_pairing else [_EXPAND_THINNED, _REALIGN, _FILTER, _TO_A3M]
        return {"engine": "mmseqs2", "databases": databases, "options": [_PROFILE_SEARCH, *options]}

    def run(self, queries: Sequence[Query], resources: Resources) -> list[Alignment]:
        with _session(self.program, queries, resources) as session:
            if self.for_pairing:
                members = session.search_clusters("queries", self.uniref, _EXPAND, _REALIGN_FOR_PAIRING)
                return session.pairwise_alignments(_members(self.uniref), members, taxonomy=self.uniref.path)
            members = session.search_clusters("queries", self.uniref, _EXPAND_THINNED, _REALIGN)
            found = session.thinned_alignments(_members(self.uniref), members)
            if not self.environmental:
                return found
            members = session.search_clusters(f"{self.uniref.name}_profile", self.environmental, _EXPAND, _REALIGN)
            more = session.thinned_alignments(_members(self.environmental), members)
            return [first + second for first, second in zip(found, more, strict=True)]


def _members(database: Database, part: str = "_seq") -> str:
    """The sequences, or with `_aln` the alignments, of the clusters' members. An index holds both."""
    return f"{database.path}{'.idx' if Path(f'{database.path}.idx.index').exists() else part}"


@dataclass(frozen=True)
class _Session:
    """A scratch folder in which the queries are the database `queries`, each named by its index."""

    program: str
    sequences: list[str]
    folder: Path
    resources: Resources

    def call(self, module: str, *databases: str | Path, options: str = "") -> None:
        threads = [] if module in _WITHOUT_THREADS else ["--threads", str(self.resources.cpus)]
        run_program([self.program, module, *databases, *options.split(), *threads], self.folder, self.resources)

    def search_clusters(self, queries: str, database: Database, expand: str, realign: str) -> str:
        """The name of the result that holds the aligned members. The search's profile is left as NAME_profile."""
        hits, work, profile, expanded, aligned = (
            f"{database.name}_{step}" for step in ("hits", "work", "profile", "expanded", "aligned")
        )
        self.call("search", queries, database.path, hits, work, options=_PROFILE_SEARCH)
        self.call("mvdb", f"{work}/latest/profile_1", profile)
        self.call("lndb", "queries_h", f"{profile}_h")
        self.call("expandaln", queries, _members(database), hits, _members(database, "_aln"), expanded, options=expand)
        self.call("align", profile, _members(database), expanded, aligned, options=realign)
        return aligned

    def thinned_alignments(self, target: str, result: str) -> list[Alignment]:
        self.call("filterresult", "queries", target, result, f"{result}_kept", options=_FILTER)
        self.call("result2msa", "queries", target, f"{result}_kept", f"{result}_a3m", options=_TO_A3M)
        files = self.folder / f"{result}_files"
        files.mkdir()
        self.call("unpackdb", f"{result}_a3m", files, options="--unpack-name-mode 0")
        return [read_alignment(files / str(index)) for index in range(len(self.sequences))]

    def pairwise_alignments(self, target: str | Path, result: str, taxonomy: Path | None = None) -> list[Alignment]:
        """Every hit, with its whole header."""
        taxa = dict(self._table(taxonomy, result, "target,taxid")) if taxonomy else {}
        hits: list[list[tuple[str, str]]] = [[] for _ in self.sequences]
        fields = "query,target,qstart,qend,qaln,taln,theader"
        for query, name, first, last, upper, lower, header in self._table(target, result, fields):
            if (taxon := taxa.get(name, "0")) != "0":
                header = f"{name} TaxID={taxon}"
            if "-" in upper:
                lower = "".join(t.lower() if q == "-" else t.upper() for q, t in zip(upper, lower, strict=True))
            else:
                lower = lower.upper()
            row = "-" * (int(first) - 1) + lower + "-" * (len(self.sequences[int(query)]) - int(last))
            hits[int(query)].append((" ".join(header.split()), row.replace("*", "X")))
        return list(map(Alignment.of_query, self.sequences, hits))

    def _table(self, target: str | Path, result: str, fields: str) -> Iterator[list[str]]:
        name = f"{result}_{fields.rpartition(',')[2]}.tsv"
        self.call("convertalis", "queries", target, result, name, options=f"--format-output {fields}")
        with (self.folder / name).open(errors="replace", newline="\n") as lines:
            yield from (line.rstrip("\n").split("\t", fields.count(",")) for line in lines)


@contextmanager
def _session(program: str, queries: Sequence[Query], resources: Resources) -> Iterator[_Session]:
    # MMseqs2 sizes itself to the machine's memory, so two of it must not run side by side: it takes every core.
    with resources.cores(resources.cpus), resources.scratch() as folder:
        session = _Session(program, [query[0] for query in queries], folder, resources)
        (folder / "queries.fasta").write_text("".join(f">{i}\n{text}\n" for i, text in enumerate(session.sequences)))
        session.call("createdb", "queries.fasta", "queries", options="--dbtype 1 --shuffle 0")
        yield session
