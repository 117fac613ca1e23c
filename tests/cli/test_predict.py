import shutil

import numpy as np
import pytest

from parafold import errors
from parafold.artifacts.features import read_features
from parafold.cli.main import run_command
from tests.examples import MONOMER, MULTIMER, ROOT, atoms_of, load_json, predict, predict_in_child, save_example

TWO_MODELS = (MONOMER, "model_2_ptm", MULTIMER)
PINNED = np.load(ROOT / "tests" / "model" / "pinned.npz")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A monomer and a complex, with two seeds each. Tests that change it work on `output`."""
    folder = tmp_path_factory.mktemp("finished")
    save_example(folder, "protein", "monomer")
    save_example(folder, "complex", "multimer")
    assert predict(folder, "--output_dir", folder, "--num_seeds=2", models=TWO_MODELS) == 0
    return folder


@pytest.fixture
def output(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "out")


def rerun(output, *flags, models=TWO_MODELS):
    """The predictions that were computed again."""

    def stamps():
        return {f"{path.parent.name}/{path.stem[7:]}": path.stat().st_mtime_ns for path in output.glob("*/scores_*")}

    before = stamps()
    assert predict(output, "--output_dir", output, "--num_seeds=2", *flags, models=models) == 0
    return sorted(name for name, stamp in stamps().items() if stamp != before.get(name))


def test_the_folder_has_alphafolds_layout(finished):
    names = [f"{MULTIMER}_pred_{index}" for index in range(2)]
    expected = {"features.npz", "coverage.npz", "ranking_debug.json", "timings.json", "record.json"}
    expected |= {f"{kind}_{name}.json" for kind in ("confidence", "pae", "scores") for name in names}
    stems = [*(f"unrelaxed_{name}" for name in names), "ranked_0", "ranked_1"]
    expected |= {f"{stem}.{suffix}" for stem in stems for suffix in ("pdb", "cif")}
    assert {path.name for path in (finished / "complex").iterdir()} == expected


@pytest.mark.parametrize(("target", "label"), [("protein", "plddts"), ("complex", "iptm+ptm")])
def test_structures_are_ranked_by_their_familys_score(finished, target, label):
    folder = finished / target
    ranking = load_json(folder / "ranking_debug.json")
    assert ranking["order"] == sorted(ranking[label], key=ranking[label].get, reverse=True)
    assert len(set(ranking[label].values())) == len(ranking["order"])
    for rank, name in enumerate(ranking["order"]):
        assert (folder / f"ranked_{rank}.pdb").read_bytes() == (folder / f"unrelaxed_{name}.pdb").read_bytes()
        scores, plddt = load_json(folder / f"scores_{name}.json"), load_json(folder / f"confidence_{name}.json")
        expected = 0.8 * scores["iptm"] + 0.2 * scores["ptm"] if "iptm" in scores else np.mean(plddt["confidenceScore"])
        assert scores["ranking_confidence"] == ranking[label][name] == pytest.approx(expected, rel=1e-3)
        assert ("iptm" in scores) == (target == "complex")


def test_chains_and_their_scores_return_to_the_users_order(finished):
    folder, name = finished / "complex", f"{MULTIMER}_pred_0"
    order = np.r_[0:9, 18:29, 9:18]  # the features hold A, A, B
    (stored,) = load_json(folder / f"pae_{name}.json")
    assert stored["max_predicted_aligned_error"] == 31.75
    expected = PINNED["multimer_aligned_error"][np.ix_(order, order)]
    np.testing.assert_allclose(stored["predicted_aligned_error"], expected, atol=0.055)
    for suffix in ("pdb", "cif"):
        labels, positions, b_factors = atoms_of(folder / f"unrelaxed_{name}.{suffix}")
        is_alpha = np.array([atom == "CA" for _, _, atom in labels])
        residues = [(chain, number) for chain, number, atom in labels if atom == "CA"]
        assert residues == [
            (chain, n + 1) for chain, length in zip("ABC", (9, 11, 9), strict=True) for n in range(length)
        ]
        np.testing.assert_allclose(positions[is_alpha], PINNED["multimer_positions"][order, 1], atol=0.01)
        np.testing.assert_allclose(b_factors[is_alpha], PINNED["multimer_plddt"][order], atol=0.01)


def test_the_record_and_the_structures_say_how_they_were_made(finished):
    record = load_json(finished / "complex" / "record.json")
    assert record["chains"] == list(read_features(finished / "complex" / "features.npz").chains)
    assert (record["device"]["platform"], record["precision"]) == ("cpu", "fp32")
    assert {"parafold", "jax", "jaxlib"} <= record["versions"].keys()
    assert set(record["kernels"]["backends"].values()) == {"xla"}
    assert [entry["seed"] for entry in record["predictions"].values()] == [0, 1]
    weights = record["predictions"][f"{MULTIMER}_pred_0"]["weights"]
    assert len(weights["sha256"]) == 64
    for text in (weights["notice"], *((finished / "complex" / f"ranked_0.{s}").read_text() for s in ("pdb", "cif"))):
        assert "UNTRAINED" in text


def test_a_seed_gives_the_same_result_whatever_else_is_in_the_batch(finished, tmp_path):
    assert predict(finished / "protein", "--output_dir", tmp_path, "--random_seed=1", models=["model_2_ptm"]) == 0
    alone = atoms_of(tmp_path / "protein" / "unrelaxed_model_2_ptm_pred_0.pdb")[1]
    in_batch = [atoms_of(finished / "protein" / f"unrelaxed_model_2_ptm_pred_{index}.pdb")[1] for index in range(2)]
    np.testing.assert_array_equal(alone, in_batch[1])
    assert np.abs(alone - in_batch[0]).max() > 0.1


def test_a_rerun_does_only_what_is_missing(output):
    record = (output / "protein" / "record.json").stat().st_mtime_ns
    assert rerun(output) == []
    assert (output / "protein" / "record.json").stat().st_mtime_ns == record
    (output / "complex" / f"unrelaxed_{MULTIMER}_pred_1.cif").unlink()
    (output / "protein" / f"scores_{MONOMER}_pred_0.json").write_text('{"schema_version": 1, "na')
    assert rerun(output) == [f"complex/{MULTIMER}_pred_1", f"protein/{MONOMER}_pred_0"]


@pytest.mark.parametrize("flag", ["--num_recycles=0", "--random_seed=7"])
def test_a_changed_setting_is_never_answered_with_an_old_result(output, flag):
    assert len(rerun(output, flag)) == 6


def test_a_changed_sequence_leaves_nothing_of_the_old_one(output):
    save_example(output, "protein", "monomer", seed=1)
    assert rerun(output, models=(MONOMER, MULTIMER)) == [f"protein/{MONOMER}_pred_{index}" for index in range(2)]
    assert not [*(output / "protein").glob("*model_2*"), *(output / "protein").glob("ranked_[23].*")]


def test_a_screen_runs_the_other_models_only_above_its_threshold(tmp_path):
    path = save_example(tmp_path, "a", "monomer")
    for threshold, count in ((100, 1), (0, 2)):
        assert predict(path, "--output_dir", tmp_path, f"--screen_threshold={threshold}", models=TWO_MODELS) == 0
        assert len(load_json(tmp_path / "a" / "record.json")["predictions"]) == count


def test_a_damaged_target_stops_no_other_and_is_listed(tmp_path, capsys):
    save_example(tmp_path, "good", "monomer")
    damaged = save_example(tmp_path, "bad", "monomer")
    damaged.write_bytes(damaged.read_bytes()[:-200])
    assert predict(tmp_path, "--output_dir", tmp_path) == errors.BatchError.exit_code
    assert "1 of 2 targets failed:\n  bad  predict" in capsys.readouterr().err
    assert (tmp_path / "good" / "record.json").exists()
    save_example(tmp_path, "bad", "monomer")
    assert predict(tmp_path, "--output_dir", tmp_path) == 0
    assert not (tmp_path / "bad" / "failure.json").exists()


def test_a_fasta_is_predicted_from_single_sequences_with_a_notice_and_an_a3m_without(tmp_path, capsys):
    (tmp_path / "in.fasta").write_text(">cage\nNLYIQWLKDGGPSSGRPPPS\n")
    (tmp_path / "aligned.a3m").write_text(">q\nNLYIQWLKDGGPSSGRPPPS\n>hit\nDAYAQWLKDGGPSSGRPPPS\n")
    for name, rows in (("in.fasta", 1), ("aligned.a3m", 2)):
        assert predict(tmp_path / name, "--output_dir", tmp_path) == 0
        log = capsys.readouterr().err
        assert f"20 residues from {rows} MSA rows" in log
        assert ("Single-sequence mode" in log) == (rows == 1)


@pytest.mark.parametrize(
    ("flags", "error", "message"),
    [
        (["--max_msa=512"], errors.UsageError, "CLUSTERS:EXTRA"),
        (["--max_msa=4:8"], errors.UsageError, "more than 4 clusters"),
        (["--model_names=model_9"], errors.UsageError, "'model_9' is not among"),
        ([f"--model_names={MULTIMER}"], errors.UsageError, "no monomer model"),
        ([f"--model_names={MULTIMER}", "--model_preset=multimer"], errors.UsageError, "cannot read monomer features"),
        (["--num_seeds=0"], errors.UsageError, "--num_seeds"),
        (["--num_recycle=3"], errors.UsageError, "num_recycles"),
        (["--kernels=cuda"], errors.UsageError, "needs a GPU"),
        (["--weights=nowhere"], errors.WeightsError, "neither a folder nor"),
        (["--weights=."], errors.WeightsError, "params_model_1_ptm.npz is not in"),
        (["missing.npz"], errors.InputError, "missing.npz does not exist"),
    ],
)
def test_a_wrong_request_is_refused_with_its_cause(tmp_path, capsys, flags, error, message):
    assert predict(save_example(tmp_path, "a", "monomer"), "--output_dir", tmp_path / "out", *flags) == error.exit_code
    log = capsys.readouterr().err
    assert message in log
    assert "Traceback" not in log


def test_two_inputs_of_one_name_are_refused(tmp_path, capsys):
    paths = [save_example(tmp_path / folder, "a", "monomer") for folder in "xy"]
    assert predict(*paths, "--output_dir", tmp_path) == errors.InputError.exit_code
    assert "same name a" in capsys.readouterr().err


def test_without_weights_a_failed_download_is_an_error_and_no_fallback(tmp_path, monkeypatch):
    monkeypatch.setenv("PARAFOLD_CACHE", str(tmp_path / "cache"))
    flags = [f"--output_dir={tmp_path}", f"--weights_url={(tmp_path / 'absent.tar').as_uri()}"]
    assert (
        run_command(["predict", str(save_example(tmp_path, "a", "monomer")), *flags]) == errors.DownloadError.exit_code
    )
    assert not list(tmp_path.glob("a/*.pdb"))


@pytest.mark.slow
def test_several_devices_share_a_batch_and_change_no_result(finished, tmp_path):
    paths = [save_example(tmp_path, name, "monomer") for name in "abcdef"]
    two_devices = "--xla_force_host_platform_device_count=2"
    done = predict_in_child(*paths, f"--output_dir={tmp_path}", "--device=cpu", XLA_FLAGS=two_devices)
    assert done.returncode == 0, done.stderr
    assert {load_json(path.with_name("record.json"))["device"]["index"] for path in paths} == {0, 1}
    expected = atoms_of(finished / "protein" / f"unrelaxed_{MONOMER}_pred_0.pdb")[1]
    for path in paths:
        np.testing.assert_allclose(atoms_of(path.with_name("ranked_0.pdb"))[1], expected, atol=0.002)
