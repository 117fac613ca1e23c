"""HHblits and HHsearch with AlphaFold's settings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parafold.errors import SearchError
from parafold.protein.a3m import read_alignment
from parafold.protein.alignment import Alignment
from parafold.search.databases import Database
from parafold.search.engine import Query, Resources
from parafold.search.programs import run_program

_OPTIONS = {
    "hhblits": "-o /dev/null -n 3 -e 0.001 -maxseq 1000000 -realign_max 100000 -maxfilt 100000 "
    "-min_prefilter_hits 1000",
    "hhsearch": "-maxseq 1000000",
}
_HIT_START = re.compile(r"^No \d+\s*\n>", re.MULTILINE)
_SUM_PROBS = re.compile(r"Sum_probs=(-?[\d.]+)")
_ALIGNED_LINE = re.compile(r"^([QT]) (?!ss_|Consensus)\S+ +(\d+) ([A-Z-]+) +\d+ \(\d+\)", re.MULTILINE)


@dataclass(frozen=True)
class HhsuiteSearch:
    """`hhblits` gives a sequence's homologues; `hhsearch` gives an alignment's template hits."""

    engine: str
    program: str
    databases: tuple[Database, ...]
    queries_at_once = 1

    @property
    def name(self) -> str:
        return self.databases[0].name

    @property
    def identity(self) -> dict[str, Any]:
        fingerprints = [database.fingerprint for database in self.databases]
        return {"engine": self.engine, "databases": fingerprints, "options": _OPTIONS[self.engine]}

    def run(self, queries: Sequence[Query], resources: Resources) -> list[Alignment]:
        return [self._search(query, resources) for query in queries]

    def _search(self, query: Query, resources: Resources) -> Alignment:
        threads = resources.program_cores()
        with resources.scratch() as folder, resources.cores(threads):
            names = ("query", *(f"row{number}" for number in range(1, len(query))))
            (folder / "query.a3m").write_text(Alignment(names, query).to_a3m())
            output = folder / "output"
            command: list[str | int | Path] = [self.program, "-i", "query.a3m", "-cpu", threads]
            command += ["-oa3m" if self.engine == "hhblits" else "-o", output.name, *_OPTIONS[self.engine].split()]
            command += [word for database in self.databases for word in ("-d", database.path)]
            run_program(command, folder, resources)
            if not output.exists():
                raise SearchError(f"{self.engine} ended without an error and wrote no result for {self.name}.")
            if self.engine == "hhblits":
                return read_alignment(output)
            return parse_hhr(output.read_text(errors="replace"), query[0])


def parse_hhr(text: str, query: str) -> Alignment:
    """HHsearch's hits as rows below the query, by falling sum of probabilities, which joins each header."""
    hits: list[tuple[float, str, str]] = []
    for block in _HIT_START.split(text)[1:]:
        lines = _ALIGNED_LINE.findall(block)
        upper, lower = ("".join(letters for side, _, letters in lines if side == wanted) for wanted in "QT")
        score, name = _SUM_PROBS.search(block), block.split(None, 1)[:1]
        covered = upper.replace("-", "")
        if not (score and name and covered) or len(upper) != len(lower):
            raise SearchError(f"HHsearch's report is damaged at hit {len(hits) + 1}.")
        # As in AlphaFold, a stretch that the query repeats exactly is placed at its first occurrence.
        start = query.find(covered) if covered in query else int(lines[0][1]) - 1
        if not 0 <= start <= len(query) - len(covered):
            raise SearchError(f"Hit {len(hits) + 1} of HHsearch's report does not fit the query.")
        aligned = "".join(t if q != "-" else t.lower().strip("-") for q, t in zip(upper, lower, strict=True))
        row = "-" * start + aligned + "-" * (len(query) - start - len(covered))
        hits.append((float(score[1]), f"{name[0]} sum_probs={score[1]}", row))
    return Alignment.of_query(query, (hit[1:] for hit in sorted(hits, key=lambda hit: -hit[0])))
