from dataclasses import replace

import numpy as np
import pytest

from parafold.artifacts import files
from parafold.artifacts.features import read_features, read_provenance, write_features
from parafold.errors import ArtifactError
from tests.examples import ROOT, example_features, save_example


def test_features_survive_the_file_and_provenance_is_not_part_of_their_digest(tmp_path):
    features = example_features("multimer")
    write_features(tmp_path / "f.npz", replace(features, provenance={"note": "é"}))
    assert read_features(tmp_path / "f.npz").digest() == features.digest() != example_features("multimer", 1).digest()
    assert read_provenance(tmp_path / "f.npz") == {"note": "é"}
    first, second, third = features.chains
    assert first == third != second


def test_a_file_of_schema_1_still_opens():
    assert (
        read_features(ROOT / "tests" / "artifacts" / "features_v1.npz").digest()
        == example_features("multimer").digest()
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"schema_version": 99}, "has schema 99"),
        ({"schema_version": None}, "not a parafold features file"),
        ({"msa": None}, "lacks msa"),
        ({"deletions": np.zeros((3, 29))}, r"deletions has shape \(3, 29\), not \(40, 29\)"),
        ({"aatype": np.full(29, 21)}, "aatype holds 21"),
        ({"template_positions": np.full((1, 29, 37, 3), np.inf)}, "not finite"),
        ({"asym_id": np.full(29, 2)}, "asym_id"),
        ({"chain_order": [0, 0, 1]}, "chain_order"),
        ({"family": "monomer"}, "more than one chain"),
        ({"provenance": np.array([{}])}, "damaged"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, change, message):
    path = save_example(tmp_path, "a", "multimer")
    np.savez(path, **{key: value for key, value in (dict(np.load(path)) | change).items() if value is not None})
    with pytest.raises(ArtifactError, match=message):
        read_features(path)


def test_any_damage_is_refused_or_harmless(tmp_path):
    path, generator = save_example(tmp_path, "a", "monomer"), np.random.default_rng(0)
    whole, digest, refused = path.read_bytes(), read_features(path).digest(), 0
    for at in generator.integers(len(whole), size=100):
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :]):
            path.write_bytes(content)
            try:
                assert read_features(path).digest() == digest
            except ArtifactError:
                refused += 1
    assert refused > 150


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    files.write_text(tmp_path / "a.txt", "old")
    with (
        pytest.raises(ArtifactError, match=r"a\.txt: No space left"),
        files.atomic_output(tmp_path / "a.txt") as stream,
    ):
        stream.write(b"half")
        raise OSError(28, "No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "old")]
