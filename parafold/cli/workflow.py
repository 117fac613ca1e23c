"""`parafold workflow`: the Snakemake workflow, from the installed package."""

import json
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

from absl import flags as absl_flags

from parafold.cli import features, predict
from parafold.errors import UsageError

USAGE = "parafold workflow [INPUT ...] [--FLAG ...] [--cores N | --profile slurm|generic|DIR] [SNAKEMAKE OPTION ...]"
PASSES_ON_UNKNOWN_FLAGS = True

_FILES = Path(__file__).parent.parent / "workflow" / "files"
_NOT_OFFERED = ("search_only", "cached_only", "use_gpu_relax")  # the rules decide these
_PROFILES = ("slurm", "generic")


def define_flags(flags: absl_flags.FlagValues) -> None:
    """Every flag is a config key too."""
    for command in (features, predict):
        own = absl_flags.FlagValues()
        command.define_flags(own)
        for name in own:
            if name not in flags and name not in _NOT_OFFERED:
                flags[name] = own[name]
    absl_flags.DEFINE_string("cpu_partition", None, "Partition or queue for all but predictions.", flag_values=flags)
    absl_flags.DEFINE_string("gpu_partition", None, "Partition or queue for predictions.", flag_values=flags)
    absl_flags.DEFINE_string("account", None, "Account that cluster jobs are charged to.", flag_values=flags)
    absl_flags.DEFINE_string("gpu_type", None, "GPU type to ask the cluster for, such as a100.", flag_values=flags)
    absl_flags.DEFINE_string("cpu_image", None, "Apptainer image for all but predictions.", flag_values=flags)
    absl_flags.DEFINE_string("gpu_image", None, "Apptainer image for predictions.", flag_values=flags)
    absl_flags.DEFINE_float("max_memory_gb", 128, "Most memory that a job asks for.", lower_bound=1, flag_values=flags)
    absl_flags.DEFINE_float("max_hours", 24, "Most time that a job asks for.", lower_bound=0.1, flag_values=flags)
    absl_flags.DEFINE_integer("batch_size", 50, "Most targets in one GPU job.", lower_bound=1, flag_values=flags)


def run(arguments: list[str], flags: absl_flags.FlagValues) -> None:
    import snakemake.cli

    snakemake.cli.main(snakemake_arguments(arguments, flags))


def snakemake_arguments(arguments: list[str], flags: absl_flags.FlagValues) -> list[str]:
    """Snakemake's command line, in which the input and parafold's flags have become config keys."""
    import snakemake.cli

    parser = snakemake.cli.get_argument_parser()
    parsed, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown:
        raise UsageError(f"Unknown flag {unknown[0]}. See `parafold workflow --help` and `snakemake --help`.")
    options = [_with_packaged_profile(before, argument) for before, argument in pairwise(["", *arguments])]
    for path in parsed.targets:
        options.remove(path)
    config = {name: flags[name].value for name in flags if flags[name].present}
    config |= {"input": parsed.targets} if parsed.targets else {}
    # Snakemake would read the folder name 007 as a number. Quotes keep it text, and the spaces keep the quotes.
    pairs = [f"{key}= {json.dumps(value, ensure_ascii=False)} " for key, value in config.items() if value is not None]
    if not (parsed.cores or parsed.jobs or parsed.profile):
        options = ["--cores", "all", *options]
    if pairs:
        options += ["--config", *(parsed.config or ()), *pairs]
    return ["--snakefile", str(_FILES / "Snakefile"), *options]


def _with_packaged_profile(before: str, argument: str) -> str:
    prefix = "--profile=" if argument.startswith("--profile=") else ""
    name = argument.removeprefix(prefix)
    if (prefix or before == "--profile") and name in _PROFILES:
        if name == "slurm" and not find_spec("snakemake_executor_plugin_slurm"):
            raise UsageError("--profile slurm needs the slurm extra: `pip install snakemake-executor-plugin-slurm`.")
        return prefix + str(_FILES / "profiles" / name)
    return argument
