"""Remembers a passed gate under a digest of everything that could change its verdict."""

import hashlib
import json
import logging
import os
import platform
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

import parafold
from parafold.artifacts.files import cache_root, read_json, write_json
from parafold.errors import ArtifactError
from parafold.hardware.compatibility import Machine
from parafold.hardware.report import Check, Platform
from parafold.hardware.toolkit import libdevice_candidates, ptxas_candidates

log = logging.getLogger(__name__)

_FORMAT_VERSION = 1
_SETTING_PREFIXES = ("CUDA_", "JAX_", "XLA_", "TF_", "NVIDIA_", "LD_", "PYTHONPATH")
_IRRELEVANT_SETTINGS = ("CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS")  # they choose the device, which is in the digest


@dataclass(frozen=True)
class Findings:
    """The slow part of the gate: all but the choice of device and its free memory."""

    checks: tuple[Check, ...]
    versions: dict[str, str]
    environment: dict[str, str]
    repairs: tuple[str, ...]
    gpu_name: str
    capability: tuple[int, int]


def memo_path(device: Platform, machine: Machine) -> Path:
    """One file per card and installation, so that the nodes of a cluster can share a cache."""
    gpu = machine.gpu
    toolkit_files = [*ptxas_candidates(), *libdevice_candidates()] if device == "gpu" else []
    facts = {
        "parafold": parafold.__version__,
        "python": [sys.executable, sys.version],
        "device": [device, gpu.name, gpu.compute_capability, gpu.uuid or platform.node(), machine.driver],
        "packages": machine.packages.versions,
        "toolkit": [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in toolkit_files],
        "settings": {
            name: value
            for name, value in os.environ.items()
            if name.startswith(_SETTING_PREFIXES) and name not in _IRRELEVANT_SETTINGS
        },
    }
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()
    return cache_root() / "gate" / f"{digest[:32]}.json"


def recall(path: Path) -> Findings | None:
    try:
        stored = read_json(path)
        if stored["version"] != _FORMAT_VERSION:
            return None
        return Findings(
            checks=tuple(Check(**check) for check in stored["checks"]),
            versions=dict(stored["versions"]),
            environment=dict(stored["environment"]),
            repairs=tuple(stored["repairs"]),
            gpu_name=stored["gpu_name"],
            capability=tuple(stored["capability"]),
        )
    except (ArtifactError, KeyError, TypeError, ValueError):
        return None


def remember(path: Path, findings: Findings) -> None:
    """Keep a pass. A failure is never kept, and ends an earlier pass."""
    try:
        if not all(check.ok for check in findings.checks):
            path.unlink(missing_ok=True)
        elif "PATH" not in findings.environment:  # PATH is not in the digest, so it must not be replayed
            write_json(path, {"version": _FORMAT_VERSION, **asdict(findings)})
    except (ArtifactError, OSError) as error:
        log.warning("The hardware check cannot be cached, and will run again: %s", error)
