"""The files of one prediction, in AlphaFold's layout. Its scores file is written last and marks it as whole."""

import json
import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from parafold.artifacts.extras import remove_extras
from parafold.artifacts.files import read_json, remove, write_bytes, write_json, write_text
from parafold.artifacts.relaxed import remove_relaxed
from parafold.errors import ArtifactError
from parafold.protein.structure import STRUCTURE_SUFFIXES, Structure, structure_texts

log = logging.getLogger(__name__)

RECORD_FILE = "record.json"
SCHEMA_VERSION = 1
MAX_ALIGNED_ERROR = 31.75  # Å, the centre of the last bin
_CATEGORY_EDGES, _CATEGORIES = (50, 70, 90), "DLMH"


@dataclass(frozen=True)
class Scores:
    """`scores_NAME.json`, where NAME is `<model>_pred_<i>`."""

    name: str
    ranking_confidence: float
    mean_plddt: float
    ptm: float | None
    iptm: float | None
    fingerprint: str  # of everything that the result depends on
    sequences_sha256: str
    files: list[str]  # the prediction's other files
    timings: dict[str, float]  # seconds
    record: dict[str, Any]  # model, seed, recycles, weights, versions, device, precision and kernels
    interfaces: list[dict[str, Any]] | None = None  # the scores of each pair of chains


def write_prediction_files(
    folder: Path,
    name: str,
    structure: Structure,
    aligned_error: Float[np.ndarray, "residues residues"] | None,
    title: str,
) -> list[str]:
    """Replace a prediction's files, all but its scores, and return their names."""
    remove_prediction(folder, name)
    if structure.pdb_obstacle:
        log.warning("%s: only mmCIF is written, since PDB files cannot hold %s.", folder.name, structure.pdb_obstacle)
    texts = {f"unrelaxed_{name}.{suffix}": text for suffix, text in structure_texts(structure, name, title).items()}
    texts[f"confidence_{name}.json"] = _confidence_json(structure.plddt)
    for file, text in texts.items():
        write_text(folder / file, text)
    if aligned_error is None:
        return list(texts)
    write_bytes(folder / f"pae_{name}.json", _aligned_error_json(aligned_error))
    return [*texts, f"pae_{name}.json"]


def write_scores(folder: Path, scores: Scores) -> None:
    present = {key: value for key, value in asdict(scores).items() if value is not None}
    write_json(folder / f"scores_{scores.name}.json", {"schema_version": SCHEMA_VERSION, **present})


def read_scores(folder: Path, name: str) -> Scores | None:
    """The scores of a prediction whose files are all there, or None."""
    try:
        stored = read_json(folder / f"scores_{name}.json")
        if not isinstance(stored, dict) or stored.pop("schema_version", None) != SCHEMA_VERSION:
            return None
        scores = Scores(ptm=stored.pop("ptm", None), iptm=stored.pop("iptm", None), **stored)
        return scores if all((folder / file).is_file() for file in scores.files) else None
    except (ArtifactError, TypeError):
        return None


def read_plddt(folder: Path, name: str) -> Float[np.ndarray, "residues"]:
    return np.array(read_json(folder / f"confidence_{name}.json")["confidenceScore"], float)


def read_pae(folder: Path, name: str, length: int) -> Float[np.ndarray, "residues residues"]:
    """Our own PAE file only. Reading the digits around each decimal point is several times as fast as json.loads."""
    path = folder / f"pae_{name}.json"
    text = np.frombuffer(path.read_bytes().partition(b"]]")[0], np.uint8)
    points = np.flatnonzero(text == ord("."))
    if len(points) != length**2:
        raise ArtifactError(f"{path} is damaged: it has no PAE of {length} residues as parafold writes it.")
    tens, units, tenths = (text[points + offset] - ord("0") for offset in (-2, -1, 1))
    return (10 * np.where(tens < 10, tens, 0) + units + tenths / np.float32(10)).reshape(length, length)


def prediction_names(folder: Path) -> list[str]:
    return sorted(path.stem.removeprefix("scores_") for path in folder.glob("scores_*_pred_*.json"))


def remove_prediction(folder: Path, name: str) -> None:
    remove(*(folder / f"{kind}_{name}.json" for kind in ("scores", "confidence", "pae")))
    remove_extras(folder, name)
    remove_relaxed(folder, name)
    remove(*(folder / f"unrelaxed_{name}.{suffix}" for suffix in STRUCTURE_SUFFIXES))


def _confidence_json(plddt: Float[np.ndarray, "residues"]) -> str:
    return json.dumps(
        {
            "residueNumber": list(range(1, len(plddt) + 1)),
            "confidenceScore": [round(score, 2) for score in plddt.tolist()],
            "confidenceCategory": [_CATEGORIES[index] for index in np.digitize(plddt, _CATEGORY_EDGES)],
        },
        separators=(",", ":"),
    )


def _aligned_error_json(error: Float[np.ndarray, "residues residues"]) -> bytes:
    # One decimal leaves a few hundred values; looking their text up is a hundred times as fast as json.dumps.
    tenths = np.rint(error.astype(np.float64) * 10).astype(np.intp)
    cells = np.array([f"{value / 10:4.1f}," for value in range(tenths.max() + 1)], "S5")[tenths]
    matrix = b"],[".join(row.tobytes()[:-1] for row in cells).replace(b" ", b"")
    return b'[{"predicted_aligned_error":[[%b]],"max_predicted_aligned_error":%g}]' % (matrix, MAX_ALIGNED_ERROR)
