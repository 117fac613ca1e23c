"""The loop of passes. It is in Python, so the recycle count and early stopping never cause a compilation."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array

from parafold.inference.jobs import Job
from parafold.model.network import Network
from parafold.model.types import Confidence, Fold


class Outcome(NamedTuple):
    fold: Fold
    confidence: Confidence
    recycles: int
    passes: list[tuple[Array, Confidence]]  # each one's positions too, where the job saves them
    raw: dict[str, Array]  # the representations and logits that the job saves


def streams(job: Job, recycle: int) -> list[np.ndarray]:
    return [np.array(job.stream(recycle, ensemble), np.uint32) for ensemble in range(job.checkpoint.ensembles)]


def recycle_until_settled(network: Network, job: Job) -> Outcome:
    """As in AlphaFold, a pass that moves the structure no more than the tolerance is followed by one last pass."""
    tolerance = job.checkpoint.early_stop_tolerance
    passes = []

    def run_pass(recycle: int) -> Fold:
        fold = network.run_pass(streams(job, recycle))
        if "recycles" in job.extras:
            passes.append((fold.positions, network.confidence(fold)))
        return fold

    fold, recycles = run_pass(0), 0
    while recycles < job.checkpoint.recycles:
        recycles += 1
        previous, fold = fold, run_pass(recycles)
        # Read only now that the next pass is queued, so that the device never waits for the host.
        movement = float(previous.movement)
        if not movement > tolerance and (tolerance or np.isnan(movement)):
            break
    return Outcome(fold, network.confidence(fold), recycles, passes, raw_outputs(network, fold, job))


def raw_outputs(network: Network, fold: Fold, job: Job) -> dict[str, Array]:
    raw: dict[str, Array] = {}
    if "embeddings" in job.extras:
        raw |= {"single": network.single(), "pair": network.embeddings.pair}
    if job.extras & {"distogram", "result"}:
        logits = network.logits(fold)
        raw["distance_logits"] = logits.distogram
        if "result" in job.extras:
            raw["lddt_logits"] = logits.lddt
            raw |= {} if logits.aligned_error is None else {"error_logits": logits.aligned_error}
    return raw
