"""Compiles the CUDA sources into one library per architecture."""

import logging
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock
import jax
import jaxlib

from parafold.errors import KernelError, UsageError
from parafold.kernels.cuda.compiler import INSTALL_COMMAND, explain_failure, find_compilers
from parafold.kernels.digest import source_digest, text_digest

log = logging.getLogger(__name__)

SOURCES = Path(__file__).parent / "sources"
TIME_LIMIT_SECONDS = 900  # for each run of the compiler
_OLDEST = 80


def architecture_for(capability: tuple[int, int]) -> str:
    """Code for 8.0 runs on every 8.x. Hopper's own instructions need the target 90a."""
    return {8: "80", 9: "90a"}.get(capability[0], f"{capability[0]}{capability[1]}")


def parse_architecture(text: str) -> str:
    """What is built for a GPU that the user calls 90a, sm_90 or 8.6."""
    digits = text.strip().lower().removeprefix("sm_").removesuffix("a").replace(".", "")
    if not (digits.isascii() and digits.isdigit()) or int(digits) < _OLDEST:
        raise UsageError(f"Unsupported architecture {text!r}: the CUDA kernels need {_OLDEST} (Ampere) or later.")
    return architecture_for(divmod(int(digits), 10))


def library_name(architecture: str) -> str:
    """It changes with the sources and with jaxlib, whose headers are compiled in."""
    return f"parafold_sm{architecture}_{text_digest(source_digest(SOURCES), jaxlib.__version__)[:16]}.so"


def build_library(architecture: str, folder: Path) -> Path:
    """The library in `folder`, built unless it is there. Of jobs that ask at once, one builds and the rest wait."""
    library = folder / library_name(architecture)
    if library.is_file():
        return library
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{library}.lock"):
            if not library.is_file():
                _build_with_any_compiler(architecture, library)
    except OSError as error:
        raise KernelError(f"cannot build in {folder}: {error.strerror or error}") from error
    return library


def _build_with_any_compiler(architecture: str, library: Path) -> None:
    failures = []
    for compiler in find_compilers():
        log.info(
            "Compiling the CUDA kernels for sm_%s with %s, once. This takes about a minute.", architecture, compiler
        )
        try:
            return _build(compiler, architecture, library)
        except KernelError as error:
            log.info("The build failed: %s", error)
            failures.append(error)
    raise failures[0] if failures else KernelError(f"no compiler: nvcc was not found. `{INSTALL_COMMAND}` supplies it")


def _build(compiler: Path, architecture: str, library: Path) -> None:
    options = [
        "-std=c++17",
        "-O3",
        f"-gencode=arch=compute_{architecture},code=sm_{architecture}",
        f"-DPARAFOLD_ARCH={architecture.removesuffix('a')}",
        "-Xcompiler=-fPIC",
        f"-I{jax.ffi.include_dir()}",
    ]
    sources = sorted(SOURCES.glob("*.cu"), key=lambda source: -source.stat().st_size)
    with tempfile.TemporaryDirectory(dir=library.parent, prefix=".build") as scratch:
        objects = [str(Path(scratch) / f"{source.stem}.o") for source in sources]
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            commands = [
                [*options, "-c", str(source), "-o", name] for source, name in zip(sources, objects, strict=True)
            ]
            list(pool.map(lambda arguments: _run(compiler, arguments), commands))
        linked = Path(scratch) / library.name
        # The runtime is linked in, so the library needs only a driver. pip's toolkit keeps it in lib, not lib64.
        runtime = ["-cudart=static", f"-L{compiler.parent.parent / 'lib'}"]
        _run(
            compiler,
            [*options, "-shared", *runtime, "-Xlinker=--no-undefined", "-Xlinker=-s", *objects, "-o", str(linked)],
        )
        if not linked.is_file():
            raise KernelError(f"the compiler failed. {compiler} wrote no library")
        linked.replace(library)


def _run(compiler: Path, arguments: list[str]) -> None:
    try:
        result = subprocess.run(
            [str(compiler), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            env=os.environ | {"LC_ALL": "C"},
            timeout=TIME_LIMIT_SECONDS,
        )
    except OSError as error:
        raise KernelError(f"no compiler: {compiler} cannot be run ({error.strerror})") from error
    except subprocess.TimeoutExpired as error:
        raise KernelError(f"the compiler failed. {compiler} hung for {TIME_LIMIT_SECONDS} s") from error
    if result.returncode:
        raise KernelError(explain_failure(compiler, result.stdout, result.returncode))
