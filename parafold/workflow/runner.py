"""What every rule runs: `python -m parafold.workflow.runner MARKER ATTEMPT THREADS`.

Snakemake starts no job behind a failed one and deletes a failed job's outputs. So a job's only output is a marker,
which is written unless another attempt could help; a target's failure is kept in its folder instead.
"""

import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from parafold.artifacts.activity import announce
from parafold.artifacts.failures import Failure, clear_failure, read_failure, write_failure
from parafold.artifacts.files import read_json, write_json
from parafold.errors import ArtifactError, ParafoldError
from parafold.workflow import stamps
from parafold.workflow.command import Outcome, run_parafold
from parafold.workflow.gpus import claim_gpu
from parafold.workflow.jobs import MAX_TRIES, Item, Job, read_job
from parafold.workflow.status import failed_stage, features_have_failed


class Runner:
    def __init__(self, job: Job, threads: int) -> None:
        self._job, self._threads = job, threads
        self._output_dir = Path(job.output_dir)
        # Taken before the work, so that weights replaced meanwhile do not pass for the ones that were used.
        self._predict_settings = job.weights and stamps.predict_settings(job.arguments, job.weights)

    def run(self, attempt: int) -> bool:
        """Whether the job is over, and not to be tried again."""
        job = self._job
        items = [item for item in job.items if self._is_ready(item) and not self._is_done(item)]
        if attempt > MAX_TRIES:
            outcome = self._give_up(items)
        else:
            with announce(self._output_dir, job.stage, job.serves), claim_gpu(job.gpus, job.path.parent) as gpu:
                outcome = self._work(items, gpu)
        could_pass = outcome.may_pass or (job.stage == "search" and outcome.failures)
        if could_pass and attempt <= job.retries and attempt < MAX_TRIES:
            return False
        write_json(Path(job.marker), outcome.failures)
        return True

    def _work(self, items: list[Item], environment: Mapping[str, str]) -> Outcome:
        """All items in one process. If that dies, each in its own, so that only the one to blame is lost."""
        if not items:
            return Outcome({})
        self._clean(items)
        keys = {item.name: self._key(item) for item in items}
        alignments = [item.target["alignment"] for item in items if item.target and "alignment" in item.target]
        job = self._job
        outcome = run_parafold(self._command(items), list(keys), job.log_path, environment, job.image, alignments)
        if not outcome.unclear or len(items) == 1:
            self._record(items, keys, outcome.failures)
            return outcome
        outcomes = [self._work([item], environment) for item in items]
        failures = {name: message for outcome in outcomes for name, message in outcome.failures.items()}
        return Outcome(failures, may_pass=any(outcome.may_pass for outcome in outcomes))

    def _give_up(self, items: list[Item]) -> Outcome:
        """The last try was stopped from outside. An item whose output has changed since the plan was finished."""
        message = (
            f"Its job was stopped at each of {MAX_TRIES} tries: by the time or memory limit, a cancellation or a "
            f"failed node. See {self._job.log_path}."
        )
        failures = {}
        for item in items:
            if self._job.stage in ("search", "relax"):  # neither has one file that shows it finished
                failures[item.name] = message
            elif earlier := read_failure(self._output_dir / item.name):
                failures[item.name] = earlier.message
            elif stamps.fingerprint(self._output_of(item)) in (None, item.old_output):
                failures[item.name] = message
        self._record(items, {item.name: self._key(item) for item in items}, failures)
        return Outcome(failures)

    def _command(self, items: list[Item]) -> list[str]:
        job = self._job
        if job.stage == "predict":
            inputs = [str(Path(item.features_path).absolute()) for item in items]
            return ["predict", *inputs, f"--output_dir={job.output_dir}", *job.arguments, f"--weights={job.weights}"]
        if job.stage == "relax":
            folders = [str((self._output_dir / item.name).absolute()) for item in items]
            return ["relax", *folders, *job.arguments, f"--cpus={self._threads}"]
        targets = job.path.with_suffix(".targets.json")
        write_json(targets, [item.target for item in items])
        return ["features", str(targets), f"--output_dir={job.output_dir}", *job.arguments, f"--cpus={self._threads}"]

    def _is_ready(self, item: Item) -> bool:
        """Where an earlier stage failed, the folder may still hold its output for an earlier sequence."""
        folder = self._output_dir / item.name
        if self._job.stage == "relax":
            return (folder / stamps.OUTPUT_FILES["predict"]).exists() and failed_stage(folder) in (None, "relax")
        if self._job.stage != "predict":
            return True
        if item.features_key:
            return stamps.is_current(folder, "features", item.features_key)
        return not features_have_failed(folder)

    def _is_done(self, item: Item) -> bool:
        """At an earlier attempt of this job."""
        return stamps.read_stamp(self._output_dir / item.name, self._job.stage).get("run") == self._job.run

    def _key(self, item: Item) -> str:
        if self._job.stage == "predict":
            return stamps.predict_key(self._predict_settings, Path(item.features_path))
        if self._job.stage == "relax":
            return stamps.relax_key(self._job.arguments, self._output_dir / item.name)
        return item.features_key

    def _output_of(self, item: Item) -> Path:
        return self._output_dir / item.name / stamps.OUTPUT_FILES[self._job.stage]

    def _clean(self, items: list[Item]) -> None:
        """Remove what an earlier attempt left: its failure, and the halves of files that a kill interrupted."""
        for folder in (self._output_dir / item.name for item in items):
            with suppress(OSError):
                clear_failure(folder)
                for partial in folder.glob(".*.partial"):
                    partial.unlink()

    def _record(self, items: list[Item], keys: dict[str, str], failures: dict[str, str]) -> None:
        """Stamp what succeeded. `failures` gains the targets whose folder takes no stamp."""
        job = self._job
        if job.stage == "search":
            return
        for item in items:
            folder = self._output_dir / item.name
            if item.name not in failures:
                try:
                    stamps.write_stamp(folder, job.stage, keys[item.name], job.run)
                    continue
                except ArtifactError as error:
                    failures[item.name] = str(error)
            failure = self._failed_search(item) or Failure(item.name, job.stage, failures[item.name])
            failures[item.name] = failure.message
            with suppress(ArtifactError):  # the marker has it too
                write_failure(folder, failure)

    def _failed_search(self, item: Item) -> Failure | None:
        """The first real error behind features that found no search in the cache."""
        for marker in self._job.needs if item.searches else ():
            failures = read_json(Path(marker))
            if chain := next((chain for chain in item.searches if chain in failures), None):
                return Failure(item.name, "search", failures[chain])
        return None


def main(marker: str, attempt: str, threads: str) -> int:
    try:
        return 0 if Runner(read_job(marker), int(threads)).run(int(attempt)) else 1
    except ParafoldError as error:
        print(f"parafold: error: {error}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
