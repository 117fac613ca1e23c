"""Reads AlphaFold's `features.pkl`, of either family, as `Features`."""

from pathlib import Path
from typing import Any

import numpy as np

from parafold.artifacts.alphafold_export import ALPHAFOLD_FEATURES_FILE
from parafold.artifacts.features import Features
from parafold.artifacts.safe_pickle import load_arrays
from parafold.errors import ArtifactError
from parafold.presets import TEMPLATE_SLOTS
from parafold.protein.alphabet import FROM_HHBLITS
from parafold.protein.atoms import ATOM_COUNT

PICKLE_NAMES = tuple(ALPHAFOLD_FEATURES_FILE + suffix for suffix in ("", ".xz", ".gz"))  # in a target's folder


def read_alphafold_features(path: Path) -> Features:
    stored = load_arrays(path)
    provenance = {"source": "AlphaFold features", "file": path.name}
    try:
        arrays = _multimer_arrays(stored) if "asym_id" in stored else _monomer_arrays(stored)
        return Features(provenance=provenance, **arrays)
    except KeyError as error:
        raise ArtifactError(f"{path} is not AlphaFold's features: it lacks {error.args[0]}.") from error
    except (ValueError, TypeError, IndexError) as error:
        raise ArtifactError(f"{path} is damaged: {error}.") from error


def _array(stored: dict[str, Any], *spellings: str) -> np.ndarray:
    return np.asarray(stored[next((key for key in spellings if key in stored), spellings[0])])


def _from_hhblits(tokens: np.ndarray) -> np.ndarray:
    if tokens.size and (tokens.min() < 0 or tokens.max() >= len(FROM_HHBLITS)):
        raise ValueError("an alignment holds a token that is out of range")
    return FROM_HHBLITS[tokens.astype(np.intp)]


def _templates(stored: dict[str, Any], length: int) -> dict[str, Any]:
    """The best four. With none found, AlphaFold stores empty arrays that have lost their other axes."""
    if not np.size(stored.get("template_aatype", ())):
        return {
            "template_aatype": np.zeros((0, length)),
            "template_positions": np.zeros((0, length, ATOM_COUNT, 3)),
            "template_mask": np.zeros((0, length, ATOM_COUNT)),
        }
    aatype = _array(stored, "template_aatype")[:TEMPLATE_SLOTS]
    return {
        "template_aatype": _from_hhblits(aatype.argmax(-1)) if aatype.ndim == 3 else aatype,
        "template_positions": _array(stored, "template_all_atom_positions")[:TEMPLATE_SLOTS],
        "template_mask": _array(stored, "template_all_atom_masks", "template_all_atom_mask")[:TEMPLATE_SLOTS],
    }


def _monomer_arrays(stored: dict[str, Any]) -> dict[str, Any]:
    aatype = _array(stored, "aatype").argmax(1)
    one_chain = np.ones(len(aatype), np.int32)
    return {
        "family": "monomer",
        "aatype": aatype,
        "residue_index": _array(stored, "residue_index"),
        "asym_id": one_chain,
        "entity_id": one_chain,
        "sym_id": one_chain,
        "chain_order": np.zeros(1, np.int32),
        "msa": _from_hhblits(_array(stored, "msa")),
        "deletions": _array(stored, "deletion_matrix_int", "deletion_matrix"),
        **_templates(stored, len(aatype)),
    }


def _multimer_arrays(stored: dict[str, Any]) -> dict[str, Any]:
    per_residue = {key: _array(stored, key) for key in ("aatype", "residue_index", "asym_id", "entity_id", "sym_id")}
    mask = _array(stored, "msa_mask") > 0
    real_rows = mask.all(1)  # the rest is padding
    if (mask.any(1) != real_rows).any():
        raise ValueError("msa_mask masks parts of rows, which AlphaFold's pipeline never does")
    return {
        "family": "multimer",
        **per_residue,
        "chain_order": np.arange(len(np.unique(per_residue["asym_id"]))),
        "msa": _array(stored, "msa")[real_rows],
        "deletions": _array(stored, "deletion_matrix")[real_rows],
        **_templates(stored, len(per_residue["aatype"])),
    }
