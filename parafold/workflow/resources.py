"""Memory and time for a job, from the sizes of its targets. They are generous guesses, and retries correct them."""

import math
from collections.abc import Sequence

from absl import flags as absl_flags

from parafold.memory import estimate_gpu_bytes
from parafold.presets import Family, choose_checkpoints
from parafold.workflow.jobs import MAX_TRIES, Job, Request, Stage

MMSEQS_MODES = ("mmseqs2", "server")
# HMMER and HHblits gain little from more than 8; a GPU job's cores compile.
_THREADS: dict[Stage, int] = {"search": 8, "features": 1, "predict": 4, "relax": 2}
_GROWTH = 2  # of memory and time, at each retry
_RECORDING_ONLY = Request(mem_mb=2000, minutes=10)


def search_request(lengths: Sequence[int], flags: absl_flags.FlagValues) -> Request:
    """For the full databases. Memory follows the longest chain; time is one pass over them plus a share per residue."""
    if flags.msa_mode in MMSEQS_MODES:
        return Request(mem_mb=8000 if flags.msa_mode == "server" else 128_000, minutes=240 + sum(lengths) // 100)
    return Request(mem_mb=16_000 + 24 * max(lengths), minutes=120 + sum(lengths) // 4)


def features_request(lengths: Sequence[int]) -> Request:
    return Request(mem_mb=4000 + 4 * max(lengths), minutes=15 + sum(2 + length // 200 for length in lengths))


def predict_request(lengths: Sequence[int], seconds: float) -> Request:
    """Host memory holds the compiler and the outputs, which grow with length as the GPU's memory does."""
    return Request(mem_mb=12_000 + estimate_gpu_bytes(max(lengths)) // 2_000_000, minutes=20 + math.ceil(seconds / 40))


def relax_request(lengths: Sequence[int], flags: absl_flags.FlagValues) -> Request:
    """A minute per structure of 200 residues, growing with the square up to the structure's own time limit."""
    structures = 5 * flags.num_seeds if flags.models_to_relax == "all" else 1
    minutes = sum(min((length / 200) ** 2, flags.relax_max_seconds / 60 or math.inf) for length in lengths)
    return Request(mem_mb=4000 + max(lengths), minutes=15 + math.ceil(structures * minutes))


def passes_per_target(flags: absl_flags.FlagValues, family: Family | None) -> int:
    """At most; recycling may stop early. An unknown family counts as the multimer, which recycles longest."""
    runs = flags.num_seeds * (2 if flags.benchmark else 1)
    if family is None:
        return runs * sum(1 + c.recycles for c in choose_checkpoints("multimer", (), "multimer"))
    checkpoints = choose_checkpoints(flags.model_preset, tuple(flags.model_names), family)
    return runs * sum(
        checkpoint.ensembles * (1 + (checkpoint.recycles if flags.num_recycles is None else flags.num_recycles))
        for checkpoint in checkpoints
    )


def pass_seconds(length: int) -> float:
    """One pass on a data-centre GPU a few years old: 2 s at 256 residues, 33 s at 1,024."""
    return 1 + (length / 256) ** 2.5


def cluster_threads(stage: Stage, flags: absl_flags.FlagValues) -> int:
    return flags.cpus if stage == "search" and flags["cpus"].present else _THREADS[stage]


def cluster_limit(flags: absl_flags.FlagValues) -> Request:
    return Request(mem_mb=math.ceil(flags.max_memory_gb * 1000), minutes=math.ceil(flags.max_hours * 60))


def placement(stage: Stage, flags: absl_flags.FlagValues) -> dict[str, str]:
    """Under the Slurm plugin's names. What is not set is left out, so that a profile's defaults apply."""
    on_gpu = stage == "predict"
    resources = {
        "slurm_partition": flags.gpu_partition if on_gpu else flags.cpu_partition,
        "slurm_account": flags.account,
        "gpu_model": flags.gpu_type if on_gpu else None,
    }
    return {name: value for name, value in resources.items() if value}


def for_attempt(job: Job, attempt: int) -> Request:
    """The request grown for a retry, within the cluster's limits."""
    request, factor = (_RECORDING_ONLY, 1) if attempt > MAX_TRIES else (job.request, _GROWTH ** (attempt - 1))
    return Request(min(request.mem_mb * factor, job.limit.mem_mb), min(request.minutes * factor, job.limit.minutes))
