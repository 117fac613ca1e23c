"""Runs a backend's probes in a child process, so that a kernel that aborts or hangs costs only its own rung."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from parafold.kernels.plan import Case, Machine, load_backend
from parafold.kernels.probe import probe

TIME_LIMIT_SECONDS = 300
_VERDICT = "verdict "  # marks the child's own lines among whatever its libraries print
_MAX_REASON = 500  # characters


def first_line(error: BaseException | str) -> str:
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[0][:_MAX_REASON]


def probe_in_child(backend: str, cases: Sequence[Case], dtype: str, machine: Machine) -> dict[Case, str | None]:
    """Why each case failed, or None where it passed."""
    request = {"backend": backend, "cases": cases, "dtype": dtype, "capability": machine.capability}
    package_parent = str(Path(__file__).parents[2])
    settings = {
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), package_parent])),
    }
    command = [sys.executable, "-P", "-m", __name__, json.dumps(request | {"cache": str(machine.cache)})]
    output, ending = run_child(command, os.environ | settings)
    lines = [json.loads(line.removeprefix(_VERDICT)) for line in output.splitlines() if line.startswith(_VERDICT)]
    return dict.fromkeys(cases, ending) | {cases[index]: reason for index, reason in lines}


def run_child(command: list[str], environment: dict[str, str]) -> tuple[str, str]:
    """The child's output, and the reason to give for any case that it left without a verdict."""
    try:
        child = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIME_LIMIT_SECONDS
        )
    except subprocess.TimeoutExpired as expired:
        return (expired.stdout or b"").decode(errors="replace"), f"its probe hung for {TIME_LIMIT_SECONDS} s"
    how = f"was killed by signal {-child.returncode}" if child.returncode < 0 else f"ended with {child.returncode}"
    last_words = "".join(child.stderr.decode(errors="replace").strip().splitlines()[-1:])[:_MAX_REASON]
    return child.stdout.decode(errors="replace"), f"its probe {how}: {last_words}"


def _serve(request: dict) -> None:
    backend, dtype = request["backend"], request["dtype"]
    load_backend(backend).prepare(Machine(tuple(request["capability"]), Path(request["cache"])))

    def judge(index: int, op: str, widths: list[int]) -> None:
        reason = None
        try:
            probe(Case(op, tuple(widths)), backend, dtype)
        except Exception as error:  # compilers and drivers raise types of their own
            reason = first_line(error)
        os.write(sys.stdout.fileno(), f"\n{_VERDICT}{json.dumps([index, reason])}\n".encode())

    with ThreadPoolExecutor(max_workers=8) as pool:  # nearly all the time goes to compiling
        for index, (op, widths) in enumerate(request["cases"]):
            pool.submit(judge, index, op, widths)


if __name__ == "__main__":
    _serve(json.loads(sys.argv[1]))
