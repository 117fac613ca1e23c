"""The loop of passes. It is in Python, so the recycle count and early stopping never cause a compilation."""

from typing import NamedTuple

import numpy as np

from parafold.inference.jobs import Job
from parafold.model.network import Network
from parafold.model.types import Confidence, Fold


class Outcome(NamedTuple):
    fold: Fold
    confidence: Confidence
    recycles: int


def streams(job: Job, recycle: int) -> list[np.ndarray]:
    return [np.array(job.stream(recycle, ensemble), np.uint32) for ensemble in range(job.checkpoint.ensembles)]


def recycle_until_settled(network: Network, job: Job) -> Outcome:
    """As in AlphaFold, a pass that moves the structure no more than the tolerance is followed by one last pass."""
    tolerance = job.checkpoint.early_stop_tolerance
    fold, recycles = network.run_pass(streams(job, 0)), 0
    while recycles < job.checkpoint.recycles:
        recycles += 1
        previous, fold = fold, network.run_pass(streams(job, recycles))
        # Read only now that the next pass is queued, so that the device never waits for the host.
        movement = float(previous.movement)
        if not movement > tolerance and (tolerance or np.isnan(movement)):
            break
    return Outcome(fold, network.confidence(fold), recycles)
