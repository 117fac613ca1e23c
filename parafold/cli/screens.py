"""The flags that turn a command's input sequences into a screen."""

from pathlib import Path

from absl import flags as absl_flags

from parafold.cli.common import input_paths
from parafold.errors import UsageError
from parafold.inputs import read_screen, read_targets
from parafold.inputs.screens import MODES
from parafold.protein.target import Target

SCREEN_FLAGS = ("protein_lists", "mode")


def define_screen_flags(flags: absl_flags.FlagValues) -> None:
    absl_flags.DEFINE_list(
        "protein_lists",
        [],
        "For a screen: FASTA files, or lists with lines such as A, A:2, A:1-100 or A+B that name input sequences.",
        flag_values=flags,
    )
    absl_flags.DEFINE_enum(
        "mode",
        None,
        MODES,
        "How a screen combines lines. pulldown, the default with --protein_lists: one from each list. all_vs_all: "
        "every pair, of the input when there is no list. custom and homo-oligomer: each line alone.",
        flag_values=flags,
    )


def is_screen(flags: absl_flags.FlagValues) -> bool:
    return bool(flags.protein_lists or flags.mode)


def targets_from(arguments: list[str], flags: absl_flags.FlagValues) -> list[Target]:
    """The targets that a command line means: those of its input, or the complexes of its screen."""
    if not is_screen(flags):
        return read_targets(input_paths(arguments), flags.model_preset)
    if not flags.protein_lists and flags.mode != "all_vs_all":
        raise UsageError(f"--mode {flags.mode} needs --protein_lists.")
    paths = [Path(argument) for argument in arguments] if flags.protein_lists else input_paths(arguments)
    lists = [Path(name) for name in flags.protein_lists]
    return read_screen(paths, lists, flags.mode or "pulldown", flags.model_preset)
