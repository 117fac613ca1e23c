"""The workflow as users start it: real Snakemake, real jobs, the real network at its synthetic size."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from parafold.workflow.config import EXAMPLE
from parafold.workflow.status import read_statuses
from tests.processes import call
from tests.requirements import require, require_that

PEPTIDES = ">cage\nNLYIQWLKDGGPSSGRPPPS\n>it's $(touch hacked)\nGIVEQCCTSICSLYQLENYCN\n"
NAMES = ["cage", "it_s_touch_hacked"]
AWKWARD = "a b 'c' \"d\" $(touch hacked) {e} `f`;"
QUICK = {"weights": "synthetic", "device": "cpu", "model_names": "model_3_ptm", "num_recycles": 0, "max_msa": "4:4"}
SNAKEMAKE = [sys.executable, "-m", "snakemake"]
PARAFOLD = [sys.executable, "-m", "parafold"]


def flags(settings):
    return [f"--{key}={value}" for key, value in settings.items()]


def states(folder):
    return {status.name: status.state for status in read_statuses(folder)}


def results(folder):
    """Every file that a user sees. Those that hold times are compared by name."""
    timed = ("scores_", "timings", "record", "features")
    files = (path for name in NAMES for path in (folder / name).iterdir() if not path.name.endswith(".stamp"))
    return {path.relative_to(folder): path.name.startswith(timed) or path.read_bytes() for path in files}


@pytest.fixture
def awkward():
    """A folder whose name a shell would mangle, with input and databases."""
    folder = Path(AWKWARD)
    shutil.copytree(EXAMPLE / "databases", folder / "db")
    (folder / "in.fasta").write_text(PEPTIDES)
    yield folder
    assert not list(Path().rglob("hacked"))


def test_after_sigkill_a_rerun_gives_the_same_files_and_redoes_no_finished_prediction(repository, awkward):
    output, settings = awkward / "out", QUICK | {"num_seeds": 10, "data_dir": awkward / "db"}
    config = settings | {"input": awkward / "in.fasta", "output_dir": output}
    command = [*SNAKEMAKE, "--snakefile", repository / "Snakefile", "--cores", "2", "--config"]
    command += [f"{key}={value}" for key, value in config.items()]
    with Path("first.log").open("w") as log:
        first = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
    try:
        while len(list(output.glob("*/scores_*.json"))) < 2:
            assert first.poll() is None, Path("first.log").read_text()
            time.sleep(0.005)
        os.killpg(first.pid, signal.SIGSTOP)
        assert "running" in states(output).values()
    finally:
        os.killpg(first.pid, signal.SIGKILL)
        first.wait()
    kept = {path: path.stat().st_mtime_ns for path in output.glob("*/scores_*.json")}
    assert len(kept) < 20
    kept |= {path: path.stat().st_mtime_ns for path in output.glob("*/features.npz")}

    assert "UNTRAINED" in call(command)
    assert {path: path.stat().st_mtime_ns for path in kept} == kept
    assert states(output) == dict.fromkeys(NAMES, "done")
    assert all(name in (output / "summary.csv").read_text() for name in NAMES)
    call([*PARAFOLD, "run", awkward / "in.fasta", "--output_dir=undisturbed", *flags(settings)])
    assert results(output) == results(Path("undisturbed"))
    assert "Nothing to be done" in call(command)


def test_an_unknown_key_gets_one_line(repository):
    command = [*SNAKEMAKE, "--snakefile", repository / "Snakefile", "--cores", "1", "--config", "output_folder=x"]
    lines = [line for line in call(command, status=2).splitlines() if "Config file" not in line]
    assert lines == ["parafold: error: Unknown config key 'output_folder'. Did you mean 'output_dir'?"]


def test_the_cpu_jobs_never_import_jax(awkward):
    Path("no_jax/jax").mkdir(parents=True)
    Path("no_jax/jax/__init__.py").write_text("raise SystemExit('JAX was imported')")
    command = [*PARAFOLD, "workflow", awkward / "in.fasta", "--data_dir", awkward / "db", "--until", "features"]
    call(command, env=os.environ | {"PYTHONPATH": str(Path("no_jax").absolute())})
    assert sorted(path.parent.name for path in Path("results").glob("*/features.npz")) == NAMES


@pytest.mark.slow
def test_a_damaged_target_stops_no_other():
    call([*PARAFOLD, "workflow", "--cores", "2", "--until", "features"])
    Path("results/hemoglobin/features.npz").write_text("cut short")
    output = call([*PARAFOLD, "workflow", "results", *flags(QUICK)], status=11)
    assert "1 of 2 targets failed:\n  hemoglobin  predict" in output
    assert states(Path("results")) == {"cytochrome_c": "done", "hemoglobin": "failed"}


@pytest.mark.slow
def test_each_stage_runs_in_its_image_and_the_best_prediction_is_relaxed(apptainer):
    require("openmm", "pdbfixer")
    Path("in.fasta").write_text("\n".join((EXAMPLE / "targets.fasta").read_text().splitlines()[:2]))
    settings = {"data_dir": EXAMPLE / "databases", "weights": "starter", "model_names": "model_1_ptm"}
    settings |= {"models_to_relax": "best", "relax_max_iterations": 50}
    settings |= {"cpu_image": "cpu.sif", "gpu_image": "gpu.sif"}
    command = [*PARAFOLD, "workflow", "in.fasta", *flags(settings), "--cores", "2"]
    call(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})

    folder = Path("results/cytochrome_c")
    [metrics] = json.loads((folder / "relax_metrics.json").read_text()).values()
    assert "error" not in metrics
    assert metrics["final_energy"] < metrics["initial_energy"]
    assert (folder / "ranked_0.pdb").read_bytes() == (folder / "relaxed_model_1_ptm_pred_0.pdb").read_bytes()
    assert states(Path("results")) == {"cytochrome_c": "done"}
    commands = [(started.arguments[0], started.image, started.gpu) for started in apptainer.calls("parafold")]
    assert commands == [
        *[("features", "cpu.sif", False)] * 2,
        ("predict", "gpu.sif", True),
        ("relax", "cpu.sif", False),
    ]
    assert "Nothing to be done" in call(command)


MOCK_PBS = {
    "pbsnodes": "",
    "qsub": 'echo "$*" >> qsub.log; cat > job$$.sh; (sh job$$.sh; touch job$$.pbs.end) >> jobs.log 2>&1 & echo $$.pbs',
    "qstat": '[ -e "job$2.end" ] && echo "qstat: $2 Job has finished" >&2 && exit 35; echo "job_state = R"',
}


@pytest.mark.slow
def test_the_generic_profile_runs_jobs_through_qsub(awkward):
    Path("bin").mkdir()
    for name, script in MOCK_PBS.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path("bin", name).chmod(0o755)
    settings = QUICK | {"data_dir": awkward / "db", "output_dir": awkward / "out", "gpu_partition": "accel"}
    command = [*PARAFOLD, "workflow", awkward / "in.fasta", *flags(settings), "--profile", "generic"]
    environment = os.environ | {"PATH": f"{Path('bin').absolute()}:{os.environ['PATH']}", "PARAFOLD_SCHEDULER": "pbs"}
    call([*command, "--seconds-between-status-checks", "1"], env=environment, timeout=300)
    assert states(awkward / "out") == dict.fromkeys(NAMES, "done")
    search, features, predict = Path("qsub.log").read_text().splitlines()
    assert "ncpus=8" in search
    assert "ngpus" not in search + features
    assert "ngpus=1" in predict
    assert "-q accel" in predict


CANCEL_FIRST_SEARCH = """
"$@" & workflow=$!
until job=$(squeue --noheader --partition cpu --states running --format %i | head -n 1) && [ -n "$job" ]; do
    kill -0 $workflow || exit 1
    sleep 0.1
