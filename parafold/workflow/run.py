"""One run of the workflow, as the Snakefile sees it: its jobs, their resources, and what precedes and follows them."""

import logging
import os
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock

from parafold.artifacts.activity import forget_dead_processes
from parafold.artifacts.failures import clear_failure
from parafold.artifacts.files import cache_root
from parafold.cli import predict
from parafold.cli.common import writable_output_dir
from parafold.cli.download import weights_cache
from parafold.errors import ArtifactError, ParafoldError, UsageError, WeightsError
from parafold.workflow import preflight, resources
from parafold.workflow.command import run_parafold
from parafold.workflow.config import read_config
from parafold.workflow.gpus import visible_gpus
from parafold.workflow.jobs import RUNS, Job, Stage, marker_pattern, read_job, write_job
from parafold.workflow.pending import find_pending
from parafold.workflow.plan import Planner
from parafold.workflow.stamps import predict_settings
from parafold.workflow.status import Planned, features_have_failed, write_planned
from parafold.workflow.summary import describe_plan, raise_if_incomplete, warn_of_large_targets

log = logging.getLogger(__name__)


def open_run(config: Mapping[str, Any], workflow: Any) -> "RunOnNode":
    """Snakemake reads the Snakefile again inside every cluster job. Only the submitting process plans."""
    if not workflow.is_main_process:
        return RunOnNode()
    with _as_the_cli():
        return Run(config, workflow)


class RunOnNode:
    """Answers the rules' questions from a job's own file."""

    def final_markers(self) -> list[str]:
        return []

    def needs(self, stage: Stage) -> Callable[[Any], list[str]]:
        return lambda wildcards: self._job(stage, wildcards).needs

    def threads(self, stage: Stage) -> Callable[[Any], int]:
        return lambda wildcards: self._job(stage, wildcards).threads

    def resources(self, stage: Stage) -> dict[str, Any]:
        return {
            "attempt": lambda wildcards, attempt: attempt,
            "mem_mb": lambda wildcards, attempt: resources.for_attempt(self._job(stage, wildcards), attempt).mem_mb,
            "runtime": lambda wildcards, attempt: resources.for_attempt(self._job(stage, wildcards), attempt).minutes,
        }

    def start(self) -> None:
        pass

    def finish(self) -> None:
        pass

    def _job(self, stage: Stage, wildcards: Any) -> Job:
        return read_job(marker_pattern(stage).format_map(wildcards))


