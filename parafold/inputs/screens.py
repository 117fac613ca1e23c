"""Screens in AlphaPulldown's syntax: lists of named proteins, with copies and ranges, combined into complexes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, product
from math import prod
from pathlib import Path

from parafold.errors import InputError
from parafold.inputs.catalogue import Catalogue, read_proteins, short_name
from parafold.inputs.reader import is_sequence_file, name_targets
from parafold.inputs.record import Place, Record, check_count, check_size, make_region, quoted
from parafold.protein.target import Region, Target
from parafold.protein.text_files import read_lines

MODES = ("pulldown", "all_vs_all", "custom", "homo-oligomer")

# Older lists have ';' for '+' and ',' for ':'. Word processors turn '-' into a dash.
_BETWEEN_PARTS = re.compile(r"[+;]")
_LAST_OPTION = re.compile(r"[:,]\s*([0-9]{1,9})(?:\s*[-\u2010-\u2015]\s*([0-9]{1,9}))?\s*$")


@dataclass(frozen=True)
class Part:
    """One protein of a complex, such as `A:2:1-100`."""

    name: str
    chains: tuple[str, ...]  # of one copy
    copies: int = 1
    region: Region | None = None

    @property
    def label(self) -> str:
        ranges = "".join(f"_{first}-{last}" for first, last in self.region.ranges) if self.region else ""
        return self.name + ranges


@dataclass(frozen=True)
class Line:
    parts: tuple[Part, ...]
    place: Place


def read_screen(paths: Sequence[Path], lists: Sequence[Path], mode: str, model_preset: str) -> list[Target]:
    """The complexes that `lists` spell from the sequences in `paths`. With no list, the sequences are the list."""
    catalogue = Catalogue(paths)
    groups = [_read_list(path, catalogue) for path in lists] or [_whole_proteins(catalogue.records)]
    return name_targets(_distinct_complexes(_combine(groups, mode)), model_preset)


def _combine(groups: list[list[Line]], mode: str) -> Iterable[tuple[Line, ...]]:
    lines = [line for group in groups for line in group]
    if mode == "pulldown":
        check_count(prod(map(len, groups)), lines[-1].place)
        return product(*groups)
    if mode == "all_vs_all":
        check_count(len(lines) * (len(lines) + 1) // 2, lines[-1].place)
        return combinations_with_replacement(lines, 2)
    return ((line,) for line in lines)


def _distinct_complexes(combinations: Iterable[tuple[Line, ...]]) -> Iterator[Record]:
    """A+B and B+A are one complex, and so are A+A and A:2. The first spelling is kept."""
    seen = set()
    for lines in combinations:
        parts = [part for line in lines for part in line.parts]
        name = "_and_".join(part.label + (f"_homo_{part.copies}er" if part.copies > 1 else "") for part in parts)
        check_size(name, lines[-1].place, sum(part.copies for part in parts), 0)
        copies = [part for part in parts for _ in range(part.copies)]
        if (content := tuple(sorted((part.label, part.chains) for part in copies))) in seen:
            continue
        seen.add(content)
        chains = tuple(chain for part in copies for chain in part.chains)
        regions = tuple(part.region for part in copies for _ in part.chains)
        yield Record(name, chains, lines[-1].place, regions=regions if any(regions) else ())


def _whole_proteins(records: Sequence[Record]) -> list[Line]:
    return [Line((Part(name, record.chains),), record.place) for name, record in _short_named(records)]


def _short_named(records: Sequence[Record]) -> Iterator[tuple[str, Record]]:
    """Each record with its short name, or with its whole header where the short one is ambiguous."""
    meanings: dict[str, set[tuple[str, ...]]] = {}
    for record in records:
        meanings.setdefault(short_name(record), set()).add(record.chains)
    for record in records:
        yield (short_name(record) if len(meanings[short_name(record)]) == 1 else record.name), record


def _read_list(path: Path, catalogue: Catalogue) -> list[Line]:
    texts = [] if path.is_dir() else [(number, line.strip()) for number, line in read_lines(path)]
    texts = [(number, text) for number, text in texts if text and not text.startswith("#")]
    if path.is_dir() or is_sequence_file(path) or (texts and texts[0][1].startswith(">")):
        return _whole_proteins(read_proteins([path]))
    if not texts:
        raise InputError(f"{path} is empty: it names no protein.")
    return [_parse_line(text, Place(path, number), catalogue) for number, text in texts]


def _parse_line(text: str, place: Place, catalogue: Catalogue) -> Line:
    specifications = [text] if text in catalogue else _BETWEEN_PARTS.split(text.rstrip(";,"))
    return Line(tuple(_parse_part(part.strip(), place, catalogue) for part in specifications), place)


def _parse_part(text: str, place: Place, catalogue: Catalogue) -> Part:
    name = text
    options: list[tuple[int, int | None]] = []
    while name not in catalogue and (option := _LAST_OPTION.search(name)):
        options.insert(0, (int(option[1]), int(option[2]) if option[2] else None))
        name = name[: option.start()].rstrip()
    name, chains = catalogue.find(name, place)
    copies = options.pop(0)[0] if options and options[0][1] is None else 1
    ranges = tuple((first, last) for first, last in options if last is not None)
    if copies < 1 or len(ranges) < len(options):
        raise InputError(f"{place}: {quoted(text)} is not NAME[:COPIES][:FIRST-LAST...], with at least one copy.")
    if not ranges:
        return Part(name, chains, copies)
    if len(chains) > 1:
        raise InputError(f"{place}: {quoted(name)} has {len(chains)} chains, and a range needs a single one.")
    region = make_region(name, place, chains[0], ranges)
    return Part(name, (region.sequence,), copies, region)
