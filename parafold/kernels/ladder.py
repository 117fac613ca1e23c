"""Chooses each operation's backend: the first on the ladder that loads, compiles, runs and agrees with XLA."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from parafold.errors import KernelError
from parafold.kernels.digest import source_digest, text_digest
from parafold.kernels.plan import BACKENDS, Case, Machine, Plan, Rejection, load_backend
from parafold.kernels.probe_process import first_line, probe_in_child

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    plan: Plan
    rejections: tuple[Rejection, ...] = ()

    @property
    def backends(self) -> list[str]:
        """Those in use, best first."""
        return [backend for backend in BACKENDS if backend in dict(self.plan.choices).values()]

    def describe(self) -> dict[str, Any]:
        return {
            "backends": {str(case): backend for case, backend in self.plan.choices},
            "rejected": [{"op": str(r.case), "backend": r.backend, "reason": r.reason} for r in self.rejections],
        }

    def on_xla(self, reason: str) -> "Selection":
        left = tuple(Rejection(case, backend, reason) for case, backend in self.plan.choices if backend != "xla")
        plan = replace(self.plan, choices=tuple((case, "xla") for case, _ in self.plan.choices))
        return Selection(plan, self.rejections + left)


def select(cases: Sequence[Case], dtype: str, requested: str, machine: Machine | None) -> Selection:
    """Walk down the ladder from the top, or from the backend that `requested` names. `machine` is None on a CPU.

    A named backend raises `KernelError` if it fails a probe or has nothing to run. Operations that it does not
    implement go to the rungs below it.
    """
    if machine is None:
        if requested not in ("auto", "xla"):
            raise KernelError(f"--kernels {requested} needs a GPU, and this run is on the CPU. Use auto or xla.")
        return Selection(Plan(tuple((case, "xla") for case in cases)))
    rungs = BACKENDS if requested == "auto" else BACKENDS[BACKENDS.index(requested) :]
    selection = _walk(cases, dtype, rungs, machine, strict=requested)
    if requested != "auto" and requested not in selection.backends:
        raise KernelError(f"--kernels {requested} cannot run here: {selection.rejections[0].reason}. Use auto.")
    return selection


def step_down(selection: Selection, reason: str, dtype: str, machine: Machine) -> Selection:
    """Give up the best backend in use, which passed its probes and then failed in the whole network."""
    failed = selection.backends[0]
    cases = [case for case, backend in selection.plan.choices if backend == failed]
    lower = _walk(cases, dtype, BACKENDS[BACKENDS.index(failed) + 1 :], machine, strict=None)
    choices = dict(selection.plan.choices) | dict(lower.plan.choices)
    rejections = selection.rejections + tuple(Rejection(case, failed, reason) for case in cases) + lower.rejections
    return Selection(replace(selection.plan, choices=tuple(choices.items())), rejections)


def _walk(cases: Sequence[Case], dtype: str, rungs: Sequence[str], machine: Machine, strict: str | None) -> Selection:
    chosen: dict[Case, str] = {}
    rejections: list[Rejection] = []
    for backend in rungs[:-1]:  # the last is XLA, which is the definition and needs no probe
        module = load_backend(backend)
        offered = [case for case in cases if case not in chosen and hasattr(module, case.op)]
        declined = {case: why for case in offered if (why := module.declines(case, dtype, machine.capability))}
        verdicts = _verdicts(backend, [case for case in offered if case not in declined], dtype, machine)
        failed = {case: reason for case, reason in verdicts.items() if reason}
        for reason in dict.fromkeys(failed.values()):
            names = ", ".join(dict.fromkeys(case.op for case in failed if failed[case] == reason))
            if backend == strict:
                raise KernelError(f"--kernels {backend} failed for {names}: {reason}. --kernels auto would step down.")
            log.warning("The %s kernels are not used for %s: %s. Stepping down.", backend, names, reason)
        chosen |= {case: backend for case in verdicts if case not in failed}
        rejections += [Rejection(case, backend, reason) for case, reason in (declined | failed).items()]
    return Selection(Plan(tuple((case, chosen.get(case, "xla")) for case in cases)), tuple(rejections))


def _verdicts(backend: str, cases: list[Case], dtype: str, machine: Machine) -> dict[Case, str | None]:
    """Why each case fails, or None. A pass is remembered for this hardware, these versions and these sources."""
    if not cases:
        return {}
    try:
        load_backend(backend).prepare(machine)
    except Exception as error:  # a backend that cannot even load, for whatever reason, is only a missing rung
        return dict.fromkeys(cases, first_line(error).rstrip("."))
    setting = (source_digest(Path(__file__).parent), machine.capability, machine.identity, backend, dtype)
    passes = {case: machine.cache / "probes" / text_digest(*setting, case) for case in cases}
    verdicts: dict[Case, str | None] = dict.fromkeys(cases)
    if unknown := [case for case in cases if not passes[case].exists()]:
        log.info("Probing the %s kernels, once for this kind of machine.", backend)
        verdicts |= probe_in_child(backend, unknown, dtype, machine)
    for case in unknown:
        if verdicts[case] is None:
            with suppress(OSError):  # without a writable cache, the next run probes again
                passes[case].parent.mkdir(parents=True, exist_ok=True)
                passes[case].touch()
    return verdicts
