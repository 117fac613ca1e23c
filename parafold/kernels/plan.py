"""Which backend runs each operation. The plan is fixed before the network is traced, and saved with its results."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

# In order of preference. Each is a module with a function per operation that it implements. All but XLA also have
# `declines(case, dtype, capability)`, which gives a reason or None, and `prepare(machine)`, which builds and loads.
BACKENDS = ("cuda", "pallas", "cudnn", "xla")
DEFAULT_WORKSPACE_BYTES = 1 << 30
# Autotuning makes compiling several times slower, and lets two runs pick different kernels and so differ in rounding.
# Rematerialisation frees nothing in these programs, and warns of a want of memory where they do fit.
COMPILER_OPTIONS: dict[str, Any] = {
    "xla_gpu_autotune_level": 0,
    "xla_gpu_enable_triton_gemm": False,
    "xla_disable_hlo_passes": "rematerialization",
}


class Case(NamedTuple):
    """An operation at one set of widths: the unit that is probed and given a backend.

    | op | widths |
    |---|---|
    | attention | head width |
    | attention_inputs, attention_output, triangle_product | width |
    | pair_bias | width, heads |
    | transition | width, hidden width |
    | outer_product_mean | MSA width, width of each factor, pair width |
    """

    op: str
    widths: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.op}[{','.join(map(str, self.widths))}]"


class Rejection(NamedTuple):
    case: Case
    backend: str
    reason: str


class Machine(NamedTuple):
    """The GPU that kernels are chosen for."""

    capability: tuple[int, int]
    cache: Path  # for built libraries and passed probes
    identity: str = ""  # the card and the versions of its software


def load_backend(name: str) -> ModuleType:
    return importlib.import_module(f"parafold.kernels.{name}")


@dataclass(frozen=True)
class Plan:
    """Hashable, so that it can be a static argument. A case that it does not list runs on XLA."""

    choices: tuple[tuple[Case, str], ...] = ()
    workspace_bytes: int = DEFAULT_WORKSPACE_BYTES

    def backend(self, case: Case) -> str:
        return dict(self.choices).get(case, "xla")

    def logit_scale(self, case: Case) -> float:
        """What an attention's query and bias must be multiplied by. Callers fold it into their weights."""
        return getattr(load_backend(self.backend(case)), "LOGIT_SCALE", 1.0) if case.op == "attention" else 1.0

    def kernel(self, op: str, *widths: int) -> Callable[..., Any]:
        """The function that runs `op` at these widths; `parafold.kernels.xla` documents its arguments."""
        function = getattr(load_backend(self.backend(Case(op, widths))), op)
        return functools.partial(function, workspace_bytes=self.workspace_bytes)
