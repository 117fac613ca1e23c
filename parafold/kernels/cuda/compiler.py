"""Finds nvcc, and says why a build failed."""

import os
import re
import shutil
from pathlib import Path

from parafold.hardware.packages import pip_cuda_roots

INSTALL_COMMAND = "pip install nvidia-cuda-nvcc nvidia-cuda-runtime nvidia-cuda-cccl"
_SYSTEM_ROOTS = ("/usr/local/cuda", "/opt/cuda")
_CAUSES = (
    (r"[Uu]nsupported (gpu architecture|\.version|\.target)|not defined for option|does not support CC",
     "unsupported architecture: this compiler is too old or too new for the GPU"),
    (r"\.(h|hpp|cuh)\b.*No such file|cannot open source file|fatal error: .*No such file",
     "a header is missing: reinstall parafold, jaxlib or the CUDA toolkit, whichever it belongs to"),
    (r"(gcc|g\+\+|cc1plus)\b.*(No such file|not found)|Failed to preprocess host compiler|unsupported GNU version",
     "no usable host compiler: nvcc needs a g++ that it supports on PATH"),
    (r"No space left on device|Disk quota", "the disk is full"),
)  # fmt: skip


def find_compilers() -> list[Path]:
    """Those to try, in order. `$PARAFOLD_NVCC` stands alone."""
    if chosen := os.environ.get("PARAFOLD_NVCC"):
        return [Path(shutil.which(chosen) or chosen)]

    def in_roots(*roots: str | Path | None) -> list[Path]:
        return [Path(root) / "bin" / "nvcc" for root in roots if root]

    candidates = [
        *in_roots(os.environ.get("CUDA_ROOT"), *pip_cuda_roots()),
        *(Path(found) for found in [shutil.which("nvcc")] if found),
        *in_roots(os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), *_SYSTEM_ROOTS),
    ]
    return list(dict.fromkeys(path.resolve() for path in candidates if os.access(path, os.X_OK)))


def explain_failure(compiler: Path, output: str, status: int) -> str:
    """The cause, and the compiler's first error, on one line."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"error|fatal|No such file|not found", line, re.IGNORECASE)]
    first = next(iter(errors or lines), f"it ended with status {status} and no message")
    first = re.sub(r"^\S*/(?=[^/\s]+[:(])", "", first)  # the source's folder says nothing
    cause = next((cause for pattern, cause in _CAUSES if re.search(pattern, output)), "the compiler failed")
    return f"{cause}. {compiler} said: {first}"
