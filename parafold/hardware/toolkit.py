"""Finds the ptxas and libdevice that XLA will take, and steers it past a ptxas that cannot serve the card.

JAX's CUDA wheels hold neither nvJitLink nor nvPTXCompiler support, so every kernel goes through a ptxas program.
XLA takes the first that reports 11.8 or newer, whatever the card, from: one preferred folder, PATH, CUDA_HOME,
/usr/local/cuda, /opt/cuda, the pip packages, the Python prefix. JAX sets the preferred folder on import, to CUDA_ROOT
or else to the pip packages, over any --xla_gpu_cuda_data_dir. Hence the repair is to set CUDA_ROOT.
"""

import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from parafold.hardware.compatibility import Machine, generation_of, parse_version
from parafold.hardware.packages import pip_cuda_roots
from parafold.hardware.programs import run_tool
from parafold.hardware.report import Check, Version, dotted

_SYSTEM_ROOTS = (Path("/usr/local/cuda"), Path("/opt/cuda"))
_OLDEST_FOR_XLA = (11, 8)
_REFUSED_BY_XLA = (12, 3, 103)
_FIRST_WITH_OWN_TARGET = (9, 0)  # from Hopper on, XLA compiles for sm_90a rather than sm_90
_EMPTY_KERNEL = ".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry empty() { ret; }\n"


@dataclass(frozen=True)
class Assembler:
    path: Path
    version: Version
    fault: str = ""

    def __str__(self) -> str:
        return f"ptxas {dotted(self.version)} at {self.path}" if self.version else f"ptxas at {self.path}"


@dataclass(frozen=True)
class Toolkit:
    """The ptxas to use, if any will do, and what it takes to make XLA use it."""

    check: Check
    assembler: Assembler | None = None
    environment: dict[str, str] = field(default_factory=dict)
    repairs: tuple[str, ...] = ()


def ptxas_candidates() -> list[Path]:
    """Every ptxas that XLA could find, in its order."""
    folders = [root / "bin" for root in _preferred_root()]
    folders += [Path(folder) for folder in os.environ.get("PATH", "").split(os.pathsep) if folder]
    folders += [root / "bin" for root in _other_roots()]
    return _existing(folder / "ptxas" for folder in folders)


def libdevice_candidates(cuda_root: str | None = None) -> list[Path]:
    """Every copy of CUDA's maths library that XLA could find, in its order. It does not look along PATH."""
    roots = [*([Path(cuda_root)] if cuda_root else _preferred_root()), *_other_roots()]
    return _existing(_libdevice_in(root) for root in roots)


def choose_toolkit(machine: Machine, failed_in_use: dict[Path, str]) -> Toolkit:
    """`failed_in_use` holds the faults of assemblers that passed their trial here and then failed under XLA."""
    passed_over: list[Assembler] = []
    candidates = ptxas_candidates()
    for path in candidates[:1] + sorted(candidates[1:], key=_rank_as_replacement):
        assembler = _examine(path, machine, failed_in_use.get(path, ""))
        if not assembler.fault:
            return _use(assembler, passed_over, candidates)
        passed_over.append(assembler)
    remedy = f"Set CUDA_ROOT to a CUDA {machine.cuda_major} toolkit, or run: {machine.upgrade_command('cuda-nvcc')}"
    detail = (
        _faults(passed_over) or "no ptxas was found in the pip packages, on PATH, in CUDA_HOME or in /usr/local/cuda"
    )
    return Toolkit(Check("ptxas", False, detail, remedy))


def check_libdevice(machine: Machine, toolkit: Toolkit) -> Check:
    if found := libdevice_candidates(toolkit.environment.get("CUDA_ROOT")):
        return Check("libdevice", True, str(found[0]))
    command = machine.upgrade_command("cuda-nvcc" if machine.cuda_major <= 12 else "nvvm")
    detail = "no nvvm/libdevice/libdevice.10.bc was found in the pip packages or a CUDA toolkit"
    return Check("libdevice", False, detail, f"Set CUDA_HOME to a CUDA toolkit, or run: {command}")


def _preferred_root() -> list[Path]:
    if "CUDA_ROOT" in os.environ:
        return [Path(os.environ["CUDA_ROOT"])]
    if roots := pip_cuda_roots():
        return roots[:1]
    return [Path(root) for root in re.findall(r"--xla_gpu_cuda_data_dir=(\S+)", os.environ.get("XLA_FLAGS", ""))[-1:]]


