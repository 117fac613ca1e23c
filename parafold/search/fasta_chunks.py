"""A sequence database in pieces of whole records, so that memory does not grow with it."""

import gzip
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from parafold.errors import SearchError
from parafold.search.databases import Database

_PROTEIN_RECORD = re.compile(rb"^>[^\n]*mol:protein[^\n]*\n(?:[^>\n][^\n]*\n?|\n)*", re.MULTILINE)
_BAD_RESIDUE = re.compile(rb"^>(\S*)[^\n]*\n[A-Za-z*\s]*+([^>])", re.MULTILINE)


@dataclass(frozen=True)
class Chunk:
    text: bytes
    records_so_far: int  # with this chunk's
    file_bytes: int  # read for this chunk


def read_chunks(database: Database, size: int, proteins_only: bool) -> Iterator[Chunk]:
    """FASTA, plain or gzipped. `proteins_only` is for pdb_seqres.txt, whose nucleic acids HMMER cannot read."""
    try:
        with database.path.open("rb") as file:
            stream: Any = gzip.open(file) if file.peek(2).startswith(b"\x1f\x8b") else file  # noqa: SIM115
            records = position = 0
            for text in _whole_records(stream, size, database):
                if proteins_only:
                    text = b"".join(_PROTEIN_RECORD.findall(text))
                if text:
                    records += text.count(b"\n>") + 1
                    yield Chunk(text, records, file.tell() - position)
                    position = file.tell()
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise SearchError(f"Cannot read the {database.name} database {database.path}: {cause}.") from error


def _whole_records(stream: IO[bytes], size: int, database: Database) -> Iterator[bytes]:
    text = stream.read(size).lstrip()
    if not text.startswith(b">"):
        raise SearchError(f"The {database.name} database {database.path} is not FASTA: it does not start with >.")
    while more := stream.read(size):
        if (end := text.rfind(b"\n>") + 1) > 0:
            yield text[:end]
        text = text[end:] + more
    yield text


def describe_fault(text: bytes) -> str | None:
    """The first record with a character that is no residue."""
    if match := _BAD_RESIDUE.search(text):
        return f"record {match[1].decode(errors='replace')} holds {match[2].decode(errors='replace')!r}"
    return None
