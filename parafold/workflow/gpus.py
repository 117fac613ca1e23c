"""Gives each job on one machine a GPU of its own. On a cluster the scheduler does that, and nothing is set here."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from parafold.hardware.devices import choose_device

_VISIBLE = "CUDA_VISIBLE_DEVICES"


def visible_gpus(device: str) -> list[str]:
    """For each GPU that may be used, the value of CUDA_VISIBLE_DEVICES that selects it alone."""
    gpus = choose_device(device).gpus
    if selection := os.environ.get(_VISIBLE):
        return [entry.strip() for entry in selection.split(",")][: len(gpus)]
    return [gpu.uuid or str(index) for index, gpu in enumerate(gpus)]


@contextmanager
def claim_gpu(gpus: list[str], lock_folder: Path) -> Iterator[dict[str, str]]:
    """Hold a free GPU, and yield the environment that selects it."""
    if not gpus:
        yield {}
        return
    while True:
        for index, gpu in enumerate(gpus):
            try:
                held = filelock.FileLock(lock_folder / f"gpu-{index}.lock").acquire(blocking=False)
            except filelock.Timeout:
                continue
            with held:
                yield {_VISIBLE: gpu} if len(gpus) > 1 else {}
            return
        time.sleep(1)  # reached only when `--resources gpu=N` claims more GPUs than there are
