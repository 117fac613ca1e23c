"""The way of predictions into the target's folder."""

import hashlib
import logging
from dataclasses import asdict
from typing import Any

import numpy as np
from jaxtyping import Float

from parafold.artifacts import predictions, ranking
from parafold.artifacts.coverage import measure_coverage, write_coverage
from parafold.artifacts.features import Features
from parafold.artifacts.files import remove_partial_files
from parafold.artifacts.predictions import Scores
from parafold.inference.extras import save_extras
from parafold.inference.jobs import BENCHMARK_TIMING, Job, Work
from parafold.inference.prediction import Prediction, users_order
from parafold.protein.structure import Structure
from parafold.scoring.interfaces import score_interfaces

log = logging.getLogger(__name__)


def _sequences_digest(features: Features) -> str:
    return hashlib.sha256(":".join(features.chains).encode()).hexdigest()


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
    structure, (_, order) = prediction.structure(features), users_order(features)
    aligned_error, tm_term = (
        None if pairs is None else pairs[np.ix_(order, order)]
        for pairs in (prediction.aligned_error, prediction.tm_term)
    )
    title = " ".join(filter(None, [prediction.notice, f"Predicted by parafold with {job.checkpoint.name}."]))
    files = predictions.write_prediction_files(work.folder, job.name, structure, aligned_error, title)
    timings = {"predict_and_compile": prediction.seconds, BENCHMARK_TIMING: prediction.benchmark_seconds}
    scores = Scores(
        name=job.name,
        ranking_confidence=prediction.ranking_confidence,
        mean_plddt=prediction.mean_plddt,
        ptm=prediction.ptm,
        iptm=prediction.iptm,
        fingerprint=job.fingerprint,
        sequences_sha256=_sequences_digest(features),
        files=files + save_extras(work, job, prediction, title),
        timings={step: round(seconds, 3) for step, seconds in timings.items() if seconds is not None},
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
    wanted = [job.name for job in work.jobs if job.name in work.finished and work.is_wanted(job, work.finished)]
    scores = [work.finished[name] for name in wanted]
    metric = work.settings.rank
    if not scores or ranking.is_ranked(work.folder, scores, metric):
        return
    reopen_target(work)
    features = work.features
    chain_index, order = users_order(features)
    write_coverage(work.folder, measure_coverage(features.msa[:, order], chain_index[order]))
    ranking.write_ranking(work.folder, scores, metric, features.provenance.get("seconds"))
    if is_complete:
        described = {"sha256": features.digest(), "family": features.family, "provenance": features.provenance}
        ranking.write_record(
            work.folder, {"target": work.name, "chains": features.chains, "features": described}, scores, metric
        )
