"""Runs the probe under a time limit and reads how far it got."""

import json
import os
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from parafold.hardware.programs import probe_seconds, run_program
from parafold.hardware.report import Platform

STEPS = ("jax", "prng", "matmul", "attention")

_PROBE = Path(__file__).with_name("probe.py")
_PROBE_SETTINGS = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "JAX_ENABLE_COMPILATION_CACHE": "false",  # a cached program would pass without any ptxas
    "JAX_DEFAULT_PRNG_IMPL": "threefry2x32",
    "JAX_THREEFRY_PARTITIONABLE": "true",
    "TF_CPP_MIN_LOG_LEVEL": "1",  # XLA's warnings often hold the cause
}
_MEMORY_SETTINGS = ("TF_FORCE_UNIFIED_MEMORY", "XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION")


@dataclass
class Proof:
    passed: dict[str, str] = field(default_factory=dict)  # step: what it showed
    versions: dict[str, str] = field(default_factory=dict)
    name: str = ""
    capability: tuple[int, int] = (0, 0)
    error: str = ""  # the exception, or how the process ended
    log: str = ""  # what JAX and XLA wrote meanwhile

    @property
    def failed_step(self) -> str | None:
        return next((step for step in STEPS if step not in self.passed), None)


def run_probe(platform: Platform, settings: dict[str, str]) -> Proof:
    inherited = {name: value for name, value in os.environ.items() if name not in _MEMORY_SETTINGS}
    command = [sys.executable, "-P", str(_PROBE), platform]
    outcome = run_program(command, probe_seconds(), inherited | settings | _PROBE_SETTINGS)
    proof = Proof(error=f"the test process {outcome.failure or 'ended early'}", log=outcome.stderr)
    for line in outcome.stdout.splitlines():
        with suppress(ValueError, KeyError, TypeError):  # libraries print here too
            message = json.loads(line)["probe"]
            proof.passed |= message.get("passed", {})
            proof.versions |= message.get("versions", {})
            proof.name = message.get("name", proof.name)
            proof.capability = tuple(message.get("capability", proof.capability))
            proof.error = message.get("error", proof.error)
    return proof
