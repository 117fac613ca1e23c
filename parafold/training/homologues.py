"""Finds each training chain's relatives among the others, and aligns them with HMMER."""

import functools
import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int
from pyhmmer import easel, plan7

from parafold.protein.pairwise import places_in_row
from parafold.search.hmmer import align_to_profile

_MOST_HITS = 32
_LEAST_COVERAGE = 0.5
_E_VALUE = 0.01


class Homologue(NamedTuple):
    chain: int  # index among the sequences that were searched
    places: Int[np.ndarray, "residues"]  # the homologue's residue for each of the query's, or -1


def matches(queries: Sequence[str], sequences: Sequence[str]) -> Iterator[list[int]]:
    """For each query, the indices of the sequences that phmmer finds, best first."""

    def digital(texts: Sequence[str]) -> Any:
        named = (easel.TextSequence(name=str(index), sequence=text) for index, text in enumerate(texts))
        return easel.TextSequenceBlock(named).digitize(amino)

    amino = easel.Alphabet.amino()
    pipeline, targets = plan7.Pipeline(amino, E=_E_VALUE), digital(sequences)
    for query in digital(queries):
        yield [int(hit.name) for hit in pipeline.search_seq(query, targets) if hit.reported]
        pipeline.clear()


def find_homologues(sequences: Sequence[str], cores: int) -> dict[str, list[Homologue]]:
    """By sequence, best first. The sequences are distinct, and none counts as its own homologue."""
    shares = [sequences[first::cores] for first in range(cores)]
    # Processes, since threads spend most of these short searches waiting for the interpreter's lock.
    with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool:
        found = pool.map(functools.partial(_search, sequences), filter(None, shares))
        return {query: homologues for share in found for query, homologues in share.items()}


def _search(sequences: Sequence[str], queries: Sequence[str]) -> dict[str, list[Homologue]]:
    found: dict[str, list[Homologue]] = {query: [] for query in queries}
    for query, hits in zip(queries, matches(queries, sequences), strict=True):
        others = [index for index in hits if sequences[index] != query]
        others = others[:: 1 + len(others) // _MOST_HITS]  # of a large family, near and far relatives alike
        for index, domain in align_to_profile((query,), [sequences[other] for other in others]) if others else ():
            if len(aligned := places_in_row(domain.row)) >= _LEAST_COVERAGE * len(query):
                places = np.full(len(query), -1, np.int16)
                places[list(aligned)] = domain.start + np.array(list(aligned.values()))
                found[query].append(Homologue(others[index], places))
    return found
