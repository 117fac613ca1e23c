"""What a job saves on request: each pass, the embeddings, the distogram and AlphaFold's result pickle."""

from typing import Any

import numpy as np

from parafold.artifacts.extras import Recycle, write_arrays, write_recycles, write_result
from parafold.artifacts.features import Features
from parafold.artifacts.predictions import MAX_ALIGNED_ERROR
from parafold.inference.jobs import Job, Work
from parafold.inference.prediction import Prediction, select_residues, users_order
from parafold.protein.atoms import ATOM_MASK


def save_extras(work: Work, job: Job, prediction: Prediction, title: str) -> list[str]:
    """Returns the names of the files."""
    _, order = users_order(work.features)
    raw = {name: np.asarray(select_residues(name, own, order), np.float32) for name, own in prediction.raw.items()}
    distogram: dict[str, Any] = {"logits": raw.get("distance_logits"), "bin_edges": prediction.distance_edges}
    files = []
    if "recycles" in job.extras:
        recycles = [Recycle(own.structure(work.features), own.ptm, own.iptm) for own in prediction.passes]
        files += write_recycles(work.folder, job.name, recycles, title)
    if "embeddings" in job.extras:
        files.append(
            write_arrays(work.folder, job.name, "embeddings", {name: raw[name] for name in ("single", "pair")})
        )
    if "distogram" in job.extras:
        files.append(write_arrays(work.folder, job.name, "distogram", distogram))
    if "result" in job.extras:
        result = {"distogram": distogram} | _alphafold_result(prediction, work.features, raw)
        files.append(write_result(work.folder, job.name, result))
    return files


def _alphafold_result(prediction: Prediction, features: Features, raw: dict[str, np.ndarray]) -> dict[str, Any]:
    """Single numbers are arrays too, as in AlphaFold's file."""
    structure, (_, order) = prediction.structure(features), users_order(features)
    result: dict[str, Any] = {
        "plddt": structure.plddt.astype(np.float64),
        "predicted_lddt": {"logits": raw["lddt_logits"]},
        "ranking_confidence": np.array(prediction.ranking_confidence),
        "structure_module": {
            "final_atom_positions": structure.positions,
            "final_atom_mask": ATOM_MASK[structure.aatype].astype(np.float32),
        },
        "num_recycles": np.array(prediction.record["recycles"], np.int32),
    }
    if prediction.aligned_error is not None:
        weights = np.exp(raw["error_logits"] - raw["error_logits"].max(-1, keepdims=True))
        result |= {
            "aligned_confidence_probs": np.divide(weights, weights.sum(-1, keepdims=True), out=weights),
            "predicted_aligned_error": prediction.aligned_error[np.ix_(order, order)],
            "max_predicted_aligned_error": np.array(MAX_ALIGNED_ERROR, np.float32),
            "ptm": np.array(prediction.ptm),
        }
    return result | ({} if prediction.iptm is None else {"iptm": np.array(prediction.iptm)})
