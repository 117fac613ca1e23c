"""What all devices of a run share: the precision, the choice of kernels and the checkpoints in host memory."""

import logging
import platform
import threading
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import haiku as hk
import jax
import jaxlib
import numpy as np

import parafold
from parafold.artifacts.files import cache_root
from parafold.errors import HardwareError
from parafold.hardware.report import Hardware
from parafold.inference.jobs import Settings
from parafold.inference.parameters import held_params
from parafold.kernels import ladder
from parafold.kernels.plan import Machine
from parafold.model.network import parameter_shapes
from parafold.model.stacks import kernel_cases
from parafold.presets import Checkpoint
from parafold.weights.sources import Weights

log = logging.getLogger(__name__)

_DTYPES = {"fp32": "float32", "bf16": "bfloat16"}


class Session:
    def __init__(self, settings: Settings, hardware: Hardware, first_needed: Iterable[Checkpoint] = ()) -> None:
        """The `first_needed` checkpoints are read while the kernels are built and probed."""
        self.settings, self.hardware = settings, hardware
        self.precision = _choose_precision(settings.precision, hardware)
        self.dtype = _DTYPES[self.precision]
        self.versions = hardware.versions | {
            "parafold": parafold.__version__,
            "python": platform.python_version(),
            **{module.__name__: module.__version__ for module in (jax, jaxlib, hk, np)},
        }
        self.machine = None
        if hardware.platform == "gpu":
            gpu = hardware.gpus[0]
            identity = f"{gpu.name} {sorted(self.versions.items())}"
            self.machine = Machine(gpu.compute_capability, cache_root() / "kernels", identity)
        self._lock = threading.Lock()
        self._reader = ThreadPoolExecutor(2, "weights")
        self._weights: dict[str, Future[Weights]] = {}
        self._notices: set[str] = set()
        for checkpoint in first_needed:
            self.weights(checkpoint)
        # Before this process uses the GPU: a card in exclusive mode takes one process at a time.
        self.selection = ladder.select(kernel_cases(settings.weights.sizes), self.dtype, settings.kernels, self.machine)
        counts = Counter(backend for _, backend in self.selection.plan.choices)
        kernels = ", ".join(f"{backend} for {counts[backend]}" for backend in self.selection.backends)
        log.info("Precision %s. Kernels: %s of %d operations.", self.precision, kernels, counts.total())

    def devices(self) -> list[Any]:
        """Every visible GPU of the kind that was probed, or the CPU."""
        found = jax.local_devices(backend=self.hardware.platform)
        alike = [device for device in found if device.device_kind == found[0].device_kind]
        if len(alike) < len(found):
            log.warning("Only the GPUs of the first one's kind, %s, are used.", found[0].device_kind)
        return alike

    def weights(self, checkpoint: Checkpoint) -> Future[Weights]:
        """Starts reading the checkpoint on the first call."""
        with self._lock:
            if checkpoint.name not in self._weights:
                self._weights[checkpoint.name] = self._reader.submit(self._read, checkpoint)
            return self._weights[checkpoint.name]

    def step_down(self, failed: ladder.Selection, reason: str) -> bool:
        """Leave the best backend of a selection that failed in the whole network. False if there is no way down."""
        if self.settings.kernels != "auto" or failed.backends[0] == "xla" or self.machine is None:
            return False
        with self._lock:
            if self.selection == failed:  # or another device has already done it
                log.warning("The network failed with the %s kernels: %s. Stepping down.", failed.backends[0], reason)
                self.selection = ladder.step_down(failed, f"failed in the network: {reason}", self.dtype, self.machine)
        return True

    def close(self) -> None:
        self._reader.shutdown(cancel_futures=True)

    def _read(self, checkpoint: Checkpoint) -> Weights:
        weights = self.settings.weights.load(checkpoint, parameter_shapes(checkpoint.architecture))
        if weights.notice and weights.notice not in self._notices:
            self._notices.add(weights.notice)
            log.warning("%s", weights.notice)
        return replace(weights, params=held_params(weights.params, self.dtype))


def _choose_precision(requested: str, hardware: Hardware) -> str:
    if requested == "auto":
        return "bf16" if hardware.supports_bf16 else "fp32"
    if requested == "bf16" and hardware.platform == "gpu" and not hardware.supports_bf16:
        raise HardwareError(f"{hardware.gpus[0].name} has no bfloat16. Use --precision auto or fp32.")
    return requested
