"""What a second run redoes, and what a failure costs."""

import json
import shutil
from pathlib import Path

import pytest

from parafold.cli.main import run_command
from parafold.errors import ArtifactError, PredictionError, SearchError
from parafold.search.hmmer import HmmerSearch
from parafold.workflow.status import read_statuses

A, B, C = "NLYIQWLKDGGPSSGRPPPS", "GIVEQCCTSICSLYQLENYCN", "FVNQHLCGSHLVEALYLVCGERGFFYTPKT"


def predicted(name, folder="results"):
    return json.loads(Path(folder, name, "ranked_0.pdb").read_text())


def states():
    return {status.name: (status.state, status.stage) for status in read_statuses(Path("results"))}


@pytest.fixture
def finished(harness):
    harness.write(a=A, b=B)
    assert harness.run() == 0
    assert harness.worked_on("predict") == ["a", "b"]
    return harness


def test_a_finished_run_has_no_jobs_even_after_a_copy(finished):
    assert finished.plan()[1] == []
    shutil.copytree("results", "copy", copy_function=shutil.copyfile)
    assert finished.plan(output_dir="copy", cpu_partition="other", batch_size=1, cpus=3)[1] == []


def test_an_added_target_is_the_only_one_computed(finished):
    finished.write(first=f"{A}:{C}", a=A, b=B)
    assert finished.run() == 0
    assert finished.worked_on("features") == finished.worked_on("predict") == ["first"]


def test_a_changed_sequence_is_computed_again(finished):
    finished.write(a=A, b=C)
    assert finished.run() == 0
    assert finished.worked_on("predict") == ["b"]
    assert predicted("b") == [C]


def test_a_changed_setting_redoes_its_own_stage(finished):
    assert finished.run(random_seed=7) == 0
    assert finished.commands == [("predict", ["a", "b"])]
    assert finished.run(random_seed=7, max_template_date="1990-01-01") == 0
    assert finished.worked_on("features") == ["a", "b"]


def test_a_changed_database_or_weights_file_is_noticed(finished):
    with Path("db/uniref90/uniref90.fasta").open("a") as database:
        database.write(f">new\n{A}\n")
    assert finished.run() == 0
    assert finished.worked_on("features") == ["a", "b"]
    Path("weights").mkdir()
    config = {"weights": "weights", "model_names": "model_1_ptm"}
    for content in (b"old", b"new"):
        Path("weights/params_model_1_ptm.npz").write_bytes(content)
        assert finished.run(**config) == 0
        assert finished.commands == [("predict", ["a", "b"])]
        assert finished.plan(**config)[1] == []


@pytest.mark.parametrize(
    ("file", "commands"), [("ranked_0.pdb", {"predict"}), ("features.npz", {"search", "features", "predict"})]
)
def test_a_lost_file_is_made_again(finished, file, commands):
    Path("results/b", file).unlink()
    assert finished.run() == 0
    assert {command for command, _ in finished.commands} == commands
    assert finished.worked_on("predict") == ["b"]


def test_the_stages_run_apart_from_the_copied_folder_alone(harness):
    harness.write(a=A, bc=f"{B}:{C}")
    assert harness.run(until="features", weights="only/on/the/gpu/machine") == 0
    assert states() == {"a": ("waiting", "predict"), "bc": ("waiting", "predict")}
    shutil.copytree("results", "elsewhere", copy_function=shutil.copyfile)
    for folder in ("results", "db", "searches"):
        shutil.rmtree(folder)
    harness.config = {"input": "elsewhere", "output_dir": "elsewhere", "weights": "synthetic"}
    assert harness.run() == 0
    assert predicted("bc", "elsewhere") == [B, C]
    assert harness.plan()[1] == []


def test_alphafolds_pickles_and_own_alignments_need_no_search(harness):
    Path("a.a3m").write_text(f">query\n{A}\n>hit\n{A[:-1]}-\n")
    assert harness.run(input="a.a3m", until="features", output_dir="old", write_features_pkl=True) == 0
    assert harness.commands == [("features", ["a"])]
    Path("old/a/features.npz").unlink()
    assert harness.run(input="old") == 0
    assert harness.commands == [("predict", ["a"])]
    assert harness.plan(input="old")[1] == []


def test_a_failed_target_stops_no_other_and_is_not_retried(harness, capsys):
    harness.write(a=A, b=B, c=C)
    harness.faults["b"] = PredictionError("The coordinates are not finite.")
    assert harness.run(retries=3) == 11
    assert "1 of 3 targets failed:\n  b  predict   The coordinates are not finite." in capsys.readouterr().err
    assert harness.worked_on("predict") == ["a", "b", "c"]
    assert states() == {"a": ("done", ""), "b": ("failed", "predict"), "c": ("done", "")}
    harness.faults.clear()
    assert harness.run() == 0
    assert harness.commands == [("predict", ["b"])]
    assert states()["b"] == ("done", "")


def test_a_target_that_kills_its_process_is_singled_out_and_retried_a_bounded_number_of_times(harness, capsys):
    harness.write(a=A, b=B, c=C)
    harness.faults["a"] = harness.Killed()
    assert harness.run(retries=20) == 11
    tries = [names for command, names in harness.commands if command == "predict"]
    assert tries == [["a", "b", "c"], ["a"], ["b"], ["c"], ["a"], ["a"]]
    assert "want of memory" in capsys.readouterr().err
    assert states() == {"a": ("failed", "predict"), "b": ("done", ""), "c": ("done", "")}


