"""Template hits to templates, by AlphaFold's rules, with coordinates from a mirror of the PDB."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

import numpy as np

from parafold.errors import InputError
from parafold.features.template import Template
from parafold.protein.alignment import Alignment
from parafold.protein.atoms import CA
from parafold.protein.pairwise import align_close_sequences, places_in_row
from parafold.protein.template_structure import TemplateChain, TemplateStructure

_MIN_ALIGNED_FRACTION = 0.1
_MAX_EXACT_FRACTION = 0.95  # a longer exact piece of the query counts as the query itself
_MIN_RESIDUES = 10
_LONGEST_CA_STEP = 150.0  # Å; only a broken file has more between neighbours
_HIT_NAME = re.compile(r"((?:pdb_)?[A-Za-z0-9]+)_([A-Za-z0-9.]+)")
_SUM_PROBS = re.compile(r" sum_probs=(\S+)")


@dataclass(frozen=True)
class PdbMirror:
    mmcif_dir: Path
    successors: Mapping[str, str | None]  # of the obsolete entries

    def path(self, entry: str) -> Path:
        """As AlphaFold keeps it, unless it is only there gzipped."""
        plain, gzipped = self.mmcif_dir / f"{entry}.cif", self.mmcif_dir / f"{entry}.cif.gz"
        return gzipped if gzipped.exists() and not plain.exists() else plain

    def current_entry(self, entry: str) -> str | None:
        """The end of the entry's line of replacements, or nothing if it was withdrawn."""
        seen = set()
        while entry in self.successors:
            successor = self.successors[entry]
            if successor is None or entry in seen:
                return None
            seen.add(entry)
            entry = successor
        return entry


@dataclass
class HitReader:
    """Reads hits best first and no further than asked, and keeps an account of what it met."""

    mirror: PdbMirror
    latest_date: date | None
    entries_read: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # each names a hit that was skipped, replaced or realigned

    def templates(self, hits: Alignment) -> Iterator[Template]:
        """`hits` has a row per hit below the query, headed by its entry and chain."""
        for header, row in hits.hits:
            if not _is_worth_reading(row, hits.query):
                continue
            name = header.split()[0].partition("/")[0]
            try:
                template = self._template(name, row, len(hits.query))
            except InputError as problem:
                self.problems.append(f"{name} was skipped: {problem}")
                continue
            if template:
                score = _SUM_PROBS.search(header)
                yield replace(template, sum_probs=float(score[1])) if score else template

    def _template(self, name: str, row: str, length: int) -> Template | None:
        if not (parts := _HIT_NAME.match(name)):
            raise InputError("its name is not an entry and a chain, such as 1abc_A")
        entry = self.mirror.current_entry(parts[1].lower())
        if entry is None:
            raise InputError("it is obsolete, and nothing replaces it")
        if entry != parts[1].lower():
            self.problems.append(f"{name} is obsolete, and {entry} replaces it")
        self.entries_read.append(entry)
        structure = TemplateStructure(self.mirror.path(entry))
        if structure.seems_cut_short:
            raise InputError(f"{structure.path.name} cannot be read: it is cut short")
        if structure.release_date is None:
            raise InputError(f"{structure.path.name} has no release date")
        if self.latest_date and structure.release_date > self.latest_date:
            return None

        residues, places = _residues(row), places_in_row(row)
        if found := _find_residues(structure.chains, parts[2], residues):
            chain, offset = found
            sequence = chain.sequence[:offset] + residues  # the hit's letters win where either has an X
            places = {column: offset + place for column, place in places.items()}
        else:
            chain, moved = _realign(structure, parts[2], residues)
            sequence = chain.sequence
            places = {column: moved[place] for column, place in places.items() if place in moved}
            self.problems.append(f"{name} was realigned: {structure.path.name} holds a different sequence")
        _check_continuity(chain)
        template = Template.from_atoms(f"{entry}_{chain.name}", length, places, sequence, chain.atoms)
        if not template.has_atoms:
            raise InputError("the aligned residues have no coordinates")
        return template


def parse_obsolete(text: str) -> dict[str, str | None]:
    """The wwPDB's `obsolete.dat`, whose lines hold OBSLTE, a date, an entry and any successors."""
    lines = (line.lower().split() for line in text.splitlines() if line.startswith("OBSLTE"))
    return {fields[2]: fields[3] if len(fields) > 3 else None for fields in lines if len(fields) > 2}


def _residues(row: str) -> str:
    return row.replace("-", "").upper()


def _is_worth_reading(row: str, query: str) -> bool:
    residues = _residues(row)
    is_the_query = residues in query and len(residues) / len(query) > _MAX_EXACT_FRACTION
    aligned = sum(map(str.isupper, row))
    return aligned / len(query) > _MIN_ALIGNED_FRACTION and len(residues) >= _MIN_RESIDUES and not is_the_query


def _find_residues(chains: tuple[TemplateChain, ...], name: str, residues: str) -> tuple[TemplateChain, int] | None:
    """A chain that holds the residues, and where: the named chain, or any, or any in which X matches everything."""
    for chain in sorted(chains, key=lambda chain: chain.name != name):
        if (offset := chain.sequence.find(residues)) >= 0:
            return chain, offset
    pattern = re.compile("".join("." if letter == "X" else f"[{letter}X]" for letter in residues))
    return next(((chain, match.start()) for chain in chains if (match := pattern.search(chain.sequence))), None)


def _realign(structure: TemplateStructure, name: str, residues: str) -> tuple[TemplateChain, dict[int, int]]:
    candidates = [chain for chain in structure.chains if chain.name == name or len(structure.chains) == 1]
    if not candidates:
        raise InputError(f"{structure.path.name} has no protein chain {name}, and no other with the hit's sequence")
    places = align_close_sequences(residues, candidates[0].sequence)
    if places is None:
        raise InputError(f"the sequence in {structure.path.name} is under 90% identical to the hit's")
    return candidates[0], places


def _check_continuity(chain: TemplateChain) -> None:
    positions, mask = chain.atoms
    steps = np.linalg.norm(np.diff(positions[:, CA], axis=0), axis=1)[mask[1:, CA] & mask[:-1, CA]]
    if steps.max(initial=0) > _LONGEST_CA_STEP:
        raise InputError(f"two neighbouring residues are {steps.max():.0f} Å apart")
