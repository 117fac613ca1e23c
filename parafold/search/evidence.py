"""A plan's finished searches, gathered into each chain's alignments and templates."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate, chain, islice, pairwise

import numpy as np

from parafold.features.assembly import ChainEvidence
from parafold.features.own_alignment import own_evidence
from parafold.features.pairing import pair_by_species
from parafold.features.pdb_templates import HitReader, PdbMirror
from parafold.features.template import Template
from parafold.presets import TEMPLATE_SLOTS
from parafold.protein.alignment import Alignment
from parafold.protein.target import Region
from parafold.search.engine import Query, Search
from parafold.search.findings import Findings
from parafold.search.fingerprint import fingerprint_if_readable
from parafold.search.plan import ChainPlan, Plan, Planner
from parafold.search.sources import MAX_ROWS, Source

log = logging.getLogger(__name__)

_CHAINS_IN_MEMORY = 64
_PROBLEMS_SHOWN = 20


@dataclass(frozen=True)
class ChosenTemplates:
    templates: tuple[Template, ...]
    entries: dict[str, str | None]  # the fingerprint of each PDB entry that was looked at


class Gatherer:
    def __init__(self, planner: Planner, findings: Findings) -> None:
        self._planner, self._findings = planner, findings
        self._choose_templates = lru_cache(_CHAINS_IN_MEMORY)(self._choose_templates_anew)
        self._profile = lru_cache(_CHAINS_IN_MEMORY)(self._profile_anew)
        self._own_evidence = lru_cache(1)(own_evidence)

    def profiles(self, plan: Plan) -> list[Query]:
        """For each chain, the rows with which templates are looked for."""
        if plan.target.alignment_path:
            return [_profile_rows(found.unpaired + found.paired) for found in self._own_evidence(plan.target)]
        return [self._profile(chain.unpaired[:1], chain.protein) for chain in plan.chains]

    def _profile_anew(self, sources: tuple[Source, ...], protein: str) -> Query:
        return _profile_rows(self._joined(sources, protein))

    def gather(self, plan: Plan) -> tuple[list[ChainEvidence], dict[str, str | None]]:
        """Each distinct chain's evidence, and the fingerprints of the PDB entries behind its templates."""
        evidence = self._alignments(plan)
        if len(evidence) > 1 and self._planner.settings.pair_mode == "paired":
            evidence = [replace(found, unpaired=found.unpaired.head(1)) for found in evidence]
        elif self._planner.settings.pair_mode == "unpaired":
            evidence = [_without_pairs(found) for found in evidence]
        if not (plan.template_search or self._planner.own_templates):
            return evidence, {}
        chosen = [
            self._choose_templates(plan.template_search, profile, chain.region)
            for chain, profile in zip(plan.chains, self.profiles(plan), strict=True)
        ]
        evidence = [replace(found, templates=best.templates) for found, best in zip(evidence, chosen, strict=True)]
        return evidence, {entry: mark for best in chosen for entry, mark in best.entries.items()}

    def _alignments(self, plan: Plan) -> list[ChainEvidence]:
        if plan.target.alignment_path:
            return self._own_evidence(plan.target)
        unpaired = [self._sliced(chain.unpaired, chain).distinct() for chain in plan.chains]
        if plan.server_pairing:
            paired = self._paired_by_server(plan, plan.server_pairing)
        else:
            copies = [plan.target.chains.count(sequence) for sequence in plan.target.distinct_chains]
            paired = pair_by_species([self._sliced(chain.pairing, chain) for chain in plan.chains], copies)
        return list(map(ChainEvidence, unpaired, paired))

    def _paired_by_server(self, plan: Plan, search: Search) -> list[Alignment]:
        if len(plan.proteins) == 1:  # regions of one protein: every homologue pairs with itself
            joint = self._joined(plan.chains[0].unpaired, plan.proteins[0]).distinct()
        else:
            joint = self._findings.get(search, plan.proteins)
        spans = dict(zip(plan.proteins, pairwise(accumulate(map(len, plan.proteins), initial=0)), strict=True))
        wholes = [joint.columns([spans[chain.protein]]) for chain in plan.chains]
        return [_columns(whole, chain.region) for whole, chain in zip(wholes, plan.chains, strict=True)]

    def _joined(self, sources: tuple[Source, ...], protein: str) -> Alignment:
        parts = [self._findings.get(source, (protein,)) for source in sources] or [Alignment.of_query(protein)]
        return sum(parts[1:], parts[0])

    def _sliced(self, sources: tuple[Source, ...], chain: ChainPlan) -> Alignment:
        alignment = _columns(self._joined(sources, chain.protein), chain.region)
        return alignment.take(np.flatnonzero(alignment.has_residues())) if chain.region else alignment

    def _choose_templates_anew(self, search: Search | None, profile: Query, region: Region | None) -> ChosenTemplates:
        planner, label = self._planner, f"the chain {profile[0][:20]}..."
        candidates: Iterable[Template] = planner.own_templates.templates(profile) if planner.own_templates else []
        if planner.own_templates and not candidates:
            log.warning("No structure of --template_dir matches %s", label)
        reader = search and HitReader(planner.sources.mirror, planner.settings.max_template_date)
        if search and reader:
            found = reader.templates(self._findings.get(search, profile))
            # pdb70 is clustered already; pdb_seqres lists every copy of a chain.
            candidates = chain(candidates, _distinct(found) if search.name == "pdb_seqres" else found)
        if region:
            indices = np.concatenate([np.arange(start, stop) for start, stop in _spans(region)])
            candidates = (cut for template in candidates if (cut := template.columns(indices)).has_atoms)
        templates = tuple(islice(candidates, TEMPLATE_SLOTS))
        if not reader:
            return ChosenTemplates(templates, {})
        if problems := list(dict.fromkeys(reader.problems)):
            shown = "; ".join(problems[:_PROBLEMS_SHOWN]) + ("; and more" if len(problems) > _PROBLEMS_SHOWN else "")
            log.warning("Template hits of %s, %d in all: %s.", label, len(problems), shown)
        return ChosenTemplates(templates, entry_fingerprints(reader.mirror, reader.entries_read))


def entry_fingerprints(mirror: PdbMirror, entries: Iterable[str]) -> dict[str, str | None]:
    return {entry: fingerprint_if_readable(mirror.path(entry)) for entry in dict.fromkeys(entries)}


def _profile_rows(alignment: Alignment) -> Query:
    distinct = alignment.head(MAX_ROWS["uniref90"]).distinct()
    return distinct.take(np.flatnonzero(distinct.has_residues())).rows


def _columns(alignment: Alignment, region: Region | None) -> Alignment:
    return alignment.columns(_spans(region)) if region else alignment


def _spans(region: Region) -> list[tuple[int, int]]:
    return [(first - 1, last) for first, last in region.ranges]


def _without_pairs(found: ChainEvidence) -> ChainEvidence:
    """A file's paired rows become unpaired ones."""
    paired = found.paired.take(np.flatnonzero(found.paired.has_residues()))
    return ChainEvidence((found.unpaired + paired).distinct(), paired.head(1))


def _distinct(templates: Iterable[Template]) -> Iterator[Template]:
    seen = set()
    for template in templates:
        if template.letters not in seen:
            seen.add(template.letters)
            yield template
