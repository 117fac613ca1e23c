import importlib.util
import json
import sys
from dataclasses import replace
from itertools import pairwise

import gemmi
import numpy as np
import pytest

from parafold.artifacts.predictions import read_scores
from parafold.artifacts.ranking import is_ranked
from parafold.cli.main import run_command
from parafold.protein.alphabet import UNKNOWN
from parafold.protein.atoms import ATOM_INDEX
from parafold.protein.structure import structure_texts
from tests.requirements import require
from tests.results import finish_target, hemoglobin

RADII = {"C": 1.7, "N": 1.55, "O": 1.52, "S": 1.8}


@pytest.fixture(autouse=True)
def _openmm():
    require("openmm", "pdbfixer")


def relax(*arguments):
    return run_command(["relax", "--cpus=1", *map(str, arguments)])


def metrics(folder):
    return json.loads((folder / "relax_metrics.json").read_text())


def residues(path):
    model = gemmi.read_structure(str(path))
    model.remove_hydrogens()
    return [(chain.name, residue) for chain in model[0] for residue in chain]


def labels(path):
    return [(chain, r.seqid.num, r.name, {round(atom.b_iso, 2) for atom in r}) for chain, r in residues(path)]


def flaws(path):
    """Peptide bonds and clashes between residues by AlphaFold's limits, found without the product's code."""
    found = residues(path)
    joined = [(a, b) for (one, a), (two, b) in pairwise(found) if one == two and b.seqid.num == a.seqid.num + 1]
    bonds = sum(abs(a["C"][0].pos.dist(b["N"][0].pos) - 1.329) > 12 * 0.014 for a, b in joined)
    atoms = [(index, atom.name, atom.pos.tolist()) for index, (_, residue) in enumerate(found) for atom in residue]
    index, name, position = map(np.array, zip(*atoms, strict=True))
    radii = np.array([RADII[text[0]] for text in name])
    overlap = radii[:, None] + radii - np.linalg.norm(position[:, None] - position, axis=-1)
    peptide = (name == "C")[:, None] & (name == "N") & (index[:, None] + 1 == index)
    disulfide = (name == "SG")[:, None] & (name == "SG")
    return bonds, int(((overlap > 1.5) & (index[:, None] < index) & ~peptide & ~disulfide).sum())


def backbone_rmsd(first, second):
    pairs = zip(residues(first), residues(second), strict=True)
    shifts = [a[name][0].pos.dist(b[name][0].pos) for (_, a), (_, b) in pairs for name in ("N", "CA", "C", "O")]
    return np.sqrt(np.mean(np.square(shifts)))


@pytest.mark.parametrize(
    "platform", [pytest.param("CPU", marks=pytest.mark.slow), pytest.param("CUDA", marks=pytest.mark.gpu)]
)
@pytest.mark.parametrize("file", ["abeta_dimer_unrelaxed.pdb", "6KWC_unrelaxed.pdb.gz"])
def test_real_predictions_are_mended_and_barely_moved(shared, tmp_path, file, platform):
    original = shared / "users/real/relax" / file
    assert relax(original, "--output_dir", tmp_path, f"--use_gpu_relax={platform == 'CUDA'}") == 0
    [relaxed], [entry] = tmp_path.glob("relaxed_*.pdb"), metrics(tmp_path).values()
    assert entry["settings"]["platform"] == platform
    (_, clashes_before), (bonds, clashes) = flaws(original), flaws(relaxed)
    assert bonds == entry["remaining_violations_count"] == 0
    assert clashes <= clashes_before
    assert 0 < backbone_rmsd(original, relaxed) == pytest.approx(entry["backbone_rmsd"], abs=0.002)
    assert entry["backbone_rmsd"] < 0.5
    assert labels(relaxed) == labels(original)


