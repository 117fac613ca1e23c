"""What the gate finds: the cards, the verdict of each check, and the device that a prediction will use."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

Platform = Literal["gpu", "cpu"]
Version = tuple[int, ...]

_FIRST_WITH_BF16 = (8, 0)


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


@dataclass(frozen=True)
class Check:
    """One verdict. A check that is `ok` and still has a remedy is a warning."""

    name: str
    ok: bool
    detail: str
    remedy: str = ""

    @property
    def is_warning(self) -> bool:
        return self.ok and bool(self.remedy)

    def as_warning(self) -> "Check":
        return replace(self, ok=True)


@dataclass(frozen=True)
class Gpu:
    """A card or a MIG slice. What could not be read is zero or empty."""

    name: str
    compute_capability: tuple[int, int] = (0, 0)
    total_bytes: int = 0
    free_bytes: int = 0
    uuid: str = ""


@dataclass(frozen=True)
class Hardware:
    platform: Platform
    gpus: tuple[Gpu, ...] = ()  # the visible ones in CUDA's order; the first is the one that was tried
    versions: dict[str, str] = field(default_factory=dict)
    repairs: tuple[str, ...] = ()

    @property
    def supports_bf16(self) -> bool:
        """Whether the device computes in bfloat16 natively. A CPU counts as not doing so."""
        return bool(self.gpus) and self.gpus[0].compute_capability >= _FIRST_WITH_BF16


@dataclass(frozen=True)
class Report:
    hardware: Hardware
    checks: tuple[Check, ...]
    environment: dict[str, str]  # variables to set before JAX is imported
    cached: bool = False


def describe_failures(checks: Sequence[Check]) -> str:
    """A few lines: what is wrong, then what mends it. Empty if every check is ok."""
    failures = [check for check in checks if not check.ok]
    causes = [f"  {check.name}: {check.detail}" for check in failures]
    remedies = [f"  Remedy: {remedy}" for remedy in dict.fromkeys(check.remedy for check in failures) if remedy]
    return "\n".join(causes + remedies)
