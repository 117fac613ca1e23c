"""`parafold download`: the official weights, or the sequence and template databases."""

from pathlib import Path

from absl import flags as absl_flags

from parafold.artifacts.files import cache_root
from parafold.cli import download_databases
from parafold.errors import UsageError
from parafold.weights.download import LICENCE_NOTICE, OFFICIAL_WEIGHTS_URL, ensure_official_weights, holds_other_weights

USAGE = """parafold download weights [--weights_url URL] [--data_dir DIR]
       parafold download databases --data_dir DIR [--db_preset reduced_dbs|full_dbs] [--FLAG ...]"""

_WEIGHTS_FLAGS = ("weights_url", "data_dir")


def define_weights_url_flag(flags: absl_flags.FlagValues) -> None:
    absl_flags.DEFINE_string(
        "weights_url",
        OFFICIAL_WEIGHTS_URL,
        "Where to fetch the tar archive of weights when the cache has none: an http, https or file address.",
        flag_values=flags,
    )


def weights_cache() -> Path:
    return cache_root() / "weights"


def cached_weights(flags: absl_flags.FlagValues) -> Path:
    """The cache folder that holds `params/`, filled from `--weights_url` if it is empty."""
    return ensure_official_weights(flags.weights_url, weights_cache())


def define_flags(flags: absl_flags.FlagValues) -> None:
    define_weights_url_flag(flags)
    absl_flags.DEFINE_string(
        "data_dir", None, "Folder to download to. Weights go to the cache without it.", flag_values=flags
    )
    download_databases.define_flags(flags)


def run(arguments: list[str], flags: absl_flags.FlagValues) -> None:
    given = [name for name in flags if flags[name].present]
    if arguments == ["weights"]:
        if foreign := [name for name in given if name not in _WEIGHTS_FLAGS]:
            raise UsageError(f"--{foreign[0]} belongs to `parafold download databases`.")
        _download_weights(flags)
    elif arguments == ["databases"]:
        if "weights_url" in given:
            raise UsageError("--weights_url belongs to `parafold download weights`.")
        download_databases.run(flags)
    else:
        raise UsageError(f"Say what to download: weights or databases.\nusage: {USAGE}")


def _download_weights(flags: absl_flags.FlagValues) -> None:
    folder = Path(flags.data_dir) if flags.data_dir else weights_cache()
    if flags.data_dir and holds_other_weights(folder):
        raise UsageError(
            f"{folder / 'params'} already holds weights. Use them with --weights, or choose another --data_dir."
        )
    ensure_official_weights(flags.weights_url, folder)
    use = f"Use them with --weights {folder}." if flags.data_dir else "`parafold predict` finds them there."
    print(f"The weights are in {folder / 'params'}. {use}\n{LICENCE_NOTICE}")
