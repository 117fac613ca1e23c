"""`parafold relax`: restrained minimisation of finished predictions. It needs no GPU, weights or JAX."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from absl import flags as absl_flags

from parafold.artifacts.ranking import ranked_folders
from parafold.cli.common import input_paths, writable_output_dir
from parafold.errors import ArtifactError, BatchError, PredictionError, UsageError
from parafold.progress import target_progress
from parafold.protein.structure_files import read_model
from parafold.protein.text_files import uncompressed_name
from parafold.relax.process import Settings, require_openmm
from parafold.relax.targets import relax_file, relax_target

log = logging.getLogger(__name__)

USAGE = "parafold relax OUTPUT_DIR|TARGET_DIR|STRUCTURE... [--models_to_relax best|all] [--FLAG ...]"


def define_stage_flags(flags: absl_flags.FlagValues, default: str = "none") -> None:
    choices = ["best", "all", "none"]
    absl_flags.DEFINE_enum("models_to_relax", default, choices, "Which predictions to relax.", flag_values=flags)
    for name, limit, description in (
        ("relax_max_iterations", 2000, "Most steps of the minimiser in each of up to three rounds. 0 is no limit."),
        ("relax_max_seconds", 3600, "A structure that takes longer stays unrelaxed. 0 is no limit."),
    ):
        absl_flags.DEFINE_integer(name, limit, description, 0, (1 << 31) - 1, flag_values=flags)
    absl_flags.DEFINE_bool("use_gpu_relax", False, "Relax on the GPU, with OpenMM's CUDA platform.", flag_values=flags)


def define_flags(flags: absl_flags.FlagValues) -> None:
    define_stage_flags(flags, default="best")
    absl_flags.DEFINE_integer("cpus", None, "Threads. Without it, all that are allocated.", 1, flag_values=flags)
    absl_flags.DEFINE_string(
        "output_dir", None, "Where relaxed single files go. Without it, beside each original.", flag_values=flags
    )


def check_settings(flags: absl_flags.FlagValues) -> None:
    """Refuse a relaxation that could not start, before any work goes into what it would relax."""
    if flags.models_to_relax != "none":
        require_openmm(_settings(flags))


def check_installed(flags: absl_flags.FlagValues) -> None:
    """Like `check_settings`, but it tries no GPU."""
    if flags.models_to_relax != "none":
        require_openmm(replace(_settings(flags), use_gpu=False))


def relax_targets(folders: Sequence[Path], flags: absl_flags.FlagValues) -> None:
    if flags.models_to_relax == "none":
        return
    damaged = []
    with target_progress("relax", {str(folder): 1 for folder in folders}) as finish:
        for folder in folders:
            try:
                worked = relax_target(folder, flags.models_to_relax, _settings(flags))
            except ArtifactError as error:
                log.error("%s", error)
                damaged.append(str(error))
                worked = False
            finish(str(folder), worked)
    if damaged:
        raise BatchError("\n  ".join([f"{len(damaged)} of {len(folders)} targets could not be relaxed:", *damaged]))


def run(arguments: list[str], flags: absl_flags.FlagValues) -> None:
    paths = input_paths(arguments)
    folders = [target for path in paths if path.is_dir() for target in ranked_folders(path)]
    files = [path for path in paths if not path.is_dir()]
    if flags.output_dir and folders:
        raise UsageError("--output_dir is for single files. A target is relaxed in its own folder.")
    check_settings(flags)
    if flags.models_to_relax != "none":
        relax_targets(list(dict.fromkeys(folders)), flags)
        _relax_files(files, flags)


def _settings(flags: absl_flags.FlagValues) -> Settings:
    cpus = flags.cpus if "cpus" in flags else None  # `predict` has no such flag
    return Settings(flags.relax_max_iterations, flags.relax_max_seconds, flags.use_gpu_relax, cpus)


def _relax_files(files: Sequence[Path], flags: absl_flags.FlagValues) -> None:
    """The user asked for exactly these, so a failure is an error."""
    originals: dict[tuple[Path, str], Path] = {}
    for path in files:
        read_model(path)
        folder = writable_output_dir(flags) if flags.output_dir else path.parent
        stem = uncompressed_name(path).stem
        name = re.sub(r"^unrelaxed_|_unrelaxed", "", stem) or stem
        if (other := originals.setdefault((folder.resolve(), name), path)) != path:
            raise UsageError(f"{other} and {path} would both be written to {folder / f'relaxed_{name}.pdb'}.")
    errors = {path: relax_file(path, folder, name, _settings(flags)) for (folder, name), path in originals.items()}
    if failures := [f"{path} could not be relaxed: {error}." for path, error in errors.items() if error]:
        raise PredictionError("\n".join(failures))
