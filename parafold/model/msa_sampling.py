"""Draws one pass's cluster centres and extra rows from the MSA, corrupts the centres and summarises the clusters.

Random numbers are drawn row after row for the order, and residue after residue for the cells, so neither padding the
MSA nor padding the sequence changes the sample.
"""

import zlib
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from parafold.model.types import Clusters, Config, MsaRows
from parafold.protein.alphabet import GAP, MASK, UNKNOWN

_PRNG = "threefry2x32"
_TOKENS = MASK + 1
_REDRAWN = 0.15  # share of the centres' cells
_UNIFORM = _FROM_PROFILE = _KEPT = 0.1  # of the redrawn cells; the rest get the mask token
_BLOCK_ROWS = 2048  # rows made one-hot at a time


@jax.tree_util.register_static
@dataclass(frozen=True)
class Sampling:
    cluster_rows: int
    extra_rows: int
    random: bool  # False takes rows in order and corrupts none


def make_keys(config: Config, stream: UInt32[Array, "words"]) -> UInt32[Array, "2 2"]:
    """The two keys of a random stream that a few integers name, made on the device that runs the pass."""
    key, _ = jax.lax.scan(
        lambda key, word: (jax.random.fold_in(key, word), None), jax.random.key(0, impl=_PRNG), stream
    )
    return jax.random.key_data(jax.random.split(key))


def dropout_key(keys: UInt32[Array, "2 2"], stage: str) -> PRNGKeyArray:
    return jax.random.fold_in(jax.random.wrap_key_data(keys[0], impl=_PRNG), zlib.crc32(stage.encode()))


def sample_msa(
    config: Config, sampling: Sampling, msa: MsaRows, residue_mask: Bool[Array, "residues"], keys: UInt32[Array, "2 2"]
) -> tuple[Clusters, MsaRows]:
    """The features of the cluster rows, and the extra rows."""
    msa = _pad_rows(msa, max(0, sampling.cluster_rows + sampling.extra_rows - len(msa.mask)))
    order_key, corruption_key = jax.random.wrap_key_data(keys, impl=_PRNG)
    order = shuffled_rows(order_key, msa.mask) if sampling.random else jnp.arange(len(msa.mask))
    centre_rows = order[: sampling.cluster_rows]
    extra_rows = order[sampling.cluster_rows : sampling.cluster_rows + sampling.extra_rows]
    centres = MsaRows(*(array[centre_rows] for array in msa))
    if sampling.random:
        centres = centres._replace(tokens=corrupt(corruption_key, centres.tokens, column_profile(msa)))
    # Clusters are summarised over all other rows, not only over those that become extra rows.
    members = msa._replace(mask=msa.mask & (jnp.arange(len(order))[:, None] != centre_rows).all(1))
    profile, mean_deletions = _summarise_clusters(config, centres, members, residue_mask)
    features = jnp.concatenate([row_features(centres), profile, _squash(mean_deletions)[..., None]], axis=-1)
    return Clusters(features.astype(config.dtype), centres.mask), MsaRows(*(array[extra_rows] for array in msa))


def row_features(rows: MsaRows) -> Float[Array, "rows residues 25"]:
    deletions = rows.deletions[..., None].astype(jnp.float32)
    return jnp.concatenate([jax.nn.one_hot(rows.tokens, _TOKENS), jnp.minimum(deletions, 1), _squash(deletions)], -1)


def shuffled_rows(key: PRNGKeyArray, mask: Bool[Array, "rows"]) -> Int[Array, "rows"]:
    """The query, then the other real rows in random order, then the padding."""
    priority = jnp.where(mask, (jax.random.bits(key, mask.shape) >> 2) + 1, jnp.uint32(1 << 31))
    return jnp.argsort(jnp.where(jnp.arange(len(mask)) == 0, 0, priority), stable=True)


