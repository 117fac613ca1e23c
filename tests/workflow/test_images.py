import tempfile
from itertools import pairwise
from pathlib import Path

import pytest

import parafold
from parafold.errors import ParafoldError, UsageError
from parafold.workflow.images import python_command

IMAGES = {"cpu_image": "cpu.sif", "gpu_image": "gpu.sif"}


@pytest.fixture
def site(apptainer, tmp_path, monkeypatch):
    """Folders side by side, none inside another."""
    for name in ("work", "cache", "tmp", "db", "pdb70", "disk/out", "weights", "msas", "a,b", "programs"):
        Path(name).mkdir(parents=True)
    Path("out").symlink_to("disk/out")
    Path("own.a3m").touch()
    monkeypatch.chdir("work")
    monkeypatch.setenv("PARAFOLD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return tmp_path


def test_an_image_gets_the_paths_that_the_command_names_and_this_node_has(site):
    arguments = ["features", ".", "--data_dir=../db", "--pdb70_database_path=../pdb70/pdb70", "--output_dir=../out"]
    arguments += ["--weights=../weights", "--msa_paths=../msas,../db/inner", "--hhblits_binary_path=../programs"]
    arguments += ["--scratch_dir=../of_other_nodes"]
    command = python_command("parafold", arguments, "../cpu.sif", reads=[site / "own.a3m"])
    mounts = [str(Path(path).relative_to(site)) for option, path in pairwise(command) if option == "--bind"]
    assert mounts == ["cache", "db", "disk/out", "msas", "out", "own.a3m", "pdb70", "tmp", "weights", "work"]
    assert command[-len(arguments) :] == arguments


def test_a_path_that_would_be_read_as_two_is_refused(site):
    with pytest.raises(UsageError, match="a,b cannot be mounted"):
        python_command("parafold", ["--data_dir=../a,b"], "../cpu.sif")


def test_each_check_before_the_jobs_runs_in_its_stages_image(harness, apptainer):
    harness.write(a="NLYIQWLKDGGPSSGRPPPS")
    planned, jobs = harness.plan(**IMAGES)
    planned.start()
    checks = [(call.arguments[1], call.image) for call in apptainer.calls("parafold.workflow.preflight")]
    assert checks == [("databases", "cpu.sif"), ("version", "gpu.sif")]
    assert {job.stage: job.image for job in jobs} == {"search": "cpu.sif", "features": "cpu.sif", "predict": "gpu.sif"}
    assert jobs[1].items[0].features_key == harness.plan()[1][1].items[0].features_key


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("no image", 2, "The image cpu.sif does not exist"),
        ("no engine", 2, "needs apptainer or singularity"),
        ("engine fails", 2, "The image cpu.sif cannot run parafold: FATAL: bad image"),
        ("other version", 2, "and the workflow's is 99. Rebuild the image"),
        ("no database", 5, "In the image cpu.sif: The uniref90 database is missing"),
    ],
)
def test_a_fault_is_named_before_any_job(harness, apptainer, monkeypatch, fault, status, message):
    harness.write(a="NLYIQWLKDGGPSSGRPPPS")
    {
        "no image": Path("cpu.sif").unlink,
        "no engine": lambda: monkeypatch.setenv("PATH", "nowhere"),
        "engine fails": lambda: apptainer.program.write_text("#!/bin/sh\necho FATAL: bad image >&2; exit 255\n"),
        "other version": lambda: monkeypatch.setattr(parafold, "__version__", "99"),
        "no database": Path("db/uniref90/uniref90.fasta").unlink,
    }[fault]()
    with pytest.raises(ParafoldError, match=message) as refusal:
        harness.plan(**IMAGES)
    assert refusal.value.exit_code == status
