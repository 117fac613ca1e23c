"""AlphaFold's `features.pkl`, written for the tools that expect it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float32

from parafold.artifacts.features import Features
from parafold.artifacts.portable_pickle import write_pickle
from parafold.protein.alphabet import GAP, TO_HHBLITS, UNKNOWN, decode
from parafold.protein.atoms import ATOM_COUNT, ATOM_MASK

ALPHAFOLD_FEATURES_FILE = "features.pkl"

_MIN_MULTIMER_ROWS = 512


@dataclass(frozen=True)
class ChainDetails:
    """What AlphaFold's file holds about a distinct chain, and the network never reads."""

    species: Sequence[str]  # of each unpaired row
    deletion_mean: Float32[np.ndarray, "residues"]  # over the unpaired rows, before any is cropped
    sum_probs: Sequence[float]  # of each template


def write_alphafold_features(path: Path, features: Features, name: str, details: Sequence[ChainDetails]) -> None:
    arrays = _monomer(features, name, details[0]) if features.family == "monomer" else _multimer(features, details)
    write_pickle(path, arrays)


def _texts(texts: Iterable[str]) -> np.ndarray:
    return np.array([text.encode() for text in texts], object)


def _monomer(features: Features, name: str, details: ChainDetails) -> dict[str, np.ndarray]:
    """Alignment and templates are in HHblits' alphabet."""
    length = features.length
    return {
        "aatype": np.eye(UNKNOWN + 1, dtype=np.int32)[features.aatype],
        "between_segment_residues": np.zeros(length, np.int32),
        "domain_name": _texts([name]),
        "residue_index": features.residue_index,
        "seq_length": np.full(length, length, np.int32),
        "sequence": _texts(features.chains),
        "deletion_matrix_int": features.deletions,
        "msa": TO_HHBLITS[features.msa].astype(np.int32),
        "num_alignments": np.full(length, len(features.msa), np.int32),
        "msa_species_identifiers": _texts(details.species),
        "template_aatype": np.eye(GAP + 1, dtype=np.float32)[TO_HHBLITS[features.template_aatype]],
        "template_all_atom_masks": features.template_mask.astype(np.float32),
        "template_all_atom_positions": features.template_positions,
        "template_domain_names": _texts(features.provenance["chains"][0]["templates"]),
        "template_sequence": _texts(map(decode, features.template_aatype)),
        "template_sum_probs": np.array(details.sum_probs, np.float32).reshape(-1, 1),
    }


def _multimer(features: Features, details: Sequence[ChainDetails]) -> dict[str, np.ndarray]:
    length, depth = features.length, len(features.msa)
    chains = features.provenance["chains"]
    chain_entities = features.entity_id[np.flatnonzero(np.diff(features.asym_id, prepend=0))]
    # Paired rows, marked 0, span every chain; below them each entity has a block of its own.
    unpaired_rows = [chain["unpaired_rows"] for chain in chains]
    row_entity = np.repeat(np.arange(len(chains) + 1), [depth - sum(unpaired_rows), *unpaired_rows])[:, None]

    def padded(array: np.ndarray, dtype: type) -> np.ndarray:
        rows = (0, max(0, _MIN_MULTIMER_ROWS - depth))
        return np.pad(array.astype(dtype), [rows] + [(0, 0)] * (array.ndim - 1))

    return {
        "aatype": features.aatype.astype(np.int32),
        "residue_index": features.residue_index,
        "seq_length": np.array(length, np.int32),
        "msa": padded(features.msa, np.int32),
        "num_alignments": np.array(depth, np.int32),
        "template_aatype": features.template_aatype.astype(np.int64),
        "template_all_atom_mask": features.template_mask.astype(np.float32),
        "template_all_atom_positions": features.template_positions,
        "asym_id": features.asym_id.astype(np.float64),
        "sym_id": features.sym_id.astype(np.float64),
        "entity_id": features.entity_id.astype(np.float64),
        "deletion_matrix": padded(features.deletions, np.float32),
        "deletion_mean": np.concatenate([details[entity - 1].deletion_mean for entity in chain_entities]),
        "all_atom_mask": ATOM_MASK[features.aatype].astype(np.int32),
        "all_atom_positions": np.zeros((length, ATOM_COUNT, 3)),
        "assembly_num_chains": np.array(len(chain_entities)),
        "entity_mask": np.ones(length, np.int32),
        "num_templates": np.array(max(1, len(chains[0]["templates"])), np.int32),
        "cluster_bias_mask": padded(np.arange(depth) == 0, np.float64),
        "bert_mask": padded((row_entity == 0) | (row_entity == features.entity_id), np.float32),
        "seq_mask": np.ones(length, np.float32),
        "msa_mask": padded(np.ones_like(features.msa), np.float32),
    }
