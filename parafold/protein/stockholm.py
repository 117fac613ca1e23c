"""Stockholm alignments, as jackhmmer writes them and hmmbuild reads them."""

import re
from collections.abc import Iterable

import numpy as np

from parafold.errors import InputError
from parafold.protein.alignment import Alignment, drop_query_gaps
from parafold.protein.alignment_text import check_size, clean_residues, short_name

_INSERTION = re.compile("[a-z]+")


def parse_stockholm(lines: Iterable[tuple[int, str]], source: str, max_rows: int | None = None) -> Alignment:
    """The first row is the query, and its residues define the columns. Rows after `max_rows` are not read."""
    pieces: dict[str, list[str]] = {}
    first_lines: dict[str, int] = {}
    descriptions: dict[str, str] = {}
    ended = False
    for number, line in lines:
        fields = line.split(None, 3 if line.startswith("#") else 1)
        if not fields:
            continue
        name = fields[0]
        if ended:
            raise InputError(f"{source}, line {number}: text follows the closing //. Give each alignment its own file.")
        if name == "//":
            ended = True
        elif name.startswith("#"):
            if name == "#=GS" and len(fields) == 4 and fields[2] == "DE":
                descriptions[fields[1]] = fields[3].strip()
        elif len(fields) == 1:
            raise InputError(f"{source}, line {number}: expected a name and its residues, found {name[:60]!r} alone.")
        elif name in pieces or len(pieces) != max_rows:
            first_lines.setdefault(name, number)
            residues = clean_residues(fields[1].replace("~", "-"), source, number, name)
            pieces.setdefault(name, []).append(residues.upper().replace(".", "-"))
            check_size(source, len(pieces), 0)
    if not pieces:
        raise InputError(f"{source} is empty: it holds no sequence.")
    if not ended:
        raise InputError(f"{source} lacks the closing // of a Stockholm file, so it may be cut short.")

    names = list(pieces)
    rows = tuple("".join(pieces.pop(name)) for name in names)
    for name, row in zip(names, rows, strict=True):
        if len(row) != len(rows[0]):
            raise InputError(
                f"{source}, line {first_lines[name]}: row {short_name(name)!r} has {len(row)} columns, "
                f"and the query has {len(rows[0])}."
            )
    length = len(rows[0]) - rows[0].count("-")
    if not length:
        raise InputError(f"{source}, line {first_lines[names[0]]}: the first row is the query, and it has no residues.")
    check_size(source, len(rows), length)
    headers = tuple(f"{name} {descriptions.get(name, '')}".rstrip() for name in names)
    return drop_query_gaps(Alignment(headers, rows))


def format_stockholm(alignment: Alignment) -> str:
    """One block, whose RF line marks the query's columns."""
    length = len(alignment.query)
    insertions = [_insertions(row) for row in alignment.rows]
    room = np.zeros(length + 1, int)  # before each column, and after the last
    for row_insertions in insertions:
        for column, residues in row_insertions:
            room[column] = max(room[column], len(residues))
    insertion_starts = np.cumsum(room) - room + np.arange(length + 1)
    places = (insertion_starts + room)[:-1]

    def spread(aligned: str, row_insertions: list[tuple[int, str]], filler: str) -> str:
        letters = np.full(length + room.sum(), ord(filler), np.uint8)
        letters[places] = np.frombuffer(aligned.encode("ascii"), np.uint8)
        for column, residues in row_insertions:
            start = insertion_starts[column]
            letters[start : start + len(residues)] = np.frombuffer(residues.upper().encode("ascii"), np.uint8)
        return letters.tobytes().decode("ascii")

    rows, descriptions = {}, []
    for number, (header, aligned) in enumerate(zip(alignment.headers, alignment.aligned, strict=True)):
        name, *description = header.split(None, 1) or [""]
        if name in rows or not name[:1].isalnum():
            name = f"{name if name in rows else 'row'}/{number}"
        rows[name] = f"{name} {spread(aligned, insertions[number], '-')}"
        descriptions += [f"#=GS {name} DE {text}" for text in description]
    marks = f"#=GC RF {spread('x' * length, [], '.')}"
    return "\n".join(["# STOCKHOLM 1.0", "", *descriptions, "", *rows.values(), marks, "//", ""])


def _insertions(row: str) -> list[tuple[int, str]]:
    """Each run of inserted residues, with the column that follows it."""
    found, inserted = [], 0
    for match in _INSERTION.finditer(row):
        found.append((match.start() - inserted, match[0]))
        inserted += len(match[0])
    return found
