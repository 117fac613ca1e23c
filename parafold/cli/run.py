"""`parafold run`: both stages in one process. It also takes AlphaFold's and ParaFold's command lines."""

from pathlib import Path

from absl import flags as absl_flags

from parafold.cli import alphafold_flags, features, predict, relax, short_options
from parafold.cli.common import Batch, define_target_flags, writable_output_dir
from parafold.cli.screens import define_screen_flags, is_screen, targets_from
from parafold.errors import UsageError
from parafold.hardware.gate import pass_gate
from parafold.inputs import read_whole_files
from parafold.presets import choose_family
from parafold.protein.target import Target

USAGE = f"""parafold run INPUT... --output_dir DIR --data_dir DIR [--weights DIR|starter] [--FLAG ...]
       parafold run --fasta_paths FASTA[,FASTA...] --output_dir DIR --data_dir DIR [--FLAG ...]
       {short_options.USAGE}"""
EPILOGUE = short_options.describe()

rewrite_arguments = short_options.as_flags


def define_flags(flags: absl_flags.FlagValues) -> None:
    define_target_flags(flags)
    define_screen_flags(flags)
    features.define_stage_flags(flags)
    predict.define_stage_flags(flags)
    relax.define_stage_flags(flags)
    absl_flags.DEFINE_bool(
        "use_precomputed_features",
        False,
        "Use the features.pkl that another program left in a target's folder, and our own where no search could run.",
        flag_values=flags,
    )
    alphafold_flags.define_flags(flags)


def run(arguments: list[str], flags: absl_flags.FlagValues) -> None:
    alphafold_flags.translate(flags)
    targets = _read_input(arguments, flags)
    if flags.run_feature:
        batch = Batch(writable_output_dir(flags))
        features.build_features(targets, flags, batch, flags.use_precomputed_features)
        batch.finish()
        return

    # Whatever would stop the prediction is found before hours go into searching.
    alphafold_flags.prepare_prediction(flags)
    predict.check_settings(flags)
    relax.check_installed(flags)
    batch = Batch(writable_output_dir(flags))
    hardware = pass_gate(flags.device)
    alphafold_flags.choose_relax_device(flags, hardware)
    relax.check_settings(flags)
    settings = predict.read_settings(flags)
    for family in {choose_family(flags.model_preset, len(target.chains)) for target in targets}:
        settings.checkpoints(family)

    sources = features.build_features(targets, flags, batch, flags.use_precomputed_features)
    predict.predict_sources(sources, settings, batch, hardware)
    predict.relax_and_finish(sources, flags, batch)


def _read_input(arguments: list[str], flags: absl_flags.FlagValues) -> list[Target]:
    if not any(flags.fasta_paths):
        return targets_from(arguments, flags)
    if arguments:
        raise UsageError(
            f"{arguments[0]!r} is left over. Commas separate the files of --fasta_paths, and a switch takes its value "
            "after '=', as in --use_gpu_relax=false."
        )
    if is_screen(flags):
        raise UsageError("A screen takes its sequences as arguments, not as --fasta_paths.")
    return read_whole_files([Path(path).expanduser() for path in flags.fasta_paths if path], flags.model_preset)
