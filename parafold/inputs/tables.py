"""CSV and TSV files with the columns `id` and `sequence`, as spreadsheets save them."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from parafold.errors import InputError
from parafold.inputs.alignments import read_alignment
from parafold.inputs.record import Place, Record, quoted
from parafold.inputs.sequences import parse_chains

HEADER_SEARCH_LINES = 100
_DELIMITERS = ",;\t|"
# Each column's accepted titles, best first, in lower case and without spaces or punctuation.
_TITLES = {
    "id": ("id", "name"),
    "sequence": ("sequence", "seq"),
    "a3mpath": ("a3mpath",),
    "templatepath": ("templatepath",),
}


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    titles: list[str]

    def column(self, role: str) -> int | None:
        return next((self.titles.index(title) for title in _TITLES[role] if title in self.titles), None)

    def cell(self, row: list[str], role: str) -> str:
        column = self.column(role)
        return row[column] if column is not None and column < len(row) else ""


def find_header(lines: Iterable[tuple[int, str]]) -> Header | None:
    """The first line that names both columns. What stands above it is a title."""
    for number, line in lines:
        if "seq" not in line.lower() or len(line) > csv.field_size_limit():
            continue
        for delimiter in _DELIMITERS:
            header = Header(number, delimiter, _as_titles(next(_rows([line], delimiter))))
            if header.column("id") is not None and header.column("sequence") is not None:
                return header
    return None


def read_table(path: Path, lines: Iterator[tuple[int, str]]) -> Iterator[Record]:
    start = list(islice(lines, HEADER_SEARCH_LINES))
    if (header := find_header(start)) is None:
        first = next(((number, line) for number, line in start if line.strip()), None)
        if first is None:
            raise InputError(f"{path} is empty: it has no sequence.")
        raise InputError(
            f"{Place(path, first[0])}: a table needs the columns 'id' and 'sequence', but found {quoted(first[1])}."
        )
    for title in chain.from_iterable(_TITLES.values()):
        if header.titles.count(title) > 1:
            raise InputError(f"{Place(path, header.line)}: the column {title!r} appears more than once.")
    for place, row in _numbered_rows(path, header, chain(start[header.line :], lines)):
        is_comment = row[0].startswith(("#", "```")) and not any(row[1:])
        is_repeated_header = _as_titles([header.cell(row, "sequence")])[0] in _TITLES["sequence"] and (
            _as_titles([header.cell(row, "id")])[0] in _TITLES["id"]
        )
        if not is_comment and not is_repeated_header:
            yield _read_row(header, row, place)


def _rows(lines: Iterable[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _as_titles(row: list[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", cell).lower() for cell in row]


def _numbered_rows(path: Path, header: Header, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[Place, list[str]]]:
    """The rows that are not blank. A quoted cell may span lines; the place is the row's first."""
    rows = _rows((line + "\n" for _, line in lines), header.delimiter)
    while True:
        place = Place(path, header.line + rows.line_num + 1)
        try:
            row = [cell.strip() for cell in next(rows)]
        except StopIteration:
            return
        except csv.Error as error:
            raise InputError(f"{place}: a cell is too long, or a quote is not closed ({error}).") from error
        if any(row):
            yield place, row


def _read_row(header: Header, row: list[str], place: Place) -> Record:
    name = " ".join(header.cell(row, "id").split())
    if not name:
        raise InputError(f"{place}: the row has no id.")
    titled = max(index for index, title in enumerate(header.titles) if title) + 1
    if any(row[titled:]):
        raise InputError(
            f"{place}: {quoted(name)} has more cells than the header's {titled}. "
            f"Quote a cell that holds {header.delimiter!r}, and separate chains with ':'."
        )
    if header.cell(row, "templatepath"):
        raise InputError(f"{place}: the column templatepath is not read. Remove it and use --template_dir.")
    chains = parse_chains(name, place, enumerate(header.cell(row, "sequence").split("\n"), place.number))
    record = Record(name, chains, place)
    return _with_alignment(record, Path(given)) if (given := header.cell(row, "a3mpath")) else record


def _with_alignment(record: Record, given: Path) -> Record:
    """A relative path starts at the table's folder or, as in ColabFold, at the working directory."""
    beside_table = record.place.path.parent / given
    path = beside_table if beside_table.exists() else given
    if not path.is_file():
        raise InputError(f"{record.place}: the alignment of {quoted(record.name)}, {given}, does not exist.")
    if sorted(read_alignment(path).chains) != sorted(record.chains):
        raise InputError(f"{record.place}: the query of {path} is not the sequence of {quoted(record.name)}.")
    return replace(record, alignment_path=path)
