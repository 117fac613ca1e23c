"""What a run asks for: its settings, and the predictions that they mean for each target."""

import hashlib
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from parafold.artifacts.features import Features
from parafold.artifacts.predictions import Scores, read_scores
from parafold.errors import UsageError
from parafold.presets import TEMPLATE_SLOTS, Checkpoint, Family, choose_checkpoints
from parafold.weights.sources import WeightsSource

# Wraps work on the named target, and keeps a failure from reaching the other targets.
Attempt = Callable[[str], AbstractContextManager[None]]


@dataclass(frozen=True)
class Settings:
    """The prediction flags. None leaves a setting to each checkpoint."""

    weights: WeightsSource
    model_preset: str = "auto"
    model_names: tuple[str, ...] = ()
    num_recycles: int | None = None
    recycle_early_stop_tolerance: float | None = None  # Å
    max_msa: tuple[int, int] | None = None  # clusters, extra rows
    msa_sampling: str = "random"
    precision: str = "auto"
    device: str = "auto"
    kernels: str = "auto"
    random_seed: int = 0
    num_seeds: int = 1
    screen_threshold: float | None = None
    unified_memory: bool = False

    def checkpoints(self, family: Family) -> list[Checkpoint]:
        """The checkpoints for a target of `family`, with these settings in place of their defaults."""
        checkpoints = []
        for checkpoint in choose_checkpoints(self.model_preset, self.model_names, family):
            checkpoint = self.weights.fit(checkpoint)
            if self.num_recycles is not None:
                checkpoint = replace(checkpoint, recycles=self.num_recycles)
            if self.recycle_early_stop_tolerance is not None:
                checkpoint = replace(checkpoint, early_stop_tolerance=self.recycle_early_stop_tolerance)
            if self.max_msa is not None:
                checkpoint = replace(checkpoint, max_clusters=self.max_msa[0], max_extra=self.max_msa[1])
            if checkpoint.cluster_rows < 1:
                raise UsageError(
                    f"--max_msa needs more than {TEMPLATE_SLOTS} clusters for {checkpoint.name}, "
                    "which keeps that many for templates."
                )
            checkpoints.append(checkpoint)
        return checkpoints


@dataclass(frozen=True)
class Job:
    """One prediction: a checkpoint and a seed."""

    name: str
    checkpoint: Checkpoint
    seed: int
    weights_checksum: str
    fingerprint: str

    def stream(self, recycle: int, ensemble: int) -> tuple[int, ...]:
        """The 32-bit words that name a pass's random stream. Nothing else in the batch enters them."""
        return (*divmod(self.seed, 1 << 32), zlib.crc32(self.checkpoint.name.encode()), recycle, ensemble)


@dataclass(frozen=True)
class Source:
    """A target whose features have not been read yet."""

    name: str
    length: int  # residues; only orders the batch, so 0 may stand for unknown
    load: Callable[[], Features]


@dataclass(frozen=True)
class Work:
    """A target with all its jobs, and the results that its folder already has for them."""

    folder: Path
    features: Features
    jobs: list[Job]
    finished: dict[str, Scores]
    screen_threshold: float | None

    @property
    def name(self) -> str:
        return self.folder.name

    def is_wanted(self, job: Job, confidences: dict[str, float]) -> bool:
        """In a screen, the other checkpoints run only where the first one reached the threshold."""
        first = [other.name for other in self.jobs if other.checkpoint == self.jobs[0].checkpoint]
        if self.screen_threshold is None or job.name in first:
            return True
        return any(confidences[name] >= self.screen_threshold for name in first if name in confidences)

    @property
    def confidences(self) -> dict[str, float]:
        return {name: scores.ranking_confidence for name, scores in self.finished.items()}

    @property
    def is_predicted(self) -> bool:
        return all(job.name in self.finished for job in self.jobs if self.is_wanted(job, self.confidences))


def plan_work(folder: Path, features: Features, settings: Settings) -> Work:
    shared = (features.digest(), settings.msa_sampling, settings.precision, settings.device, settings.kernels)
    jobs = []
    for checkpoint in settings.checkpoints(features.family):
        checksum = settings.weights.checksum(checkpoint)
        # Spelled out, so that a field added to Checkpoint does not make every stored result stale.
        own = (checkpoint.name, checksum, checkpoint.max_clusters, checkpoint.max_extra, checkpoint.recycles)
        for index in range(settings.num_seeds):
            seed = settings.random_seed + index
            described = repr((*shared, *own, checkpoint.early_stop_tolerance, checkpoint.ensembles, seed))
            fingerprint = hashlib.sha256(described.encode()).hexdigest()
            jobs.append(Job(f"{checkpoint.name}_pred_{index}", checkpoint, seed, checksum, fingerprint))
    stored = ((job, read_scores(folder, job.name)) for job in jobs)
    finished = {job.name: scores for job, scores in stored if scores and scores.fingerprint == job.fingerprint}
    return Work(folder, features, jobs, finished, settings.screen_threshold)
