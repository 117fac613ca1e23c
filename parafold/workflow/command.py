"""Runs one `parafold` command for a job, keeps its output, and tells how it ended for each target."""

import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from parafold.errors import BatchError, InputError, PredictionError
from parafold.workflow.images import python_command

_ERROR_PREFIX = "parafold: error: "
_TABLE_ROW = re.compile(r"  (\S.*?)  +[a-z]+  +(.*)")


@dataclass(frozen=True)
class Outcome:
    failures: dict[str, str]  # why, by the name of each target that has no result
    unclear: bool = False  # which targets are to blame is unknown, as after a signal or an exception
    may_pass: bool = False  # another node or more memory could help


def run_parafold(
    arguments: list[str],
    names: list[str],
    log_path: Path,
    environment: Mapping[str, str],
    image: str = "",
    reads: Iterable[str] = (),
) -> Outcome:
    """Output goes to this process's standard error and to the log, unless the log's disk is full."""
    gpu = arguments[0] == "predict" and "--device=cpu" not in arguments
    command = python_command("parafold", arguments, image, gpu, reads)
    _append(log_path, f"$ {shlex.join(command if image else ['parafold', *arguments])}\n")
    ending: list[str] = []  # the error message, or else the last line
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**os.environ, **environment},
        encoding="utf-8",
        errors="replace",
    ) as process:
        assert process.stdout
        for line in process.stdout:
            with suppress(OSError):
                print(line, end="", file=sys.stderr, flush=True)
            _append(log_path, line)
            if line.startswith(_ERROR_PREFIX) or not (ending and ending[0].startswith(_ERROR_PREFIX)):
                ending.clear()
            ending.append(line.rstrip())
    return read_outcome(process.returncode, ending, names, log_path)


def read_outcome(status: int, ending: list[str], names: list[str], log_path: Path) -> Outcome:
    """Reads the failures from the command's last words, since a full disk leaves no failure.json."""
    if status == 0:
        return Outcome({})
    if status < 0:
        advice = ", most often for want of memory" if -status == signal.SIGKILL else ""
        message = f"Ended by signal {-status} ({signal.strsignal(-status)}){advice}. See {log_path}."
        return Outcome(dict.fromkeys(names, message), unclear=True, may_pass=True)
    if not ending or not ending[0].startswith(_ERROR_PREFIX):
        message = f"Ended with status {status}: {' '.join(ending)} See {log_path}."
        return Outcome(dict.fromkeys(names, message), unclear=True, may_pass=True)
    first, *rest = ending[0].removeprefix(_ERROR_PREFIX), *ending[1:]
    if status == BatchError.exit_code:
        failures = {row[1]: row[2] for line in rest if (row := _TABLE_ROW.fullmatch(line)) and row[1] in names}
        if re.search(rf"\b{len(failures)} of \d+ targets failed", first):
            return Outcome(failures)
    failures = dict.fromkeys(names, " ".join(" ".join([first, *rest]).split()))
    is_final = status in (InputError.exit_code, PredictionError.exit_code, BatchError.exit_code)
    return Outcome(failures, unclear=status == BatchError.exit_code, may_pass=not is_final)


def _append(log_path: Path, text: str) -> None:
    with suppress(OSError):
        log_path.parent.mkdir(parents=True, exist_ok=True)
        with log_path.open("a", encoding="utf-8") as log:
            log.write(text)
