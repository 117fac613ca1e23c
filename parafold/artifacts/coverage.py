"""`coverage.npz`: a small summary of the MSA that a target was predicted from, for the report's plot."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Int, UInt8

from parafold.archives import open_archive
from parafold.artifacts.files import atomic_output
from parafold.errors import ArtifactError
from parafold.protein.alphabet import GAP

COVERAGE_FILE = "coverage.npz"
SCHEMA_VERSION = 1
UNCOVERED = 255
_SAMPLED_ROWS = 400


@dataclass(frozen=True)
class Coverage:
    rows: int
    depth: Int[np.ndarray, "residues"]  # rows that have a residue there
    # Evenly spaced rows, sorted by the chains they cover and then by identity to the query: percent, or UNCOVERED.
    identity: UInt8[np.ndarray, "sampled residues"]


def measure_coverage(msa: UInt8[np.ndarray, "rows residues"], chain_index: Int[np.ndarray, "residues"]) -> Coverage:
    covered = msa != GAP
    percent = 100 * (msa == msa[0]).sum(1) // np.maximum(covered.sum(1), 1)
    lacks_chain = [~covered[:, chain_index == chain].any(1) for chain in np.unique(chain_index)]
    ranks = np.linspace(0, len(msa) - 1, min(len(msa), _SAMPLED_ROWS)).round().astype(int)
    sampled = np.lexsort((-percent, *reversed(lacks_chain)))[ranks]
    identity = np.where(covered[sampled], percent[sampled, None], UNCOVERED).astype(np.uint8)
    return Coverage(len(msa), covered.sum(0), identity)


def write_coverage(folder: Path, coverage: Coverage) -> None:
    with atomic_output(folder / COVERAGE_FILE) as stream:
        np.savez_compressed(stream, schema_version=SCHEMA_VERSION, **vars(coverage))


def read_coverage(folder: Path) -> Coverage | None:
    if not (path := folder / COVERAGE_FILE).exists():
        return None
    try:
        with open_archive(path) as stored:
            if stored["schema_version"] != SCHEMA_VERSION:
                raise ArtifactError(f"{path} was written by a later parafold. Upgrade this one.")
            return Coverage(int(stored["rows"]), stored["depth"], stored["identity"])
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ArtifactError(f"{path} is damaged: {error}.") from error
