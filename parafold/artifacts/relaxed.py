"""Relaxed structures, and `relax_metrics.json`: for each prediction, how its relaxation went or why it failed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from parafold.artifacts.files import read_json, remove, write_json, write_text
from parafold.errors import ArtifactError
from parafold.protein.structure import STRUCTURE_SUFFIXES

RELAX_METRICS_FILE = "relax_metrics.json"
SCHEMA_VERSION = 1  # in each entry: AlphaFold's format has nothing but predictions at the top


def relaxed_files(folder: Path, name: str) -> list[Path]:
    """Where a prediction's relaxed structures are, if they exist."""
    return [folder / f"relaxed_{name}.{suffix}" for suffix in STRUCTURE_SUFFIXES]


def read_relax_metrics(folder: Path) -> dict[str, dict[str, Any]]:
    if not (path := folder / RELAX_METRICS_FILE).exists():
        return {}
    stored = read_json(path)
    if not isinstance(stored, dict) or not all(isinstance(entry, dict) for entry in stored.values()):
        raise ArtifactError(f"{path} is damaged. Remove it, and relax again.")
    return stored


def write_relaxed(folder: Path, name: str, texts: Mapping[str, str], metrics: Mapping[str, Any]) -> None:
    """Replace a prediction's relaxed structures by `texts`, by suffix, of which a failure has none."""
    remove_relaxed(folder, name)
    # The entry first, so that a structure without one is never ours. The mmCIF last: it marks the rest as whole.
    entry = {"schema_version": SCHEMA_VERSION, **metrics}
    write_json(folder / RELAX_METRICS_FILE, read_relax_metrics(folder) | {name: entry})
    for suffix in sorted(texts, key=STRUCTURE_SUFFIXES.index):
        write_text(folder / f"relaxed_{name}.{suffix}", texts[suffix])


def remove_relaxed(folder: Path, name: str) -> None:
    remove(*relaxed_files(folder, name))
    metrics = read_relax_metrics(folder)
    if metrics.pop(name, None) is None:
        return
    if metrics:
        write_json(folder / RELAX_METRICS_FILE, metrics)
    else:
        remove(folder / RELAX_METRICS_FILE)
