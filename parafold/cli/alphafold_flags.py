"""The flags of AlphaFold's `run_alphafold.py` and `run_docker.py`, and of ParaFold's copy, on top of our own."""

import logging
import os
import re
from functools import partial
from pathlib import Path
from typing import Any

from absl import flags as absl_flags

from parafold.cli import relax
from parafold.cli.predict import MAX_SEED
from parafold.errors import HardwareError, UsageError
from parafold.hardware.devices import choose_device
from parafold.hardware.report import Hardware
from parafold.presets import CHECKPOINTS

log = logging.getLogger(__name__)

# In place of ours, under --fasta_paths.
DEFAULTS: dict[str, Any] = {
    "model_preset": "monomer",
    "db_preset": "full_dbs",
    "models_to_relax": "best",
    "num_multimer_predictions_per_model": 5,
    "random_seed": None,
    "enable_gpu_relax": True,
    "write_features_pkl": True,
    "write_msas": True,
}
_OTHER_NAMES = {
    "uniclust30_database_path": "uniref30_database_path",
    "parameter_path": "weights",
    "recycling": "num_recycles",
}
_CPU_FLAGS = ("jackhmmer_n_cpu", "hmmsearch_n_cpu", "hhsearch_n_cpu")
_LOG_SWITCHES = ("logtostderr", "alsologtostderr")
_WITHOUT_EFFECT = {
    "HMMER is built in": ("jackhmmer_binary_path", "hmmsearch_binary_path", "hmmbuild_binary_path"),
    "templates are realigned without Kalign": ("kalign_binary_path",),
    "no container is started": ("docker_image_name", "docker_user"),
    "pairing is the same for all organisms, as since AlphaFold 2.2": ("is_prokaryote_list",),
    "the log always goes to standard error": (*_LOG_SWITCHES, "log_dir", "verbosity", "stderrthreshold"),
}
_UNUSED_DATABASES = {
    ("db_preset", "reduced_dbs"): ("bfd_database_path", "uniref30_database_path", "uniclust30_database_path"),
    ("db_preset", "full_dbs"): ("small_bfd_database_path",),
}
_VISIBLE = "CUDA_VISIBLE_DEVICES"


def define_flags(flags: absl_flags.FlagValues) -> None:
    text = partial(absl_flags.DEFINE_string, flag_values=flags)
    switch = partial(absl_flags.DEFINE_bool, flag_values=flags)
    count = partial(absl_flags.DEFINE_integer, lower_bound=1, flag_values=flags)
    absl_flags.DEFINE_list(
        "fasta_paths",
        [],
        "In place of INPUT, with AlphaFold's rules and defaults: each file is one target, and its records the chains.",
        flag_values=flags,
    )
    count("num_multimer_predictions_per_model", None, "--num_seeds, if --model_preset is multimer.")
    switch("run_feature", False, "Stop once the features are written.")
    switch("run_relax", True, "false is --models_to_relax none.")
    switch("use_gpu", True, "false is --device cpu.")
    text("gpu_devices", "all", f"The GPUs to use, by number or UUID. It can narrow {_VISIBLE}, but not widen it.")
    switch("enable_gpu_relax", False, "Relax on the GPU if OpenMM can use it, and otherwise on the CPU.")
    for name in _CPU_FLAGS:
        count(name, None, "Without --cpus, the searches share the largest number among these three flags.")
    for name, ours in _OTHER_NAMES.items():
        text(name, None, f"The same as --{ours}.")
    for reason, names in _WITHOUT_EFFECT.items():
        for name in names:
            (switch if name in _LOG_SWITCHES else text)(name, None, f"No effect: {reason}.")


def translate(flags: absl_flags.FlagValues) -> None:
    """Set our flags to what the other programs' flags mean, and say which of those mean nothing here."""
    if flags.fasta_paths:
        _use_alphafolds_defaults(flags)
    for name, ours in _OTHER_NAMES.items():
        if flags[name].value:
            _set(flags, ours, flags[name].value, name)
    if not flags.use_gpu:
        _set(flags, "device", "cpu", "use_gpu")
    if not flags.run_relax:
        _set(flags, "models_to_relax", "none", "run_relax")
    if flags["cpus"].present:
        _say_no_effect(flags, _CPU_FLAGS, "--cpus is given")
    elif counts := [count for name in _CPU_FLAGS if (count := flags[name].value)]:
        flags["cpus"].value = max(counts)
    _translate_seeds(flags)
    for reason, names in _WITHOUT_EFFECT.items():
        _say_no_effect(flags, names, reason)
    for (name, value), names in _UNUSED_DATABASES.items():
        if flags[name].value == value:
            _say_no_effect(flags, names, f"--{name} is {value}")


