"""Rewrites the commands and exit statuses in reference.md from the code: `python docs/make_reference.py`."""

import re
from pathlib import Path

from absl import flags as absl_flags

from parafold.cli.main import COMMANDS, command_flags, load_command
from parafold.errors import ParafoldError

PAGE = Path(__file__).with_name("reference.md")
_FIRST = ("features", "predict", "relax", "run", "workflow")  # a flag is described at the first command that has it
_GENERATED = re.compile(r"(<!-- begin (\w+): make_reference\.py writes this -->\n).*?(<!-- end -->)", re.DOTALL)


def _default(flag: absl_flags.Flag) -> str:
    if flag.default in (None, []):
        return ""
    if flag.boolean:
        return "on" if flag.default else "off"
    return f"`{','.join(flag.default) if isinstance(flag.default, list) else flag.default}`"


def _row(flag: absl_flags.Flag) -> str:
    if isinstance(flag, absl_flags.EnumFlag):
        choices, _, meaning = flag.help.partition(": ")
        meaning = ", ".join(f"`{choice}`" for choice in choices.strip("<>").split("|")) + ". " + meaning
    else:
        meaning = flag.help
    meaning = re.sub(r"(?<![\w`-])--[a-z_0-9]+", r"`\g<0>`", meaning).replace("|", r"\|")
    return f"| `--{flag.name}` | {_default(flag)} | {meaning} |"


def _names(rows: list[str]) -> str:
    return ", ".join(row.split(" ")[1] for row in rows)


def _commands() -> str:
    described: dict[str, list[str]] = {}
    blocks = []
    for command in dict.fromkeys((*_FIRST, *COMMANDS)):
        flags = command_flags(command)
        rows = [_row(flags[name]) for name in flags]
        usage = "\n".join(line.strip() for line in load_command(command).USAGE.splitlines())
        blocks += [f"### `parafold {command}`", f"{COMMANDS[command]}.", f"```text\n{usage}\n```"]
        shared = []
        for other, theirs in described.items():
            taken, left = [row for row in theirs if row in rows], [row for row in theirs if row not in rows]
            if len(taken) > len(left):
                shared.append(f"the flags listed under `{other}`" + (f" except {_names(left)}" if left else ""))
            elif taken:
                shared.append(f"{_names(taken)} as under `{other}`")
        own = [row for row in rows if not any(row in theirs for theirs in described.values())]
        described[command] = own
        blocks += [f"It takes {'; '.join(shared)}."] if shared else []
        blocks += ["\n".join(["| Flag | Default | Meaning |", "|---|---|---|", *own])] if own else []
    return "\n\n".join(blocks)


def _statuses() -> str:
    errors = sorted(ParafoldError.__subclasses__(), key=lambda error: error.exit_code)
    rows = [f"| {error.exit_code} | `{error.__name__}` | {error.__doc__} |" for error in errors]
    return "\n".join(["| Status | Exception | Cause |", "|---|---|---|", *rows])


def updated(page: str) -> str:
    parts = {"commands": _commands, "statuses": _statuses}
    return _GENERATED.sub(lambda match: f"{match[1]}\n{parts[match[2]]()}\n\n{match[3]}", page)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
