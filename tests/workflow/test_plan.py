import random
from collections import Counter
from types import SimpleNamespace

import pytest

from parafold.errors import HardwareError
from parafold.hardware.report import Gpu, Hardware
from parafold.memory import bucket_length
from parafold.protein.alphabet import RESIDUES
from parafold.workflow import gpus, preflight, run
from parafold.workflow.gpus import claim_gpu
from parafold.workflow.jobs import MAX_TRIES, read_job
from parafold.workflow.resources import for_attempt


def protein(length, seed=0):
    return "".join(random.Random(seed).choices(RESIDUES, k=length))


def of_stage(jobs, stage):
    return [job for job in jobs if job.stage == stage]


@pytest.mark.parametrize("seed", range(3))
def test_each_chain_is_searched_once_and_a_batch_waits_only_for_its_own(harness, seed):
    rng = random.Random(seed)
    proteins = [protein(rng.choice([50, 60, 200, 700]), number) for number in range(40)]
    targets = {f"t{number}": rng.choices(proteins, k=rng.randint(1, 2)) for number in range(120)}
    harness.write(**{name: ":".join(chains) for name, chains in targets.items()})
    _, jobs = harness.plan(batch_size=6)
    by_marker = {job.marker: job for job in jobs}
    searched = {job.marker: [item.target["chains"][0] for item in job.items] for job in of_stage(jobs, "search")}
    counts = Counter(chain for chains in searched.values() for chain in chains)
    assert counts == Counter({chain for chains in targets.values() for chain in chains})
    assert all(len(chains) == 1 for chains in searched.values() if 700 in map(len, chains))
    assert max(map(len, searched.values())) > 1
    assert sorted(name for job in of_stage(jobs, "predict") for name in job.serves) == sorted(targets)
    for job in of_stage(jobs, "predict"):
        batch = [targets[name] for name in job.serves]
        assert len(batch) <= 6
        assert len({(bucket_length(len("".join(chains))), len(chains)) for chains in batch}) == 1
        (features,) = map(by_marker.get, job.needs)
        assert features.serves == job.serves
        wanted = {chain for chains in batch for chain in chains}
        assert set(features.needs) == {marker for marker, chains in searched.items() if wanted.intersection(chains)}


def test_requests_follow_size_and_grow_with_retries_up_to_the_limits(harness):
    harness.write(small=protein(60), large=protein(2000))
    _, jobs = harness.plan(max_memory_gb=100, max_hours=12)
    for stage in ("search", "features", "predict"):
        small, large = of_stage(jobs, stage)
        assert small.request.mem_mb < large.request.mem_mb
        assert small.request.minutes < large.request.minutes
        first, second, third = (for_attempt(small, attempt) for attempt in (1, 2, 3))
        assert first.mem_mb < second.mem_mb < third.mem_mb
        assert first.minutes < second.minutes < third.minutes
    capped = for_attempt(of_stage(jobs, "search")[1], MAX_TRIES)
    assert (capped.mem_mb, capped.minutes) == (100_000, 720)


def test_only_predictions_go_to_the_gpu_partition(harness):
    harness.write(a=protein(60))
    planned, _ = harness.plan(cpu_partition="short", gpu_partition="accel", gpu_type="h100", account=1234)
    placed = {
        stage: {name: value for name, value in planned.resources(stage).items() if not callable(value)}
        for stage in ("search", "features", "predict")
    }
    assert placed["search"] == placed["features"] == {"slurm_partition": "short", "slurm_account": "1234"}
    assert placed["predict"] == {"slurm_partition": "accel", "slurm_account": "1234", "gpu_model": "h100"}


def test_gpus_keep_the_names_that_the_environment_gives_them(monkeypatch):
    found = SimpleNamespace(gpus=(Gpu("T4", uuid="GPU-a"), Gpu("T4", uuid="GPU-b")))
    monkeypatch.setattr(gpus, "choose_device", lambda device: found)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert gpus.visible_gpus("auto") == ["GPU-a", "GPU-b"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, 1,99")
    assert gpus.visible_gpus("auto") == ["3", "1"]


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(run, "visible_gpus", lambda device: ["GPU-a", "GPU-b"])
    report = SimpleNamespace(checks=(), hardware=Hardware("gpu", (Gpu("T4", total_bytes=16 * 2**30),) * 2))
    monkeypatch.setattr(preflight, "inspect_hardware", lambda device: report)


def test_one_machine_runs_a_job_per_gpu_each_on_its_own(harness, two_gpus):
    harness.write(**{f"t{number}": protein(60, number) for number in range(6)})
    planned, jobs = harness.plan(local=True)
    planned.start()
    assert harness.limits == {"gpu": 2}
    first, second = (read_job(job.marker) for job in of_stage(jobs, "predict"))
    with claim_gpu(first.gpus, first.path.parent) as one, claim_gpu(second.gpus, second.path.parent) as other:
        assert (one, other) == ({"CUDA_VISIBLE_DEVICES": "GPU-a"}, {"CUDA_VISIBLE_DEVICES": "GPU-b"})


def test_a_target_too_large_for_the_gpu_is_named_before_the_searches(harness, two_gpus, caplog):
    harness.write(small=protein(60), huge=protein(5000))
    harness.plan(local=True)[0].start()
    assert "16 GiB may be too little for huge." in caplog.text


def test_a_cluster_keeps_the_choice_of_gpu(harness, two_gpus):
    harness.write(a=protein(60))
    planned, jobs = harness.plan()
    planned.start()
    assert harness.limits == {}
    assert read_job(jobs[-1].marker).gpus == []


def test_no_job_is_submitted_from_a_folder_that_snakemake_would_misquote(harness, tmp_path, monkeypatch, capsys):
    harness.write(a=protein(30))
    (tmp_path / "$(date)").mkdir()
    monkeypatch.chdir(tmp_path / "$(date)")
    assert harness.run(input="../in.fasta", data_dir="../db") == 2
    assert "whose path has '$'" in capsys.readouterr().err


def test_the_hardware_gate_precedes_any_search_on_one_machine_only(harness, monkeypatch, capsys):
    def refuse(device):
        raise HardwareError(f"No {device}.")

    monkeypatch.setattr(preflight, "inspect_hardware", refuse)
    harness.write(a=protein(30))
    assert harness.run(local=True, device="gpu") == HardwareError.exit_code
    assert "No gpu." in capsys.readouterr().err
    assert harness.commands == []
    assert harness.run(local=True, until="features", device="gpu") == 0
    assert harness.run(device="gpu") == 0


def test_the_weights_are_fetched_and_checked_before_any_search(harness, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PARAFOLD_CACHE", str(tmp_path / "cache"))
    harness.write(a=protein(30))
    assert harness.run(weights=None, weights_url=(tmp_path / "absent.tar").as_uri()) == 7
    assert "absent.tar" in capsys.readouterr().err
    assert harness.run(weights="db") == 6
    assert "params_model_1_ptm.npz is not in db" in capsys.readouterr().err
    assert harness.commands == []
