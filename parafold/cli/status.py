"""`parafold status`: which targets of an output folder are done, running, waiting and failed."""

import json
from dataclasses import asdict
from pathlib import Path

from absl import flags as absl_flags

from parafold.errors import UsageError
from parafold.workflow.status import STATES, TargetStatus, read_statuses

USAGE = "parafold status OUTPUT_DIR [--all] [--json]"
_LISTED = 20  # of each state but failed, which is always listed whole


def define_flags(flags: absl_flags.FlagValues) -> None:
    absl_flags.DEFINE_bool("all", False, f"List every target, not the first {_LISTED} of a state.", flag_values=flags)
    absl_flags.DEFINE_bool("json", False, "Print a list of objects: name, state, stage, message.", flag_values=flags)


def run(arguments: list[str], flags: absl_flags.FlagValues) -> None:
    if len(arguments) != 1:
        raise UsageError(f"Name one output folder.\nusage: {USAGE}")
    statuses = read_statuses(Path(arguments[0]))
    if flags.json:
        print(json.dumps([asdict(status) for status in statuses], indent=2))
    elif not statuses:
        raise UsageError(f"{arguments[0]} holds no targets. Name the folder that was given as output_dir.")
    else:
        print(_table(statuses, len(statuses) if flags.all else _LISTED))


def _table(statuses: list[TargetStatus], limit: int) -> str:
    by_state = {state: [status for status in statuses if status.state == state] for state in STATES}
    listed = {state: alike if state == "failed" else alike[:limit] for state, alike in by_state.items()}
    width = max(len(status.name) for alike in listed.values() for status in alike)
    lines = []
    for state, alike in listed.items():
        for status in alike:
            message = " ".join(status.message.split())
            lines.append(f"{state:<9}{status.name:<{width}}  {status.stage:<8}  {message}".rstrip())
        if more := len(by_state[state]) - len(alike):
            lines.append(f"{state:<9}... and {more} more")
    counts = ", ".join(f"{len(alike)} {state}" for state, alike in by_state.items())
    return "\n".join([*lines, "", counts])
