"""Drops the records that HMMER's first filter is certain to drop, with wider vectors than HMMER has.

That filter (MSV; Eddy 2011) adds up ungapped segments in thirds of a bit. A second segment only counts once the best
one has paid for re-entering the profile. Below that price the filter's score follows from the best segment alone, so a
record whose best segment reaches neither the price nor the filter's threshold can be left out without changing a hit.
"""

import ctypes
import logging
import os
import shlex
import subprocess
import tempfile
import threading
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int, UInt8
from pyhmmer import easel, plan7

from parafold.artifacts.files import cache_root, write_bytes
from parafold.errors import ArtifactError
from parafold.search.fingerprint import digest

log = logging.getLogger(__name__)

INSTRUCTION_SETS = ("avx512bw", "avx2")  # best first

_UNITS_PER_NAT = 3 / np.log(2)
_LOOP_NATS = 3  # what HMMER charges for the residues outside the segments
_ROUNDING_MARGIN = 2  # units; HMMER rounds the costs that depend on a record's length
_WIDEST_VECTOR = 64
_HMMER_VECTOR = 16
_FOREIGN, _SPACE = 254, 255  # as in prefilter.c
_LOADING = threading.Lock()


def _code_table() -> UInt8[np.ndarray, "256"]:
    table = np.full(256, _FOREIGN, np.uint8)
    table[list(b" \t\r\n")] = _SPACE
    for code, letter in enumerate(easel.Alphabet.amino().symbols):
        if letter.isalpha() or letter == "*":
            table[[ord(letter), ord(letter.lower())]] = code
    return table


_CODES = _code_table()


class Records:
    """FASTA text that starts with `>`, with its residues in HMMER's codes."""

    def __init__(self, text: bytes, library: ctypes.CDLL) -> None:
        self._text, self._library = text, library
        self._codes = np.empty(len(text), np.uint8)
        self._text_starts, self._code_starts = np.empty((2, text.count(b"\n>") + 2), np.int64)
        _call(library.digitize, text, len(text), _CODES, self._codes, self._text_starts, self._code_starts)
        self.lengths = np.diff(self._code_starts)
        # The parts of HMMER's score that depend on the length alone, in thirds of a bit.
        n = np.maximum(self.lengths, 1)
        self.flank_cost = _UNITS_PER_NAT * np.log((n + 3) / 3)
        self.null_score = _UNITS_PER_NAT * (n * np.log(n / (n + 1)) - np.log(n + 1))

    def best_scores(self, scores: Int[np.ndarray, "codes twice_width"]) -> UInt8[np.ndarray, "records"]:
        best = np.empty(len(self.lengths), np.uint8)
        _call(self._library.best_scores, self._codes, self._code_starts, len(best), scores, scores.shape[1] // 2, best)
        return best

    def text(self, indices: Int[np.ndarray, "kept"]) -> bytes:
        spans = zip(self._text_starts[indices].tolist(), self._text_starts[indices + 1].tolist(), strict=True)
        return b"".join(self._text[start:stop] for start, stop in spans)


class Prefilter:
    """For one profile, and HMMER's first P-value threshold, F1."""

    def __init__(self, hmm: plan7.HMM, p_value: float) -> None:
        profile = plan7.Profile(hmm.M, hmm.alphabet)
        profile.configure(hmm, plan7.Background(hmm.alphabet))
        quantized = profile.to_optimized()
        striped = np.asarray(quantized.rbv, np.int64)  # costs, raised by the bias
        costs = striped.reshape(len(striped), -1, _HMMER_VECTOR).transpose(0, 2, 1).reshape(len(striped), -1)
        # At least one column of the lowest score ends every diagonal before it wraps around.
        scores = np.full((len(costs), (hmm.M // _WIDEST_VECTOR + 1) * _WIDEST_VECTOR), -128, np.int8)
        scores[:, : hmm.M] = np.maximum(quantized.bias_b - costs[:, : hmm.M], -128)
        self.scores = np.tile(scores, 2)
        self._entry_and_exit = quantized.tbm + quantized.tec
        mu, slope = np.asarray(hmm.evalue_parameters.as_vector(), float)[:2]  # the `m_mu` property raises
        bits = mu - np.log(-np.log1p(-p_value)) / slope  # the scores follow Gumbel's distribution
        self._score_to_pass = _UNITS_PER_NAT * (bits * np.log(2) + _LOOP_NATS)

    def survivors(self, records: Records) -> bytes:
        """The text of the records that may pass. Those without residues are left for HMMER to judge."""
        to_reenter = self._entry_and_exit + records.flank_cost
        to_pass = to_reenter + records.flank_cost + records.null_score + self._score_to_pass
        needed = np.minimum(to_reenter, to_pass) - _ROUNDING_MARGIN
        return records.text(np.flatnonzero((records.best_scores(self.scores) >= needed) | (records.lengths == 0)))


def _call(function: Any, *arguments: bytes | int | np.ndarray) -> None:
    """ctypes releases the GIL for the length of the call."""
    function(*(ctypes.c_int64(v) if isinstance(v, int) else getattr(v, "ctypes", v) for v in arguments))


def processor_instruction_sets() -> list[str]:
    try:
        flags = Path("/proc/cpuinfo").read_text().split()
    except OSError:
        return []
    return [name for name in INSTRUCTION_SETS if name in flags]


def best_library() -> ctypes.CDLL | None:
    """Nothing where the processor has no wider vectors than HMMER's, or no compiler works."""
    with _LOADING:
        return next(map(load_library, processor_instruction_sets()), None)


@cache
def load_library(instruction_set: str) -> ctypes.CDLL | None:
    """Compiled once into the user's cache, where nodes without a compiler find it too."""
    source = resources.files(__package__).joinpath("prefilter.c").read_text("utf-8")
    options = ["-std=c11", "-O3", "-shared", "-fPIC", f"-m{instruction_set}"]
    path = cache_root() / "prefilter" / f"{digest([source, options])}.so"
    try:
        if not path.exists():
            with tempfile.TemporaryDirectory() as folder:
                command = [*shlex.split(os.environ.get("CC") or "cc"), *options, "-o", "built.so", "-x", "c", "-"]
                subprocess.run(command, input=source.encode(), cwd=folder, capture_output=True, check=True)
                write_bytes(path, Path(folder, "built.so").read_bytes())
        return ctypes.CDLL(str(path.absolute()))
    except (OSError, ValueError, subprocess.CalledProcessError, ArtifactError) as error:
        log.warning(
            "Searches will be slower, with the same hits: a C compiler could not build the prefilter. %s", error
        )
        return None
