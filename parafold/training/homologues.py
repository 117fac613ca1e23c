"""Finds each training chain's relatives among the others, and aligns them as a user's own templates are aligned."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from pyhmmer import easel, hmmer

from parafold.protein.pairwise import places_in_row
from parafold.search.hmmer import align_to_profile

_MOST_HITS = 32
_LEAST_COVERAGE = 0.5
_E_VALUE = 0.01


class Homologue(NamedTuple):
    chain: int  # index among the sequences that were searched
    places: Int[np.ndarray, "residues"]  # the homologue's residue for each of the query's, or -1


def matches(queries: Sequence[str], sequences: Sequence[str], threads: int) -> Iterator[list[int]]:
    """For each query, the indices of the sequences that phmmer finds, best first."""

    def digital(texts: Sequence[str]) -> easel.DigitalSequenceBlock:
        named = (easel.TextSequence(name=str(index), sequence=text) for index, text in enumerate(texts))
        return easel.TextSequenceBlock(named).digitize(easel.Alphabet.amino())

    if queries:
        for hits in hmmer.phmmer(digital(queries), digital(sequences), cpus=threads, E=_E_VALUE):
            yield [int(hit.name) for hit in hits if hit.reported]


def find_homologues(sequences: Sequence[str], threads: int) -> dict[str, list[Homologue]]:
    """By sequence, best first. The sequences are distinct, and none counts as its own homologue."""
    found: dict[str, list[Homologue]] = {query: [] for query in sequences}
    for query, hits in zip(sequences, matches(sequences, sequences, threads), strict=True):
        others = [index for index in hits if sequences[index] != query]
        others = others[:: 1 + len(others) // _MOST_HITS]  # of a large family, near and far relatives alike
        for index, domain in align_to_profile((query,), [sequences[other] for other in others]) if others else ():
            if len(aligned := places_in_row(domain.row)) >= _LEAST_COVERAGE * len(query):
                places = np.full(len(query), -1, np.int16)
                places[list(aligned)] = domain.start + np.array(list(aligned.values()))
                found[query].append(Homologue(others[index], places))
    return found
