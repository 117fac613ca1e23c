"""A multiple sequence alignment, held as a3m text until its rows are chosen."""

import re
import string
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Int32, UInt8

from parafold.protein.alphabet import encode_aligned

_DROP_INSERTIONS = str.maketrans("", "", string.ascii_lowercase)
_FIRST_LOWER_CASE = ord("a")
_ROWS_AT_ONCE = 2048  # bounds the index arrays of `deletions`


@dataclass(frozen=True)
class Alignment:
    """Row 0 is the query. In a row, upper case and `-` fill the query's columns, and lower case is an insertion."""

    headers: tuple[str, ...]
    rows: tuple[str, ...]

    @classmethod
    def of_query(cls, sequence: str, hits: Iterable[tuple[str, str]] = ()) -> "Alignment":
        """A query above its hits, each a header and a row."""
        headers, rows = zip(("query", sequence), *hits, strict=True)
        return cls(headers, rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __add__(self, other: "Alignment") -> "Alignment":
        return Alignment(self.headers + other.headers, self.rows + other.rows)

    @property
    def query(self) -> str:
        return self.rows[0]

    @property
    def hits(self) -> Iterable[tuple[str, str]]:
        return zip(self.headers[1:], self.rows[1:], strict=True)

    @cached_property
    def aligned(self) -> tuple[str, ...]:
        """The rows without their insertions."""
        return tuple(map(without_insertions, self.rows))

    def take(self, indices: Iterable[int]) -> "Alignment":
        chosen = list(indices)
        return Alignment(tuple(self.headers[i] for i in chosen), tuple(self.rows[i] for i in chosen))

    def head(self, count: int | None) -> "Alignment":
        return Alignment(self.headers[:count], self.rows[:count])

    def distinct(self) -> "Alignment":
        """The first of all rows that have the same aligned text, whatever their insertions."""
        first: dict[str, int] = {}
        for index, text in enumerate(self.aligned):
            first.setdefault(text, index)
        return self if len(first) == len(self) else self.take(first.values())

    def columns(self, spans: Sequence[tuple[int, int]]) -> "Alignment":
        """Half-open spans of columns, end to end. An insertion goes with the column after it."""
        column = "(?:[a-z]*+[^a-z])"
        cuts = [
            (start, stop, re.compile(f"{column}{{{start}}}+({column}{{{stop - start}}}+)")) for start, stop in spans
        ]

        def cut(row: str, aligned: str) -> str:
            if len(row) == len(aligned):
                return "".join(row[start:stop] for start, stop, _ in cuts)
            return "".join(match[1] for _, _, pattern in cuts if (match := pattern.match(row)))

        return Alignment(self.headers, tuple(map(cut, self.rows, self.aligned)))

    def has_residues(self) -> Bool[np.ndarray, "rows"]:
        return np.array([bool(text.strip("-")) for text in self.aligned], bool)

    def tokens(self) -> UInt8[np.ndarray, "rows columns"]:
        return encode_aligned("".join(self.aligned)).reshape(len(self), -1)

    def deletions(self) -> Int32[np.ndarray, "rows columns"]:
        """How many residues are inserted just before each column. Those after the last column are lost."""
        width = len(self.aligned[0])
        counts = np.empty((len(self), width), np.int32)
        for start in range(0, len(self), _ROWS_AT_ONCE):
            text = "\n".join(self.rows[start : start + _ROWS_AT_ONCE]) + "\n"  # the line end is one more column
            places = np.flatnonzero(np.frombuffer(text.encode("ascii"), np.uint8) < _FIRST_LOWER_CASE)
            counts[start : start + _ROWS_AT_ONCE] = (np.diff(places, prepend=-1) - 1).reshape(-1, width + 1)[:, :-1]
        return counts

    def to_a3m(self) -> str:
        return "".join(f">{header}\n{row}\n" for header, row in zip(self.headers, self.rows, strict=True))


def without_insertions(row: str) -> str:
    return row.translate(_DROP_INSERTIONS)


def drop_query_gaps(alignment: Alignment) -> Alignment:
    """Turn the columns in which the first row has a gap into insertions."""
    is_query_gap = np.frombuffer(alignment.aligned[0].encode("ascii"), np.uint8) == ord("-")
    if not is_query_gap.any():
        return alignment

    def convert(row: str) -> str:
        letters = np.frombuffer(row.encode("ascii"), np.uint8)
        inserted = letters >= _FIRST_LOWER_CASE
        inserted[~inserted] = is_query_gap
        lowered = np.where(inserted, letters | 0x20, letters)
        return lowered[~inserted | (letters != ord("-"))].tobytes().decode("ascii")

    return Alignment(alignment.headers, tuple(map(convert, alignment.rows)))
