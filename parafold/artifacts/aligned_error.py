"""Reads a PAE file of parafold, AlphaFold, ColabFold or the AlphaFold database."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from parafold.errors import InputError
from parafold.protein.text_files import read_lines

_MATRIX_KEYS = ("predicted_aligned_error", "pae")


@dataclass(frozen=True)
class AlignedError:
    matrix: Float[np.ndarray, "residues residues"]  # Å
    plddt: Float[np.ndarray, "residues"] | None  # ColabFold's files have this and the next
    iptm: float | None


def read_aligned_error(path: Path) -> AlignedError:
    try:
        stored = json.loads("".join(line for _, line in read_lines(path)))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
    if isinstance(stored, list) and len(stored) == 1:
        stored = stored[0]
    if not isinstance(stored, dict) or not {*_MATRIX_KEYS, "distance"}.intersection(stored):
        raise InputError(
            f"{path} holds no PAE. Name a pae_*.json of parafold or AlphaFold, or a *_scores_*.json of ColabFold."
        )
    try:
        matrix = _matrix(stored)
        plddt = np.array(stored["plddt"], float) if "plddt" in stored else None
        iptm = None if stored.get("iptm") is None else float(stored["iptm"])
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged: its scores are not numbers in rows of equal length.") from error
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise InputError(f"{path}: the PAE has shape {matrix.shape}, and must be square.")
    if plddt is not None and plddt.shape != matrix.shape[:1]:
        raise InputError(f"{path} has {plddt.size} pLDDT values, and a PAE of {len(matrix)} residues.")
    if not all(
        np.isfinite(values).all() and np.min(values) >= 0 for values in (matrix, plddt, iptm) if values is not None
    ):
        raise InputError(f"{path} holds scores that are negative or not finite.")
    return AlignedError(matrix, plddt, iptm)


def _matrix(stored: dict[str, Any]) -> np.ndarray:
    for key in _MATRIX_KEYS:
        if key in stored:
            return np.array(stored[key], float)
    flat = np.array(stored["distance"], float)  # the AlphaFold database's first format: row after row
    return flat.reshape(math.isqrt(flat.size), -1)
