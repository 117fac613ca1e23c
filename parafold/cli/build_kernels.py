"""`parafold build-kernels`: compiles the CUDA kernels ahead of time, for containers and mixed clusters."""

from pathlib import Path

from absl import flags as absl_flags

from parafold.artifacts.files import cache_root
from parafold.errors import KernelError, UsageError

USAGE = "parafold build-kernels [--arch 80,90a] [--output_dir DIR]"


def define_flags(flags: absl_flags.FlagValues) -> None:
    absl_flags.DEFINE_list(
        "arch", ["80", "90a"], "Architectures, one library each. 80 serves every Ampere and Ada GPU.", flag_values=flags
    )
    absl_flags.DEFINE_string(
        "output_dir",
        None,
        "Folder for the libraries, which runs find through PARAFOLD_KERNELS. Without it, that folder or the cache.",
        flag_values=flags,
    )


def run(arguments: list[str], flags: absl_flags.FlagValues) -> None:
    from parafold.kernels.cuda.build import build_library, parse_architecture
    from parafold.kernels.cuda.library import prebuilt_folder

    if arguments or not flags.arch:
        raise UsageError(f"usage: {USAGE}")
    folder = Path(flags.output_dir) if flags.output_dir else prebuilt_folder() or cache_root() / "kernels"
    for architecture in dict.fromkeys(map(parse_architecture, flags.arch)):
        try:
            library = build_library(architecture, folder)
        except KernelError as error:
            raise KernelError(f"The kernels for sm_{architecture} were not built: {error}") from error
        print(f"sm_{architecture}\t{library.stat().st_size / 1e6:.1f} MB\t{library}", flush=True)
