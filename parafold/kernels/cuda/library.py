"""Loads the built library and calls its kernels."""

import ctypes
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
from jaxtyping import Array

from parafold.errors import KernelError
from parafold.kernels.cuda.build import architecture_for, build_library, library_name
from parafold.kernels.plan import Machine

_TARGET = "parafold_kernel"  # the handler in binding.cu


def prebuilt_folder() -> Path | None:
    """Where `parafold build-kernels` has put libraries ahead of time, as in a container."""
    folder = os.environ.get("PARAFOLD_KERNELS")
    return Path(folder) if folder else None


def prepare(machine: Machine) -> None:
    architecture = architecture_for(machine.capability)
    if (folder := prebuilt_folder()) and (library := folder / library_name(architecture)).is_file():
        _register(library)
    else:
        _register(build_library(architecture, machine.cache))


@functools.cache
def _register(path: Path) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(path))
        handler = getattr(library, _TARGET)
    except (OSError, AttributeError) as error:
        raise KernelError(f"cannot load the library, so delete it to have it built again: {error}") from error
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(handler), platform="CUDA")
    return library


def call(
    kernel: str,
    inputs: Sequence[Array],
    outputs: Sequence[jax.ShapeDtypeStruct],
    *,
    transposed: bool = False,
    overwrites: int | None = None,
    batches: bool = False,
) -> Any:
    """`overwrites` is the input that the first output replaces. A kernel that `batches` takes the axes of vmap."""
    function = jax.ffi.ffi_call(
        _TARGET,
        outputs,
        vmap_method="broadcast_all" if batches else "sequential",
        input_output_aliases={} if overwrites is None else {overwrites: 0},
    )
    return function(*inputs, kernel=kernel, transposed=transposed)
