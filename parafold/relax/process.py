"""Starts the process that relaxes, so that neither a hang nor a crash in OpenMM can cost the rest of a batch."""

import importlib.util
import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from parafold.errors import HardwareError, UsageError


@dataclass(frozen=True)
class Settings:
    max_iterations: int  # of each round; 0 is no limit
    max_seconds: int  # of each structure; 0 is no limit
    use_gpu: bool = False
    cpus: int | None = None

    @property
    def platform(self) -> str:
        return "CUDA" if self.use_gpu else "CPU"

    @property
    def recorded(self) -> dict[str, Any]:
        return {"max_iterations": self.max_iterations, "max_seconds": self.max_seconds, "platform": self.platform}


@dataclass(frozen=True)
class Outcome:
    metrics: dict[str, Any]  # the entry of relax_metrics.json; a failure's has `error`
    texts: dict[str, str] = field(default_factory=dict)  # the structure's, by suffix


def require_openmm(settings: Settings) -> None:
    """Raise unless relaxation can start. OpenMM is loaded only to try a GPU, and not in this process."""
    if missing := [name for name in ("openmm", "pdbfixer") if not importlib.util.find_spec(name)]:
        raise UsageError(
            f"Relaxation needs {' and '.join(missing)}. Install parafold with its relax extra, as in "
            'pip install ".[relax]", or use --models_to_relax none.'
        )
    if settings.use_gpu and (error := _ask_worker(None, "", settings).get("error")):
        raise HardwareError(
            f'OpenMM cannot use a GPU: {error}. Install its CUDA platform, as in pip install "openmm[cuda12]", '
            "or leave out --use_gpu_relax."
        )


def relax_structure(path: Path, name: str, settings: Settings) -> Outcome:
    started = time.monotonic()
    reply = _ask_worker(path, name, settings)
    effort = {"seconds": round(time.monotonic() - started, 3), "settings": settings.recorded}
    return Outcome(reply | effort) if "error" in reply else Outcome(reply["metrics"] | effort, reply["texts"])


def _ask_worker(path: Path | None, name: str, settings: Settings) -> dict[str, Any]:
    request = json.dumps({"path": path and str(path), "name": name, **settings.recorded})
    threads = {"OPENMM_CPU_THREADS": str(settings.cpus)} if settings.cpus else {}
    command = [sys.executable, "-P", "-m", "parafold.relax.worker"]
    ended = subprocess.run(command, input=request, capture_output=True, text=True, env=os.environ | threads)
    if ended.returncode == 0:
        return json.loads(ended.stdout.splitlines()[-1])
    if ended.returncode == -signal.SIGALRM:
        return {"error": f"it was not finished after {settings.max_seconds} s, the limit set by --relax_max_seconds"}
    cause = signal.strsignal(-ended.returncode) if ended.returncode < 0 else ended.stderr.strip().rpartition("\n")[2]
    return {"error": f"OpenMM's process died: {cause}", "crashed": True}