def test_a_failed_search_is_named_and_old_features_are_not_predicted(finished, monkeypatch, capsys):
    search = HmmerSearch.run

    def fail_for_c(self, queries, *rest):
        if (C,) in queries:
            raise SearchError("jackhmmer ran out of scratch space.")
        return search(self, queries, *rest)

    monkeypatch.setattr(HmmerSearch, "run", fail_for_c)
    finished.write(a=A, b=C, ab=f"{A}:{B}")
    assert finished.run() == 11
    assert "b  search    jackhmmer ran out of scratch space." in capsys.readouterr().err
    assert finished.worked_on("predict") == ["ab"]
    assert finished.run(input="results", random_seed=7) == 11
    assert finished.worked_on("predict") == ["a", "ab"]
    assert states()["b"] == ("failed", "search")


def test_a_job_stopped_at_every_try_holds_up_no_other_target_of_its_batch(harness, capsys):
    harness.write(long=C * 17, longer=C * 17 + "W")  # a search job each, and one batch
    harness.stopped_jobs.add(("search", 1))
    assert harness.run(retries=3) == 11
    assert "long  search    Its job was stopped at each of 3 tries" in capsys.readouterr().err
    assert states() == {"long": ("failed", "search"), "longer": ("done", "")}


def test_a_stopped_job_without_retries_leaves_its_targets_waiting(finished, capsys):
    finished.stopped_jobs.add(("predict", 1))
    assert finished.run(random_seed=7) == 11
    assert "2 of 2 targets were not finished" in capsys.readouterr().err
    assert states() == {"a": ("waiting", "predict"), "b": ("waiting", "predict")}


def test_a_full_disk_does_not_pass_old_features_for_new(finished, monkeypatch, capsys):
    finished.write(a=C, b=C + "W")
    replace = Path.replace

    def no_space_in_a(self, target):
        if Path(target).parent.name == "a":
            raise OSError(28, "No space left on device")
        return replace(self, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", no_space_in_a)
        assert finished.run() == 11
    assert "No space left on device" in capsys.readouterr().err
    assert finished.worked_on("predict") == ["b"]
    assert finished.run() == 0
    assert finished.worked_on("predict") == ["a"]
    assert predicted("a") == [C]


def test_relaxation_is_a_cpu_job_of_its_own_and_redoes_no_prediction(finished):
    finished.write(a=A, b=B, c=C, bad=C + "W")
    finished.faults["bad"] = PredictionError("The coordinates are not finite.")
    assert finished.run(models_to_relax="best", cpu_partition="cpu") == 11
    assert finished.worked_on("predict") == ["c", "bad"]
    assert finished.worked_on("relax") == ["a", "b", "c"]
    finished.write(a=A, b=B, c=C)
    assert finished.plan(models_to_relax="best")[1] == finished.plan()[1] == []
    assert finished.run(models_to_relax="all") == 0
    assert finished.commands == [("relax", ["a", "b", "c"])]
    planned, jobs = finished.plan(models_to_relax="all", random_seed=7, cpu_partition="cpu", gpu_partition="gpu")
    assert [(job.stage, job.arguments) for job in jobs] == [
        ("predict", ["--random_seed=7"]),
        ("relax", ["--models_to_relax=all"]),
    ]
    assert planned.resources("relax")["slurm_partition"] == "cpu"


def test_the_report_follows_predictions_even_when_some_fail(harness):
    harness.write(a=A, b=B)
    harness.faults["b"] = PredictionError("The coordinates are not finite.")
    assert (harness.run(until="features"), harness.reports) == (0, 0)
    assert (harness.run(), harness.reports) == (11, 1)


def test_a_screen_searches_each_protein_once(harness):
    harness.write(a=A, b=B, c=C)
    Path("baits.txt").write_text("c:1-12\nc:13-30\n")
    Path("candidates.txt").write_text("a\nb\n")
    assert harness.run(protein_lists="baits.txt,candidates.txt", screen_threshold=0.5) == 0
    assert len(harness.worked_on("search")) == 3
    assert predicted("c_13-30_and_b") == [C[12:], B]
    assert len(states()) == 4


def test_a_second_workflow_in_the_folder_is_refused(harness, capsys):
    harness.write(a=A)
    first, _ = harness.plan()
    first.start()
    assert harness.run() == 2
    assert "Another workflow is running" in capsys.readouterr().err


def test_status_command(finished, capsys):
    finished.faults["b"] = ArtifactError("Cannot write\nit.")
    finished.run(random_seed=7)
    capsys.readouterr()
    assert run_command(["status", "results"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "done     a",
        "failed   b  predict   Cannot write it.",
        "",
        "1 done, 0 running, 0 waiting, 1 failed",
    ]
    assert run_command(["status", "results", "--json"]) == 0
    assert [status["state"] for status in json.loads(capsys.readouterr().out)] == ["done", "failed"]
    assert run_command(["status", "db"]) == 2
    assert run_command(["status", "absent"]) == 4
