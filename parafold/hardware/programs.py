"""Runs a program that may be missing, crash, print anything or never end."""

import math
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from parafold.errors import UsageError

TIME_LIMIT_VARIABLE = "PARAFOLD_GATE_TIMEOUT"
_PROBE_SECONDS = 180.0  # a first import of JAX and cuDNN from a network disk can take a minute
_TOOL_SHARE = 1 / 12  # of that limit, for one call of nvidia-smi or ptxas
_LONGEST_QUOTE = 300


@dataclass(frozen=True)
class Outcome:
    stdout: str = ""
    stderr: str = ""
    failure: str = ""  # how it ended, as in "was killed by SIGABRT"; empty on success
    timed_out: bool = False

    @property
    def complaint(self) -> str:
        """How the program ended, with the start of what it said."""
        said = quote(f"{self.stderr} {self.stdout}")
        return f"{self.failure or 'printed'}: {said}" if said else self.failure or "printed nothing"


def quote(text: str) -> str:
    """A program's words on one line, short enough for a message."""
    line = "".join(filter(str.isprintable, " ".join(text.split()))).rstrip(".")
    return line if len(line) <= _LONGEST_QUOTE else line[:_LONGEST_QUOTE] + " […]"


def probe_seconds() -> float:
    chosen = os.environ.get(TIME_LIMIT_VARIABLE) or str(_PROBE_SECONDS)
    with suppress(ValueError):
        if 0 < float(chosen) < math.inf:
            return float(chosen)
    raise UsageError(f"{TIME_LIMIT_VARIABLE} must be a positive number of seconds, not {chosen!r}.")


def run_tool(*command: str | Path) -> Outcome:
    return run_program(command, probe_seconds() * _TOOL_SHARE)


def run_program(command: Sequence[str | Path], seconds: float, environment: Mapping[str, str] | None = None) -> Outcome:
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            process_group=0,
        )
    except OSError as error:
        return Outcome(failure=f"could not be started ({error.strerror})")
    try:
        stdout, stderr = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired as expired:
        _kill_group(process)
        return Outcome(_text(expired.stdout), _text(expired.stderr), f"did not finish in {seconds:g} s", timed_out=True)
    except BaseException:  # Ctrl-C does not reach another process group
        _kill_group(process)
        raise
    return Outcome(_text(stdout), _text(stderr), _describe_status(process.returncode))


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):  # a process stuck inside the driver cannot be killed
        process.communicate(timeout=1)


def _text(output: bytes | None) -> str:
    return (output or b"").decode(errors="replace")


def _describe_status(status: int) -> str:
    if status >= 0:
        return f"ended with status {status}" if status else ""
    names = {member.value: member.name for member in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}"