class Run(RunOnNode):
    """Plans on construction, and writes nothing before `start`, which a dry run never reaches."""

    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        self._workflow = workflow
        self._config = read_config(config)
        # Snakemake would repeat --config, unsafely quoted, in each cluster job's command. Jobs have no use for it.
        workflow.config_settings.config_args = []
        self._flags, self._output_dir = self._config.flags, self._config.output_dir
        # A run's markers have paths of their own, so a killed run leaves no lock or incomplete file in the way.
        self._name = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
        self._lock: filelock.BaseFileLock | None = None
        self._started: list[Job] = []
        try:
            predict.check_settings(self._flags)
        except WeightsError as error:  # an error once it is known that this machine will predict
            log.warning("Only the features can be made: %s", error)
        self._weights = self._flags.weights or str(weights_cache())
        settings = predict_settings(self._config.arguments("predict"), self._weights)
        self._target_count, self._pending = find_pending(self._config, settings)
        self._gpus = visible_gpus(self._flags.device) if self._pending else []
        if workflow.resource_settings.nodes is None and workflow.global_resources.get("gpu").value is None:
            workflow.register_resource("gpu", max(1, len(self._gpus)))  # on one machine: a job per GPU, or one in all
        self.jobs = {job.marker: job for job in Planner(self._config, self._name, len(self._gpus)).plan(self._pending)}
        log.info("%s", describe_plan(self._target_count, self._pending))

    def final_markers(self) -> list[str]:
        return [marker for marker, job in self.jobs.items() if job.stage in ("predict", "relax")]

    def threads(self, stage: Stage) -> Callable[[Any], int]:
        on_cluster = super().threads(stage)

        def threads(wildcards: Any) -> int:
            if not self._workflow.local_exec:
                return on_cluster(wildcards)
            # Searches leave a core for each GPU's job, which would otherwise wait for them.
            spare = (self._workflow.resource_settings.cores or 1) - max(1, len(self._gpus))
            return max(1, min(on_cluster(wildcards), spare)) if stage == "search" else 1

        return threads

    def resources(self, stage: Stage) -> dict[str, Any]:
        return super().resources(stage) | resources.placement(stage, self._flags)

    def start(self) -> None:
        """Before any job, on the submitting host: whatever could fail hours later is tried now."""
        with _as_the_cli():
            markers = {str(path) for job in self._workflow.dag.needrun_jobs() for path in job.output}
            wanted = [job for marker, job in self.jobs.items() if marker in markers]
            if not self._workflow.local_exec:
                _check_working_directory()
            writable_output_dir(self._flags)
            self._hold_output_dir()
            if any(job.image for job in wanted):
                self._create_shared_folders()
            if any(job.stage == "predict" for job in wanted):
                self._prepare_prediction()
            if any(job.stage == "relax" for job in wanted):
                preflight.check_relaxation(self._config)
            self._note_plan()
            gpus = self._gpus if self._workflow.local_exec else []
            retries = self._workflow.execution_settings.retries
            for job in wanted:
                for_predict = {"weights": self._weights, "gpus": gpus} if job.stage == "predict" else {}
                write_job(replace(job, retries=retries, **for_predict))  # type: ignore[arg-type]
            os.environ["PARAFOLD_PYTHON"] = sys.executable  # for the generic profile's commands
            self._started = wanted

    def finish(self) -> None:
        """Write the report, and end with a table and a non-zero status if any target has failed."""
        with _as_the_cli():
            report_failure = self._write_report()
            if self._lock:
                self._lock.release()
            raise_if_incomplete(self._started, self._target_count)
            if report_failure:
                raise ArtifactError(f"Every target is finished, but `parafold report` failed: {report_failure}")
            shutil.rmtree(Path(RUNS, self._name), ignore_errors=True)
            log.info("The results are in %s.", self._output_dir)

    def _job(self, stage: Stage, wildcards: Any) -> Job:
        return self.jobs[marker_pattern(stage).format_map(wildcards)]

    def _write_report(self) -> str | None:
        """Why it failed, if it did. A run that was interrupted, or made only features, ends without one."""
        last_jobs = [job for job in self._started if job.stage in ("predict", "relax")]
        if not last_jobs or not all(Path(job.marker).exists() for job in last_jobs):
            return None
        arguments = ["report", str(self._output_dir.absolute()), "--cpus=1"]  # this may be a login node
        outcome = run_parafold(arguments, ["report"], last_jobs[0].log_path.with_name("report.log"), {})
        return outcome.failures.get("report")

    def _hold_output_dir(self) -> None:
        """The operating system frees this lock however the process ends."""
        self._lock = filelock.FileLock(self._output_dir / "_workflow" / "lock")
        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout as error:
            raise UsageError(f"Another workflow is running in {self._output_dir}. Wait for it, or stop it.") from error
        except (OSError, NotImplementedError) as error:
            log.warning("%s cannot be locked (%s). Start no second workflow in it.", self._output_dir, error)

    def _create_shared_folders(self) -> None:
        """Only a folder that exists can be mounted in an image. The commands report one that cannot be made."""
        for folder in filter(None, (cache_root(), self._flags.search_cache_dir)):
            with suppress(OSError):
                Path(folder).expanduser().mkdir(parents=True, exist_ok=True)

    def _prepare_prediction(self) -> None:
        if self._workflow.local_exec:
            platform, gpu_bytes = preflight.check_hardware(self._config)
            log.info("Predictions will run on the %s.", platform.upper())
            if not self._flags.unified_memory:
                warn_of_large_targets(self._pending, gpu_bytes)
        else:
            preflight.check_version(self._config)
        settings = predict.read_settings(self._flags)  # downloads the official weights if they are wanted
        for family in {work.family for work in self._pending if work.family}:
            settings.checkpoints(family)

    def _note_plan(self) -> None:
        """For `parafold status`: these targets are waiting, whatever their folders hold."""
        items = {
            stage: {
                item.name: item.old_output for job in self.jobs.values() if job.stage == stage for item in job.items
            }
            for stage in ("features", "predict")
        }
        write_planned(self._output_dir, Planned(self._name, **items))
        forget_dead_processes(self._output_dir)
        for work in self._pending:
            if work.features_key or not features_have_failed(self._output_dir / work.name):
                with suppress(OSError):
                    clear_failure(self._output_dir / work.name)


def _check_working_directory() -> None:
    """Snakemake puts its path into each cluster job's command, with quoting that a shell sees through."""
    if unsafe := sorted(set(str(Path.cwd())).intersection("'\"$`\\\n")):
        raise UsageError(
            f"Snakemake cannot submit jobs from {Path.cwd()}, whose path has {unsafe[0]!r}. "
            "Start it in another folder; the input and output_dir may stay here."
        )


@contextmanager
def _as_the_cli() -> Iterator[None]:
    """Log, and end at an error with its one line and its status, where Snakemake would print a traceback."""
    logger = logging.getLogger("parafold")
    handler = logging.NullHandler() if logger.handlers else logging.StreamHandler(sys.stderr)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    except ParafoldError as error:
        print(f"parafold: error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    finally:
        logger.removeHandler(handler)
