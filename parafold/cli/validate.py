"""`parafold validate`: predicts the bundled proteins of known structure, and fails if the folds are wrong."""

import json
import logging
import tempfile
from dataclasses import asdict
from pathlib import Path

from absl import flags as absl_flags
from tabulate import tabulate

from parafold.cli import run as both_stages
from parafold.cli.main import command_flags
from parafold.errors import UsageError, ValidationError
from parafold.presets import CHECKPOINTS, check_model_names
from parafold.validation.cases import CASES, DATABASES
from parafold.validation.verdict import LEAST_LDDT, LEAST_TM_SCORE, Comparison, compare
from parafold.weights.sources import StarterWeights, open_weights

log = logging.getLogger(__name__)

USAGE = "parafold validate [--weights DIR|starter] [--output_dir DIR] [--json] [--FLAG ...]"

_FLAGS_OF_RUN = ("weights", "weights_url", "device", "precision", "kernels", "num_recycles", "max_msa", "random_seed")
_MODELS = ["model_1_ptm", "model_1_multimer_v3"]
_VERDICTS = {True: "ok", False: "FAIL", None: "not judged: the starter does not dock"}
_JSON_VERSION = 1


def define_flags(flags: absl_flags.FlagValues) -> None:
    of_run = command_flags("run")
    for name in _FLAGS_OF_RUN:
        flags[name] = of_run[name]
    absl_flags.DEFINE_list("model_names", _MODELS, "Checkpoints to check, each on its own.", flag_values=flags)
    absl_flags.DEFINE_string("output_dir", None, "Folder in which to keep the predictions.", flag_values=flags)
    absl_flags.DEFINE_bool("json", False, "Print the result as JSON.", flag_values=flags)


def run(arguments: list[str], flags: absl_flags.FlagValues) -> None:
    if arguments:
        raise UsageError(f"validate takes no argument, and got {arguments[0]!r}.\nusage: {USAGE}")
    if not flags.model_names:
        raise UsageError("--model_names is empty. Name the checkpoints to check, such as model_1_ptm.")
    check_model_names("auto", tuple(flags.model_names))
    with tempfile.TemporaryDirectory() as scratch:
        comparisons = _predict_and_compare(Path(flags.output_dir or scratch), flags)
    if not flags.output_dir:
        log.info("The predictions were temporary. --output_dir keeps them.")
    judged = [comparison.passed for comparison in comparisons if comparison.passed is not None]
    print(_as_json(comparisons, all(judged)) if flags.json else _as_table(comparisons), flush=True)
    if not all(judged):
        raise ValidationError(
            f"{judged.count(False)} of {len(judged)} structures have a TM-score under {LEAST_TM_SCORE} or an lDDT "
            f"under {LEAST_LDDT}. If the same happens with --precision fp32 --kernels xla, suspect the weights; "
            "if not, the GPU's faster paths."
        )


def _predict_and_compare(output_dir: Path, flags: absl_flags.FlagValues) -> list[Comparison]:
    families = {CHECKPOINTS[name].architecture.family for name in flags.model_names}
    cases = [case for case in CASES if case.family in families]
    settings = [flags[name].serialize() for name in _FLAGS_OF_RUN if flags[name].present]
    settings += [flags["model_names"].serialize(), f"--data_dir={DATABASES}", f"--output_dir={output_dir}"]
    of_run = command_flags("run")
    of_run(["run", *settings])
    both_stages.run([str(case.fasta) for case in cases], of_run)
    can_dock = not (flags.weights and isinstance(open_weights(flags.weights), StarterWeights))
    return [comparison for case in cases for comparison in compare(case, output_dir / case.name, can_dock)]


def _as_json(comparisons: list[Comparison], ok: bool) -> str:
    limits = {"least_tm_score": LEAST_TM_SCORE, "least_lddt": LEAST_LDDT}
    rows = [asdict(comparison) for comparison in comparisons]
    return json.dumps({"version": _JSON_VERSION, "ok": ok, **limits, "structures": rows}, indent=2)


def _as_table(comparisons: list[Comparison]) -> str:
    rows = [(c.protein, c.prediction, c.chains, c.tm_score, c.lddt, _VERDICTS[c.passed]) for c in comparisons]
    return tabulate(rows, ("protein", "prediction", "chains", "TM-score", "lDDT", "verdict"), "plain", floatfmt=".3f")
