"""`parafold download databases`."""

from pathlib import Path

from absl import flags as absl_flags

from parafold.errors import UsageError
from parafold.search.download import DATABASES, PRESETS, download_databases


def define_flags(flags: absl_flags.FlagValues) -> None:
    """All but --data_dir, which the weights share."""
    absl_flags.DEFINE_enum("db_preset", "reduced_dbs", list(PRESETS), "Which databases to fetch.", flag_values=flags)
    absl_flags.DEFINE_list(
        "databases", [], f"Fetch only these, whatever the preset: {', '.join(DATABASES)}.", flag_values=flags
    )
    absl_flags.DEFINE_string(
        "databases_url", None, "A mirror that serves every database file from one folder.", flag_values=flags
    )


def run(flags: absl_flags.FlagValues) -> None:
    if not flags.data_dir:
        raise UsageError("--data_dir is required: the databases take hundreds of gigabytes, so choose their disk.")
    if unknown := [name for name in flags.databases if name not in DATABASES]:
        raise UsageError(f"--databases: {unknown[0]!r} is not among {', '.join(DATABASES)}.")
    download_databases(flags.databases or PRESETS[flags.db_preset], Path(flags.data_dir), flags.databases_url)
    print(f"The databases are in {flags.data_dir}. Use them with --data_dir {flags.data_dir}.")
