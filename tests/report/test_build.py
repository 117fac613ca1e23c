import csv
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from parafold.artifacts.coverage import UNCOVERED, measure_coverage
from parafold.artifacts.predictions import read_pae, read_scores
from parafold.artifacts.relaxed import write_relaxed
from parafold.cli.main import run_command
from parafold.protein.alphabet import UNKNOWN, encode_aligned
from parafold.report.screen import find_screen
from parafold.report.summary import Row
from tests.results import finish_target, hemoglobin


def summary(folder):
    with (folder / "summary.csv").open() as table:
        return {row["target"]: row for row in csv.DictReader(table)}


def report(folder, *flags):
    assert run_command(["report", str(folder), *flags]) == 0
    return summary(folder)


def test_the_summary_has_scores_and_causes(reported):
    rows = summary(reported)
    [pair] = read_scores(reported / "p_and_y", rows["p_and_y"]["best_model"]).interfaces
    assert (rows["p_and_y"]["iptm"], rows["p_and_y"]["residues"], rows["p_and_y"]["interface"]) == ("0.9", "72", "A-B")
    assert float(rows["p_and_y"]["ipsae"]) == pytest.approx(pair["ipsae"], abs=1e-4)
    assert (rows["monomer"]["iptm"], rows["monomer"]["weights_notice"]) == ("", "UNTRAINED WEIGHTS.")
    assert (rows["q_and_y"]["status"], rows["q_and_y"]["stage"]) == ("failed", "predict")


def test_no_cell_is_a_formula(reported):
    rows = summary(reported)
    assert "'=cmd()" in rows
    assert rows["q_and_y"]["message"].startswith("'@memory")


def test_the_pae_plot_has_aligned_residues_as_rows(tmp_path):
    error = np.full((20, 20), 31.75)
    error[:10, 10:] = 0
    finish_target(tmp_path / "t", hemoglobin(A=(1, 10), B=(1, 10)), error)
    report(tmp_path)
    with Image.open(tmp_path / "_report/targets/t/pae.png") as image:
        upper_right, lower_left = (image.convert("L").getpixel(point) for point in ((530, 180), (240, 480)))
    assert upper_right < 60
    assert lower_left == 255


def test_every_pae_value_is_read_back(tmp_path):
    error = np.resize(np.arange(318) / 10, (18, 18))
    best, _ = finish_target(tmp_path, hemoglobin(A=(1, 18)), error)
    np.testing.assert_allclose(read_pae(tmp_path, best, 18), error, atol=1e-5)


def test_coverage_groups_rows_by_chain_and_identity():
    msa = np.array([encode_aligned(row) for row in ("ACDE", "--DW", "AW--", "ACDW", "AC--")])
    coverage = measure_coverage(msa, np.array([0, 0, 1, 1]))
    assert coverage.depth.tolist() == [4, 4, 3, 3]
    assert coverage.identity[:, 0].tolist() == [100, 75, 100, 50, UNCOVERED]


def test_a_baits_own_dimer_is_not_the_interface_of_the_table(tmp_path):
    pieces = hemoglobin(A=(1, 20), B=(1, 10))
    aatype = np.concatenate([pieces.aatype[:10], pieces.aatype[:10], pieces.aatype[20:]])
    error = np.kron([[1, 1, 9], [1, 1, 5], [9, 5, 1]], np.ones((10, 10)))
    finish_target(tmp_path / "t", replace(pieces, aatype=aatype, chain_index=np.repeat([0, 1, 2], 10)), error)
    assert report(tmp_path)["t"]["interface"] == "B-C"


def test_only_changed_targets_are_drawn_again(tmp_path):
    for name in "abc":
        best, _ = finish_target(tmp_path / name, hemoglobin(A=(1, 5)))
    report(tmp_path)
    kept = tmp_path / "_report/targets/a/plddt.png"
    drawn = kept.stat().st_mtime_ns
    write_relaxed(tmp_path / "b", best, {}, {"error": "out of time"})
    shutil.rmtree(tmp_path / "c")
    rows = report(tmp_path)
    assert kept.stat().st_mtime_ns == drawn
    assert [(row["status"], row["relaxed"]) for row in rows.values()] == [("done", "no"), ("done", "failed")]
    assert "out of time" in rows["b"]["message"]
    assert not (tmp_path / "_report/targets/c").exists()


@pytest.mark.parametrize("pattern", ["record.json", "ranked_0.cif", "pae_model_1*", "scores_model_2*", "coverage.npz"])
def test_a_damaged_target_is_listed_and_the_others_are_reported(tmp_path, pattern):
    for name in "ab":
        finish_target(tmp_path / name, hemoglobin(A=(1, 5)))
    [path] = (tmp_path / "a").glob(pattern)
    path.write_text("{}")
    assert [(row["status"], row["stage"]) for row in report(tmp_path).values()] == [("failed", "report"), ("done", "")]


def test_a_target_of_nothing_but_x_is_reported(tmp_path):
    finish_target(tmp_path / "x", replace(hemoglobin(A=(1, 5)), aatype=np.full(5, UNKNOWN)))
    assert report(tmp_path)["x"]["status"] == "done"


def test_a_folder_without_targets_is_refused(tmp_path, capsys):
    assert run_command(["report", str(tmp_path)]) == 2
    assert "holds no targets" in capsys.readouterr().err


def test_all_against_all_is_symmetric():
    screen = find_screen([Row(name, "done") for name in ("a_and_a", "a_and_b", "b_and_b", "c")])
    assert (screen.baits, screen.candidates, screen.cells) == (["a", "b"], ["a", "b"], [[0, 1], [1, 2]])


def test_unrelated_pairs_are_no_screen():
    assert find_screen([Row(f"a{number}_and_b{number}", "done") for number in range(5)]) is None


@pytest.mark.slow
def test_the_first_page_of_a_thousand_targets_is_small(tmp_path):
    finish_target(tmp_path / "original", hemoglobin(A=(1, 5), B=(1, 5)))
    for number in range(1000):
        shutil.copytree(
            tmp_path / "original", tmp_path / f"out/b{number % 4}_and_c{number // 4}", copy_function=os.link
        )
    assert [row["status"] for row in report(tmp_path / "out", "--cpus=2").values()] == ["done"] * 1000
    loaded = [tmp_path / "out/report.html", tmp_path / "out/_report/viewer.js"]
    loaded += (tmp_path / "out/_report/targets/b0_and_c0").iterdir()
    assert sum(path.stat().st_size for path in loaded) < 5e6
