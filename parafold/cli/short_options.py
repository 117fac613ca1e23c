"""The short options of ParaFold's `run_alphafold.sh`, as flags of `parafold run`."""

import getopt
import logging
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from absl import flags as absl_flags

from parafold.cli import main as program
from parafold.errors import UsageError

log = logging.getLogger(__name__)

USAGE = "run_alphafold.sh -d DATA_DIR -o OUTPUT_DIR -p MODEL_PRESET -i FASTA[,FASTA...] [-f] [OPTION ...] [--FLAG ...]"

# One that ends in "=" takes the option's value.
OPTIONS = {
    "-d": "--data_dir=",
    "-o": "--output_dir=",
    "-p": "--model_preset=",
    "-i": "--fasta_paths=",
    "-t": "--max_template_date=",
    "-c": "--db_preset=",
    "-m": "--model_names=",
    "-R": "--num_recycles=",
    "-r": "--models_to_relax=",
    "-u": "--gpu_devices=",
    "-e": "--random_seed=",
    "-f": "--run_feature",
    "-G": "--noenable_gpu_relax",
    "-g": "--use_gpu",
    "-b": "--benchmark",
    "-P": "--use_precomputed_msas",
}
WITHOUT_EFFECT = ("-s", "-q", "-v")
DEFAULTS = {"max_template_date": "2020-12-01", "num_recycles": 3, "models_to_relax": "all"}  # beyond AlphaFold's
_LETTERS = "".join(option[1] + ":" * OPTIONS.get(option, "").endswith("=") for option in (*OPTIONS, *WITHOUT_EFFECT))


def describe() -> str:
    rows = [f"  {option}  {flag.rstrip('=')}" for option, flag in OPTIONS.items()]
    return "\n".join(["ParaFold's short options:", *rows, f"  {', '.join(WITHOUT_EFFECT)} have no effect."])


def as_flags(arguments: Sequence[str], flags: absl_flags.FlagValues) -> list[str]:
    """The command line without short options. If it had any, `flags` get ParaFold's defaults.

    Long flags come last, so that one added to an old command line overrides the option that it stands for.
    """
    short, others = _separate(arguments, flags)
    if not short:
        return others
    try:
        options, _ = getopt.getopt(short, _LETTERS)
    except getopt.GetoptError as error:
        raise UsageError(f"Short {error.msg}. See `parafold run --help`.") from error
    if not any(option == "-i" for option, _ in options):
        raise UsageError(f"{options[0][0]} is one of ParaFold's short options, which need -i. Usage: {USAGE}")
    if idle := [option for option, _ in options if option in WITHOUT_EFFECT]:
        log.warning("%s: no effect here, as in ParaFold.", ", ".join(idle))
    for name, value in DEFAULTS.items():
        setattr(flags, name, value)
    # A script's unset variable gives an empty value, which ParaFold reads as the default.
    given = [OPTIONS[option] + value for option, value in options if option in OPTIONS]
    return [flag for flag in given if not flag.endswith("=")] + others


def _separate(arguments: Sequence[str], flags: absl_flags.FlagValues) -> tuple[list[str], list[str]]:
    """Short options with their values, and the rest. A long flag may have one dash too."""
    short: list[str] = []
    others: list[str] = []
    rest = iter(arguments)
    for argument in rest:
        name, equals, _ = argument.lstrip("-").partition("=")
        if argument.startswith("-") and (name in flags or name.removeprefix("no") in flags or name == "flagfile"):
            group, takes_next = others, not equals and name in flags and not flags[name].boolean
        elif re.match("-[A-Za-z]", argument):
            valued = [index for index, letter in enumerate(argument) if f"{letter}:" in _LETTERS]
            group, takes_next = short, valued[:1] == [len(argument) - 1]
        else:
            group, takes_next = others, False
        group.append(argument)
        if takes_next and (value := next(rest, None)) is not None:
            group.append(value)
    return short, others


def main() -> NoReturn:
    """The program `run_alphafold.sh`."""
    program.main(["run", *(sys.argv[1:] or ["--help"])])
