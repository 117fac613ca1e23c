"""Finds and runs the outside search programs, and says why one failed."""

import logging
import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from parafold.errors import SearchError
from parafold.search.engine import Resources
from parafold.search.settings import Settings

log = logging.getLogger(__name__)

PACKAGES = {"hhblits": "hhsuite", "hhsearch": "hhsuite", "mmseqs": "mmseqs2"}

_SECONDS_BETWEEN_LINES = 60.0
_NEARLY_FULL_BYTES = 50 * 2**20
_SIGNAL_CAUSES = {
    signal.SIGKILL: "That usually means that the job ran out of memory: ask for more.",
    signal.SIGILL: "The program was built for a newer processor than this one.",
}


def find_program(name: str, settings: Settings) -> str | None:
    """The program that its flag names, which must exist, or else the one on the PATH."""
    chosen = settings.binary_paths.get(name)
    found = shutil.which(chosen or name)
    if chosen and not found:
        raise SearchError(f"--{name}_binary_path {chosen} is not an executable program.")
    return found and str(Path(found).absolute())


def require_program(name: str, settings: Settings, purpose: str) -> str:
    if found := find_program(name, settings):
        return found
    raise SearchError(
        f"{purpose} needs the program {name}, which is not on the PATH. "
        f"Install the {PACKAGES[name]} package, or give --{name}_binary_path."
    )


def run_program(command: Sequence[str | int | Path], folder: Path, resources: Resources) -> None:
    """Run in a scratch folder, with no standard input. The output is kept only if the program fails."""
    words = list(map(str, command))
    name = Path(words[0]).name
    with tempfile.TemporaryFile(dir=folder) as output:
        try:
            process = subprocess.Popen(words, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        except OSError as error:
            raise SearchError(f"Cannot start {words[0]}: {error.strerror}.") from error
        try:
            _wait(process, name, resources)
        finally:
            process.kill()
            process.wait()
        if process.returncode:
            raise SearchError(_describe_failure(name, words, process.returncode, output, folder))


def _wait(process: subprocess.Popen[bytes], name: str, resources: Resources) -> None:
    started = last_line = time.monotonic()
    while process.returncode is None:
        resources.pause(0)
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.5)
        if time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            log.info("%s has been running for %.0f min.", name, (last_line - started) / 60)


def _describe_failure(name: str, words: list[str], status: int, output: IO[bytes], folder: Path) -> str:
    output.seek(0)
    text = output.read()
    if status < 0:
        parts = [f"{name} was killed by signal {-status} ({signal.strsignal(-status)})."]
        parts += [cause for number, cause in _SIGNAL_CAUSES.items() if number == -status]
    else:
        parts = [f"{name} ended with status {status}."]
    if shutil.disk_usage(folder).free < _NEARLY_FULL_BYTES:
        parts.append(f"The disk of {folder.parent} is full: choose another with --scratch_dir.")
    last_lines = [line.strip() for line in text[-600:].decode(errors="replace").splitlines() if line.strip()][-3:]
    parts.append(f"It said: {' / '.join(last_lines)}" if last_lines else "It printed nothing.")
    parts.append(f"Command: {shlex.join(words)}")
    with suppress(OSError):
        descriptor, log_path = tempfile.mkstemp(".log", f"parafold-{name}-", folder.parent)
        with os.fdopen(descriptor, "wb") as kept:
            kept.write(text)
        parts.append(f"Log: {log_path}")
    return " ".join(parts)
