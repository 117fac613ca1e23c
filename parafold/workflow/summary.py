"""What a run says at its start and its end: which targets it will work on, and which have no result and why."""

import logging
from pathlib import Path

from parafold.artifacts.failures import Failure, read_failure
from parafold.artifacts.files import read_json
from parafold.cli.common import failure_table
from parafold.errors import ArtifactError, BatchError
from parafold.memory import GIB, estimate_gpu_bytes
from parafold.workflow.jobs import Job
from parafold.workflow.pending import Work
from parafold.workflow.stamps import read_stamp

log = logging.getLogger(__name__)

_NAMED = 10


def describe_plan(target_count: int, pending: list[Work]) -> str:
    to_do = f" To do: {_named(pending)}." if pending else ""
    return f"{target_count - len(pending)} of {target_count} targets are up to date.{to_do}"


def warn_of_large_targets(pending: list[Work], gpu_bytes: int) -> None:
    """Said before the searches, since the prediction that fails may be hours away."""
    if large := [work for work in pending if 0 < gpu_bytes < estimate_gpu_bytes(work.length, family=work.family)]:
        log.warning(
            "The GPU's %.0f GiB may be too little for %s. Use a larger GPU, residue ranges, or unified_memory=true.",
            gpu_bytes / GIB,
            _named(large),
        )


def raise_if_incomplete(jobs: list[Job], target_count: int) -> None:
    """`jobs` are in the order of their stages, so that a target is listed with its first failure."""
    failures: dict[str, Failure] = {}
    unfinished: set[str] = set()
    for job in (job for job in jobs if job.stage != "search"):
        messages = _read_marker(job)
        for name in job.serves:
            folder = Path(job.output_dir, name)
            if failure := _kept_failure(folder):
                failures.setdefault(name, failure)
            elif messages and name in messages:
                failures.setdefault(name, Failure(name, job.stage, messages[name]))
            elif read_stamp(folder, job.stage).get("run") != job.run:
                unfinished.add(name)
    unfinished.difference_update(failures)
    lines = []
    if failures:
        lines += [f"{len(failures)} of {target_count} targets failed:", failure_table(list(failures.values()))]
    if unfinished:
        lines += [f"{len(unfinished)} of {target_count} targets were not finished, because a job was stopped."]
    if lines:
        advice = f"The logs are in {jobs[0].log_path.parent}. The same command again redoes only what is missing."
        raise BatchError("\n".join([*lines, advice]))


def _named(works: list[Work]) -> str:
    names = ", ".join(work.name for work in works[:_NAMED])
    return names + (f" and {len(works) - _NAMED} more" if len(works) > _NAMED else "")


def _read_marker(job: Job) -> dict[str, str] | None:
    try:
        return read_json(Path(job.marker))
    except ArtifactError:
        return None


def _kept_failure(folder: Path) -> Failure | None:
    try:
        return read_failure(folder)
    except ArtifactError as error:
        return Failure(folder.name, "unknown", str(error))
