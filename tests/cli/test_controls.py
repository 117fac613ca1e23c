"""ColabFold's controls: what stops and ranks predictions, dropout, and the files written on request."""

import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from parafold.artifacts.features import write_features
from parafold.cli.main import command_flags
from parafold.errors import UsageError
from parafold.workflow.config import read_config
from parafold.workflow.stamps import predict_settings
from tests.examples import MONOMER, MULTIMER, atoms_of, example_features, load_json, predict, save_example

NAME = f"{MULTIMER}_pred_0"
EXTRAS = ("--save_recycles", "--save_embeddings", "--save_distogram", "--write_result_pkl", "--benchmark")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A complex whose chains the features hold in another order than the user's, with every extra file."""
    path = save_example(tmp_path_factory.mktemp("saved"), "t", "multimer")
    assert predict(path, "--output_dir", path.parents[1], *EXTRAS) == 0
    return path.parent


def run(folder, *flags, models=(MULTIMER,)):
    assert predict(folder, "--output_dir", folder.parent, *flags, models=models) == 0
    return load_json(folder / "ranking_debug.json")


def positions(path):
    return atoms_of(path)[1]


def test_each_recycle_is_what_a_run_of_that_many_gives_and_saving_changes_no_result(saved, tmp_path):
    folder = save_example(tmp_path, "t", "multimer").parent
    for count, entry in enumerate(load_json(saved / f"recycles_{NAME}.json")["recycles"]):
        run(folder, f"--num_recycles={count}")
        np.testing.assert_array_equal(positions(saved / entry["file"]), positions(folder / "ranked_0.pdb"))
        assert entry["iptm"] == load_json(folder / f"scores_{NAME}.json")["iptm"]
    assert count == 1
    np.testing.assert_array_equal(positions(saved / "ranked_0.pdb"), positions(folder / "ranked_0.pdb"))
    assert load_json(saved / "timings.json")[f"predict_benchmark_{NAME}"] > 0


def test_the_result_pickle_agrees_with_the_other_files(saved):
    content = (saved / f"result_{NAME}.pkl").read_bytes()
    assert b"numpy._core" not in content
    result, scores = pickle.loads(content), load_json(saved / f"scores_{NAME}.json")
    assert [result[key] for key in ("ptm", "iptm", "ranking_confidence", "num_recycles")] == [
        *(scores[key] for key in ("ptm", "iptm", "ranking_confidence")),
        1,
    ]
    plddt = load_json(saved / f"confidence_{NAME}.json")["confidenceScore"]
    from_logits = softmax(result["predicted_lddt"]["logits"], -1) @ np.arange(1, 100, 2)
    np.testing.assert_allclose([result["plddt"], from_logits], [plddt, plddt], atol=0.006)
    pae = load_json(saved / f"pae_{NAME}.json")[0]["predicted_aligned_error"]
    from_bins = result["aligned_confidence_probs"] @ np.arange(0.25, 32, 0.5)
    np.testing.assert_allclose([result["predicted_aligned_error"], from_bins], [pae, pae], atol=0.051)
    atoms = result["structure_module"]
    placed = atoms["final_atom_positions"][atoms["final_atom_mask"] > 0]
    np.testing.assert_allclose(placed, positions(saved / "ranked_0.pdb"), atol=0.001)
    distogram = np.load(saved / f"distogram_{NAME}.npz")
    assert distogram["logits"].shape == (29, 29, 64) and distogram["bin_edges"].shape == (63,)
    np.testing.assert_equal(result["distogram"], {key: distogram[key] for key in ("logits", "bin_edges")})


def test_embeddings_and_distogram_are_in_the_users_order(saved, tmp_path):
    path = tmp_path / "t/features.npz"
    write_features(path, replace(example_features("multimer"), chain_order=[0, 1, 2]))
    run(path.parent, "--save_embeddings", "--save_distogram")
    order = np.r_[0:9, 18:29, 9:18]
    for file, key in (("embeddings", "single"), ("embeddings", "pair"), ("distogram", "logits")):
        grouped, users = (np.load(folder / f"{file}_{NAME}.npz")[key] for folder in (path.parent, saved))
        assert users.dtype == np.float32 and users.std() > 0
        np.testing.assert_array_equal(users, grouped[order] if key == "single" else grouped[np.ix_(order, order)])


