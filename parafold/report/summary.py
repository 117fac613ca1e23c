"""One row for each target, and `summary.csv`."""

import csv
import io
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields

SUMMARY_FILE = "summary.csv"
_FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass(frozen=True)
class Row:
    """The columns of `summary.csv`. Scores are those of the best-ranked prediction."""

    target: str
    status: str  # done, running, waiting or failed
    residues: int | None = None
    chains: int | None = None
    best_model: str | None = None
    ranking_confidence: float | None = None
    plddt: float | None = None
    ptm: float | None = None
    iptm: float | None = None
    interface: str | None = None  # the pair of chains that the next seven describe
    ipsae: float | None = None
    pdockq: float | None = None
    pdockq2: float | None = None
    lis: float | None = None
    interface_pae: float | None = None
    contacts: int | None = None
    clashes: int | None = None
    msa_rows: int | None = None
    relaxed: str | None = None  # yes, no or failed
    seconds: float | None = None
    weights_notice: str | None = None
    stage: str | None = None  # that failed, is running or is awaited
    message: str | None = None


def summary_csv(rows: Sequence[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(field.name for field in fields(Row))
    writer.writerows(map(_cell, astuple(row)) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    """Text goes on one line, and behind an apostrophe where a spreadsheet would take it for a formula."""
    if not isinstance(value, str):
        return value
    line = " ".join(value.split()).encode(errors="replace").decode()
    return "'" + line if line.startswith(_FORMULA_STARTS) else line
