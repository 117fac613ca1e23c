"""The `parafold` program: picks the subcommand, parses its flags, and turns errors into messages and exit codes."""

import importlib
import logging
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

from absl import flags as absl_flags

import parafold
from parafold.errors import ParafoldError, UsageError

# Each is the module of that name in this package, imported only when it is asked for.
COMMANDS = {
    "run": "Search and predict: sequences in, ranked structures out",
    "features": "The CPU stage: search databases and write features.npz",
    "predict": "The GPU stage: run the network and write ranked structures",
    "relax": "Relax predicted structures with a restrained Amber minimisation",
    "score": "Score the interfaces of a predicted complex: ipSAE, pDockQ, LIS and more",
    "report": "Write summary.csv and report.html for an output folder",
    "workflow": "Run the Snakemake workflow, on this machine or on a cluster",
    "check": "Show the targets as they are read, with length and GPU memory",
    "status": "Show which targets of an output folder are done, running, waiting and failed",
    "download": "Fetch the official weights or databases",
    "doctor": "Check the GPU, its toolchain and the rest of the installation",
    "validate": "Predict proteins of known structure, and check the weights against them",
    "train": "Train the starter model on experimental structures",
    "build-kernels": "Compile the CUDA kernels ahead of time",
}
_HELP_FLAGS = {"-h", "--help", "--helpfull", "--helpshort"}
_INTERRUPTED = 130


def load_command(name: str) -> ModuleType:
    if name not in COMMANDS:
        raise UsageError(f"Unknown command {name!r}. The commands are: {', '.join(COMMANDS)}.")
    return importlib.import_module(f"parafold.cli.{name.replace('-', '_')}")


def command_flags(name: str) -> absl_flags.FlagValues:
    """A fresh, unparsed set of the command's flags."""
    flags = absl_flags.FlagValues()
    flags.set_gnu_getopt(True)
    load_command(name).define_flags(flags)
    return flags


def _overview() -> str:
    rows = [f"  {name:<15}{summary}" for name, summary in COMMANDS.items()]
    closing = "`parafold COMMAND --help` lists a command's flags."
    return "\n".join(["usage: parafold COMMAND [ARGUMENT ...] [--FLAG ...]", "", *rows, "", closing])


def _command_help(name: str) -> str:
    flags = command_flags(name)
    lines = [f"usage: {load_command(name).USAGE}", "", COMMANDS[name] + ".", ""]
    for flag in (flags[flag_name] for flag_name in flags):
        default = f" Default: {flag.default_as_str}." if flag.default not in (None, []) else ""
        lines += [f"  --{flag.name}", absl_flags.text_wrap(flag.help + default, 100, " " * 6)]
    return "\n".join([*lines, "", getattr(load_command(name), "EPILOGUE", "")]).rstrip()


def _dispatch(argv: Sequence[str]) -> None:
    if not argv:
        raise UsageError("No command was given.\n" + _overview())
    name, *rest = argv
    if name in _HELP_FLAGS or name == "help":
        print(_overview())
    elif name == "--version":
        print(f"parafold {parafold.__version__}")
    elif _HELP_FLAGS.intersection(rest):
        print(_command_help(name))
    else:
        command, flags = load_command(name), command_flags(name)
        passes_on = getattr(command, "PASSES_ON_UNKNOWN_FLAGS", False)
        if hasattr(command, "rewrite_arguments"):
            rest = command.rewrite_arguments(rest, flags)
        try:
            arguments = flags([name, *rest], known_only=passes_on)[1:]
        except absl_flags.Error as error:
            raise UsageError(f"{str(error).rstrip(' .?')}. See `parafold {name} --help`.") from error
        command.run(arguments, flags)


def run_command(argv: Sequence[str]) -> int:
    """Run one command line, without the program's name, and return its exit status."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    logger = logging.getLogger("parafold")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        _dispatch(argv)
    except ParafoldError as error:
        print(f"parafold: error: {error}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        print("parafold: interrupted. Run the same command again to go on.", file=sys.stderr)
        return _INTERRUPTED
    finally:
        logger.removeHandler(handler)
    return 0


def main(argv: Sequence[str] | None = None) -> NoReturn:
    # Libraries may configure the root logger, which would print every line a second time.
    logging.getLogger("parafold").propagate = False
    try:
        status = run_command(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    if status == _INTERRUPTED:  # threads may be deep in a compiler or a search, and every write is atomic
        os._exit(status)
    sys.exit(status)
