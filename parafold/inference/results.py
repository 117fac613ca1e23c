"""A prediction on the host, and its way into the target's folder."""

import hashlib
import logging
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from parafold.artifacts import predictions, ranking
from parafold.artifacts.coverage import measure_coverage, write_coverage
from parafold.artifacts.features import Features
from parafold.artifacts.files import remove_partial_files
from parafold.artifacts.predictions import Scores
from parafold.inference.jobs import Job, Work
from parafold.protein.structure import Structure
from parafold.scoring.confidence import ranking_confidence
from parafold.scoring.interfaces import score_interfaces

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prediction:
    """Without padding, in the order of the features."""

    positions: Float[np.ndarray, "residues 37 3"]
    plddt: Float[np.ndarray, "residues"]
    aligned_error: Float[np.ndarray, "residues residues"] | None
    tm_term: Float[np.ndarray, "residues residues"] | None
    ptm: float | None
    iptm: float | None
    seconds: float
    record: dict[str, Any]
    notice: str | None  # about the weights

    @property
    def mean_plddt(self) -> float:
        return float(self.plddt.mean(dtype=np.float64))

    @property
    def ranking_confidence(self) -> float:
        return ranking_confidence(self.mean_plddt, self.ptm, self.iptm)


def _sequences_digest(features: Features) -> str:
    return hashlib.sha256(":".join(features.chains).encode()).hexdigest()


def _users_order(features: Features) -> tuple[Int[np.ndarray, "residues"], Int[np.ndarray, "residues"]]:
    """Where each residue's chain stood in the input, and the order of residues that puts the chains back there."""
    chain_index = features.chain_order[features.asym_id - 1]
    return chain_index, np.argsort(chain_index, kind="stable")


def reopen_target(work: Work) -> None:
    """Mark the target as unfinished, and remove results of the other sequences that once had its name."""
    ranking.remove_ranking(work.folder)
    remove_partial_files(work.folder)
    digest = _sequences_digest(work.features)
    for name in predictions.prediction_names(work.folder):
        if (scores := predictions.read_scores(work.folder, name)) and scores.sequences_sha256 != digest:
            log.warning("%s: removing %s, which was predicted for another sequence.", work.name, name)
            predictions.remove_prediction(work.folder, name)


def save_prediction(work: Work, job: Job, prediction: Prediction) -> Scores:
    """Write one prediction's files, with the chains back in the user's order."""
    features = work.features
    chain_index, order = _users_order(features)
    structure = Structure(
        aatype=features.aatype[order],
        residue_number=features.residue_index[order] + 1,
        chain_index=chain_index[order],
        positions=prediction.positions[order],
        plddt=prediction.plddt[order],
    )
    aligned_error, tm_term = (
        None if pairs is None else pairs[np.ix_(order, order)]
        for pairs in (prediction.aligned_error, prediction.tm_term)
    )
    title = " ".join(filter(None, [prediction.notice, f"Predicted by parafold with {job.checkpoint.name}."]))
    scores = Scores(
        name=job.name,
        ranking_confidence=prediction.ranking_confidence,
        mean_plddt=prediction.mean_plddt,
        ptm=prediction.ptm,
        iptm=prediction.iptm,
        fingerprint=job.fingerprint,
        sequences_sha256=_sequences_digest(features),
        files=predictions.write_prediction_files(work.folder, job.name, structure, aligned_error, title),
        timings={"predict_and_compile": round(prediction.seconds, 3)},
        record=prediction.record,
        interfaces=_interfaces(structure, aligned_error, tm_term),
    )
    predictions.write_scores(work.folder, scores)
    return scores


def _interfaces(
    structure: Structure,
    aligned_error: Float[np.ndarray, "residues residues"] | None,
    tm_term: Float[np.ndarray, "residues residues"] | None,
) -> list[dict[str, Any]] | None:
    if aligned_error is None or not structure.chain_index.any():
        return None
    # Rounded as in the PAE file, so that `parafold score` finds the same numbers there.
    as_written = np.rint(aligned_error.astype(np.float64) * 10) / 10
    return [asdict(interface) for interface in score_interfaces(structure, as_written, tm_term=tm_term)]


def rank_target(work: Work, *, is_complete: bool) -> None:
    """Rank what is finished. Only a complete target gets its record, and one that has it is left untouched."""
    wanted = [job.name for job in work.jobs if job.name in work.finished and work.is_wanted(job, work.confidences)]
    scores = [work.finished[name] for name in wanted]
    if not scores or ranking.is_ranked(work.folder, scores):
        return
    reopen_target(work)
    features = work.features
    chain_index, order = _users_order(features)
    write_coverage(work.folder, measure_coverage(features.msa[:, order], chain_index[order]))
    ranking.write_ranking(work.folder, scores, features.provenance.get("seconds"))
    if is_complete:
        described = {"sha256": features.digest(), "family": features.family, "provenance": features.provenance}
        ranking.write_record(
            work.folder, {"target": work.name, "chains": features.chains, "features": described}, scores
        )
