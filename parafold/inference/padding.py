"""Pads features to the bucket of their length and depth. Padding is masked and does not change the result."""

from typing import Any

import numpy as np

from parafold.artifacts.features import Features
from parafold.model.msa_sampling import Sampling
from parafold.model.self_directions import self_directions
from parafold.model.starting_backbone import starting_backbone
from parafold.model.types import Inputs, MsaRows, Residues, Template
from parafold.presets import TEMPLATE_SLOTS, Checkpoint
from parafold.protein.atoms import ATOM_COUNT

# A shallow alignment pays for few rows. The steps are wide, since each is another compilation.
_TRUNK_ROWS = (16, 64, 128, 256, 384)  # clusters and templates together
_EXTRA_ROWS = (16, 256, 1024, 2048, 3072)
_LEAST_MSA_ROWS = 64


def _bucket(needed: int, steps: tuple[int, ...], most: int) -> int:
    return min([most, *(step for step in steps if step >= needed)])


def choose_sampling(checkpoint: Checkpoint, depth: int, random: bool) -> Sampling:
    """How many rows a pass takes from an MSA of `depth` rows: all that the checkpoint would, and little padding."""
    template_rows = TEMPLATE_SLOTS if checkpoint.architecture.has_templates else 0
    cluster_rows = _bucket(depth, tuple(rows - template_rows for rows in _TRUNK_ROWS), checkpoint.cluster_rows)
    return Sampling(cluster_rows, _bucket(depth - cluster_rows, _EXTRA_ROWS, checkpoint.max_extra), random)


def _pad(array: np.ndarray, *shape: int) -> np.ndarray:
    """Zeros after the end of each leading axis."""
    padded = np.zeros((*shape, *array.shape[len(shape) :]), array.dtype)
    padded[tuple(slice(size) for size in array.shape)] = array
    return padded


def _template(aatype: np.ndarray, positions: np.ndarray, mask: np.ndarray, length: int) -> Template:
    arrays = (aatype.astype(np.int32), positions, mask, self_directions(positions))
    return Template._make(_pad(array, length) for array in arrays)


def pad_features(features: Features, length: int, with_start: bool = False) -> Inputs:
    per_residue = (features.aatype, features.residue_index, features.asym_id, features.entity_id, features.sym_id)
    is_real = np.arange(length) < features.length
    residues = Residues._make([*(_pad(array.astype(np.int32), length) for array in per_residue), is_real])

    depth = len(features.msa)
    rows = max(_LEAST_MSA_ROWS, 1 << (depth - 1).bit_length())
    msa = MsaRows._make(
        [_pad(features.msa, rows, length), _pad(features.deletions, rows, length), np.arange(rows) < depth]
    )

    slots = list(zip(features.template_aatype, features.template_positions, features.template_mask, strict=True))
    del slots[TEMPLATE_SLOTS:]
    # The multimer recipe stores its empty slots; they are recognised so that one embedding serves them all.
    while features.family == "multimer" and slots and not any(array.any() for array in slots[-1]):
        slots.pop()
    empty = _template(np.zeros(0), np.zeros((0, ATOM_COUNT, 3), np.float32), np.zeros((0, ATOM_COUNT), bool), length)
    start: Any = _pad(starting_backbone(features.aatype, features.asym_id, slots), length) if with_start else None
    return Inputs(residues, msa, tuple(_template(*slot, length) for slot in slots), empty, start)
