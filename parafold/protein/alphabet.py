"""The network's residue alphabet, and the way to it from letters and from HHblits' order."""

import numpy as np
from jaxtyping import UInt8

RESIDUES = "ARNDCQEGHILKMFPSTWYV"
LETTERS = RESIDUES + "X-"
UNKNOWN = 20
GAP = 21
MASK = 22  # only ever inside the network
GLYCINE = RESIDUES.index("G")

RESIDUE_NAMES = (
    "ALA", "ARG", "ASN", "ASP", "CYS", "GLN", "GLU", "GLY", "HIS", "ILE",
    "LEU", "LYS", "MET", "PHE", "PRO", "SER", "THR", "TRP", "TYR", "VAL", "UNK",
)  # fmt: skip

# AlphaFold's monomer feature files hold alignments and templates in this order.
_HHBLITS_LETTERS = "ACDEFGHIKLMNPQRSTVWYX-"
FROM_HHBLITS = np.array([LETTERS.index(letter) for letter in _HHBLITS_LETTERS], np.uint8)
TO_HHBLITS = np.argsort(FROM_HHBLITS).astype(np.uint8)


def _token_table(letters: str, aliases: dict[str, str]) -> UInt8[np.ndarray, "256"]:
    table = np.full(256, UNKNOWN, np.uint8)
    for letter in [*letters, *aliases]:
        table[ord(letter)] = LETTERS.index(aliases.get(letter, letter))
    return table


_TARGET_TOKENS = _token_table(RESIDUES, {})
ALIGNED_TOKENS = _token_table(LETTERS, {"B": "D", "Z": "E", "U": "C"})  # indexed by ASCII code


def encode_target(sequence: str) -> UInt8[np.ndarray, "residues"]:
    """Tokens of a sequence to be predicted: every non-standard letter is X."""
    return _TARGET_TOKENS[np.frombuffer(sequence.encode("ascii"), np.uint8)]


def encode_aligned(row: str) -> UInt8[np.ndarray, "residues"]:
    """Tokens of an upper-case alignment or template row: B is D, Z is E, U is C, and J and O are X."""
    return ALIGNED_TOKENS[np.frombuffer(row.encode("ascii"), np.uint8)]


def decode(tokens: UInt8[np.ndarray, "residues"]) -> str:
    return np.frombuffer(LETTERS.encode("ascii"), np.uint8)[tokens].tobytes().decode("ascii")
