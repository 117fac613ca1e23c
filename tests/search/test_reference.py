"""Against the features that DeepMind's pipeline made."""

import lzma
import pickle
import shutil

import numpy as np
import pytest

from parafold.artifacts.features import read_features
from parafold.cli.main import run_command
from parafold.protein.alphabet import FROM_HHBLITS
from tests.search.synthetic import need

CASES = ("lysozyme", "tma7b", "heterodimer", "homodimer")


def official(path):
    return pickle.loads(lzma.decompress(path.read_bytes()))


@pytest.fixture(scope="module")
def built(shared, tmp_path_factory):
    need("hhsearch")
    out, reference = tmp_path_factory.mktemp("reference"), shared / "reference"
    inputs = [str(reference / "cases" / case / "input.fasta") for case in CASES]
    flags = [f"--output_dir={out}", f"--data_dir={reference}/db", "--max_template_date=2021-09-30"]
    assert run_command(["features", *inputs, *flags, "--write_features_pkl"]) == 0
    return out


@pytest.mark.parametrize("case", CASES)
def test_features_equal_the_official_ones_row_for_row(case, built, shared):
    ours = read_features(built / case / "features.npz")
    theirs = official(shared / "reference/cases" / case / "features.pkl.xz")
    if ours.family == "monomer":
        assert ours.provenance["template_search"] == "hhsearch"
        expected = {"msa": FROM_HHBLITS[theirs["msa"]], "deletions": theirs["deletion_matrix_int"]}
        expected["template_aatype"] = FROM_HHBLITS[theirs["template_aatype"].reshape(-1, ours.length, 22).argmax(-1)]
        mask = theirs["template_all_atom_masks"]
    else:
        assert ours.provenance["template_search"] == "hmmsearch"
        real = theirs["msa_mask"].any(axis=1)
        expected = {"msa": theirs["msa"][real], "deletions": theirs["deletion_matrix"][real]}
        expected |= {name: theirs[name] for name in ("aatype", "asym_id", "entity_id", "sym_id", "template_aatype")}
        mask = theirs["template_all_atom_mask"]
    expected["residue_index"] = theirs["residue_index"]
    expected["template_mask"] = mask.reshape(-1, ours.length, 37)
    expected["template_positions"] = theirs["template_all_atom_positions"].reshape(-1, ours.length, 37, 3)
    for name, array in expected.items():
        np.testing.assert_array_equal(getattr(ours, name), array[:4] if "template" in name else array, name)


@pytest.mark.parametrize("case", CASES)
def test_the_pickle_has_the_official_keys_types_and_values(case, built, shared):
    ours = pickle.loads((built / case / "features.pkl").read_bytes())
    theirs = official(shared / "reference/cases" / case / "features.pkl.xz")
    assert ours.keys() == theirs.keys()
    for name, array in theirs.items():
        assert ours[name].dtype == array.dtype, name
        if array.size:
            np.testing.assert_array_equal(ours[name], array[:4] if name.startswith("template") else array, name)
        else:
            assert ours[name].size == 0, name


def test_a_real_msas_folder_gives_its_runs_msa_without_any_database(features, shared, tmp_path):
    real = shared / "users/real/features/A0A024R1R8"
    theirs = official(real / "features.pkl.xz")
    shutil.copytree(real / "msas", tmp_path / "out/tma7/msas")
    outcome = features({"tma7": theirs["sequence"][0].decode()}, use_precomputed_msas=True)
    assert outcome.searches == {}
    np.testing.assert_array_equal(outcome["tma7"].msa, FROM_HHBLITS[theirs["msa"]])
    np.testing.assert_array_equal(outcome["tma7"].deletions, theirs["deletion_matrix_int"])
