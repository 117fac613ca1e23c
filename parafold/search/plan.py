"""What each target's features are made from, decided and checked before any search starts."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from parafold.presets import Family
from parafold.protein.target import Region, Target
from parafold.search.engine import Query, Search
from parafold.search.fingerprint import digest, fingerprint_if_readable
from parafold.search.msas_folder import MSAS_DIR, precomputed_files
from parafold.search.own_files import files_by_sequence
from parafold.search.own_templates import OwnTemplates
from parafold.search.server import ServerSearch
from parafold.search.settings import Settings
from parafold.search.sources import Source, Sources

log = logging.getLogger(__name__)

_RECIPE = 1  # raise it when the same searches come to give other arrays


@dataclass(frozen=True)
class ChainPlan:
    protein: str  # what is searched
    region: Region | None = None  # the part of it that is predicted
    unpaired: tuple[Source, ...] = ()
    pairing: tuple[Source, ...] = ()


@dataclass(frozen=True)
class Plan:
    target: Target
    family: Family
    chains: tuple[ChainPlan, ...]  # the distinct ones
    server_pairing: Search | None
    template_search: Search | None

    @property
    def proteins(self) -> Query:
        return tuple(dict.fromkeys(chain.protein for chain in self.chains))

    @property
    def sources(self) -> list[Source]:
        per_chain = [source for chain in self.chains for source in chain.unpaired + chain.pairing]
        return [source for source in (*per_chain, self.server_pairing, self.template_search) if source]


class Planner:
    def __init__(self, settings: Settings, output_dir: Path | None) -> None:
        self.settings = settings
        self.sources = Sources(settings)
        self.own_templates = settings.template_dir and OwnTemplates(settings.template_dir, settings.max_template_date)
        self._own_alignments = files_by_sequence(settings.msa_paths)
        self._output_dir = output_dir

    def plan(self, target: Target, family: Family, pairs: bool | None = None) -> Plan:
        """Raises if a database or program that the target needs is missing. `pairs` defaults to being a heteromer."""
        pairs = len(target.distinct_chains) > 1 if pairs is None else pairs
        pairs = pairs and self.settings.pair_mode != "unpaired" and not target.alignment_path
        regions: dict[str, Region | None] = {}
        for sequence, region in zip(target.chains, target.regions or [None] * len(target.chains), strict=True):
            regions.setdefault(sequence, region)
        chains = tuple(self._chain(target, sequence, region, pairs) for sequence, region in regions.items())
        by_server = pairs and self.settings.msa_mode == "server" and not all(chain.pairing for chain in chains)
        server_pairing = ServerSearch(self.settings.msa_server_url, for_pairing=True) if by_server else None
        return Plan(target, family, chains, server_pairing, self.sources.template_search(family))

    def _chain(self, target: Target, sequence: str, region: Region | None, pairs: bool) -> ChainPlan:
        protein = region.protein if region else sequence
        if target.alignment_path:
            return ChainPlan(protein)
        if files := tuple(self._own_alignments.get(protein, ())):
            return ChainPlan(protein, region, files, files if pairs else ())
        if self._own_alignments:
            log.warning("%s: no file of --msa_paths has the query %s...", target.name, protein[:20])
        precomputed = {}
        if self.settings.use_precomputed_msas and self._output_dir:
            msas_dir = self._output_dir / target.name / MSAS_DIR
            precomputed = precomputed_files(msas_dir, protein, is_only_chain=len(target.distinct_chains) == 1)
            if not precomputed:
                log.info("%s: %s has no alignments for %s..., so it is searched.", target.name, msas_dir, protein[:20])
        pairing = self.sources.pairing(precomputed) if pairs else None
        unpaired = self.sources.unpaired(precomputed)
        if pairs and self.settings.pair_mode == "paired":
            unpaired = unpaired[:1]  # for the template search
        return ChainPlan(protein, region, unpaired, (pairing,) if pairing else ())

    def request(self, plan: Plan) -> dict[str, Any]:
        """JSON, free of paths: features are up to date if they were made for the same request."""
        target = plan.target
        return {
            "recipe": _RECIPE,
            "family": plan.family,
            "chains": list(target.chains),
            "regions": [region and [region.protein, list(map(list, region.ranges))] for region in target.regions],
            "own_alignment": target.alignment_path and fingerprint_if_readable(target.alignment_path),
            "pair_mode": self.settings.pair_mode if len(plan.chains) > 1 else None,
            "searches": [f"{source.name} {digest(source.identity)}" for source in plan.sources],
            **(self._template_settings if plan.template_search or self.own_templates else {}),
            "obsolete_entries": plan.template_search and self._obsolete_digest,
        }

    def settings_digest(self, plans: list[Plan]) -> str:
        """Changes with the settings, databases and own files behind these kinds of target, but not with sequences."""
        searches = {digest(source.identity) for plan in plans for source in plan.sources}
        searches |= {digest(file.identity) for files in self._own_alignments.values() for file in files}
        mirror = None
        if any(plan.template_search for plan in plans):
            mirror = [self._obsolete_digest, int(self.sources.mirror.mmcif_dir.stat().st_mtime)]
        return digest([_RECIPE, sorted(searches), self.settings.pair_mode, self._template_settings, mirror])

    @cached_property
    def _template_settings(self) -> dict[str, Any]:
        limit = self.settings.max_template_date
        return {
            "max_template_date": limit and limit.isoformat(),
            "own_templates": self.own_templates and digest(self.own_templates.identity),
        }

    @cached_property
    def _obsolete_digest(self) -> str:
        return digest(self.sources.mirror.successors)
