"""Random sampling and corruption, against the stated probabilities. Seeded; limits are at a p-value of 1e-4."""

import jax
import numpy as np
import pytest
from scipy import stats

from parafold.model import msa_sampling
from parafold.model.msa_sampling import Sampling
from parafold.model.types import Config, MsaRows
from parafold.presets import SMALL_SIZES
from parafold.protein.alphabet import GAP, MASK, UNKNOWN

LEAST_P = 1e-4
KEYS = np.array([[1, 2], [3, 4]], np.uint32)


def msa_of(tokens, deletions=None, rows=None, length=None):
    tokens = np.asarray(tokens, np.uint8)
    padding = [(0, (rows or len(tokens)) - len(tokens)), (0, (length or tokens.shape[1]) - tokens.shape[1])]
    deletions = np.zeros(tokens.shape, np.int32) if deletions is None else np.int32(deletions)
    return MsaRows(np.pad(tokens, padding), np.pad(deletions, padding), np.arange(rows or len(tokens)) < len(tokens))


def sample(family, sampling, msa, length):
    residue_mask = np.arange(msa.tokens.shape[1]) < length
    return jax.device_get(
        jax.jit(msa_sampling.sample_msa)(Config(family, SMALL_SIZES), sampling, msa, residue_mask, KEYS)
    )


def test_the_query_is_first_the_padding_last_and_every_order_of_the_rest_is_as_likely():
    keys = jax.random.split(jax.random.key(0), 6000)
    orders = np.asarray(jax.jit(jax.vmap(msa_sampling.shuffled_rows, (0, None)))(keys, np.arange(8) < 5))
    assert (orders[:, 0] == 0).all()
    assert (orders[:, 5:] >= 5).all()
    distinct, counts = np.unique(orders[:, 1:5], axis=0, return_counts=True)
    assert len(distinct) == 24
    assert stats.chisquare(counts).pvalue > LEAST_P


def test_cells_are_redrawn_from_the_stated_mixture_and_independently():
    column = [3] * 5 + [7] * 3 + [GAP, UNKNOWN]
    profile = jax.jit(msa_sampling.column_profile)(msa_of(np.tile(np.c_[column], 1000), rows=16))
    corrupted = np.asarray(
        jax.jit(msa_sampling.corrupt)(jax.random.key(0), np.full((1000, 1000), 3, np.uint8), profile)
    )

    redrawn = np.zeros(MASK + 1)
    redrawn[:20] += 0.1 / 20
    redrawn += 0.1 * np.bincount(column, minlength=MASK + 1) / len(column)
    redrawn[3] += 0.1
    redrawn[MASK] += 0.7
    expected = 0.15 * redrawn + 0.85 * (np.arange(MASK + 1) == 3)
    assert stats.chisquare(np.bincount(corrupted.ravel()), expected * corrupted.size).pvalue > LEAST_P
    is_masked = corrupted == MASK
    for a, b in ((is_masked[::2], is_masked[1::2]), (is_masked[:, ::2], is_masked[:, 1::2])):
        assert stats.pearsonr(a.ravel() * 1.0, b.ravel() * 1.0).pvalue > LEAST_P


def test_only_centres_are_corrupted_and_padding_changes_no_draw():
    tokens = np.random.default_rng(0).integers(0, 22, (30, 200))
    sampling = Sampling(cluster_rows=10, extra_rows=20, random=True)
    clusters, extra = sample("multimer", sampling, msa_of(tokens), 200)
    centres = clusters.features[..., : MASK + 1].argmax(-1)
    assert 0.05 < (centres[0] == MASK).mean() < 0.2
    sources = [(tokens == row).mean(1).argmax() for row in (*centres, *extra.tokens)]
    assert sources[0] == 0
    assert sorted(sources) == list(range(30))
    assert sources != sorted(sources)
    np.testing.assert_array_equal(extra.tokens, tokens[sources[10:]])

    padded_clusters, padded_extra = sample("multimer", sampling, msa_of(tokens, rows=4100, length=224), 200)
    np.testing.assert_allclose(padded_clusters.features[:, :200], clusters.features, atol=1e-6)
    np.testing.assert_array_equal(padded_extra.tokens[:, :200], extra.tokens)


@pytest.mark.parametrize(("family", "weights"), [("monomer", (1, 0)), ("multimer", (1.5, 1.5))])
def test_a_tied_row_goes_to_the_first_centre_or_is_shared(family, weights):
    # The last row agrees with each centre once, as gaps agree with nothing. It is not among the extra rows.
    msa = msa_of([[0, 1, GAP], [2, 3, 4], [0, 3, GAP]], deletions=[[0, 0, 0], [0, 0, 0], [6, 0, 0]])
    clusters, _ = sample(family, Sampling(cluster_rows=2, extra_rows=0, random=False), msa, 3)
    for features, weight, own in zip(clusters.features[:, 0], weights, (0, 2), strict=True):
        profile = (np.eye(MASK + 1)[own] + weight * np.eye(MASK + 1)[0]) / (1 + weight)
        np.testing.assert_allclose(features[25:48], profile, atol=1e-5)
        assert features[48] == pytest.approx(2 / np.pi * np.arctan(6 * weight / (1 + weight) / 3), abs=1e-5)
