"""`parafold predict`: the GPU stage. It reads features, and needs no database and no search program."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import get_args

from absl import flags as absl_flags

from parafold.artifacts.extras import Extra
from parafold.artifacts.predictions import RECORD_FILE
from parafold.artifacts.ranking import Metric
from parafold.cli import relax
from parafold.cli.common import Batch, define_target_flags, input_paths, writable_output_dir
from parafold.cli.download import cached_weights, define_weights_url_flag
from parafold.cli.predict_inputs import find_sources
from parafold.errors import UsageError
from parafold.hardware.gate import DEVICES
from parafold.hardware.report import Hardware
from parafold.inference.batch import predict_batch
from parafold.inference.jobs import Settings, Source
from parafold.kernels.plan import BACKENDS
from parafold.presets import check_model_names
from parafold.progress import target_progress
from parafold.weights.sources import STARTER_NAME, SYNTHETIC, WeightsFolder, open_weights

USAGE = "parafold predict INPUT... --output_dir DIR [--weights DIR|starter] [--FLAG ...]"
MAX_SEED = (1 << 63) - 1
_LENGTH_OF_OVERHEAD = 200  # residues; for the time left, a shorter target counts as this long
_EXTRAS: dict[str, tuple[Extra, str]] = {
    "save_recycles": ("recycles", "Also write the structure and the scores of every pass."),
    "save_embeddings": ("embeddings", "Also write the single and the pair representation."),
    "save_distogram": ("distogram", "Also write the logits of the predicted distances."),
    "write_result_pkl": ("result", "Also write AlphaFold's result_NAME.pkl."),
}


def define_stage_flags(flags: absl_flags.FlagValues) -> None:
    def choice(name: str, values: Sequence[str], description: str) -> None:
        absl_flags.DEFINE_enum(name, values[0], values, description, flag_values=flags)

    def integer(name: str, default: int | None, description: str, least: int, most: int | None = None) -> None:
        absl_flags.DEFINE_integer(name, default, description, least, most, flag_values=flags)

    def switch(name: str, description: str) -> None:
        absl_flags.DEFINE_bool(name, False, description, flag_values=flags)

    absl_flags.DEFINE_string(
        "weights",
        None,
        f"Folder of DeepMind's parameter files; `{STARTER_NAME}`, a small bundled model that refines a template, or a "
        f"file from `parafold train`; or `{SYNTHETIC}`, untrained, to test the installation. Without it, the official "
        "weights are taken from the cache, and downloaded if it is empty.",
        flag_values=flags,
    )
    define_weights_url_flag(flags)
    absl_flags.DEFINE_list(
        "model_names", [], "Checkpoints to run, such as model_1_ptm. Without it, the preset's five.", flag_values=flags
    )
    integer("num_recycles", None, "Most recycles. Without it, 3 for monomers and 20 with early stop for multimers.", 0)
    absl_flags.DEFINE_float(
        "recycle_early_stop_tolerance",
        None,
        "Stop recycling once CA distances change by no more than this many Å; 0 never stops early. "
        "Without it, 0.5 for multimers and 0 for monomers.",
        lower_bound=0,
        flag_values=flags,
    )
    absl_flags.DEFINE_string(
        "max_msa", None, "CLUSTERS:EXTRA, the MSA rows per pass. Without it, each checkpoint's own.", flag_values=flags
    )
    choice("msa_sampling", ["random", "first"], "first takes MSA rows in order and corrupts none, for comparisons.")
    choice("precision", ["auto", "fp32", "bf16"], "Of the trunk. auto is bf16 on a GPU that has it, otherwise fp32.")
    choice("device", DEVICES, "auto is the GPU if one is present or allocated, otherwise the CPU.")
    choice("kernels", ["auto", *BACKENDS], "auto takes the fastest that work. A named backend fails if it does not.")
    integer("random_seed", 0, "Prediction i of each model uses this seed plus i.", 0, MAX_SEED)
    integer("num_seeds", 1, "Predictions per model.", 1)
    switch("use_dropout", "Apply dropout as in training, so that seeds give more varied structures.")
    choice("rank", get_args(Metric), "multimer is 0.8 ipTM + 0.2 pTM. auto is that for multimers, otherwise plddt.")
    absl_flags.DEFINE_float(
        "stop_at_score",
        None,
        "Skip a target's further predictions once one reaches this score by --rank. 85 and 0.85 mean the same.",
        0,
        100,
        flag_values=flags,
    )
    absl_flags.DEFINE_float(
        "screen_threshold",
        None,
        "Run the first model, and the others only if its ranking confidence reaches this: "
        "0 to 1 for multimers, and a mean pLDDT for monomers.",
        flag_values=flags,
    )
    switch("unified_memory", "Let the GPU spill to the job's host memory. Much slower.")
    for name, (_, description) in _EXTRAS.items():
        switch(name, description)
    switch("benchmark", "Run each prediction twice, and add the second time, free of compilation, to timings.json.")


def define_flags(flags: absl_flags.FlagValues) -> None:
    define_target_flags(flags)
    define_stage_flags(flags)
    relax.define_stage_flags(flags)


def check_settings(flags: absl_flags.FlagValues) -> None:
    """Refuse wrong flags without downloading or reading any weights."""
    check_model_names(flags.model_preset, tuple(flags.model_names))
    _parse_max_msa(flags.max_msa)
    if flags.weights:
        open_weights(flags.weights)
    if flags.device == "cpu" and flags.kernels not in ("auto", "xla"):
        raise UsageError(f"--kernels {flags.kernels} needs a GPU, and --device is cpu.")


def read_settings(flags: absl_flags.FlagValues) -> Settings:
    """Without `--weights`, this downloads the official ones if the cache lacks them."""
    check_settings(flags)
    return Settings(
        weights=open_weights(flags.weights) if flags.weights else WeightsFolder(cached_weights(flags)),
        model_preset=flags.model_preset,
        model_names=tuple(flags.model_names),
        num_recycles=flags.num_recycles,
        recycle_early_stop_tolerance=flags.recycle_early_stop_tolerance,
        max_msa=_parse_max_msa(flags.max_msa),
        msa_sampling=flags.msa_sampling,
        precision=flags.precision,
        device=flags.device,
        kernels=flags.kernels,
        random_seed=flags.random_seed,
        num_seeds=flags.num_seeds,
        use_dropout=flags.use_dropout,
        rank=flags.rank,
        stop_at_score=_as_share(flags.stop_at_score),
        screen_threshold=flags.screen_threshold,
        unified_memory=flags.unified_memory,
        extras=frozenset(extra for name, (extra, _) in _EXTRAS.items() if flags[name].value),
        benchmark=flags.benchmark,
    )


def predict_sources(
    sources: Sequence[Source], settings: Settings, batch: Batch, hardware: Hardware | None = None
) -> None:
    attempts: Counter[str] = Counter()
    costs = {source.name: max(source.length, _LENGTH_OF_OVERHEAD) ** 2 for source in sources}
    with target_progress("predict", costs) as finish:

        @contextmanager
        def attempt(name: str) -> Iterator[None]:
            attempts[name] += 1
            with batch.attempt(name, "predict"):
                yield
            # The first attempt only plans, and removes the record unless the target is up to date.
            if batch.has_failed(name) or (batch.output_dir / name / RECORD_FILE).exists():
                finish(name, attempts[name] > 1)

        predict_batch(sources, batch.output_dir, settings, attempt, hardware)


def relax_and_finish(sources: Sequence[Source], flags: absl_flags.FlagValues, batch: Batch) -> None:
    """Relax what was predicted, after all predictions so that none waits for it, and raise if a target failed."""
    relax.relax_targets([batch.output_dir / s.name for s in sources if not batch.has_failed(s.name)], flags)
    batch.finish()


def run(arguments: list[str], flags: absl_flags.FlagValues) -> None:
    check_settings(flags)
    relax.check_settings(flags)
    sources = find_sources(input_paths(arguments), flags.model_preset)
    batch = Batch(writable_output_dir(flags))
    predict_sources(sources, read_settings(flags), batch)
    relax_and_finish(sources, flags, batch)


def _as_share(score: float | None) -> float | None:
    return score / 100 if score is not None and score > 1 else score


def _parse_max_msa(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"0*([1-9][0-9]*):0*([1-9][0-9]*)", text.strip())):
        raise UsageError(f"--max_msa must be two positive numbers as CLUSTERS:EXTRA, such as 512:1024, not {text!r}.")
    return int(match[1]), int(match[2])
