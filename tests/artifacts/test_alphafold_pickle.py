import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest

from parafold.artifacts.alphafold_pickle import read_alphafold_features
from parafold.artifacts.safe_pickle import load_arrays
from parafold.errors import ArtifactError
from parafold.protein.alphabet import decode

VALUES = {
    "numbers": np.arange(6, dtype=">i4").reshape(2, 3),
    "fortran": np.asfortranarray(np.arange(6.0).reshape(2, 3)),
    "names": np.array([b"a", b"bc"], object),
    "text": np.array(["é", "bc"]),
    "empty": np.zeros((0, 3), np.float32),
    "scalar": np.int32(7),
    "plain": [1, "two", 3.0],
}


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_and_plain_values_are_read_in_every_protocol(tmp_path, protocol):
    (tmp_path / "a.pkl").write_bytes(gzip.compress(pickle.dumps(VALUES, protocol)))
    np.testing.assert_equal(load_arrays(tmp_path / "a.pkl"), VALUES)


def test_a_pickle_that_names_code_is_refused_before_it_runs(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"aatype": np.array([Touch()])}))
    with pytest.raises(ArtifactError, match="only arrays and plain values"):
        load_arrays(tmp_path / "a.pkl")
    assert not (tmp_path / "ran").exists()


def test_a_cut_pickle_is_always_refused(tmp_path):
    whole = pickle.dumps(VALUES)
    for end in range(0, len(whole), 7):
        (tmp_path / "a.pkl").write_bytes(whole[:end])
        with pytest.raises(ArtifactError, match=r"a\.pkl"):
            load_arrays(tmp_path / "a.pkl")


@pytest.mark.parametrize(
    ("content", "message"), [([1], "dictionary"), ({"msa": 1}, "lacks aatype"), ({"aatype": 1}, "damaged")]
)
def test_a_foreign_pickle_is_refused(tmp_path, content, message):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(content))
    with pytest.raises(ArtifactError, match=message):
        read_alphafold_features(tmp_path / "a.pkl")


@pytest.mark.parametrize(
    ("name", "family", "length"),
    [("A0A024R1R8", "monomer", 64), ("openfold_monomer", "monomer", 59), ("H1072_multimer", "multimer", 340)],
)
def test_real_files_are_read_into_the_networks_alphabet(shared, name, family, length):
    features = read_alphafold_features(shared / "users" / "real" / "features" / name / "features.pkl.xz")
    assert (features.family, features.length, len(features.template_aatype)) == (family, length, 4)
    assert decode(features.msa[0]) == "".join(features.chains)
    assert features.msa.any(1).all()  # no padding row is left