@pytest.mark.slow
def test_disulfides_are_kept(shared, tmp_path):
    original = shared / "users/real/relax/multiple_disulfides_target.pdb.gz"
    assert relax(original, "--output_dir", tmp_path, "--relax_max_iterations=40") == 0

    def bridges(path, longest):
        sulphurs = [(r.seqid.num, r["SG"][0].pos) for _, r in residues(path) if r.name == "CYS"]
        return {(a, b) for a, here in sulphurs for b, there in sulphurs if a < b and here.dist(there) < longest}

    for suffix in ("pdb", "cif"):
        relaxed = tmp_path / f"relaxed_multiple_disulfides_target.{suffix}"
        links = gemmi.read_structure(str(relaxed)).connections
        declared = {tuple(sorted(p.res_id.seqid.num for p in (link.partner1, link.partner2))) for link in links}
        assert len(declared) >= 5
        assert declared == bridges(relaxed, 2.2) <= bridges(original, 3)


def test_a_target_is_ranked_relaxed_until_it_is_predicted_again(tmp_path):
    whole = hemoglobin(A=(1, 9), B=(1, 3))
    aatype, positions = whole.aatype.copy(), whole.positions.copy()
    aatype[[3, 5]] = UNKNOWN  # which leaves a lone residue between them
    positions[11] += 0.4 * (positions[11, 0] - positions[10, 2])  # stretches the last peptide bond
    structure, folder = replace(whole, aatype=aatype, positions=positions), tmp_path / "target"
    best, second = finish_target(folder, structure, notice="UNTRAINED WEIGHTS.")
    record = (folder / "record.json").stat().st_mtime_ns

    assert relax(tmp_path) == 0
    assert list(metrics(folder)) == [best]
    assert (metrics(folder)[best]["before"]["bonds"], metrics(folder)[best]["remaining_violations_count"]) == (1, 0)
    for suffix in ("pdb", "cif"):
        relaxed, unrelaxed = (folder / f"{kind}_{best}.{suffix}" for kind in ("relaxed", "unrelaxed"))
        assert (flaws(unrelaxed)[0], flaws(relaxed)[0]) == (1, 0)
        assert labels(relaxed) == labels(unrelaxed)
        assert "UNTRAINED WEIGHTS." in relaxed.read_text()
        assert relaxed.read_text().count("OXT") == 2 * (2 if suffix == "cif" else 1)  # none at the breaks
        assert (folder / f"ranked_0.{suffix}").read_text() == relaxed.read_text()
        assert (folder / f"ranked_1.{suffix}").read_text() == (folder / f"unrelaxed_{second}.{suffix}").read_text()
    assert "_ma_qa_metric_local" in (folder / "ranked_0.cif").read_text()
    assert f"relax_{best}" in json.loads((folder / "timings.json").read_text())
    assert is_ranked(folder, [read_scores(folder, name) for name in (best, second)], "auto")
    assert (folder / "record.json").stat().st_mtime_ns == record

    times = {path: path.stat().st_mtime_ns for path in folder.iterdir()}
    assert relax(folder) == 0
    assert {path: path.stat().st_mtime_ns for path in folder.iterdir()} == times

    finish_target(folder, structure, seed=1)
    assert not list(folder.glob("relax*"))
    assert (folder / "ranked_0.pdb").read_text() == (folder / f"unrelaxed_{best}.pdb").read_text()


def test_a_failure_is_recorded_once_and_leaves_the_ranking(tmp_path, capsys):
    whole = hemoglobin(A=(1, 8))
    names = finish_target(tmp_path, replace(whole, positions=whole.positions / 10))
    for expected_starts in (2, 0):
        assert relax(tmp_path, "--models_to_relax=all") == 0
        log = capsys.readouterr().err
        assert (log.count("relaxing"), log.count("stays ranked unrelaxed")) == (expected_starts, 2)
    assert all("collapsed" in metrics(tmp_path)[name]["error"] for name in names)
    assert (tmp_path / "ranked_0.pdb").read_text() == (tmp_path / f"unrelaxed_{names[0]}.pdb").read_text()
    assert not (tmp_path / "failure.json").exists()


@pytest.mark.parametrize("distance", [0, 0.05])
def test_two_atoms_in_one_place_are_parted(tmp_path, distance):
    whole = hemoglobin(A=(1, 8))
    positions = whole.positions.copy()
    positions[6, ATOM_INDEX["NZ"]] = positions[1, ATOM_INDEX["O"]] + [distance, 0, 0]
    best, _ = finish_target(tmp_path, replace(whole, positions=positions))
    assert relax(tmp_path) == 0
    assert flaws(tmp_path / f"unrelaxed_{best}.pdb")[1] > 0
    assert flaws(tmp_path / f"relaxed_{best}.pdb") == (0, 0)


