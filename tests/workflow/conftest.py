import contextlib
import io
import json
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from parafold.artifacts.files import write_json
from parafold.cli import predict, relax
from parafold.cli.main import run_command
from parafold.workflow import run, runner
from parafold.workflow.command import Outcome, read_outcome
from parafold.workflow.config import EXAMPLE

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def repository():
    return REPOSITORY


class Killed(BaseException):
    """Stands for the signal that ends a command."""


class Harness:
    """The real plan, runner and `features`, in this process. Snakemake's loop and the later commands are stand-ins.

    `commands` lists what ran. `faults` maps a target to what its prediction raises.
    """

    Killed = Killed

    def __init__(self, monkeypatch):
        self.commands, self.faults, self.stopped_jobs = [], {}, set()
        self.reports = 0
        self.config = {"input": "in.fasta", "data_dir": "db", "weights": "synthetic", "search_cache_dir": "searches"}
        shutil.copytree(EXAMPLE / "databases", "db")
        monkeypatch.setattr(runner, "run_parafold", self._run_parafold)
        monkeypatch.setattr(run, "run_parafold", self._report)
        monkeypatch.setattr(relax, "require_openmm", lambda settings: None)
        monkeypatch.setattr(relax, "run", self._relax)
        monkeypatch.setattr(predict, "predict_sources", self._predict)

    def write(self, **sequences):
        Path("in.fasta").write_text("".join(f">{name}\n{text}\n" for name, text in sequences.items()))

    def plan(self, retries=0, until="predict", local=False, **config):
        """The run and its jobs, as on a cluster's submitting host unless `local`."""
        limits = {}
        workflow = SimpleNamespace(
            is_main_process=True,
            local_exec=local,
            config_settings=SimpleNamespace(),
            resource_settings=SimpleNamespace(nodes=None if local else 100, cores=8),
            execution_settings=SimpleNamespace(retries=retries),
            global_resources=SimpleNamespace(get=lambda name: SimpleNamespace(value=limits.get(name))),
            register_resource=limits.__setitem__,
        )
        planned = run.Run(self.config | config, workflow)
        jobs = [job for job in planned.jobs.values() if until == "predict" or job.stage in ("search", "features")]
        workflow.dag = SimpleNamespace(needrun_jobs=lambda: [SimpleNamespace(output=[job.marker]) for job in jobs])
        self.limits = limits
        return planned, jobs

    def run(self, retries=0, **config):
        """The workflow's exit status."""
        self.commands.clear()
        planned, jobs = self.plan(retries, **config)
        try:
            if jobs:
                planned.start()
                for job in jobs:
                    self._try(job, retries)
                planned.finish()
        except SystemExit as end:
            return end.code
        return 0

    def worked_on(self, command):
        return [name for ran, names in self.commands if ran == command for name in names]

    def _try(self, job, retries):
        if all(Path(marker).exists() for marker in job.needs):
            for attempt in range(1, retries + 2):
                is_stopped = (job.stage, job.number) in self.stopped_jobs and attempt <= runner.MAX_TRIES
                if not is_stopped and runner.main(job.marker, str(attempt), "1") == 0:
                    break

    def _run_parafold(self, arguments, names, log_path, *where):
        self.commands.append(("search" if any("--search_only" in a for a in arguments) else arguments[0], names))
        with contextlib.redirect_stderr(io.StringIO()) as output:
            try:
                status = run_command(arguments)
            except Killed:
                status = -9
        _, prefix, error = output.getvalue().rpartition("parafold: error: ")
        return read_outcome(status, (prefix + error).splitlines(), names, log_path)

    def _report(self, *arguments):
        self.reports += 1
        return Outcome({})

    def _relax(self, folders, flags):
        for folder in folders:
            write_json(Path(folder, "relax_metrics.json"), flags.models_to_relax)

    def _predict(self, sources, settings, batch):
        for source in sources:
            with batch.attempt(source.name, "predict"):
                if source.name in self.faults:
                    raise self.faults[source.name]
                folder = batch.output_dir / source.name
                write_json(folder / "ranked_0.pdb", source.load().chains)
                write_json(folder / "record.json", [source.load().digest(), settings.random_seed])


@pytest.fixture
def harness(in_empty_folder, monkeypatch):
    return Harness(monkeypatch)


class Apptainer:
    """A stand-in on the PATH, with the images cpu.sif and gpu.sif. It notes each `exec`, and runs the command here."""

    def __init__(self, monkeypatch):
        self._log, self.program = Path("apptainer.log").absolute(), Path("engine/apptainer").absolute()
        self.program.parent.mkdir()
        self.program.write_text(
            f"#!{sys.executable}\n"
            "import json, os, sys\n"
            f"print(json.dumps(sys.argv[1:]), file=open({str(self._log)!r}, 'a'), flush=True)\n"
            "os.execvp('env', sys.argv[sys.argv.index('env'):])\n"
        )
        self.program.chmod(0o755)
        for name in ("cpu.sif", "gpu.sif"):
            Path(name).touch()
        monkeypatch.setenv("PATH", f"{self.program.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}")

    def calls(self, module):
        return [
            SimpleNamespace(
                image=Path(words[words.index("env") - 1]).name, gpu="--nv" in words, arguments=words[start + 2 :]
            )
            for words in map(json.loads, self._log.read_text().splitlines())
            if words[(start := words.index("-m")) + 1] == module
        ]


@pytest.fixture
def apptainer(in_empty_folder, monkeypatch):
    return Apptainer(monkeypatch)
