"""The network against DeepMind's own code, at full size. Every case but the homodimer and tma7b is padded."""

import lzma

import numpy as np
import pytest

from benchmarks.parity import ReferenceWeights, deviation, predict_run, read_runs
from parafold.cli.main import run_command
from parafold.protein.atoms import ATOM_INDEX
from tests.examples import atoms_of, load_json

RUNS = [
    ("lysozyme", "model_1_ptm"),
    ("lysozyme", "model_3_ptm"),
    ("lysozyme", "model_2"),
    ("tma7b", "model_1_ptm"),
    ("heterodimer", "model_1_multimer_v3"),
    ("homodimer", "model_4_multimer_v3"),
    ("insulin", "model_3_multimer_v3"),
]
QUICK = [RUNS[3], RUNS[6]]
LONGEST = [RUNS[0], RUNS[1], RUNS[4]]


def marks_of(key):
    return [] if key in QUICK else [pytest.mark.slow, *([pytest.mark.longest] if key in LONGEST else [])]


@pytest.fixture
def runs(shared):
    return {(run["case"], run["model"]): run for run in read_runs(shared / "reference")}


def test_no_reference_run_is_left_out(runs):
    assert sorted(runs) == sorted(RUNS)


@pytest.mark.parametrize("key", [pytest.param(key, id="-".join(key), marks=marks_of(key)) for key in RUNS])
def test_float32_on_the_cpu_equals_the_official_result(shared, runs, key):
    reference, run = shared / "reference", runs[key]
    found = deviation(reference, run, predict_run(reference, run, "cpu", "fp32", "auto"))
    assert found.rmsd <= float(run["rmsd_limit"])
    assert found.plddt <= 0.05
    assert found.ranking_confidence <= (0.001 if "multimer" in run["model"] else 0.05)
    assert (found.pae is None) == (run["model"] == "model_2")
    assert (found.pae or 0) <= 0.05
    assert max(found.ptm or 0, found.iptm or 0) <= 0.001


@pytest.mark.gpu
@pytest.mark.parametrize("key", [RUNS[0], RUNS[4]], ids="-".join)
def test_float32_on_a_gpu_equals_the_official_result(shared, runs, key):
    reference, run = shared / "reference", runs[key]
    assert deviation(reference, run, predict_run(reference, run, "gpu", "fp32", "auto")).rmsd <= 0.05


def test_the_command_line_on_official_files(shared, tmp_path, capsys):
    """From a parameter file and a features.pkl to the files that a user opens."""
    case, model = shared / "reference" / "cases" / "tma7b", "model_1_ptm"
    (tmp_path / "params").mkdir()
    np.savez(
        tmp_path / "params" / f"params_{model}.npz", **ReferenceWeights(shared / "reference", 0).official_arrays(model)
    )
    (tmp_path / "tma7b.pkl").write_bytes(lzma.decompress((case / "features.pkl.xz").read_bytes()))
    flags = (
        "--model_preset monomer_ptm --num_recycles 1 --max_msa 32:64 --msa_sampling first --precision fp32 --device cpu"
    )
    paths = [str(tmp_path / "tma7b.pkl"), "--output_dir", str(tmp_path), "--weights", str(tmp_path)]
    assert run_command(["predict", *paths, "--model_names", model, *flags.split()]) == 0
    (tmp_path / "params" / f"params_{model}.npz").unlink()

    expected, folder = np.load(case / f"expected_{model}.npz"), tmp_path / "tma7b"
    for suffix in ("pdb", "cif"):
        labels, positions, b_factors = atoms_of(folder / f"ranked_0.{suffix}")
        residue, slot = np.array([(number - 1, ATOM_INDEX[name]) for _, number, name in labels]).T
        assert len(labels) == expected["atom37_mask"].sum()
        np.testing.assert_allclose(positions, expected["atom37"][residue, slot], atol=0.01)
        np.testing.assert_allclose(b_factors, expected["plddt"][residue], atol=0.01)
    assert load_json(folder / f"scores_{model}_pred_0.json")["ptm"] == pytest.approx(expected["ptm"], abs=0.001)
    assert "UNTRAINED" in capsys.readouterr().err
    assert "UNTRAINED" in (folder / "ranked_0.pdb").read_text()
