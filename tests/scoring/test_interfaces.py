import csv
import gzip
import json
from dataclasses import replace

import numpy as np
import pytest
from Bio.PDB import MMCIFIO, PDBParser

from parafold.artifacts.predictions import read_scores
from parafold.cli.main import run_command
from parafold.protein.alphabet import UNKNOWN
from parafold.protein.atoms import ATOM_INDEX, ATOM_MASK
from parafold.scoring.confidence import interface_tm
from parafold.scoring.interfaces import score_interfaces
from tests.results import finish_target, hemoglobin

SCORES = ("ipsae", "pdockq", "pdockq2", "lis", "interface_pae", "contacts", "clashes")


@pytest.fixture
def score(capsys):
    def score(*arguments):
        assert run_command(["score", *map(str, arguments), "--json"]) == 0
        return {"".join(pair["chains"]): pair for pair in json.loads(capsys.readouterr().out)}

    return score


@pytest.fixture(scope="module")
def dimer():
    return hemoglobin(A=(95, 130), B=(100, 135))


def published(folder):
    with (folder / "published.tsv").open() as table:
        return list(csv.DictReader(table, delimiter="\t"))


def test_5b8c_has_the_published_scores(shared, score):
    folder = shared / "users/real/complexes/5b8c"
    pairs = score(folder / "unrelaxed.pdb.gz", folder / "scores.json.gz", "--pae_cutoff=15")
    assert len(published(folder)) == 3 * len(pairs) == 9
    for row in published(folder):
        pair = pairs["".join(sorted(row["chain1"] + row["chain2"]))]
        for name in ("ipsae", "pdockq", "pdockq2", "lis"):
            is_directed = row["kind"] == "asym" and name != "pdockq"
            found = pair["directed"][name][row["chain1"] > row["chain2"]] if is_directed else pair[name]
            assert found == pytest.approx(float(row[name]), abs=0.001), (row, name)
        assert pair["iptm"] is None  # the file has only that of all three chains


def test_1rxz_has_the_published_scores(shared, score):
    folder = shared / "users/real/complexes/1rxz"
    pair = score(folder / "unrelaxed.pdb.gz", folder / "scores.json.gz")["AB"]
    assert pair["pdockq"] == pytest.approx(float(published(folder)[0]["pdockq"]), abs=0.001)
    assert pair["directed"]["pdockq2"] == pytest.approx([0.777, 0.764], abs=0.001)
    assert (pair["iptm"], pair["pae_cutoff"]) == (0.94, 10)


@pytest.mark.parametrize("layout", ["alphafold", "first database format"])
def test_other_programs_files_give_the_same_scores(shared, score, tmp_path, layout):
    folder = shared / "users/real/complexes/1rxz"
    expected = score(folder / "unrelaxed.pdb.gz", folder / "scores.json.gz")["AB"]
    pae = json.loads(gzip.decompress((folder / "scores.json.gz").read_bytes()))["pae"]
    stored = {"predicted_aligned_error": pae} if layout == "alphafold" else {"distance": np.ravel(pae).tolist()}
    (tmp_path / "pae.json").write_text(json.dumps([stored]))
    lines = gzip.decompress((folder / "unrelaxed.pdb.gz").read_bytes()).decode().splitlines()
    from_b = [line[:21] + chr(ord(line[21]) + 1) + line[22:] for line in lines if line.startswith("ATOM")]
    (tmp_path / "model.pdb").write_text("\n".join(from_b))
    found = score(tmp_path / "model.pdb", tmp_path / "pae.json")["BC"]
    assert [found[name] for name in SCORES] == pytest.approx([expected[name] for name in SCORES], abs=1e-4)


@pytest.mark.parametrize("file", ["ranked_0.cif", "ranked_0.pdb", "without SEQRES"])
def test_own_files_give_the_stored_scores_also_with_x(score, tmp_path, dimer, file):
    aatype = dimer.aatype.copy()
    aatype[[0, 7, 50]] = UNKNOWN
    best, _ = finish_target(tmp_path, replace(dimer, aatype=aatype))
    atoms = [line for line in (tmp_path / "ranked_0.pdb").read_text().splitlines() if line.startswith("ATOM")]
    (tmp_path / "without SEQRES").write_text("\n".join(atoms))
    [stored] = read_scores(tmp_path, best).interfaces
    found = score(tmp_path / file, tmp_path / f"pae_{best}.json")["AB"]
    assert stored["contacts"] > 20
    assert [found[name] for name in ("iptm", *SCORES)] == pytest.approx([stored[name] for name in ("iptm", *SCORES)])