def column_profile(msa: MsaRows) -> Float[Array, "residues 23"]:
    counts = ((msa.tokens[..., None] == jnp.arange(_TOKENS)) & msa.mask[:, None, None]).sum(0)
    return counts / msa.mask.sum()


def corrupt(
    key: PRNGKeyArray, tokens: Int[Array, "rows residues"], profile: Float[Array, "residues 23"]
) -> Int[Array, "rows residues"]:
    """BERT-style corruption, which AlphaFold keeps on at inference. One uniform number decides each cell."""
    draws = jax.random.uniform(key, tokens.shape[::-1]).T
    # The unit interval is cut into a share for each token, the mask token last, and a rest that keeps the cell.
    classes = jnp.arange(_TOKENS)
    shares = _UNIFORM * (classes < UNKNOWN) / UNKNOWN + _FROM_PROFILE * profile
    shares += (1 - _UNIFORM - _FROM_PROFILE - _KEPT) * (classes == MASK)
    drawn = (draws[..., None] >= _REDRAWN * jnp.cumsum(shares, axis=-1)).sum(-1)
    return jnp.where(drawn < _TOKENS, drawn, tokens).astype(tokens.dtype)


def _pad_rows(rows: MsaRows, count: int) -> MsaRows:
    return MsaRows._make(jnp.pad(array, [(0, count)] + [(0, 0)] * (array.ndim - 1)) for array in rows)


def _squash(deletions: Float[Array, "..."]) -> Float[Array, "..."]:
    """Map deletion counts to [0, 1); three deletions give one half."""
    return jnp.arctan(deletions / 3) * (2 / jnp.pi)


def _summarise_clusters(
    config: Config, centres: MsaRows, members: MsaRows, residue_mask: Bool[Array, "residues"]
) -> tuple[Float[Array, "centres residues 23"], Float[Array, "centres residues"]]:
    """Each cluster's weighted mean of one-hot tokens and of deletion counts. The centre has weight 1."""
    is_multimer = config.family == "multimer"
    # Gaps and mask tokens agree with nothing. Zeros and ones are exact in bfloat16.
    centre_residues = jax.nn.one_hot(centres.tokens, GAP, dtype=jnp.bfloat16) * residue_mask[:, None]

    def summed(rows: MsaRows) -> Float[Array, "rows residues 24"]:
        return jnp.concatenate([jax.nn.one_hot(rows.tokens, _TOKENS), rows.deletions[..., None]], axis=-1)

    def add_block(totals: tuple[Array, Array], block: MsaRows) -> tuple[tuple[Array, Array], None]:
        block_residues = jax.nn.one_hot(block.tokens, GAP, dtype=jnp.bfloat16)
        agreement = jnp.einsum("cra,era->ce", centre_residues, block_residues, preferred_element_type=jnp.float32)
        if is_multimer:  # ties are shared, and a member weighs as much as the target is long
            is_best = agreement == agreement.max(0)
            weights = is_best / is_best.sum(0) * residue_mask.sum()
        else:  # the first best centre takes all
            weights = jax.nn.one_hot(agreement.argmax(0), len(agreement), axis=0)
        weights *= block.mask
        # The monomer's terms are small integers, which tensor cores multiply exactly.
        sums = jnp.einsum("ce,era->cra", weights, summed(block), precision="highest" if is_multimer else "default")
        return (totals[0] + sums, totals[1] + weights.sum(1)), None

    block_count = -(-len(members.mask) // _BLOCK_ROWS)
    members = _pad_rows(members, -len(members.mask) % block_count)
    blocks = MsaRows._make(array.reshape(block_count, -1, *array.shape[1:]) for array in members)
    initial = (summed(centres), jnp.full(len(centres.mask), 1.0 if is_multimer else 1 + 1e-6, jnp.float32))
    (sums, counts), _ = jax.lax.scan(add_block, initial, blocks)
    means = sums / counts[:, None, None]
    return means[..., :_TOKENS], means[..., _TOKENS]
