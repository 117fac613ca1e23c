"""From the text that a user typed or pasted to the chains of a target."""

import logging
import re
from collections.abc import Iterable

from parafold.errors import InputError
from parafold.inputs.record import Place, check_size, quoted
from parafold.protein.alphabet import RESIDUE_NAMES

log = logging.getLogger(__name__)

RARE_LETTERS = "BJOUZ"

# White space, position numbers, and the invisible characters that web pages and word processors add.
_IGNORED = re.compile(r"[\s0-9\u00ad\u200b-\u200f\u2060]+")
_FOREIGN = re.compile(r"[^A-Za-z:*]")
_INNER_STOP = re.compile(r"\*[A-Za-z]")
_RARE_AS_UNKNOWN = str.maketrans(RARE_LETTERS, "X" * len(RARE_LETTERS))
_PLACEHOLDERS = {"NA", "N/A", "#N/A", "NAN", "NULL", "NONE", "TBD", "TODO"}
_THREE_LETTER_CODES = frozenset(RESIDUE_NAMES)
_HINTS = {
    "-.": "Remove gaps; an alignment is read from a file whose name ends in .a3m or .sto.",
    "/;,+": "Separate chains with ':'.",
    ">": "A header must start its own line.",
    "|": "Only protein chains can be predicted, not DNA, RNA or ligands.",
    "([": "Write a modified residue as its parent's letter.",
}


def parse_chains(name: str, place: Place, lines: Iterable[tuple[int, str]]) -> tuple[str, ...]:
    """The chains in a record's numbered lines. `place` is where the record starts."""
    text = _join_lines(name, place, lines)
    if not text.strip(":*"):
        raise InputError(f"{place}: {quoted(name)} is empty: it has no sequence.")
    chains = tuple(chain.rstrip("*") for chain in text.split(":"))
    for number, chain in enumerate(chains, 1):
        if cause := _why_not_protein(chain):
            subject = quoted(name) if len(chains) == 1 else f"chain {number} of {quoted(name)}"
            raise InputError(f"{place}: {subject} {cause}")
    if rare := [letter for letter in RARE_LETTERS + "X" if letter in text]:
        log.warning(
            "%s: %s has non-standard residues (%s). They are predicted as X, an unknown residue with no side chain.",
            place,
            quoted(name),
            ", ".join(rare),
        )
        return tuple(chain.translate(_RARE_AS_UNKNOWN) for chain in chains)
    return chains


def without_layout(text: str) -> str:
    """The text without white space and position numbers."""
    return _IGNORED.sub("", text)


def _join_lines(name: str, place: Place, lines: Iterable[tuple[int, str]]) -> str:
    pieces: list[str] = []
    residues, separators, stop_line = 0, 0, 0
    for number, line in lines:
        if not (piece := without_layout(line)):
            continue
        if not pieces and piece.upper() in _PLACEHOLDERS and len(line.strip()) == len(piece):
            raise InputError(f"{place.at(number)}: {quoted(name)} has no sequence, only {piece!r}.")
        if foreign := _FOREIGN.search(piece):
            position = residues + _count_residues(piece[: foreign.start()]) + 1
            hint = next((" " + hint for characters, hint in _HINTS.items() if foreign[0] in characters), "")
            raise InputError(
                f"{place.at(number)}: {quoted(name)} has {foreign[0]!r} at position {position}, "
                f"which is not a residue.{hint}"
            )
        if stop := _INNER_STOP.search(("*" if stop_line else "") + piece):
            ended_last_line = stop_line and stop.start() == 0
            raise InputError(
                f"{place.at(stop_line if ended_last_line else number)}: {quoted(name)} has a stop codon (*) "
                f"after residue {residues + _count_residues(stop.string[: stop.start()])}. Only a final * is allowed."
            )
        stop_line = number if piece.endswith("*") else 0
        residues += _count_residues(piece)
        separators += piece.count(":")
        check_size(name, place, separators + 1, residues)
        pieces.append(piece.upper())
    return "".join(pieces)


def _count_residues(text: str) -> int:
    return len(text) - text.count(":") - text.count("*")


def _why_not_protein(chain: str) -> str | None:
    if not chain:
        return "is empty. Each ':' stands between two sequences; for copies, repeat the sequence."
    if not chain.strip(RARE_LETTERS + "X"):
        return "has no standard residue."
    if _is_nucleotides(chain):
        return "looks like a nucleotide sequence (DNA or RNA). Translate it to protein."
    if _is_three_letter_codes(chain):
        return "is written in three-letter codes. Use one letter per residue."
    return None


def _is_nucleotides(chain: str) -> bool:
    """Three kinds of base must occur, so that poly-alanine and silk's (GA)n remain proteins."""
    bases = [chain.count("A"), chain.count("C"), chain.count("G"), chain.count("T") + chain.count("U")]
    return len(chain) >= 8 and bases.count(0) <= 1 and sum(bases) + chain.count("N") >= 0.9 * len(chain)


def _is_three_letter_codes(chain: str) -> bool:
    if chain[:3] not in _THREE_LETTER_CODES:
        return False
    codes = {chain[start : start + 3] for start in range(0, len(chain), 3)}
    return len(codes) >= 3 and codes <= _THREE_LETTER_CODES
