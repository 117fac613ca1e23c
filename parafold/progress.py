"""Progress of a long step: a bar in a terminal, plain lines in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

log = logging.getLogger(__name__)

BYTES = "B"
_SECONDS_BETWEEN_LINES = 30.0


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
