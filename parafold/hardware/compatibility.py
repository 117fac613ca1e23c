"""Checks the versions of card, driver, CUDA and JAX against each other. docs/install.md gives the table's sources."""

import re
from dataclasses import dataclass

from parafold.hardware.packages import Packages
from parafold.hardware.report import Check, Gpu, Version, dotted


@dataclass(frozen=True)
class Generation:
    name: str
    first_capability: Version
    first_cuda: Version


@dataclass(frozen=True)
class CudaLine:
    """What JAX's build for one major CUDA version asks for."""

    oldest_capability: Version
    oldest_driver: int
    oldest_runtime: Version


_GENERATIONS = (
    Generation("Kepler or older", (0, 0), (6, 0)),
    Generation("Maxwell", (5, 0), (6, 5)),
    Generation("Pascal", (6, 0), (8, 0)),
    Generation("Volta", (7, 0), (9, 0)),
    Generation("Turing", (7, 5), (10, 0)),
    Generation("Ampere", (8, 0), (11, 0)),
    Generation("Ada", (8, 9), (11, 8)),
    Generation("Hopper", (9, 0), (11, 8)),
    Generation("Blackwell or newer", (10, 0), (12, 8)),
)
_CUDA_LINES = {
    12: CudaLine(oldest_capability=(5, 2), oldest_driver=525, oldest_runtime=(12, 1)),
    13: CudaLine(oldest_capability=(7, 5), oldest_driver=580, oldest_runtime=(13, 0)),
}
_OLDEST_LINE, _NEWEST_LINE = min(_CUDA_LINES), max(_CUDA_LINES)
_OLDEST_CUDNN = (9, 8)


def parse_version(text: str) -> Version:
    match = re.match(r"\d+(\.\d+)*", text)
    return tuple(map(int, match[0].split("."))) if match else ()


def generation_of(capability: Version) -> Generation:
    return [generation for generation in _GENERATIONS if generation.first_capability <= capability][-1]


@dataclass(frozen=True)
class Machine:
    """The card, driver and packages whose versions must agree. An unknown version is held against nothing."""

    gpu: Gpu
    driver: str
    packages: Packages

    def driver_runs(self, cuda_major: int) -> bool:
        line = _CUDA_LINES.get(cuda_major)
        return not (line and self.driver) or parse_version(self.driver) >= (line.oldest_driver,)

    def card_runs(self, cuda_major: int) -> bool:
        line, capability = _CUDA_LINES.get(cuda_major), self.gpu.compute_capability
        return not (line and any(capability)) or capability >= line.oldest_capability

    @property
    def cuda_major(self) -> int:
        """The CUDA to recommend: the installed plugin's if it suits card and driver, else the newest that does."""
        candidates = [*self.packages.plugin_majors, *sorted(_CUDA_LINES, reverse=True)]
        return next((major for major in candidates if self.card_runs(major) and self.driver_runs(major)), _OLDEST_LINE)

    @property
    def install_command(self) -> str:
        return self.packages.install_command(self.cuda_major)

    def upgrade_command(self, *components: str) -> str:
        """For NVIDIA's packages, whose names end in the CUDA version up to 12 and, cuDNN aside, not after."""
        major = self.cuda_major
        names = [
            f"nvidia-{name}-cu{major}" if major <= 12 or name == "cudnn" else f"nvidia-{name}" for name in components
        ]
        return f"pip install --upgrade {' '.join(names)}"

    @property
    def _installed_major(self) -> int:
        return next(iter(self.packages.plugin_majors), self.cuda_major)

    def check_capability(self) -> Check:
        capability, major = self.gpu.compute_capability, self._installed_major
        if not any(capability):
            return Check("compute_capability", True, "unknown")
        detail = f"{dotted(capability)} ({generation_of(capability).name})"
        if not self.card_runs(_OLDEST_LINE):
            oldest = dotted(_CUDA_LINES[_OLDEST_LINE].oldest_capability)
            return Check("compute_capability", False, f"{detail}; JAX needs {oldest} or newer", "Use a newer card.")
        if not self.card_runs(major):
            detail += f", which CUDA {major} dropped; the installed JAX plugin is for CUDA {major}"
            return Check("compute_capability", False, detail, self.install_command)
        if not self.card_runs(_NEWEST_LINE):
            detail += f", which needs CUDA {_OLDEST_LINE}: CUDA {_NEWEST_LINE} dropped it"
        return Check("compute_capability", True, detail)

    def check_driver(self) -> Check:
        major = self._installed_major
        if self.driver_runs(major):
            return Check("driver", True, self.driver or "unknown")
        detail = f"{self.driver} is too old for CUDA {major}, which needs {_CUDA_LINES[major].oldest_driver} or newer"
        if self.driver_runs(_OLDEST_LINE):
            return Check("driver", False, detail, self.install_command)
        oldest = _CUDA_LINES[_OLDEST_LINE].oldest_driver
        return Check(
            "driver", False, detail, f"Ask the administrator to update the NVIDIA driver to {oldest} or newer."
        )

    def check_plugin(self) -> Check:
        versions, majors = self.packages.versions, self.packages.plugin_majors
        if not majors:
            detail = "JAX's CUDA plugin is not installed, so this JAX runs on the CPU only"
            return Check("jax_plugin", False, detail, self.install_command)
        if len(majors) > 1:
            detail = f"the plugins for CUDA {' and '.join(map(str, majors))} are installed together and clash"
            return Check("jax_plugin", False, detail, self.install_command)
        jaxlib = versions.get("jaxlib", "")
        for name in (f"jax-cuda{majors[0]}-pjrt", f"jax-cuda{majors[0]}-plugin"):
            detail = f"{name} {versions.get(name, '(not installed)')}"
            if parse_version(versions.get(name, "")) != parse_version(jaxlib):
                return Check("jax_plugin", False, f"{detail} does not match jaxlib {jaxlib}", self.install_command)
        return Check("jax_plugin", True, detail)

    def check_runtime(self, loaded: str) -> Check:
        line = _CUDA_LINES.get(self._installed_major)
        oldest = max(generation_of(self.gpu.compute_capability).first_cuda, line.oldest_runtime if line else ())
        return _check_library("cuda_runtime", loaded, oldest, self.upgrade_command("cuda-runtime", "cublas"))

    def check_cudnn(self, loaded: str) -> Check:
        return _check_library("cudnn", loaded, _OLDEST_CUDNN, self.upgrade_command("cudnn"))


def _check_library(name: str, loaded: str, oldest: Version, upgrade: str) -> Check:
    if loaded and parse_version(loaded) < oldest:
        detail = f"JAX loads {loaded}, and needs {dotted(oldest)} or newer here"
        return Check(name, False, detail, f"Take older CUDA folders out of LD_LIBRARY_PATH, and run: {upgrade}")
    return Check(name, True, loaded or "not loaded")
