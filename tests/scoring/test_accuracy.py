import gemmi
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from parafold.scoring.accuracy import lddt, tm_score
from parafold.workflow.config import EXAMPLE


def alpha_carbons(entry, chain):
    residues = gemmi.read_structure(str(EXAMPLE / f"databases/pdb_mmcif/mmcif_files/{entry}.cif"))[0][chain]
    return np.array([residue["CA"][0].pos.tolist() for residue in residues])


@pytest.fixture(scope="module")
def globin():
    return alpha_carbons("2hhb", "A")


def moved(coordinates):
    return Rotation.from_rotvec([0.3, 1.1, -2.0]).apply(coordinates) + np.array([30, -7, 12])


@pytest.mark.parametrize("count", [1, 2, 3, 10, 141])
def test_a_rigid_motion_changes_nothing(globin, count):
    assert tm_score(moved(globin[:count]), globin[:count]) == pytest.approx(1)
    assert lddt(moved(globin[:count]), globin[:count]).tolist() == [1] * count


def test_a_mirror_image_has_the_distances_but_not_the_fold(globin):
    assert lddt(-globin, globin).min() == 1
    assert tm_score(-globin, globin) < 0.45


def test_the_search_finds_the_part_that_is_right(globin):
    broken = np.concatenate([globin[:50] + 500, globin[50:]])
    assert tm_score(moved(broken), globin) == pytest.approx(91 / 141, abs=1e-3)


def test_missing_residues_count_against_the_normalising_length(globin):
    assert tm_score(globin[:94], globin[:94], length=141) == pytest.approx(2 / 3)


def test_lddt_counts_the_tolerances_that_each_true_neighbour_meets():
    true = np.array([[0, 0, 0], [4, 0, 0], [14, 0, 0], [40, 0, 0]])
    predicted = np.array([[0, 0, 0], [4.7, 0, 0], [17, 0, 0], [5, 0, 0]])
    assert lddt(predicted, true).tolist() == [(3 + 1) / 8, (3 + 1) / 8, (1 + 1) / 8, 1]


@pytest.mark.parametrize("score", [tm_score, lddt])
def test_unmatched_or_missing_coordinates_are_refused(score, globin):
    with pytest.raises(ValueError, match="shape"):
        score(globin[1:], globin)
    with pytest.raises(ValueError, match="finite"):
        score(globin * np.nan, globin)
