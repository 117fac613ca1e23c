"""A target as one file states it, before names are made safe and distinct."""

from dataclasses import dataclass
from pathlib import Path

from parafold.errors import InputError
from parafold.protein.target import Region

MAX_RESIDUES = 50_000  # per target; titin has 35,213
MAX_CHAINS = 1_000  # per target
MAX_TARGETS = 1_000_000
_SHOWN_CHARACTERS = 60


@dataclass(frozen=True)
class Place:
    """A line of a file, or an entry of a JSON list, for messages."""

    path: Path
    number: int
    unit: str = "line"

    def __str__(self) -> str:
        return f"{self.path}, {self.unit} {self.number}"

    def at(self, number: int) -> "Place":
        return Place(self.path, number, self.unit)


@dataclass(frozen=True)
class Record:
    """Raises `InputError` on construction when it is past the limits."""

    name: str  # as the user wrote it
    chains: tuple[str, ...]
    place: Place
    alignment_path: Path | None = None
    regions: tuple[Region | None, ...] = ()
    description: str = ""  # where it is not the name

    def __post_init__(self) -> None:
        check_size(self.name, self.place, len(self.chains), sum(map(len, self.chains)))


def check_size(name: str, place: Place, chains: int, residues: int) -> None:
    for count, limit, unit in ((chains, MAX_CHAINS, "chains"), (residues, MAX_RESIDUES, "residues")):
        if count > limit:
            raise InputError(f"{place}: {quoted(name)} has more than {limit:,} {unit}, which is the limit.")


def check_count(targets: int, place: Place) -> None:
    if targets > MAX_TARGETS:
        raise InputError(f"{place}: there are more than {MAX_TARGETS:,} targets, which is the limit of a run.")


def make_region(name: str, place: Place, protein: str, ranges: tuple[tuple[int, int], ...]) -> Region:
    previous_last = 0
    for first, last in ranges:
        if not 1 <= first <= last <= len(protein):
            raise InputError(f"{place}: {first}-{last} is not a range of {quoted(name)}, which spans 1-{len(protein)}.")
        if first <= previous_last:
            raise InputError(f"{place}: the ranges of {quoted(name)} overlap or are not in ascending order.")
        previous_last = last
    return Region(protein, ranges)


def quoted(text: str) -> str:
    """The user's text, short enough for a one-line message."""
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 3] + "...")
