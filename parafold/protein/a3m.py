"""a3m alignments, ColabFold's forms of them for complexes, and the way in for any alignment file of a user's."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, chain, dropwhile, islice, pairwise
from pathlib import Path

import numpy as np

from parafold.errors import InputError
from parafold.protein.alignment import Alignment, drop_query_gaps, without_insertions
from parafold.protein.alignment_text import check_size, clean_residues, short_name
from parafold.protein.stockholm import parse_stockholm
from parafold.protein.text_files import read_lines

ALIGNMENT_SUFFIXES = (".a3m", ".a2m", ".sto", ".stockholm", ".sth")
FIRST_QUERY_NUMBER = 101  # ColabFold heads a request's queries 101, 102, ...

_MAX_COPIES = 10_000
_NUMBERS = r"\d{1,9}(?:\s*,\s*\d{1,9})*"
_COMPLEX_LINE = re.compile(rf"#\s*({_NUMBERS})\s+({_NUMBERS})\s*", re.ASCII)
_ANNOTATION_ROWS = ("ss_pred", "ss_conf", "ss_dssp", "sa_dssp")  # HH-suite's secondary structure
_COMPLEX_ADVICE = (
    "For a complex, give one alignment per chain with --msa_paths, or ColabFold's form: a first line such as "
    "#21,30<TAB>1,1 (lengths, then copies), and rows that span all distinct chains."
)


@dataclass(frozen=True)
class UserAlignment:
    """The first three fields have an entry for each chain that the file's rows span."""

    unpaired: tuple[Alignment, ...]
    paired: tuple[Alignment, ...]  # row k of each belongs with row k of the others; row 0 is the query
    copies: tuple[int, ...]

    @property
    def chains(self) -> tuple[str, ...]:
        """The query's sequences as written, copies repeated."""
        return tuple(part.query for part, count in zip(self.unpaired, self.copies, strict=True) for _ in range(count))


@dataclass(frozen=True, slots=True)
class _Record:
    line: int
    header: str
    row: str


def read_user_alignment(path: Path) -> UserAlignment:
    """Read an a3m, ColabFold's complex a3m or a Stockholm file, told apart by content. Raises `InputError`."""
    first, lines = _first_line(path)
    if layout := _COMPLEX_LINE.fullmatch(first):
        lengths, copies = (tuple(map(int, numbers.split(","))) for numbers in layout.groups())
        return _read_complex(list(_records(lines, str(path))), str(path), lengths, copies)
    if _is_stockholm(first):
        parts = [parse_stockholm(lines, str(path))]
    else:
        parts = [_to_alignment(block, str(path)) for block in _query_blocks(list(_records(lines, str(path))))]
    queries = tuple(part.head(1) for part in parts)
    if len(parts) > 1 and len(set(map(len, parts))) == 1:  # the MSA server's pair.a3m
        return UserAlignment(queries, tuple(parts), (1,) * len(parts))
    return UserAlignment(tuple(parts), queries, (1,) * len(parts))


def read_alignment(path: Path, max_rows: int | None = None) -> Alignment:
    """The first rows of one chain's a3m or Stockholm file."""
    first, lines = _first_line(path)
    return (parse_stockholm if _is_stockholm(first) else parse_a3m)(lines, str(path), max_rows)


def parse_a3m(lines: Iterable[tuple[int, str]], source: str, max_rows: int | None = None) -> Alignment:
    return _to_alignment(list(islice(_records(lines, source), max_rows)), source)


def _first_line(path: Path) -> tuple[str, Iterator[tuple[int, str]]]:
    """The first line that is not blank, and all lines from that one on."""
    lines = dropwhile(lambda numbered: not numbered[1].strip(), read_lines(path))
    first = next(lines, (0, ""))
    return first[1].strip(), chain([first], lines)


def _is_stockholm(first_line: str) -> bool:
    return first_line.upper().replace(" ", "").startswith("#STOCKHOLM")


