"""A target as one file states it, before names are made safe and distinct."""

from dataclasses import dataclass
from pathlib import Path

from parafold.errors import InputError

MAX_RESIDUES = 50_000  # per target; titin has 35,213
MAX_CHAINS = 1_000  # per target
MAX_TARGETS = 1_000_000
_SHOWN_CHARACTERS = 60


@dataclass(frozen=True)
class Place:
    """A line of a file, for messages."""

    path: Path
    line: int

    def __str__(self) -> str:
        return f"{self.path}, line {self.line}"


@dataclass(frozen=True)
class Record:
    """Raises `InputError` on construction when it is past the limits."""

    name: str  # as the user wrote it
    chains: tuple[str, ...]
    place: Place
    alignment_path: Path | None = None

    def __post_init__(self) -> None:
        check_size(self.name, self.place, len(self.chains), sum(map(len, self.chains)))


def check_size(name: str, place: Place, chains: int, residues: int) -> None:
    for count, limit, unit in ((chains, MAX_CHAINS, "chains"), (residues, MAX_RESIDUES, "residues")):
        if count > limit:
            raise InputError(f"{place}: {quoted(name)} has more than {limit:,} {unit}, which is the limit.")


def quoted(text: str) -> str:
    """The user's text, short enough for a one-line message."""
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 3] + "...")
