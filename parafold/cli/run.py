"""`parafold run`: both stages in one process."""

from absl import flags as absl_flags

from parafold.artifacts.features import FEATURES_FILE
from parafold.cli import features, predict, relax
from parafold.cli.common import Batch, define_target_flags, writable_output_dir
from parafold.cli.predict_inputs import features_source
from parafold.cli.screens import define_screen_flags, targets_from
from parafold.hardware.gate import pass_gate
from parafold.presets import choose_family

USAGE = "parafold run INPUT... --output_dir DIR --data_dir DIR [--weights DIR|synthetic] [--FLAG ...]"


def define_flags(flags: absl_flags.FlagValues) -> None:
    define_target_flags(flags)
    define_screen_flags(flags)
    features.define_stage_flags(flags)
    predict.define_stage_flags(flags)
    relax.define_stage_flags(flags)


def run(arguments: list[str], flags: absl_flags.FlagValues) -> None:
    # Whatever would stop the prediction is found before hours go into searching.
    predict.check_settings(flags)
    relax.check_settings(flags)
    targets = targets_from(arguments, flags)
    batch = Batch(writable_output_dir(flags))
    hardware = pass_gate(flags.device)
    settings = predict.read_settings(flags)
    for family in {choose_family(flags.model_preset, len(target.chains)) for target in targets}:
        settings.checkpoints(family)

    features.build_features(targets, flags, batch)
    paths = [batch.output_dir / target.name / FEATURES_FILE for target in targets if not batch.has_failed(target.name)]
    sources = [features_source(path) for path in paths]
    predict.predict_sources(sources, settings, batch, hardware)
    predict.relax_and_finish(sources, flags, batch)
