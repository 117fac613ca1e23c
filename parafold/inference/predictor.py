"""Makes predictions on one device, and retries those that run out of memory, fail in a kernel or are not finite."""

import functools
import logging
import time
from dataclasses import dataclass, replace
from typing import Any

import haiku as hk
import jax
import numpy as np

from parafold.artifacts.features import Features
from parafold.artifacts.files import cache_root
from parafold.errors import KernelError, ParafoldError, PredictionError
from parafold.inference.compile_cache import CompileCache
from parafold.inference.executables import Executables
from parafold.inference.jobs import Job
from parafold.inference.padding import choose_sampling, pad_features
from parafold.inference.parameters import parameter_specs
from parafold.inference.prediction import Pass, Prediction, select_residues
from parafold.inference.recycling import Outcome, raw_outputs, recycle_until_settled, streams
from parafold.inference.session import Session
from parafold.kernels.ladder import Selection
from parafold.kernels.probe_process import first_line
from parafold.memory import GIB, MAX_WORKSPACE_BYTES, MIN_WORKSPACE_BYTES, bucket_length, estimate_gpu_bytes
from parafold.model.heads import DISTANCE_EDGES
from parafold.model.network import Network, Runner
from parafold.model.types import Confidence, Config, Inputs
from parafold.presets import TEMPLATE_SLOTS
from parafold.protein.structure import chain_name
from parafold.scoring.confidence import interface_tm, predicted_tm
from parafold.weights.sources import StarterWeights

log = logging.getLogger(__name__)

_CPU_WORKSPACE_BYTES = 1 << 22  # stays in the processor's caches
_HOPELESS = 1.5  # a target whose estimate is this many times the memory is refused without trying


@dataclass
class Subject:
    """A target's features, and their padded form, which moves to the device for the first prediction."""

    name: str
    features: Features
    inputs: Inputs
    max_workspace: int = MAX_WORKSPACE_BYTES  # lowered for good once it has proved too much


class OutOfMemoryError(PredictionError):
    """The target does not fit, so its other predictions need not be tried."""


