import json
from dataclasses import replace

import numpy as np
import pytest

from parafold.artifacts.files import write_json
from parafold.artifacts.predictions import write_prediction_files
from parafold.cli import run as both_stages
from parafold.cli.main import run_command
from parafold.inputs import read_targets
from parafold.protein.alphabet import decode
from parafold.protein.atoms import ATOM_COUNT, CA
from parafold.protein.structure_files import read_model, to_structure
from parafold.validation.cases import CASES


@pytest.fixture
def validate(capsys):
    """The exit status, and the verdict on each (protein, chains)."""

    def validate(*flags):
        status = run_command(["validate", "--device=cpu", "--json", *map(str, flags)])
        result = json.loads(capsys.readouterr().out)
        assert result["ok"] == (status == 0)
        return status, {(row["protein"], row["chains"]): row["passed"] for row in result["structures"]}

    return validate


@pytest.fixture
def answer_with(monkeypatch, tmp_path):
    """Replace the prediction by the known structure, with `change` applied to its C-alpha atoms."""

    def answer_with(change):
        monkeypatch.setattr(both_stages, "run", lambda paths, flags: None)
        for case in CASES:
            known = to_structure(read_model(case.structure))
            atoms = np.repeat(change(known.positions[:, CA], known.chain_index)[:, None], ATOM_COUNT, axis=1)
            write_prediction_files(tmp_path / case.name, "m_pred_0", replace(known, positions=atoms), None, "")
            write_json(tmp_path / case.name / "ranking_debug.json", {"order": ["m_pred_0"]})
        return f"--output_dir={tmp_path}"

    return answer_with


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_known_structure_has_every_residue_of_its_sequence(case):
    [target] = read_targets([case.fasta], "auto")
    known = to_structure(read_model(case.structure))
    assert target.name == case.name
    assert decode(known.aatype) == "".join(target.chains)
    steps = np.linalg.norm(np.diff(known.positions[:, CA], axis=0), axis=1)[np.diff(known.chain_index) == 0]
    assert steps.max() < 4.1


def test_the_starter_passes_from_templates_that_are_not_the_answer(validate, tmp_path):
    status, verdicts = validate("--weights=starter", f"--output_dir={tmp_path}")
    assert status == 0
    assert list(verdicts.values()) == [True, True, True, True, None]
    for case in CASES:
        with np.load(tmp_path / case.name / "features.npz") as features:
            for chain in np.unique(features["asym_id"]):
                same = (features["template_aatype"] == features["aatype"])[:, features["asym_id"] == chain]
                assert 0.3 < same.mean(axis=1).max() < 0.8


@pytest.mark.slow
def test_untrained_weights_fail(validate):
    flags = ["--weights=synthetic", "--model_names=model_1_ptm", "--num_recycles=0", "--max_msa=8:8"]
    assert validate(*flags) == (12, {("horse_cytochrome_c", "A"): False, ("bovine_trypsin", "A"): False})


def test_right_chains_that_are_wrongly_docked_fail_unless_the_weights_are_the_starter(validate, answer_with):
    output = answer_with(lambda atoms, chain: atoms + 30 * chain[:, None])
    status, verdicts = validate(output)
    assert (status, [key for key, passed in verdicts.items() if not passed]) == (12, [("human_hemoglobin", "AB")])
    assert validate(output, "--weights=starter")[0] == 0


def test_a_mirror_image_fails_and_the_table_says_so(answer_with, capsys):
    assert run_command(["validate", answer_with(lambda atoms, chain: -atoms)]) == 12
    printed = capsys.readouterr()
    assert printed.out.count("1.000  FAIL") == 5
    assert "5 of 5 structures have a TM-score under 0.7" in printed.err


@pytest.mark.parametrize("argument", ["mine.fasta", "--model_names=model_9", "--model_names="])
def test_a_wrong_command_line_is_refused(argument):
    assert run_command(["validate", "--weights=starter", argument]) == 2
