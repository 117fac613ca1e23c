"""Sets how much memory JAX may take. It reads these variables once, when it first uses the GPU."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from parafold.hardware.report import Hardware
from parafold.memory import GIB

log = logging.getLogger(__name__)

_UNIFIED = "TF_FORCE_UNIFIED_MEMORY"
_FRACTIONS = ("XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION")
_RESERVED_BYTES = 2 * GIB  # outside JAX's pool: CUDA's context, loaded kernels, a probe's process
_HOST_SHARE = 0.75  # of the job's memory that arrays may spill to


def configure_memory(hardware: Hardware, unified_memory: bool) -> None:
    if hardware.platform != "gpu":
        return
    given = next((os.environ[name] for name in _FRACTIONS if os.environ.get(name)), "")
    # AlphaFold's and ParaFold's job scripts ask for four times the card, which can hang it.
    oversubscribed = os.environ.pop(_UNIFIED, "") not in ("", "0", "false") or _as_number(given) > 1
    if oversubscribed and not unified_memory:
        log.warning(
            "Ignoring %s and a memory fraction above 1. To spill to host memory, give --unified_memory.", _UNIFIED
        )
    if 0 < _as_number(given) <= 1 and not unified_memory:
        return
    for name in _FRACTIONS:
        os.environ.pop(name, None)
    gpu = min(hardware.gpus, key=lambda gpu: gpu.free_bytes)
    if not gpu.total_bytes:
        if unified_memory:
            log.warning("--unified_memory is off, because the size of the GPU's memory is unknown.")
        return
    usable = max(gpu.free_bytes - _RESERVED_BYTES, gpu.free_bytes * 3 // 4)
    if unified_memory:
        usable += int(_HOST_SHARE * job_memory_bytes() / len(hardware.gpus))
        os.environ[_UNIFIED] = "1"
        log.info("Unified memory: up to %.0f GiB on the GPU and the host together.", usable / GIB)
    os.environ[_FRACTIONS[0]] = f"{usable / gpu.total_bytes:.3f}"


def job_memory_bytes() -> int:
    """The host memory that this process may use: the least of the machine's, its control groups' and Slurm's."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    if (megabytes := os.environ.get("SLURM_MEM_PER_NODE", "")).isdigit() and int(megabytes):
        limits.append(int(megabytes) << 20)
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            file = "memory.limit_in_bytes" if controller else "memory.max"
            for folder in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):  # no such controller, or "max"
                    limits.append(int(Path(f"/sys/fs/cgroup/{controller}/{folder}/{file}").read_text()))
    return min(limits)


def _as_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return 0.0
