"""The example as the README runs it, and what the starter model says of itself."""

import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from parafold.cli.main import run_command
from parafold.protein.atoms import CA, C, N
from parafold.protein.structure_files import read_model, to_structure
from parafold.protein.template_structure import TemplateStructure
from parafold.scoring.accuracy import lddt, tm_score
from tests.examples import ROOT, load_json
from tests.processes import call

(KNOWN,) = TemplateStructure(Path(__file__).with_name("1lfm.cif")).chains


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    log = call([sys.executable, "-m", "snakemake", "--snakefile", ROOT / "Snakefile", "--cores", "2"], cwd=folder)
    return folder / "results", log


def best(example, target):
    return to_structure(read_model(example[0] / target / "ranked_0.cif"))


def test_the_monomer_has_its_experimental_structure(example):
    predicted, true = best(example, "cytochrome_c"), KNOWN.atoms[0][:, CA]
    assert tm_score(predicted.positions[:, CA], true) >= 0.8
    assert predicted.plddt.mean() == pytest.approx(100 * lddt(predicted.positions[:, CA], true).mean(), abs=10)


@pytest.mark.parametrize("target", ["cytochrome_c", "hemoglobin"])
def test_peptide_bonds_are_whole(example, target):
    structure = best(example, target)
    lengths = np.linalg.norm(structure.positions[1:, N] - structure.positions[:-1, C], axis=-1)
    assert np.mean(np.abs(lengths[np.diff(structure.chain_index) == 0] - 1.33) <= 0.1) >= 0.95


def test_the_complex_is_not_docked_and_its_scores_say_so(example):
    structure = best(example, "hemoglobin")
    assert cdist(*(structure.positions[structure.chain_index == chain, CA] for chain in (0, 1))).min() > 10
    assert load_json(example[0] / "hemoglobin" / "scores_model_1_multimer_v3_pred_0.json")["iptm"] < 0.3


def test_the_log_and_the_files_say_whose_weights_these_are(example):
    results, log = example
    texts = [(results / "cytochrome_c" / name).read_text() for name in ("ranked_0.pdb", "ranked_0.cif", "record.json")]
    assert all("STARTER WEIGHTS" in text for text in [log, *texts])
    assert "no template for" not in log


def test_a_chain_without_a_template_gets_a_warning_and_little_confidence(tmp_path, capsys):
    (tmp_path / "a.fasta").write_text(f">bare\n{KNOWN.sequence}\n")
    flags = [f"--output_dir={tmp_path}", "--weights=starter", "--model_preset=monomer", "--model_names=model_3"]
    assert run_command(["predict", str(tmp_path / "a.fasta"), *flags]) == 0
    assert "bare: no template for chain A" in capsys.readouterr().err
    assert load_json(tmp_path / "bare" / "scores_model_3_pred_0.json")["ranking_confidence"] < 50