def prepare_prediction(flags: absl_flags.FlagValues) -> None:
    """What `translate` leaves for a run that predicts. It follows the reading of the input, and precedes the gate."""
    _select_gpus(flags)
    if not flags.fasta_paths:
        return
    _translate_model_names(flags)
    if not flags.weights:
        _find_weights(flags)
    if not flags["models_to_relax"].present:
        try:
            relax.check_installed(flags)
        except UsageError as error:
            log.warning("Nothing will be relaxed. %s", error)
            flags["models_to_relax"].value = "none"
    if not flags.write_result_pkl:
        log.info("result_NAME.pkl is written only with --write_result_pkl.")


def choose_relax_device(flags: absl_flags.FlagValues, hardware: Hardware) -> None:
    """Old command lines ask for the GPU as a matter of course, and the CPU gives the same structure."""
    is_given = flags["use_gpu_relax"].present
    if flags.models_to_relax == "none" or (is_given and not flags.fasta_paths):
        return
    if not (flags.use_gpu_relax if is_given else flags.enable_gpu_relax):
        return
    flags["use_gpu_relax"].value = hardware.platform == "gpu"
    if not flags.use_gpu_relax:
        _say_no_effect(flags, ("use_gpu_relax", "enable_gpu_relax"), "this run is on the CPU")
        return
    try:
        relax.check_settings(flags)
    except HardwareError as error:
        log.warning("Relaxation will run on the CPU. %s", error)
        flags["use_gpu_relax"].value = False


def _use_alphafolds_defaults(flags: absl_flags.FlagValues) -> None:
    for name, value in DEFAULTS.items():
        flags.set_default(name, value)
    # Whoever gives --use_precomputed_msas, true or false, has said what is to be searched again.
    flags.set_default("use_precomputed_features", not flags["use_precomputed_msas"].present)


def _set(flags: absl_flags.FlagValues, ours: str, value: Any, theirs: str) -> None:
    """Our own flag, added to an old command line, overrides theirs."""
    if flags[ours].present:
        _say_no_effect(flags, (theirs,), f"--{ours} is given")
        return
    try:
        setattr(flags, ours, flags[ours].parser.parse(str(value)))
    except (absl_flags.Error, ValueError) as error:
        raise UsageError(f"--{theirs} cannot be {value!r}: {error}.") from error


def _say_no_effect(flags: absl_flags.FlagValues, names: tuple[str, ...], reason: str) -> None:
    if given := [f"--{name}" for name in names if flags[name].present and flags[name].value != ""]:
        log.warning("%s: no effect here, since %s.", ", ".join(given), reason)


def _translate_seeds(flags: absl_flags.FlagValues) -> None:
    name = "num_multimer_predictions_per_model"
    if flags.model_preset != "multimer":
        _say_no_effect(flags, (name,), "--model_preset is not multimer")
    elif flags[name].value:
        _set(flags, "num_seeds", flags[name].value, name)
    if flags.fasta_paths and flags.random_seed:  # as in AlphaFold, two values never share a prediction
        flags["random_seed"].value = flags.random_seed * flags.num_seeds % MAX_SEED


def _translate_model_names(flags: absl_flags.FlagValues) -> None:
    names = [re.sub("_multimer(_v2)?$", "_multimer_v3", name) for name in flags.model_names]
    if names != flags.model_names:
        log.warning("Only version 3 of the multimer models is supported, so these run: %s.", ", ".join(names))
        flags["model_names"].value = names
    # ParaFold runs the weights that are named, as in `-p monomer_ptm -m model_1`.
    families = {CHECKPOINTS[name].architecture.family if name in CHECKPOINTS else None for name in names}
    if flags.model_preset in ("monomer", "monomer_ptm") and families == {"monomer"}:
        flags["model_preset"].value = "auto"


def _find_weights(flags: absl_flags.FlagValues) -> None:
    if not flags.data_dir:
        return
    if (folder := Path(flags.data_dir).expanduser() / "params").is_dir():
        flags["weights"].value = str(folder.parent)
    else:
        log.warning("There is no %s, so the official weights are taken from the cache, or downloaded.", folder)


def _select_gpus(flags: absl_flags.FlagValues) -> None:
    """What a scheduler has set is never overridden: its numbers need not be those that the script was written for."""
    if flags.gpu_devices in ("all", ""):
        return
    wanted, visible = flags.gpu_devices.replace(" ", ""), os.environ.get(_VISIBLE)
    if not choose_device(flags.device).gpus:
        _say_no_effect(flags, ("gpu_devices",), "no GPU is in use")
    elif visible is None or set(wanted.split(",")) <= set(visible.replace(" ", "").split(",")):
        os.environ[_VISIBLE] = wanted
    else:
        _say_no_effect(flags, ("gpu_devices",), f"{_VISIBLE} is already {visible}")
