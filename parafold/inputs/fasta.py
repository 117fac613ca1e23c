"""FASTA files, and files that hold one bare sequence."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from pathlib import Path

from parafold.errors import InputError
from parafold.inputs.record import MAX_RESIDUES, Place, Record, quoted
from parafold.inputs.sequences import RARE_LETTERS, parse_chains, without_layout
from parafold.protein.text_files import uncompressed_name

_FLAT_FILE_MARKS = ("ORIGIN", "//")  # around a sequence pasted from GenPept
_PIR_MARKS = ("P1;", "F1;")  # a protein, and a fragment of one
_USUAL_WIDTHS = (50, 60, 70, 80, 100, 120)
_NARROWEST_WRAP = 30


def read_fasta(path: Path, lines: Iterable[tuple[int, str]]) -> Iterator[Record]:
    """One record per header. A record without a name is named after the file."""
    content = _content(lines)
    stem = uncompressed_name(path).stem
    if (first := next(content, None)) is None:
        raise InputError(f"{path} is empty: it has no sequence.")
    if not first[1].startswith(">"):
        yield _bare_sequence(path, stem, [first, *islice(content, MAX_RESIDUES)])
        return
    for count, (header_line, header, body) in enumerate(_records(chain([first], content)), 1):
        name = header or (stem if count == 1 else f"{stem}_{count}")
        place = Place(path, header_line)
        if header.startswith(_PIR_MARKS):
            lines_read = list(islice(body, MAX_RESIDUES))
            _refuse_pir_description(name, path, header_line, lines_read)
            body = chain(lines_read, body)
        yield Record(name, parse_chains(name, place, body), place)


def _content(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    for number, line in lines:
        text = line.strip()
        if text and not text.startswith((";", "#", "```")) and text not in _FLAT_FILE_MARKS:
            yield number, text


def _records(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str, Iterator[tuple[int, str]]]]:
    """Each header's line and text with its body, which is read lazily so that a huge record is refused early."""
    header_line = 0

    def latest_header(line: tuple[int, str]) -> int:
        nonlocal header_line
        if line[1].startswith(">"):
            header_line = line[0]
        return header_line

    for number, record_lines in groupby(lines, latest_header):
        _, header = next(record_lines)
        yield number, " ".join(header[1:].split()), record_lines  # noqa: B031


def _refuse_pir_description(name: str, path: Path, header_line: int, body: list[tuple[int, str]]) -> None:
    """PIR has free text below the header, which can pass for residues, and ends a sequence with '*'."""
    if len(body) < 2 or body[0][0] != header_line + 1 or not body[-1][1].endswith("*"):
        return
    if not _is_wrapped([len(piece) for _, text in body if (piece := without_layout(text).rstrip("*"))] or [0]):
        raise InputError(
            f"{Place(path, header_line + 1)}: {quoted(name)} looks like a PIR record, and {quoted(body[0][1])} like "
            f"its description. Remove that line, or if it is sequence, remove the header's {name[:3]!r}."
        )


def _bare_sequence(path: Path, name: str, lines: list[tuple[int, str]]) -> Record:
    place = Place(path, lines[0][0])
    if any(text.startswith(">") for _, text in lines):
        raise InputError(
            f"{place}: text precedes the first header: {quoted(lines[0][1])}. Give it a '>name' line, or remove it."
        )
    pieces = [piece for _, text in lines if (piece := without_layout(text).upper())]
    letters = "".join(pieces)
    if sum(map(letters.count, RARE_LETTERS)) > 0.05 * len(letters):
        raise InputError(f"{place}: there is no '>name' header, and {quoted(lines[0][1])} is not a plain sequence.")
    chains = parse_chains(name, place, lines)
    # A line that ends or starts at a ':' is plainly part of one complex.
    runs = "\n".join(pieces).replace(":\n", "\0").replace("\n:", "\0").split("\0")
    if not all(_is_wrapped([len(piece) for piece in run.split("\n")]) for run in runs):
        raise InputError(
            f"{place}: there is no '>name' header, and the {len(lines)} lines may be one sequence or several. "
            "Put a header above each sequence."
        )
    return Record(name, chains, place)


def _is_wrapped(widths: list[int]) -> bool:
    *full, last = widths
    if not full:
        return True
    width = full[0]
    if set(full) != {width} or last > width:
        return False
    return width in _USUAL_WIDTHS or (width >= _NARROWEST_WRAP and len(full) > 1 and last < width)