def _other_roots() -> Iterator[Path]:
    if home := os.environ.get("CUDA_HOME"):
        yield Path(home)
    yield from (*_SYSTEM_ROOTS, *pip_cuda_roots(), Path(sys.prefix))


def _libdevice_in(root: Path) -> Path:
    return root / "nvvm" / "libdevice" / "libdevice.10.bc"


def _rank_as_replacement(ptxas: Path) -> tuple[bool, bool]:
    """The pip packages were installed to match JAX. Next best is a whole toolkit, whose libdevice then comes along."""
    root = ptxas.resolve().parent.parent
    return root not in [pip_root.resolve() for pip_root in pip_cuda_roots()], not _existing([_libdevice_in(root)])


def _existing(paths: Iterable[Path]) -> list[Path]:
    """Each file once, under the first of its names."""
    found: dict[Path, Path] = {}
    for path in paths:
        if os.access(path, os.R_OK):
            found.setdefault(path.resolve(), path.absolute())
    return list(found.values())


def _examine(path: Path, machine: Machine, known_fault: str) -> Assembler:
    outcome = run_tool(path, "--version")
    match = re.search(r"\bV(\d+\.\d+\.\d+)\b", outcome.stdout) or re.search(r"release (\d+\.\d+)", outcome.stdout)
    if outcome.failure or not match:
        return Assembler(path, (), f"gives no version: it {outcome.complaint}")
    version = parse_version(match[1])
    return Assembler(path, version, known_fault or _version_fault(version, machine) or _trial_fault(path, machine))


def _version_fault(version: Version, machine: Machine) -> str:
    capability = machine.gpu.compute_capability
    needed = max(generation_of(capability).first_cuda, _OLDEST_FOR_XLA)
    if version < generation_of(capability).first_cuda:
        return f"does not support compute capability {dotted(capability)}, which needs {dotted(needed)} or newer"
    if version < needed:
        return f"is too old for JAX, which needs {dotted(needed)} or newer"
    if version == _REFUSED_BY_XLA:
        return "is a faulty release that XLA refuses"
    if not machine.card_runs(version[0]):
        return f"no longer supports compute capability {dotted(capability)}"
    # Where JAX's own CUDA is as new, the driver is the cause, or a forward-compatibility package makes up for it.
    if not machine.driver_runs(version[0]) and version[0] not in machine.packages.plugin_majors:
        return f"writes code that driver {machine.driver} cannot load"
    return ""


def _trial_fault(path: Path, machine: Machine) -> str:
    """A version is a claim: assemble an empty kernel for this card."""
    major, minor = capability = machine.gpu.compute_capability
    if not any(capability):
        return ""
    target = f"sm_{major}{minor}" + ("a" if capability >= _FIRST_WITH_OWN_TARGET else "")
    try:
        with tempfile.TemporaryDirectory(prefix="parafold-") as folder:
            source = Path(folder) / "empty.ptx"
            source.write_text(_EMPTY_KERNEL)
            outcome = run_tool(path, source, "-o", source.with_suffix(".cubin"), f"-arch={target}")
    except OSError:  # a full temporary folder is no fault of ptxas, and the probe will name it
        return ""
    if outcome.failure:
        return f"cannot compile for compute capability {dotted(capability)}: it {outcome.complaint}"
    return ""


def _faults(assemblers: list[Assembler]) -> str:
    return "; ".join(f"{assembler} {assembler.fault}" for assembler in assemblers)


def _use(assembler: Assembler, passed_over: list[Assembler], candidates: list[Path]) -> Toolkit:
    if not passed_over:
        unused = f"; not used: {', '.join(map(str, candidates[1:]))}" if candidates[1:] else ""
        return Toolkit(Check("ptxas", True, f"{dotted(assembler.version)} at {assembler.path}{unused}"), assembler)
    target = assembler.path.resolve()
    folder = (target if target.name == "ptxas" else assembler.path).parent
    if folder.name == "bin":
        environment = {"CUDA_ROOT": str(folder.parent)}
    else:  # no root has this one as bin/ptxas, so XLA is sent on to PATH
        environment = {"CUDA_ROOT": str(folder), "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    repair = f"{_faults(passed_over)}. Repaired for this run: using {assembler} instead"
    remedy = "To make it permanent: export " + " ".join(
        f"{name}={folder}:$PATH" if name == "PATH" else f"{name}={value}" for name, value in environment.items()
    )
    return Toolkit(Check("ptxas", True, repair, remedy), assembler, environment, (repair,))