done
scancel "$job"
wait $workflow
"""


@pytest.mark.slow
def test_the_example_runs_through_slurm_and_a_cancelled_job_is_retried(repository, tmp_path_factory, monkeypatch):
    require("slurmctld", "munged", "unshare", "ip")
    require_that(
        subprocess.run(["unshare", "--net", "true"], check=False).returncode == 0, "needs root, for namespaces"
    )
    state, output = tmp_path_factory.mktemp("slurm"), Path(AWKWARD)
    (work := Path("my work")).mkdir()
    monkeypatch.chdir(work)
    Path("cluster.yaml").write_text("cpu_partition: cpu\ngpu_partition: gpu\ngpu_type: mock\n")
    command = [
        *SNAKEMAKE,
        "--snakefile",
        repository / "Snakefile",
        "--profile",
        repository / "workflows/profiles/slurm",
    ]
    command += ["--configfile", "cluster.yaml", "--config", "device=cpu", f"output_dir={output}"]
    # This Slurm has no accounting, and its jobs take seconds.
    command += ["--slurm-status-command", "squeue", "--slurm-no-account", "--seconds-between-status-checks", "1"]
    command += ["--slurm-init-seconds-before-status-checks", "1"]
    cluster = Path(__file__).with_name("one_node_slurm.sh")
    call(["bash", cluster, state, "bash", "-c", CANCEL_FIRST_SEARCH, "-", *command], timeout=600)

    assert states(output) == {"cytochrome_c": "done", "hemoglobin": "done"}
    assert len(json.loads((output / "hemoglobin/ranking_debug.json").read_text())["order"]) == 2
    assert (state / "interfaces.txt").read_text().split() == ["lo"]
    assert not list(Path("..").rglob("hacked"))
    jobs = [line.split() for line in (state / "jobs.txt").read_text().splitlines()]
    placed = sorted((comment.split("_")[1], partition, ended, gpus) for comment, partition, ended, _, _, gpus in jobs)
    assert placed == [
        *[("features", "cpu", "COMPLETED", "N/A")] * 2,
        *[("predict", "gpu", "COMPLETED", "gres:gpu:mock:1")] * 2,
        ("search", "cpu", "CANCELLED", "N/A"),
        *[("search", "cpu", "COMPLETED", "N/A")] * 2,
    ]
    cancelled = next(job for job in jobs if job[2] == "CANCELLED")
    retried = next(job for job in jobs if job[0] == cancelled[0] and job[2] == "COMPLETED")
    assert int(retried[3].rstrip("M")) == 2 * int(cancelled[3].rstrip("M"))
