"""The files that a prediction has only on request. All are in the user's order of chains."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from jaxtyping import Float32

from parafold.archives import open_archive
from parafold.artifacts.files import atomic_output, remove, write_json, write_text
from parafold.artifacts.portable_pickle import write_pickle
from parafold.errors import ArtifactError
from parafold.protein.structure import Structure, structure_texts

Extra = Literal["recycles", "embeddings", "distogram", "result"]

SCHEMA_VERSION = 1
_SUFFIXES: dict[Extra, str] = {"recycles": "json", "embeddings": "npz", "distogram": "npz", "result": "pkl"}


@dataclass(frozen=True)
class Recycle:
    """What one pass of the network gave."""

    structure: Structure
    ptm: float | None
    iptm: float | None


def extra_file(extra: Extra, name: str) -> str:
    return f"{extra}_{name}.{_SUFFIXES[extra]}"


def extras_among(files: Sequence[str], name: str) -> frozenset[Extra]:
    return frozenset(extra for extra in _SUFFIXES if extra_file(extra, name) in files)


def remove_extras(folder: Path, name: str) -> None:
    remove(*(folder / extra_file(extra, name) for extra in _SUFFIXES), *folder.glob(f"recycle_[0-9]*_{name}.*"))


def write_recycles(folder: Path, name: str, recycles: Sequence[Recycle], title: str) -> list[str]:
    """A structure for each pass, as PDB where that format can hold it, and one list of their scores."""
    entries: list[dict[str, Any]] = []
    for number, recycle in enumerate(recycles):
        texts = structure_texts(recycle.structure, name, title)
        suffix = "pdb" if "pdb" in texts else "cif"
        file = f"recycle_{number}_{name}.{suffix}"
        write_text(folder / file, texts[suffix])
        mean_plddt = float(recycle.structure.plddt.mean(dtype=np.float64))
        entries.append({"file": file, "mean_plddt": mean_plddt, "ptm": recycle.ptm, "iptm": recycle.iptm})
    write_json(folder / extra_file("recycles", name), {"schema_version": SCHEMA_VERSION, "recycles": entries})
    return [*(entry["file"] for entry in entries), extra_file("recycles", name)]


def write_arrays(folder: Path, name: str, extra: Extra, arrays: dict[str, Float32[np.ndarray, "..."]]) -> str:
    """Uncompressed: these numbers would hardly shrink."""
    with atomic_output(folder / extra_file(extra, name)) as stream:
        np.savez(stream, schema_version=np.int32(SCHEMA_VERSION), **arrays)  # type: ignore[arg-type]
    return extra_file(extra, name)


def read_arrays(folder: Path, name: str, extra: Extra) -> dict[str, np.ndarray]:
    path = folder / extra_file(extra, name)
    if not path.is_file():
        raise ArtifactError(f"There is no {path}. Predict with save_{extra}.")
    try:
        with open_archive(path) as stored:
            arrays = dict(stored)
    except Exception as error:  # NumPy and zipfile raise almost anything for a damaged archive
        raise ArtifactError(f"{path} is damaged: {error}.") from error
    if arrays.pop("schema_version", None) != SCHEMA_VERSION:
        raise ArtifactError(f"{path} was written by another program, or another version of parafold.")
    return arrays


def write_result(folder: Path, name: str, result: dict[str, Any]) -> str:
    write_pickle(folder / extra_file("result", name), result)
    return extra_file("result", name)