def _records(lines: Iterable[tuple[int, str]], source: str) -> Iterator[_Record]:
    start, header, count, width = 0, None, 0, 0
    pieces: list[str] = []
    for number, line in chain(lines, [(0, ">")]):
        line = line.strip()
        if line.startswith(">"):
            if header is not None and not header.startswith(_ANNOTATION_ROWS):
                record = _Record(start, header, "".join(pieces).replace(".", ""))
                count, width = count + 1, width or len(record.row)
                check_size(source, count, width)
                yield record
            start, header, pieces = number, line[1:].strip(), []
        elif line and not line.startswith(("#", ";")):
            if header is None:
                raise InputError(f"{source}, line {number}: text comes before the first > header.")
            if not header.startswith(_ANNOTATION_ROWS):
                pieces.append(clean_residues(line, source, number, header))
    if not count:
        raise InputError(f"{source} is empty: it holds no sequence.")


def _query_blocks(records: list[_Record]) -> list[list[_Record]]:
    """Cut the MSA server's raw output, which has a block per chain, at the queries: rows headed 101, 102, ..."""
    if records[0].header != str(FIRST_QUERY_NUMBER):
        return [records]
    merely_numbered = all(record.header.isdecimal() for record in records)
    blocks: list[list[_Record]] = []
    for record in records:
        is_next_query = record.header == str(FIRST_QUERY_NUMBER + len(blocks)) and record.row.isalpha()
        if not blocks or (is_next_query and not (merely_numbered and _width(record) == _width(records[0]))):
            blocks.append([])
        blocks[-1].append(record)
    return blocks


def _width(record: _Record) -> int:
    return len(without_insertions(record.row))


def _to_alignment(records: list[_Record], source: str) -> Alignment:
    query = records[0]
    if not query.row.strip("-"):
        raise InputError(f"{source}, line {query.line}: the query {short_name(query.header)!r} has no residues.")
    if all(record.row == record.row.lower() for record in records):
        records = [_Record(record.line, record.header, record.row.upper()) for record in records]
    elif _width(query) != len(query.row):
        raise InputError(
            f"{source}, line {query.line}: the query {short_name(query.header)!r} has lower-case letters, which in an "
            "a3m are insertions. The first row must be the sequence to predict, in upper case."
        )
    return drop_query_gaps(_of_equal_width(records, source, _width(records[0]), "the query has"))


def _of_equal_width(records: list[_Record], source: str, width: int, expectation: str) -> Alignment:
    alignment = Alignment(tuple(record.header for record in records), tuple(record.row for record in records))
    for record, aligned in zip(records, alignment.aligned, strict=True):
        if len(aligned) != width:
            looks_like_a_query = aligned.isalpha() and aligned == record.row
            raise InputError(
                f"{source}, line {record.line}: row {short_name(record.header)!r} has {len(aligned)} columns, and "
                f"{expectation} {width}." + (f" {_COMPLEX_ADVICE}" if looks_like_a_query else "")
            )
    return alignment


def _read_complex(
    records: list[_Record], source: str, lengths: tuple[int, ...], copies: tuple[int, ...]
) -> UserAlignment:
    if len(lengths) != len(copies) or 0 in lengths + copies or sum(copies) > _MAX_COPIES:
        raise InputError(
            f"{source}: the first line must give a length and a number of copies for each chain, all above 0 and with "
            f"{_MAX_COPIES:,} copies at most, as in #21,30<TAB>1,1."
        )
    whole = _of_equal_width(records, source, sum(lengths), "the lengths in the first line add up to")
    parts = [whole.columns([span]) for span in pairwise(accumulate(lengths, initial=0))]
    present = np.array([part.has_residues() for part in parts])  # [chains, rows]
    is_paired = present.sum(0) > 1
    is_paired[0] = False  # the row of queries is put first below
    unpaired, paired = [], []
    for number, (part, has_residues) in enumerate(zip(parts, present, strict=True), 1):
        first = int(has_residues.argmax())
        if not (part.rows[first].isalpha() and part.rows[first].isupper()):
            raise InputError(
                f"{source}, line {records[first].line}: the first row of chain {number} is its query, "
                "and must be in upper case and without gaps."
            )
        alone = has_residues & ~is_paired
        alone[first] = False
        unpaired.append(part.take([first, *np.flatnonzero(alone)]))
        paired.append(part.take([first, *np.flatnonzero(is_paired)]))
    return UserAlignment(tuple(unpaired), tuple(paired), copies)