class Predictor:
    def __init__(self, session: Session, device: Any, keeps_programs: bool = True) -> None:
        self._session, self._device = session, device
        identity = session.machine.identity if session.machine else ""
        cache = CompileCache(cache_root() / "compiled", device, identity) if keeps_programs else None
        self._executables = Executables(device, cache)
        self._resident: dict[str, hk.Params] = {}
        self._capacity: int | None = (device.memory_stats() or {}).get("bytes_limit")

    def pad(self, name: str, features: Features) -> Subject:
        refines = isinstance(self._session.settings.weights, StarterWeights)
        if refines:
            _warn_of_bare_chains(name, features)
        length = bucket_length(features.length, self._device.platform)
        return Subject(name, features, pad_features(features, length, with_start=refines))

    def prepare(self, subject: Subject, job: Job) -> None:
        """Start reading the weights and compiling. It may be called from another thread while `predict` runs."""
        workspace = self._fitting_workspace(subject, job)
        self._session.weights(job.checkpoint)
        params = parameter_specs(job.checkpoint.architecture, self._session.dtype)
        try:
            network = self._network(subject, job, params, self._session.selection, workspace, self._executables.prepare)
            fold = network.run_pass(streams(job, 0))
            network.confidence(fold)
            raw_outputs(network, fold, job)
        except Exception:  # `predict` meets the same failure, and knows what to do about it
            log.debug("Tracing ahead failed.", exc_info=True)

    def predict(self, subject: Subject, job: Job) -> Prediction:
        prediction = self._predict_with_retries(subject, job)
        if not self._session.settings.benchmark:
            return prediction
        return replace(prediction, benchmark_seconds=self._predict_with_retries(subject, job).seconds)

    def _predict_with_retries(self, subject: Subject, job: Job) -> Prediction:
        start = time.perf_counter()
        fallback: Selection | None = None
        while True:
            selection, workspace = fallback or self._session.selection, self._fitting_workspace(subject, job)
            try:
                outcome = jax.device_get(self.start(subject, job, selection))
            except ParafoldError:
                raise
            except Exception as error:  # XLA, Mosaic and cuDNN raise types of their own
                self._recover(error, subject, job, selection, workspace)
                continue
            if _is_finite(outcome, subject.features.length):
                return self._describe(outcome, subject, job, selection, time.perf_counter() - start)
            if selection.backends == ["xla"]:
                raise PredictionError("The result holds numbers that are not finite (NaN), so it is not written.")
            log.warning("%s: %s gave numbers that are not finite. Trying again on XLA.", subject.name, job.name)
            fallback = selection.on_xla("the result was not finite")

    def close(self) -> None:
        self._executables.close()

    def wait_until_compiled(self) -> None:
        self._executables.wait()

    def start(self, subject: Subject, job: Job, selection: Selection) -> Outcome:
        """One attempt, with no retries. The device may still be working on the result."""
        workspace = self._fitting_workspace(subject, job)
        subject.inputs = jax.device_put(subject.inputs, self._device)
        params = self._params(job, reserved=self._estimate(subject, job, workspace))
        network = self._network(subject, job, params, selection, workspace, self._executables.run)
        return recycle_until_settled(network, job)

    def _network(
        self, subject: Subject, job: Job, params: hk.Params, selection: Selection, workspace: int, runner: Runner
    ) -> Network:
        architecture, settings = job.checkpoint.architecture, self._session.settings
        plan = replace(selection.plan, workspace_bytes=workspace)
        config = Config.of(architecture, dtype=self._session.dtype, plan=plan, dropout=settings.use_dropout)
        is_random = settings.msa_sampling == "random"
        sampling = choose_sampling(job.checkpoint, len(subject.features.msa), is_random)
        return Network(architecture, config, params, subject.inputs, sampling, runner)

    def _params(self, job: Job, reserved: int) -> hk.Params:
        """Checkpoints stay on the device for the next target, as long as there is plenty of room."""
        name = job.checkpoint.name
        held = sum(leaf.nbytes for leaf in jax.tree.leaves(self._resident))
        if self._capacity and _HOPELESS * reserved + held > self._capacity:
            self._resident = {other: params for other, params in self._resident.items() if other == name}
        if name not in self._resident:
            self._resident[name] = jax.device_put(self._session.weights(job.checkpoint).result().params, self._device)
        return self._resident[name]

    def _estimate(self, subject: Subject, job: Job, workspace: int) -> int:
        sampling = choose_sampling(job.checkpoint, len(subject.features.msa), random=True)
        return estimate_gpu_bytes(
            subject.features.length,
            cluster_rows=sampling.cluster_rows,
            extra_rows=sampling.extra_rows,
            bytes_per_number=jax.numpy.dtype(self._session.dtype).itemsize,
            fused=self._session.selection.backends[0] == "cuda",
            workspace_bytes=workspace,
            sizes=job.checkpoint.architecture.sizes,
            family=subject.features.family,
        )

    def _fitting_workspace(self, subject: Subject, job: Job) -> int:
        """The largest chunks that the estimate allows."""
        if self._capacity is None:
            return _CPU_WORKSPACE_BYTES
        estimate = functools.partial(self._estimate, subject, job)
        if estimate(MIN_WORKSPACE_BYTES) > _HOPELESS * self._capacity:
            raise self._out_of_memory(subject, job)
        workspace = subject.max_workspace
        while workspace > MIN_WORKSPACE_BYTES and estimate(workspace) > self._capacity:
            workspace //= 2
        return workspace

    def _recover(self, error: Exception, subject: Subject, job: Job, selection: Selection, workspace: int) -> None:
        """Change what made the attempt fail, or raise."""
        if (
            isinstance(error, MemoryError)
            or "RESOURCE_EXHAUSTED" in str(error)
            or "out of memory" in str(error).lower()
        ):
            self._resident = {}
            if workspace <= MIN_WORKSPACE_BYTES:
                raise self._out_of_memory(subject, job) from error
            subject.max_workspace = max(workspace // 4, MIN_WORKSPACE_BYTES)
            log.warning("%s: out of memory. Trying again in smaller chunks.", subject.name)
        elif not self._session.step_down(selection, first_line(error)):
            failure = PredictionError if selection.backends == ["xla"] else KernelError
            kernels = selection.backends[0]
            raise failure(f"The network failed with the {kernels} kernels: {first_line(error)}") from error

    def _out_of_memory(self, subject: Subject, job: Job) -> OutOfMemoryError:
        needed = self._estimate(subject, job, MIN_WORKSPACE_BYTES)
        room = f", and the {self._device.device_kind} offers {self._capacity / GIB:.1f} GiB" if self._capacity else ""
        return OutOfMemoryError(
            f"Out of memory: {subject.features.length} residues need an estimated {needed / GIB:.1f} GiB{room}. "
            "Use a larger device, --precision bf16, a smaller --max_msa or --unified_memory."
        )

    def _describe(
        self, outcome: Outcome, subject: Subject, job: Job, selection: Selection, seconds: float
    ) -> Prediction:
        session, checkpoint, features = self._session, job.checkpoint, subject.features
        notice = session.weights(checkpoint).result().notice
        weights = {"source": session.settings.weights.name, "sha256": job.weights_checksum}
        record = {
            "model": checkpoint.name,
            "seed": job.seed,
            "recycles": outcome.recycles,
            "max_msa": f"{checkpoint.max_clusters}:{checkpoint.max_extra}",
            "msa_sampling": session.settings.msa_sampling,
            "dropout": session.settings.use_dropout,
            "ensembles": checkpoint.ensembles,
            "weights": weights | ({"notice": notice} if notice else {}),
            "versions": session.versions,
            "device": {"platform": self._device.platform, "name": self._device.device_kind, "index": self._device.id},
            "precision": session.precision,
            "kernels": selection.describe(),
        }
        return Prediction(
            **vars(_unpadded(outcome.fold.positions, outcome.confidence, features)),
            seconds=seconds,
            record=record,
            notice=notice,
            passes=tuple(_unpadded(*own, features) for own in outcome.passes),
            raw={name: select_residues(name, array, slice(features.length)) for name, array in outcome.raw.items()},
            distance_edges=DISTANCE_EDGES,
        )


def _warn_of_bare_chains(name: str, features: Features) -> None:
    covered = features.asym_id[features.template_mask[:TEMPLATE_SLOTS].any((0, 2))]
    bare = sorted(int(place) for chain, place in enumerate(features.chain_order, 1) if chain not in covered)
    if bare:
        log.warning(
            "%s: no template for chain %s. The starter weights cannot fold a chain without one, so its structure "
            "means nothing. Give --template_dir, or use AlphaFold's weights.",
            name,
            ", ".join(map(chain_name, bare)),
        )


def _unpadded_confidence(confidence: Confidence, count: int) -> Any:
    return jax.tree.map(lambda array: array[(slice(count),) * array.ndim], confidence)


def _unpadded(positions: Any, confidence: Confidence, features: Features) -> Pass:
    plddt, aligned_error, tm_term = _unpadded_confidence(confidence, features.length)
    has_interface = tm_term is not None and features.family == "multimer"
    return Pass(
        positions=np.asarray(positions[: features.length]),
        plddt=plddt,
        aligned_error=aligned_error,
        tm_term=tm_term,
        ptm=None if tm_term is None else predicted_tm(tm_term),
        iptm=interface_tm(tm_term, features.asym_id) if has_interface else None,
    )


def _is_finite(outcome: Outcome, count: int) -> bool:
    passes = [(outcome.fold.positions, outcome.confidence), *outcome.passes]
    arrays = [(positions[:count], _unpadded_confidence(confidence, count)) for positions, confidence in passes]
    return all(np.isfinite(array).all() for array in jax.tree.leaves(arrays))
