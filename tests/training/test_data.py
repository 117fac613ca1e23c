import jax
import numpy as np
import pytest

from parafold.errors import InputError
from parafold.protein.alphabet import GAP
from parafold.protein.atoms import ATOM_MASK, CA, CB, C, N
from parafold.scoring.accuracy import tm_score
from parafold.training.batches import without_relatives
from parafold.training.entries import read_entries
from parafold.training.homologues import find_homologues
from parafold.training.mock_homologues import exposure, mock_homologue

CYTOCHROME = "GDVAKGKKTFVQKCAQCHTVENGGKHKVGPNLWGLFGRKTGQAEGYSYTDANKSKGIVWNNDTLMEYLENPKKYIPGTKMIFAGIKKKGERQDLVAYLKSATS"


def save_archive(path, entries, **changes):
    chains = [(number, chain) for entry in entries for number, chain in enumerate(entry.chains)]
    arrays = {
        "offset": np.cumsum([0, *(sum(len(chain.aatype) for chain in entry.chains) for entry in entries)]),
        "cluster": np.arange(len(entries)),
        "chain": np.concatenate([np.full(len(chain.aatype), number) for number, chain in chains]),
        "aatype": np.concatenate([chain.aatype for _, chain in chains]),
        "residue_index": np.concatenate([chain.residue_index for _, chain in chains]),
        "atom14": np.rint(np.concatenate([chain.dense_positions for _, chain in chains]) / 0.02).astype(np.int16),
        "atom14_mask": np.concatenate([chain.dense_mask for _, chain in chains]),
    }
    np.savez(path, **{name: array for name, array in (arrays | changes).items() if array is not None})
    return path


def test_a_folder_gives_its_chains_and_the_pairs_that_touch(entries):
    assert sorted(len(entry.chains) for entry in entries) == [1] * 6 + [2]
    (pair,) = (entry for entry in entries if len(entry.chains) == 2)
    assert [len(chain.aatype) for chain in pair.chains] == [141, 146]


def test_an_archive_gives_the_same_atoms_as_the_files(entries, tmp_path):
    for entry, stored in zip(entries, read_entries([save_archive(tmp_path / "a.npz", entries)]), strict=True):
        for chain, other in zip(entry.chains, stored.chains, strict=True):
            assert chain.sequence == other.sequence
            for own, read in zip(chain.atoms(), other.atoms(), strict=True):
                np.testing.assert_allclose(own, read, atol=0.011)


def test_the_reference_archives_follow_the_same_order_of_atoms(shared):
    for entry in read_entries([shared / "structures" / "validation.npz"])[:20]:
        positions, mask = entry.chains[0].atoms()
        for first, second, length in ((N, CA, 1.46), (CA, C, 1.52), (CA, CB, 1.53)):
            lengths = np.linalg.norm(positions[:, first] - positions[:, second], axis=-1)[mask[:, second]]
            assert np.median(lengths) == pytest.approx(length, abs=0.03)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"atom14": None}, "lacks the array 'atom14'"), ({"aatype": np.zeros(3)}, "differ in length")],
)
def test_a_wrong_archive_is_refused_with_its_cause(entries, tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        read_entries([save_archive(tmp_path / "a.npz", entries, **changes)])


def test_a_folder_without_structures_is_refused(tmp_path):
    (tmp_path / "cut.cif").write_text("data_x\nloop_\n_atom_site.id 'open")
    with pytest.raises(InputError, match="no mmCIF or PDB file"):
        read_entries([tmp_path])


def test_relatives_of_an_excluded_sequence_are_left_out(entries):
    kept = without_relatives(entries, [CYTOCHROME])
    assert len(kept) == len(entries) - 3
    assert all(len(chain.aatype) > 140 for entry in kept for chain in entry.chains)


def test_homologues_are_aligned_so_that_their_folds_agree(entries):
    chains = [entry.chains[0] for entry in entries if len(entry.chains) == 1]
    found = find_homologues([chain.sequence for chain in chains], cores=1)
    assert sorted(map(len, found.values())) == [0, 1, 1, 2, 2, 2]
    for chain in chains:
        for other, places in found[chain.sequence]:
            aligned = places >= 0
            assert (
                tm_score(chains[other].dense_positions[places[aligned], CA], chain.dense_positions[aligned, CA]) > 0.8
            )


def test_mock_homologues_keep_the_fold_and_their_bonds_but_not_the_coordinates(entries):
    chain, rng = entries[0].chains[0], np.random.default_rng(0)
    scores = []
    for _ in range(10):
        mock, _ = mock_homologue(chain, exposure(chain), rng)
        positions, mask = mock.atoms()
        assert not (mask & ~ATOM_MASK[mock.aatype]).any()
        assert np.median(np.linalg.norm(positions[1:, N] - positions[:-1, C], axis=-1)) == pytest.approx(1.33, abs=0.05)
        scores.append(tm_score(positions[:, CA], chain.dense_positions[:, CA]))
    assert 0.75 < min(scores) < 0.98


def test_a_batch_depends_only_on_its_seed_and_step(examples):
    first, again, other = (jax.tree.leaves(examples.batch(1, step, 2)) for step in (5, 5, 6))
    assert all(map(np.array_equal, first, again))
    assert not all(map(np.array_equal, first, other))


def test_batches_cover_what_the_model_meets_in_use(examples):
    batch = examples.batch(0, 0, 200)
    assert set(batch.templates.mask.any((2, 3)).sum(1)) == {0, 1, 2, 3, 4}
    assert {1, batch.msa.mask.shape[1]} < set(batch.msa.mask.sum(1))
    assert (np.ptp(batch.residues.asym_id, axis=1) == 1).any()
    np.testing.assert_array_equal(batch.msa.tokens[:, 0], batch.residues.aatype)
    assert not batch.templates.mask[batch.templates.aatype == GAP].any()
    assert batch.msa.deletions.min() == 0
