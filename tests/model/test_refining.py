"""The two parts of the starter model that are not learned: where it starts, and how it closes peptide bonds."""

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from parafold.model.geometry import Frames, dihedral
from parafold.model.ideal_backbone import atoms_of, regular_chain
from parafold.model.peptide_bonds import close_peptide_bonds, peptide_strain
from parafold.model.starting_backbone import starting_backbone
from parafold.model.types import Residues
from parafold.protein.alphabet import encode_target
from parafold.protein.atoms import CA, C, N
from parafold.protein.template_structure import TemplateStructure
from parafold.scoring.accuracy import lddt
from tests.examples import ROOT

(CHAIN,) = TemplateStructure(ROOT / "tests/example/1lfm.cif").chains
AATYPE, (POSITIONS, MASK) = encode_target(CHAIN.sequence), CHAIN.atoms
ONES = np.ones(len(AATYPE), np.int32)


def template(*gaps, aatype=AATYPE):
    mask = MASK.copy()
    for gap in gaps:
        mask[gap] = False
    return aatype, POSITIONS * mask[..., None], mask


def residues(index=None):
    return Residues(AATYPE, np.arange(len(ONES)) if index is None else index, ONES, ONES, ONES, ONES > 0)


def test_a_regular_chain_has_its_torsions_in_both_directions():
    atoms = atoms_of(np.concatenate([regular_chain(-63, -43, -3), [np.eye(4)], regular_chain(-63, -43, 3)]))
    path = atoms[:, [N, CA, C]].reshape(-1, 3)
    sines, cosines = dihedral(np.lib.stride_tricks.sliding_window_view(path, 4, axis=0).swapaxes(1, 2)).T
    np.testing.assert_allclose(np.degrees(np.arctan2(sines, cosines)) % 360, [317, 180, 297] * 6, atol=0.1)


def test_gaps_in_helices_are_bridged_close_to_the_truth():
    start = starting_backbone(AATYPE, ONES, [template(slice(5, 9), slice(98, None))])
    offset = (POSITIONS - start)[50, CA]
    errors = np.linalg.norm(start[:, CA] + offset - POSITIONS[:, CA], axis=-1)
    assert errors[10:98].max() < 1e-3
    assert max(errors[5:9].max(), errors[98:101].max()) < 2


def test_the_template_with_most_identical_residues_is_the_start():
    stranger = (AATYPE[::-1], POSITIONS[::-1], MASK[::-1])
    start = starting_backbone(AATYPE, ONES, [stranger, template(slice(10))])
    assert lddt(start[10:, CA], POSITIONS[10:, CA]).min() == 1


def test_chains_start_apart_even_with_one_template_or_none():
    chains = np.repeat([1, 2, 3], len(ONES))
    slot = tuple(map(np.concatenate, zip(template(), template(), template(slice(None)), strict=True)))
    alphas = starting_backbone(np.tile(AATYPE, 3), chains, [slot])[:, CA]
    assert cdist(alphas, alphas)[chains[:, None] != chains].min() > 6
    np.testing.assert_allclose(np.linalg.norm(np.diff(alphas[chains == 3], axis=0), axis=-1), 3.8, atol=0.05)


@pytest.mark.parametrize("noise", [0, 0.4])
def test_bonds_close_and_the_fold_stays(noise):
    shaken = POSITIONS + noise * np.random.default_rng(0).normal(size=(len(ONES), 1, 3))
    closed = jax.jit(close_peptide_bonds)(Frames.from_backbone(shaken), residues())
    assert np.abs(peptide_strain(closed, residues())[0]).max() < 0.1
    assert np.linalg.norm(closed.translation - POSITIONS[:, CA], axis=-1).mean() < 0.1 + 1.3 * noise


def test_a_break_in_the_numbering_is_not_closed():
    after = np.arange(len(ONES)) >= 50
    parted = POSITIONS + 10.0 * after[:, None, None]
    closed = jax.jit(close_peptide_bonds)(Frames.from_backbone(parted), residues(np.arange(len(ONES)) + after))
    assert np.linalg.norm(closed.translation - parted[:, CA], axis=-1).max() < 0.4
