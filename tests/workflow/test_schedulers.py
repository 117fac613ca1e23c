"""Against scripts that stand in for the programs of each scheduler."""

import json
import os
from pathlib import Path

import pytest

from parafold.workflow import schedulers

RESOURCES = {"mem_mb": 9000, "runtime": 150, "gpu": 1, "gpu_model": "a100", "slurm_partition": "accel"}


@pytest.fixture
def program(monkeypatch):
    Path("bin").mkdir()
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")
    monkeypatch.delenv("PARAFOLD_SCHEDULER", raising=False)

    def program(name, answer="", status=0):
        Path("bin", name).write_text(f'#!/bin/sh\nprintf "%s|" "$@" > {name}.args\necho "{answer}"\nexit {status}\n')
        Path("bin", name).chmod(0o755)

    return program


@pytest.fixture
def jobscript():
    resources = RESOURCES | {"slurm_account": "lab", "submit_extra": "-x 'y z'"}
    properties = {"rule": "predict", "threads": 4, "resources": resources, "wildcards": {"run": "1", "number": "2"}}
    Path("job.sh").write_text(f"#!/bin/sh\n# properties = {json.dumps(properties)}\n")
    return "job.sh"


@pytest.mark.parametrize(
    ("own", "submit", "answer", "job_id", "expected"),
    [
        ("pbsnodes", "qsub", "17.head", "17.head", ["ncpus=4:mem=9000mb:ngpus=1", "walltime=02:30:00", "-A|lab"]),
        ("qconf", "qsub", "17", "17", ["h_rt=02:30:00,mem_free=2250M,gpu=1", "-pe|smp|4", "-A|lab"]),
        ("bsub", "bsub", "Job <17> is submitted to queue <accel>.", "17", ["-W|150", "num=1:gmodel=a100", "-P|lab"]),
    ],
)
def test_a_job_is_submitted_with_its_resources(program, jobscript, capsys, own, submit, answer, job_id, expected):
    program(own)
    program(submit, answer)
    assert schedulers.main("submit", jobscript) == 0
    assert capsys.readouterr().out == f"{job_id}\n"
    arguments = Path(f"{submit}.args").read_text()
    assert [part for part in [*expected, "-q|accel", "-x|y z"] if part not in arguments] == []
    program(submit, "Unknown queue", status=1)
    assert schedulers.main("submit", jobscript) == 1
    assert "Unknown queue" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("scheduler", "answer", "expected"),
    [
        ("pbs", "    job_state = Q", "running"),
        ("pbs", "qstat: 17.head Job has finished, use -x or -H", "success"),
        ("pbs", "qstat: cannot connect to server", "running"),
        ("sge", "job_number: 17", "running"),
        ("sge", "Following jobs do not exist: 17", "success"),
        ("sge", "error reason 1: cannot open the output file", "failed"),
        ("lsf", "PEND", "running"),
        ("lsf", "EXIT", "success"),
        ("lsf", "Job <17> is not found", "success"),
    ],
)
def test_a_job_has_ended_only_when_its_scheduler_says_so(program, monkeypatch, capsys, scheduler, answer, expected):
    monkeypatch.setenv("PARAFOLD_SCHEDULER", scheduler)
    for name in ("qstat", "bjobs", "qdel"):
        program(name, answer)
    assert schedulers.main("status", "17") == 0
    assert capsys.readouterr().out == f"{expected}\n"
    assert Path("qdel.args").exists() == (expected == "failed")


def test_cancel_and_an_unknown_scheduler(program, monkeypatch, capsys):
    program("bkill")
    monkeypatch.setenv("PARAFOLD_SCHEDULER", "lsf")
    assert schedulers.main("cancel", "17", "18") == 0
    assert Path("bkill.args").read_text() == "17|18|"
    monkeypatch.setenv("PARAFOLD_SCHEDULER", "condor")
    assert schedulers.main("status", "17") == 2
    assert "one of lsf, sge, pbs" in capsys.readouterr().err
