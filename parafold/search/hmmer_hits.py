"""HMMER's hits from the pieces of a database, ranked and cut as one search of the whole would rank and cut them."""

from array import array
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from pyhmmer import plan7

# No database has so many hits that a domain this good would be left out.
_CERTAIN_DOMAIN_P = 1e-14


@dataclass(frozen=True)
class Thresholds:
    filters: tuple[float, float, float]  # P-values of the three filters, F1 to F3
    sequence_e: float  # -E and --incE
    domain_e: float  # --incdomE


@dataclass(frozen=True, slots=True)
class Domain:
    p_value: float
    start: int  # in the hit's sequence, from 0
    header: str
    row: str  # a3m


@dataclass(frozen=True, slots=True)
class Hit:
    rank: tuple[float, str]  # best first; HMMER breaks ties by name
    p_value: float
    domains: tuple[Domain, ...]


# A pipeline holds large matrices in a reference cycle, so new ones would pile up between garbage collections.
_IDLE_PIPELINES: defaultdict[Thresholds, list[plan7.Pipeline]] = defaultdict(list)


def find_hits(hmm: plan7.HMM, targets: Any, thresholds: Thresholds, records: int) -> list[Hit]:
    """In a piece of a database of at least so many records. All that the final thresholds may keep is kept."""
    idle = _IDLE_PIPELINES[thresholds]
    try:
        pipeline = idle.pop()
    except IndexError:
        (f1, f2, f3), e, domain_e = thresholds.filters, thresholds.sequence_e, thresholds.domain_e
        pipeline = plan7.Pipeline(hmm.alphabet, F1=f1, F2=f2, F3=f3, E=e, incE=e, domE=domain_e, incdomE=domain_e)
    pipeline.Z, pipeline.domZ = records, 1
    found = pipeline.search_hmm(hmm, targets)
    pipeline.clear()
    idle.append(pipeline)
    # Scores rank the hits, as the best P-values underflow. Every score below tau has P = 1.
    tau = hmm.evalue_parameters.f_tau
    assert tau is not None
    return [
        Hit((-max(hit.score, tau), hit.name), hit.pvalue, tuple(_domain(hit, d, hmm.M) for d in hit.domains.included))
        for hit in found.included
    ]


def _domain(hit: plan7.Hit, domain: plan7.Domain, length: int) -> Domain:
    shown = domain.alignment
    try:
        description = " ".join((hit.description or "").split())
    except UnicodeDecodeError:
        description = ""
    header = f"{hit.name}/{shown.target_from}-{shown.target_to} {description}".rstrip()
    row = "-" * (shown.hmm_from - 1) + shown.target_sequence.replace("*", "X") + "-" * (length - shown.hmm_to)
    return Domain(domain.pvalue, shown.target_from - 1, header, row)


class BestHits:
    """One query's hits so far. With `max_rows`, those that can no longer be among the first rows are dropped."""

    def __init__(self, thresholds: Thresholds, max_rows: int | None) -> None:
        self._thresholds, self._max_rows = thresholds, max_rows
        self._hits: list[Hit] = []
        self._p_values = array("d")  # of dropped hits too: their number scales the domains' E-values
        self._prune_at = 2 * max_rows if max_rows else None

    def add(self, hits: list[Hit]) -> None:
        self._hits += hits
        self._p_values.extend(hit.p_value for hit in hits)
        if self._prune_at and len(self._hits) > self._prune_at:
            self._prune()
            self._prune_at = max(self._prune_at, 2 * len(self._hits))

    def _prune(self) -> None:
        self._hits.sort(key=lambda hit: hit.rank)
        certain = np.cumsum([sum(d.p_value <= _CERTAIN_DOMAIN_P for d in hit.domains) for hit in self._hits])
        del self._hits[np.searchsorted(certain, self._max_rows or 0) + 1 :]

    def domains(self, records: int) -> list[Domain]:
        """The rows of the alignment, once the whole database of so many records has been seen."""
        sequence_e, domain_e = self._thresholds.sequence_e, self._thresholds.domain_e
        reported = sum(p_value * records <= sequence_e for p_value in self._p_values)
        hits = sorted((hit for hit in self._hits if hit.p_value * records <= sequence_e), key=lambda hit: hit.rank)
        return [d for hit in hits for d in hit.domains if d.p_value * reported <= domain_e][: self._max_rows]