def test_an_mmcif_of_nothing_but_atoms_is_scored(score, tmp_path, dimer):
    best, _ = finish_target(tmp_path, dimer)
    model = PDBParser(QUIET=True).get_structure("model", tmp_path / "ranked_0.pdb")
    for residue in list(model.get_residues()):
        residue.id = (" ", residue.id[1] + 500, " ")
    writer = MMCIFIO()
    writer.set_structure(model)
    writer.save(str(tmp_path / "bare.cif"))
    pae = tmp_path / f"pae_{best}.json"
    assert score(tmp_path / "bare.cif", pae) == score(tmp_path / "ranked_0.cif", pae)


def test_a_pairs_iptm_sees_only_that_pair(dimer):
    trimer = replace(dimer, chain_index=np.repeat([0, 1, 2], 24))
    tm_term = np.kron([[1, 0.2, 0.3], [0.5, 1, 0.9], [0.1, 0.7, 1]], np.ones((24, 24)))
    assert [pair.iptm for pair in score_interfaces(trimer, tm_term, tm_term=tm_term)] == pytest.approx([0.5, 0.3, 0.9])
    [only] = score_interfaces(dimer, tm_term, tm_term=tm_term)
    assert only.iptm == pytest.approx(interface_tm(tm_term, dimer.chain_index))


def test_chains_apart_score_nothing(dimer):
    apart = replace(dimer, positions=dimer.positions + 100 * dimer.chain_index[:, None, None])
    [pair] = score_interfaces(apart, np.full((72, 72), 30.0))
    assert [getattr(pair, name) for name in SCORES] == [0, 0, 0, 0, None, 0, 0]


def test_clashes_equal_a_count_over_all_pairs(dimer):
    centres = [dimer.positions[dimer.chain_index == chain, 1].mean(0) for chain in (0, 1)]
    overlaid = replace(dimer, positions=dimer.positions - np.array(centres)[dimer.chain_index, None])
    rows, slots = np.nonzero(ATOM_MASK[dimer.aatype])
    radii = np.array([{"C": 1.7, "N": 1.55, "O": 1.52, "S": 1.8}[name[0]] for name in ATOM_INDEX])[slots]
    atoms, in_b = overlaid.positions[rows, slots], dimer.chain_index[rows] == 1
    overlap = radii[in_b, None] + radii[~in_b] - np.linalg.norm(atoms[in_b, None] - atoms[~in_b], axis=-1)
    assert score_interfaces(overlaid, np.ones((72, 72)))[0].clashes == (overlap > 1.5).sum() > 50


@pytest.mark.parametrize(
    ("structure", "pae", "message"),
    [
        ("ranked_0.pdb", '{"pae": [[1, 2], [3, 4]]}', "has 72 residues"),
        ("ranked_0.pdb", '{"pae": [[1, 2], [3]]}', "rows of equal length"),
        ("ranked_0.pdb", '{"pae": [[1, 2]]}', "must be square"),
        ("ranked_0.pdb", '{"pae": [[NaN]]}', "not finite"),
        ("ranked_0.pdb", '{"plddt": [1]}', "holds no PAE"),
        ("ranked_0.pdb", '{"pae": [[1', "not valid JSON"),
        ("timings.json", '{"pae": [[1]]}', "no protein atoms"),
        ("absent.pdb", '{"pae": [[1]]}', "absent.pdb"),
    ],
)
def test_bad_files_are_refused(tmp_path, dimer, capsys, structure, pae, message):
    finish_target(tmp_path, dimer)
    (tmp_path / "pae.json").write_text(pae)
    assert run_command(["score", str(tmp_path / structure), str(tmp_path / "pae.json")]) == 3
    assert message in capsys.readouterr().err


def test_one_chain_has_no_interface(tmp_path, capsys):
    best, _ = finish_target(tmp_path, hemoglobin(A=(1, 10)))
    assert read_scores(tmp_path, best).interfaces is None
    assert run_command(["score", str(tmp_path / "ranked_0.cif"), str(tmp_path / f"pae_{best}.json")]) == 3
    assert "one chain" in capsys.readouterr().err
