"""`features.npz`: the one file that the CPU stage hands to the GPU stage."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Float32, Int32, UInt8

from parafold.archives import open_archive
from parafold.artifacts.files import atomic_output
from parafold.errors import ArtifactError
from parafold.presets import Family
from parafold.protein.alphabet import GAP, UNKNOWN, decode
from parafold.protein.atoms import ATOM_COUNT

FEATURES_FILE = "features.npz"
SCHEMA_VERSION = 1

# Stored type and axes of every array. A named axis has one size throughout the file.
_ARRAYS: dict[str, tuple[type, tuple[str | int, ...]]] = {
    "aatype": (np.uint8, ("residues",)),
    "residue_index": (np.int32, ("residues",)),
    "asym_id": (np.int32, ("residues",)),
    "entity_id": (np.int32, ("residues",)),
    "sym_id": (np.int32, ("residues",)),
    "chain_order": (np.int32, ("chains",)),
    "msa": (np.uint8, ("rows", "residues")),
    "deletions": (np.int32, ("rows", "residues")),
    "template_aatype": (np.uint8, ("templates", "residues")),
    "template_positions": (np.float32, ("templates", "residues", ATOM_COUNT, 3)),
    "template_mask": (np.bool_, ("templates", "residues", ATOM_COUNT)),
}
_INT32_MAX = np.iinfo(np.int32).max
_RANGES = {
    "aatype": (0, UNKNOWN),
    "msa": (0, GAP),
    "template_aatype": (0, GAP),
    "residue_index": (0, _INT32_MAX),
    "deletions": (0, _INT32_MAX),
    "chain_order": (0, _INT32_MAX),
    "asym_id": (1, _INT32_MAX),
    "entity_id": (1, _INT32_MAX),
    "sym_id": (1, _INT32_MAX),
    "template_mask": (0, 1),
}


@dataclass(frozen=True, eq=False)
class Features:
    """A target's inputs to the network: unsampled, unpadded and free of any seed.

    Chains are in AlphaFold's order, grouped by sequence. All tokens use the network's alphabet. Arrays are checked
    and converted to their stored types on construction; a wrong one raises `ValueError`.
    """

    family: Family  # the recipe: the multimer one crops and pairs the MSA, the monomer one does not
    aatype: UInt8[np.ndarray, "residues"]
    residue_index: Int32[np.ndarray, "residues"]  # from 0 in every chain
    asym_id: Int32[np.ndarray, "residues"]  # numbers the chains, from 1
    entity_id: Int32[np.ndarray, "residues"]  # numbers the distinct sequences, from 1
    sym_id: Int32[np.ndarray, "residues"]  # numbers the copies of a sequence, from 1
    chain_order: Int32[np.ndarray, "chains"]  # where each chain stood in the user's input, from 0
    msa: UInt8[np.ndarray, "rows residues"]  # row 0 is the query
    deletions: Int32[np.ndarray, "rows residues"]  # residues inserted just before each column
    template_aatype: UInt8[np.ndarray, "templates residues"]  # best first; there may be none
    template_positions: Float32[np.ndarray, "templates residues 37 3"]  # Å; absent atoms are at the origin
    template_mask: Bool[np.ndarray, "templates residues 37"]
    provenance: dict[str, Any] = field(default_factory=dict)  # JSON: how the arrays were made

    def __post_init__(self) -> None:
        if self.family not in ("monomer", "multimer"):
            raise ValueError(f"the family is {self.family!r}, not monomer or multimer")
        sizes: dict[str, int] = {}
        for name, (dtype, axes) in _ARRAYS.items():
            array = np.asarray(getattr(self, name))
            _check_shape(name, array, axes, sizes)
            _check_values(name, array)
            object.__setattr__(self, name, np.ascontiguousarray(array, dtype))
        if not sizes["residues"] or not sizes["rows"]:
            raise ValueError("there are no residues, or the MSA lacks the query")
        self._check_chains()

    def _check_chains(self) -> None:
        if self.asym_id[0] != 1 or not np.isin(np.diff(self.asym_id), (0, 1)).all():
            raise ValueError("asym_id does not number the chains 1, 2, 3, ... in order")
        if sorted(self.chain_order) != list(range(self.asym_id[-1])):
            raise ValueError(f"chain_order is not an ordering of the {self.asym_id[-1]} chains")
        if self.family == "monomer" and self.asym_id[-1] != 1:
            raise ValueError("monomer features hold more than one chain")

    @property
    def length(self) -> int:
        return len(self.aatype)

    @property
    def chains(self) -> tuple[str, ...]:
        """The chains' sequences in the user's order."""
        return tuple(decode(self.aatype[self.asym_id == chain + 1]) for chain in np.argsort(self.chain_order))

    def digest(self) -> str:
        """SHA-256 of all that a prediction depends on; provenance is left out."""
        digest = hashlib.sha256(self.family.encode())
        for name in _ARRAYS:
            array = getattr(self, name)
            digest.update(f"{name}{array.shape}".encode())
            digest.update(array.tobytes())
        return digest.hexdigest()


def _check_shape(name: str, array: np.ndarray, axes: tuple[str | int, ...], sizes: dict[str, int]) -> None:
    if array.ndim == len(axes):
        pairs = zip(axes, array.shape, strict=True)
        if all(size == (sizes.setdefault(axis, size) if isinstance(axis, str) else axis) for axis, size in pairs):
            return
    expected = ", ".join(str(sizes.get(str(axis), axis)) for axis in axes)
    raise ValueError(f"{name} has shape {array.shape}, not ({expected})")


def _check_values(name: str, array: np.ndarray) -> None:
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} holds {array.dtype}, not numbers")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{name} holds numbers that are not finite")
    if name in _RANGES and array.size:
        low, high = _RANGES[name]
        if array.min() < low or array.max() > high:
            raise ValueError(f"{name} holds {array.min() if array.min() < low else array.max()}, which is out of range")
        if array.dtype.kind == "f" and (array % 1).any():
            raise ValueError(f"{name} holds fractions")


def write_features(path: Path, features: Features) -> None:
    arrays = {name: getattr(features, name) for name in _ARRAYS}
    with atomic_output(path) as stream:
        np.savez_compressed(
            stream,
            schema_version=np.int32(SCHEMA_VERSION),
            family=np.str_(features.family),
            provenance=np.bytes_(json.dumps(features.provenance).encode()),
            **arrays,
        )


def read_features(path: Path) -> Features:
    stored = _read_arrays(path, ("family", "provenance", *_ARRAYS))
    try:
        provenance = _parse_provenance(stored.pop("provenance"))
        return Features(family=stored.pop("family").item(), provenance=provenance, **stored)
    except (ValueError, TypeError) as error:
        raise ArtifactError(f"{path} is damaged: {error}.") from error


def read_provenance(path: Path) -> dict[str, Any]:
    """How a features file was made, without reading its arrays."""
    stored = _read_arrays(path, ("provenance",))
    try:
        return _parse_provenance(stored["provenance"])
    except (ValueError, TypeError) as error:
        raise ArtifactError(f"{path} is damaged: {error}.") from error


def read_size(path: Path) -> int:
    """The number of residues in a features file, without reading its MSA."""
    return int(_read_arrays(path, ("aatype",))["aatype"].size)


def _parse_provenance(stored: np.ndarray) -> dict[str, Any]:
    provenance = json.loads(stored.item())
    if not isinstance(provenance, dict):
        raise ValueError("the provenance is not a JSON object")
    return provenance


def _read_arrays(path: Path, names: tuple[str, ...]) -> dict[str, Any]:
    try:
        with open_archive(path) as archive:
            if "schema_version" not in archive:
                raise ArtifactError(f"{path} is not a parafold features file: it has no schema_version.")
            if (version := archive["schema_version"].item()) != SCHEMA_VERSION:
                raise ArtifactError(
                    f"{path} has schema {version}, and this parafold reads schema {SCHEMA_VERSION}. "
                    "Upgrade parafold, or run `parafold features` again."
                )
            if missing := [name for name in names if name not in archive]:
                raise ArtifactError(f"{path} is damaged: it lacks {', '.join(missing)}.")
            return {name: archive[name] for name in names}
    except OSError as error:
        raise ArtifactError(f"Cannot read {path}: {error.strerror or error}.") from error
    except ArtifactError:
        raise
    except Exception as error:  # NumPy and zipfile raise almost anything for a damaged archive
        raise ArtifactError(f"{path} is damaged or is not a features file: {error}.") from error
