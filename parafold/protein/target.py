"""A target as the user gave it."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Region:
    """Parts of a protein that make one chain. The whole protein is what gets searched."""

    protein: str
    ranges: tuple[tuple[int, int], ...]  # first and last residue, from 1; ascending and apart

    @property
    def sequence(self) -> str:
        return "".join(self.protein[first - 1 : last] for first, last in self.ranges)


@dataclass(frozen=True)
class Target:
    """One protein or complex to predict."""

    name: str  # safe as a folder name, and distinct within a run
    chains: tuple[str, ...]  # upper-case sequences of the 20 residues and X, in the user's order, copies repeated
    description: str = ""  # the name as the user wrote it
    alignment_path: Path | None = None  # the user's own alignment, when the input was one
    regions: tuple[Region | None, ...] = ()  # empty, or for each chain where it was cut from, if it was
    chain_headers: tuple[str, ...] = ()  # empty unless each chain was a FASTA record of its own

    @property
    def length(self) -> int:
        return sum(map(len, self.chains))

    @property
    def distinct_chains(self) -> tuple[str, ...]:
        """Each sequence once, in order of first appearance."""
        return tuple(dict.fromkeys(self.chains))