def test_alphafolds_own_folder_is_relaxed_and_keeps_what_it_had(tmp_path):
    text = structure_texts(hemoglobin(A=(1, 3)), "name", "")["pdb"]
    atoms = "".join(line for line in text.splitlines(keepends=True) if line.startswith("ATOM"))
    for file in ("unrelaxed_model_1.pdb", "unrelaxed_model_2.pdb", "relaxed_model_2.pdb"):
        (tmp_path / file).write_text(atoms)
    (tmp_path / "ranking_debug.json").write_text('{"order": ["model_2", "model_1"]}')
    assert relax(tmp_path, "--models_to_relax=all") == 0
    assert (tmp_path / "relaxed_model_2.pdb").read_text() == (tmp_path / "ranked_0.pdb").read_text() == atoms
    assert " HA " in (tmp_path / "ranked_1.pdb").read_text()


def test_the_time_limit_ends_a_long_minimisation(tmp_path):
    best, _ = finish_target(tmp_path, hemoglobin(A=(1, 141), B=(1, 146)))
    assert relax(tmp_path, "--relax_max_seconds=1", "--relax_max_iterations=0") == 0
    assert "--relax_max_seconds" in metrics(tmp_path)[best]["error"]
    assert not list(tmp_path.glob("relaxed_*"))


def test_a_crash_is_tried_again(tmp_path, monkeypatch, capsys):
    best, _ = finish_target(tmp_path / "target", hemoglobin(A=(1, 3)))
    (killed := tmp_path / "python").write_text("#!/bin/sh\nkill -KILL $$\n")
    killed.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(killed))
    assert relax(tmp_path) == relax(tmp_path) == 0
    assert capsys.readouterr().err.count("relaxing") == 2
    assert "Killed" in metrics(tmp_path / "target")[best]["error"]


def test_a_file_that_fails_names_the_residue(tmp_path, capsys):
    lines = structure_texts(hemoglobin(A=(1, 4)), "name", "")["pdb"].splitlines()
    (path := tmp_path / "model.pdb").write_text("\n".join(line for line in lines if " OG " not in line))
    assert relax(path) == 10
    assert "SER 3 of chain A lacks OG" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["predict", "run"])
def test_a_missing_extra_is_refused_before_any_work(tmp_path, monkeypatch, capsys, command):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *rest: None if name == "openmm" else find_spec(name, *rest)
    )
    (fasta := tmp_path / "a.fasta").write_text(">a\nMKTAYIAKQR\n")
    flags = [f"--output_dir={tmp_path / 'out'}", "--weights=synthetic", "--models_to_relax=best"]
    assert run_command([command, str(fasta), *flags]) == 2
    assert "relax extra" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_predict_scores_each_pair_and_then_relaxes(tmp_path):
    (fasta := tmp_path / "t.fasta").write_text(">t\nMKTAYIAK:GSHMLEDP\n")
    flags = ["--weights=synthetic", "--num_recycles=0", "--max_msa=8:8", "--model_names=model_1_multimer_v3"]
    assert run_command(["predict", str(fasta), f"--output_dir={tmp_path}", *flags, "--models_to_relax=best"]) == 0
    [(name, entry)] = metrics(tmp_path / "t").items()
    assert "collapsed" in entry["error"]
    scores = read_scores(tmp_path / "t", name)
    assert scores.interfaces[0]["iptm"] == pytest.approx(scores.iptm)


def test_a_gpu_that_cannot_be_used_is_an_error(tmp_path, monkeypatch, capsys):
    finish_target(tmp_path, hemoglobin(A=(1, 3)))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert relax(tmp_path, "--use_gpu_relax") == 8
    assert "cannot use a GPU" in capsys.readouterr().err


def test_a_folder_without_predictions_is_refused(tmp_path, capsys):
    assert relax(tmp_path) == 3
    assert "no ranked predictions" in capsys.readouterr().err
