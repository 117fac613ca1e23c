"""Draws training examples: a crop of an entry, with the templates and alignment that a user might have for it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from parafold.model.self_directions import self_directions
from parafold.model.starting_backbone import TemplateArrays, starting_backbone
from parafold.model.types import MsaRows, Residues, Template
from parafold.presets import STARTER_CLUSTERS, STARTER_EXTRA_ROWS, TEMPLATE_SLOTS
from parafold.protein.alphabet import GAP
from parafold.protein.atoms import ATOM_COUNT, CA
from parafold.training.entries import Chain, Entry
from parafold.training.homologues import Homologue
from parafold.training.mock_homologues import exposure, mock_homologue, mutate

_MSA_ROWS = STARTER_CLUSTERS + STARTER_EXTRA_ROWS
_TEMPLATE_COUNTS = (0.02, 0.53, 0.12, 0.08, 0.25)  # chances of 0 to 4
_REAL_TEMPLATES = 0.85  # chance that a chain with relatives gets them, and not mock ones
_WITH_RELATIVES = 3.0  # how much likelier such a chain is drawn
_SINGLE_SEQUENCE = 0.5
_UNPAIRED = 0.5  # chance that a chain is absent from a row of a complex


class Example(NamedTuple):
    residues: Residues
    msa: MsaRows
    msa_keys: UInt32[Array, "2 2"]
    templates: Template  # with a leading axis of slots
    start: Float[Array, "residues 37 3"]
    true_positions: Float[Array, "residues 37 3"]
    true_mask: Bool[Array, "residues 37"]


class Examples:
    """`homologues` are by sequence, and point into `distinct`."""

    def __init__(
        self, entries: Sequence[Entry], distinct: Sequence[Chain], homologues: Mapping[str, list[Homologue]], crop: int
    ) -> None:
        self._entries, self._distinct, self._homologues, self._crop = entries, distinct, homologues, crop
        sizes = Counter(entry.cluster for entry in entries)
        related = np.array([any(homologues[chain.sequence] for chain in entry.chains) for entry in entries])
        weights = np.where(related, _WITH_RELATIVES, 1) / np.array([sizes[e.cluster] for e in entries]) ** 0.8
        self._chances = weights / weights.sum()

    def batch(self, seed: int, step: int, size: int) -> Example:
        """The same for the same arguments, so a resumed run sees what an unbroken one would."""
        rng = np.random.default_rng([seed, step])
        drawn = [self._draw(self._entries[i], rng) for i in rng.choice(len(self._entries), size, p=self._chances)]
        return jax.tree.map(lambda *arrays: np.stack(arrays), *drawn)

    def _draw(self, entry: Entry, rng: np.random.Generator) -> Example:
        chains = entry.chains
        freedoms = [exposure(chain) for chain in chains]
        slots = zip(*(self._templates(*own, rng) for own in zip(chains, freedoms, strict=True)), strict=True)
        templates: list[Any] = [_joined(slot) for slot in slots]
        depth = 1 if rng.random() < _SINGLE_SEQUENCE else min(int(rng.integers(2, 2 * _MSA_ROWS)), _MSA_ROWS)
        rows = [self._alignment(*own, depth, len(chains) > 1, rng) for own in zip(chains, freedoms, strict=True)]
        tokens, deletions = _joined(rows)

        asym_id = np.concatenate([np.full(len(chain.aatype), number) for number, chain in enumerate(chains, 1)])
        aatype, residue_index = _joined([(chain.aatype, chain.residue_index) for chain in chains])
        are_copies, ones = chains[0].sequence == chains[-1].sequence, np.ones_like(asym_id)
        ids = (aatype, residue_index, asym_id, ones if are_copies else asym_id, asym_id if are_copies else ones)
        positions, mask = _joined([chain.atoms() for chain in chains])
        centre = positions[rng.integers(len(aatype)), CA]
        kept = np.sort(np.argsort(np.linalg.norm(positions[:, CA] - centre, axis=-1))[: self._crop])

        def crop(array: np.ndarray) -> Any:
            padded = np.zeros((self._crop, *array.shape[1:]), np.int32 if array.dtype.kind in "iu" else array.dtype)
            padded[: len(kept)] = array[kept]
            return padded

        keys: Any = rng.integers(1 << 32, size=(2, 2), dtype=np.uint32)
        cropped = [[*map(crop, template)] for template in templates]
        return Example(
            Residues._make(map(crop, (*ids, ones.astype(bool)))),
            MsaRows._make([crop(tokens).T, crop(deletions).T, np.arange(_MSA_ROWS) < depth]),
            keys,
            Template._make(map(np.stack, zip(*([*own, self_directions(own[1])] for own in cropped), strict=True))),
            *map(crop, (starting_backbone(aatype, asym_id, templates), positions, mask)),
        )

    def _templates(self, chain: Chain, freedom: np.ndarray, rng: np.random.Generator) -> list[TemplateArrays]:
        count, length = rng.choice(len(_TEMPLATE_COUNTS), p=_TEMPLATE_COUNTS), len(chain.aatype)
        real = self._homologues[chain.sequence]
        if real and rng.random() < _REAL_TEMPLATES:
            chosen = [real[index] for index in np.sort(rng.permutation(len(real))[:count])]
            relatives = [(self._distinct[own.chain], own.places) for own in chosen]
        else:
            # Mock templates drift around the truth, so their mean would give it away: they share one ancestor.
            ancestor, places = mock_homologue(chain, freedom, rng)
            others = [mock_homologue(ancestor, freedom, rng) for _ in range(count - 1)]
            relatives = [(ancestor, places), *((own, np.where(places < 0, -1, at[places])) for own, at in others)]
        mask = np.zeros((length, ATOM_COUNT), bool)
        empty = np.zeros(length, np.uint8), np.zeros((*mask.shape, 3), np.float32), mask
        return [*(_laid_over(*relative) for relative in relatives[:count]), *[empty] * TEMPLATE_SLOTS][:TEMPLATE_SLOTS]

    def _alignment(
        self, chain: Chain, freedom: np.ndarray, depth: int, in_complex: bool, rng: np.random.Generator
    ) -> tuple[Int[np.ndarray, "residues rows"], Int[np.ndarray, "residues rows"]]:
        """Tokens and deletions of the query, its real relatives, and mutants of them all."""
        length = len(chain.aatype)
        sources = [(chain.aatype, np.arange(length))]
        sources += [(self._distinct[own.chain].aatype, own.places) for own in self._homologues[chain.sequence]]
        tokens, deletions = np.zeros((2, length, _MSA_ROWS), np.int32)
        for row in range(depth):
            is_real = row < len(sources)
            letters, places = sources[row if is_real else rng.integers(len(sources))]
            own = letters[places]
            if not is_real:
                own = mutate(own, rng.uniform(0.05, 0.6) * np.sqrt(freedom), rng)
            if row and in_complex and rng.random() < _UNPAIRED:
                places = np.full(length, -1)
            tokens[:, row] = np.where(places < 0, GAP, own)
            aligned = np.flatnonzero(places >= 0)
            deletions[aligned[1:], row] = np.diff(places[aligned]) - 1
        return tokens, deletions


def _joined(per_chain: Sequence[tuple[np.ndarray, ...]]) -> tuple[np.ndarray, ...]:
    return tuple(np.concatenate(arrays) for arrays in zip(*per_chain, strict=True))


def _laid_over(relative: Chain, places: Int[np.ndarray, "residues"]) -> TemplateArrays:
    positions, mask = relative.atoms()
    mask = mask[places] & (places >= 0)[:, None]
    return np.where(places < 0, GAP, relative.aatype[places]), positions[places] * mask[..., None], mask
