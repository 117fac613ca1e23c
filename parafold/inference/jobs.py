"""What a run asks for: its settings, and the predictions that they mean for each target."""

import hashlib
import secrets
import zlib
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from parafold.artifacts.extras import Extra, extras_among
from parafold.artifacts.features import Features
from parafold.artifacts.predictions import Scores, prediction_names, read_scores
from parafold.artifacts.ranking import Metric, Scored, resolve, score_by
from parafold.errors import UsageError
from parafold.presets import TEMPLATE_SLOTS, Checkpoint, Family, choose_checkpoints
from parafold.weights.sources import WeightsSource

BENCHMARK_TIMING = "predict_benchmark"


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
    use_dropout: bool = False
    random_seed: int | None = 0  # None draws one for each target
    num_seeds: int = 1
    rank: Metric = "auto"
    stop_at_score: float | None = None  # from 0 to 1, also for pLDDT
    screen_threshold: float | None = None
    unified_memory: bool = False
    extras: frozenset[Extra] = frozenset()
    benchmark: bool = False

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
            if self.rank == "ptm" and not checkpoint.architecture.has_aligned_error:
                raise UsageError(f"--rank ptm needs a pTM, and {checkpoint.name} has none. Use the _ptm models.")
            if self.rank in ("iptm", "multimer") and family != "multimer":
                raise UsageError(f"--rank {self.rank} needs an ipTM, and only multimer models have one.")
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
    extras: frozenset[Extra] = frozenset()  # they change no result, so the fingerprint leaves them out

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
    settings: Settings

    @property
    def name(self) -> str:
        return self.folder.name

    def is_wanted(self, job: Job, results: Mapping[str, Scored]) -> bool:
        """Whether the results of the jobs before this one leave it to be run."""
        if self.settings.stop_at_score is not None:
            earlier = (other.name for other in takewhile(lambda other: other is not job, self.jobs))
            if any(self._share(results[name]) >= self.settings.stop_at_score for name in earlier if name in results):
                return False
        # In a screen, the other checkpoints run only where the first one reached the threshold.
        first = [other.name for other in self.jobs if other.checkpoint.name == self.jobs[0].checkpoint.name]
        if (threshold := self.settings.screen_threshold) is None or job.name in first:
            return True
        return any(results[name].ranking_confidence >= threshold for name in first if name in results)

    @property
    def is_predicted(self) -> bool:
        return all(job.name in self.finished for job in self.jobs if self.is_wanted(job, self.finished))

    def _share(self, scores: Scored) -> float:
        """The score that is ranked by, from 0 to 1."""
        metric = resolve(self.settings.rank, scores)
        return score_by(metric, scores) / (100 if metric == "plddt" else 1)


def plan_work(folder: Path, features: Features, settings: Settings) -> Work:
    shared = (features.digest(), settings.msa_sampling, settings.precision, settings.device, settings.kernels)
    checkpoints = settings.checkpoints(features.family)
    first_seed = _drawn_seed(folder) if settings.random_seed is None else settings.random_seed
    jobs, finished = [], {}
    with ThreadPoolExecutor() as pool:  # half a second each, the first time
        checksums = list(pool.map(settings.weights.checksum, checkpoints))
    for checkpoint, checksum in zip(checkpoints, checksums, strict=True):
        # Spelled out, so that a field added to Checkpoint does not make every stored result stale.
        own = (checkpoint.name, checksum, checkpoint.max_clusters, checkpoint.max_extra, checkpoint.recycles)
        for index in range(settings.num_seeds):
            name, seed = f"{checkpoint.name}_pred_{index}", first_seed + index
            described = repr((*shared, *own, checkpoint.early_stop_tolerance, checkpoint.ensembles, seed))
            fingerprint = hashlib.sha256((described + " dropout" * settings.use_dropout).encode()).hexdigest()
            saved: frozenset[Extra] = frozenset()
            if (scores := read_scores(folder, name)) and scores.fingerprint == fingerprint:
                saved = extras_among(scores.files, name)
                if saved >= settings.extras and (BENCHMARK_TIMING in scores.timings or not settings.benchmark):
                    finished[name] = scores
            jobs.append(Job(name, checkpoint, seed, checksum, fingerprint, settings.extras | saved))
    return Work(folder, features, jobs, finished, settings)


def _drawn_seed(folder: Path) -> int:
    """A random one, unless the target has predictions: a run that is resumed must not start over."""
    for name in prediction_names(folder):
        if name.endswith("_pred_0") and (scores := read_scores(folder, name)):
            return scores.record["seed"]
    return secrets.randbelow(1 << 31)
