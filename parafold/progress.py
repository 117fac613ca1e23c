"""Progress of a long step: a bar in a terminal, plain lines in a log."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

log = logging.getLogger(__name__)

BYTES = "B"
_SECONDS_BETWEEN_LINES = 30.0
_TELLING_SHARE = 0.1  # of the cost that is left; the time of a smaller first target is mostly that of starting up


def format_bytes(count: float) -> str:
    """In decimal units, as download pages give them: `5.3 GB`."""
    for power, unit in ((12, "TB"), (9, "GB"), (6, "MB"), (3, "kB")):
        if count >= 10**power:
            return f"{count / 10**power:.1f} {unit}"
    return f"{count:.0f} B"


@contextmanager
def progress(label: str, total: int | None, unit: str = BYTES, done: int = 0) -> Iterator[Callable[[int], object]]:
    """Yield a function to call with each further amount of work. `done` is what an earlier run finished."""
    if sys.stderr.isatty():
        in_bytes = unit == BYTES
        with tqdm(
            desc=label, total=total, initial=done, unit=unit if in_bytes else f" {unit}", unit_scale=in_bytes
        ) as bar:
            yield bar.update
    else:
        lines = _LogLines(label, total, unit, done)
        yield lines.advance
        lines.write()


@contextmanager
def target_progress(label: str, costs: Mapping[str, float]) -> Iterator[Callable[[str, bool], None]]:
    """Yield a function to call, from any thread, with each target that is over and whether it took any work.

    Time left follows the targets' costs, in any unit: a batch that runs shortest first is slowest at its end.
    """
    with ExitStack() as stack:
        bar = None
        if sys.stderr.isatty() and len(costs) > 1:
            layout = "{desc}: {bar} {n_fmt} of {total_fmt} targets [{elapsed}{postfix}]"
            bar = stack.enter_context(tqdm(desc=label, total=len(costs), bar_format=layout))
            stack.enter_context(logging_redirect_tqdm([logging.getLogger("parafold")]))
        yield _Targets(label, costs, bar).finish


class _Targets:
    def __init__(self, label: str, costs: Mapping[str, float], bar: tqdm | None) -> None:
        self._label, self._waiting, self._total, self._bar = label, dict(costs), len(costs), bar
        self._cost_left, self._cost_spent = sum(costs.values()), 0.0
        self._started = self._last_line = time.monotonic()
        self._has_begun = False
        self._lock = threading.Lock()

    def finish(self, name: str, took_work: bool) -> None:
        with self._lock:
            if (cost := self._waiting.pop(name, None)) is None:
                return
            self._cost_left -= cost
            now, left = time.monotonic(), ""
            if took_work and not self._has_begun and cost < _TELLING_SHARE * self._cost_left:
                self._started = now
            elif took_work:
                self._cost_spent += cost
            self._has_begun |= took_work
            if self._waiting and self._cost_spent:
                left = f"{tqdm.format_interval((now - self._started) * self._cost_left / self._cost_spent)} left"
            if self._bar is not None:
                self._bar.set_postfix_str(left, refresh=False)
                self._bar.update()
            elif self._waiting and now - self._last_line >= _SECONDS_BETWEEN_LINES:
                self._last_line = now
                done = self._total - len(self._waiting)
                log.info("%s: %d of %d targets%s", self._label, done, self._total, left and f", {left}")


class _LogLines:
    def __init__(self, label: str, total: int | None, unit: str, done: int) -> None:
        self._label, self._total, self._unit = label, total, unit
        self._done = self._done_at_start = done
        self._started = self._last_line = time.monotonic()

    def advance(self, amount: int) -> None:
        self._done += amount
        if time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self.write()

    def write(self) -> None:
        self._last_line = time.monotonic()
        line = f"{self._label}: {self._amount(self._done)}"
        if self._total:
            line += f" of {self._amount(self._total)} ({100 * self._done // self._total}%)"
            if self._done_at_start < self._done < self._total:
                seconds_each = (self._last_line - self._started) / (self._done - self._done_at_start)
                line += f", {tqdm.format_interval(seconds_each * (self._total - self._done))} left"
        log.info("%s", line)

    def _amount(self, count: int) -> str:
        return format_bytes(count) if self._unit == BYTES else f"{count:,} {self._unit}"