def test_a_missing_extra_is_added_and_none_outlives_its_prediction(saved, tmp_path):
    folder = save_example(tmp_path, "t", "multimer").parent
    run(folder, "--save_recycles")
    run(folder, "--save_distogram")
    stamp = (folder / f"distogram_{NAME}.npz").stat().st_mtime_ns
    assert (folder / f"recycle_1_{NAME}.pdb").exists()
    run(folder)
    assert (folder / f"distogram_{NAME}.npz").stat().st_mtime_ns == stamp
    folder = shutil.copytree(saved, tmp_path / "other")
    run(folder, "--random_seed=5")
    assert not [path for kind in ("recycle", "embeddings", "distogram", "result") for path in folder.glob(f"{kind}*")]


def test_another_metric_ranks_again_and_predicts_nothing(tmp_path):
    folder = save_example(tmp_path, "t", "multimer").parent
    orders = [run(folder, "--num_seeds=5")["order"]]
    stamp = (folder / f"scores_{NAME}.json").stat().st_mtime_ns
    for metric, key, label in (("plddt", "mean_plddt", "plddts"), ("ptm", "ptm", "ptms"), ("iptm", "iptm", "iptms")):
        ranking = run(folder, "--num_seeds=5", f"--rank={metric}")
        scores = {name: load_json(folder / f"scores_{name}.json")[key] for name in ranking["iptm+ptm"]}
        assert ranking[label] == scores and ranking["order"] == sorted(scores, key=scores.get, reverse=True)
        assert (folder / "ranked_0.cif").read_text() == (folder / f"unrelaxed_{ranking['order'][0]}.cif").read_text()
        orders.append(ranking["order"])
    assert any(order != orders[0] for order in orders)
    assert (folder / f"scores_{NAME}.json").stat().st_mtime_ns == stamp


def test_a_metric_that_the_models_lack_is_refused(tmp_path, capsys):
    path = save_example(tmp_path, "t", "monomer")
    assert predict(path, "--output_dir", tmp_path, "--rank=iptm") == UsageError.exit_code
    assert "only multimer models" in capsys.readouterr().err


@pytest.mark.parametrize(("family", "model", "scale"), [("monomer", MONOMER, 100), ("multimer", MULTIMER, 1)])
def test_predictions_stop_at_the_first_that_reaches_the_score(tmp_path, family, model, scale):
    whole, stopped = (save_example(tmp_path, name, family).parent for name in "ab")
    scores, _ = run(whole, "--num_seeds=4", "--stop_at_score=100", models=[model]).values()
    shares = [score / scale for score in scores.values()]
    assert len(shares) == 4
    for share in (shares[0], max(shares)):
        for threshold in (share - 1e-9, 100 * (share - 1e-9)):
            order = run(stopped, "--num_seeds=4", f"--stop_at_score={threshold}", models=[model])["order"]
            assert len(order) == len(list(stopped.glob("scores_*"))) == shares.index(share) + 1


def test_dropout_varies_with_the_seed_alone(tmp_path):
    first, second = (save_example(tmp_path, name, "monomer").parent for name in "ab")

    def seeds(folder, *flags):
        run(folder, "--num_seeds=2", "--msa_sampling=first", *flags, models=[MONOMER])
        return np.array([positions(folder / f"unrelaxed_{MONOMER}_pred_{index}.pdb") for index in range(2)])

    np.testing.assert_array_equal(*seeds(first))
    varied = seeds(first, "--use_dropout")
    assert np.abs(varied[0] - varied[1]).max() > 0.1
    np.testing.assert_array_equal(seeds(second, "--use_dropout"), varied)


@pytest.mark.parametrize(
    ("key", "value"),
    [("use_dropout", True), ("rank", "ptm"), ("stop_at_score", 85.0), *((flag[2:], True) for flag in EXTRAS)],
)
def test_the_workflow_hands_each_control_to_predict_and_redoes_finished_targets(key, value):
    plain, changed = (read_config({"input": "a.fasta"} | given) for given in ({}, {key: value}))
    flags = command_flags("predict")
    flags(["predict", *changed.arguments("predict")])
    assert flags[key].value == value
    assert len({predict_settings(config.arguments("predict"), "synthetic") for config in (plain, changed)}) == 2
    assert changed.arguments("features") == plain.arguments("features")
