"""`parafold train`: trains the starter model on experimental structures."""

import importlib.util
import math
import time
from dataclasses import fields
from pathlib import Path

from absl import flags as absl_flags

from parafold.cli.common import input_paths, writable_output_dir
from parafold.errors import UsageError
from parafold.hardware.gate import DEVICES, pass_gate
from parafold.inference.environment import configure_memory
from parafold.inputs.reader import read_targets
from parafold.training.settings import Settings

USAGE = "parafold train FOLDER|ARRAYS.npz... --output_dir DIR [--FLAG ...]"


def define_flags(flags: absl_flags.FlagValues) -> None:
    def integer(name: str, description: str, least: int) -> None:
        absl_flags.DEFINE_integer(name, getattr(Settings, name), description, least, flag_values=flags)

    absl_flags.DEFINE_string(
        "output_dir", None, "Folder for starter.npz, and for the checkpoint that a rerun resumes.", flag_values=flags
    )
    absl_flags.DEFINE_list(
        "exclude", [], "Sequence files. Structures related to their sequences are left out.", flag_values=flags
    )
    integer("steps", "Steps of the whole run.", 1)
    integer("batch_size", "Examples per step.", 1)
    integer("crop", "Residues per example: those nearest to a random one.", 8)
    integer("random_seed", "Decides the first parameters and every example.", 0)
    absl_flags.DEFINE_float("learning_rate", Settings.learning_rate, "Adam's peak rate.", 0, flag_values=flags)
    absl_flags.DEFINE_float(
        "max_minutes", None, "Shorten the schedule, if need be, to end after this long.", 0, flag_values=flags
    )
    absl_flags.DEFINE_enum("device", DEVICES[0], DEVICES, "auto is the GPU if there is one.", flag_values=flags)


def run(arguments: list[str], flags: absl_flags.FlagValues) -> None:
    deadline = math.inf if flags.max_minutes is None else time.monotonic() + 60 * flags.max_minutes
    if importlib.util.find_spec("optax") is None:
        raise UsageError("Training needs optax. Install it with: pip install 'parafold[train]'")
    from parafold.training.entries import read_entries

    entries = read_entries(input_paths(arguments))
    targets = read_targets([Path(name) for name in flags.exclude], "auto") if flags.exclude else []
    folder = writable_output_dir(flags)
    hardware = pass_gate(flags.device)
    configure_memory(hardware, unified_memory=False)
    # Both calls set variables that JAX reads when it is imported.
    from parafold.training.loop import train

    settings = Settings(**{field.name: getattr(flags, field.name) for field in fields(Settings)})
    excluded = [chain for target in targets for chain in target.chains]
    train(entries, excluded, folder, settings, "bfloat16" if hardware.supports_bf16 else "float32", deadline)
