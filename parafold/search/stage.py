"""The CPU stage for a batch: plan every target, run each distinct search once, and write the features."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

import parafold
from parafold.artifacts.alphafold_export import ALPHAFOLD_FEATURES_FILE, ChainDetails, write_alphafold_features
from parafold.artifacts.failures import Attempt
from parafold.artifacts.features import FEATURES_FILE, Features, read_features, write_features
from parafold.artifacts.files import make_folder
from parafold.errors import ArtifactError, ParafoldError
from parafold.features.assembly import ChainEvidence, assemble
from parafold.features.pairing import uniprot_species
from parafold.search.engine import Query
from parafold.search.evidence import Gatherer, entry_fingerprints
from parafold.search.findings import Findings
from parafold.search.msas_folder import MSAS_DIR, write_monomer_msas, write_multimer_msas
from parafold.search.own_files import AlignmentFile
from parafold.search.plan import Plan, Planner
from parafold.search.sources import Source

log = logging.getLogger(__name__)

_TARGETS_AT_ONCE = 32  # whose template queries are in memory together


class Stage:
    def __init__(self, planner: Planner) -> None:
        self._planner, self._settings = planner, planner.settings
        self._findings = Findings(planner.settings)
        self._gatherer = Gatherer(planner, self._findings)
        extras = {ALPHAFOLD_FEATURES_FILE: self._settings.write_features_pkl, MSAS_DIR: self._settings.write_msas}
        self._wanted_extras = {name for name, wanted in extras.items() if wanted}

    def write_features(self, plans: Sequence[Plan], output_dir: Path, attempt: Attempt) -> None:
        """Write OUTPUT_DIR/TARGET/features.npz for each plan, unless it is up to date."""
        pending = []
        for plan in plans:
            if self._is_up_to_date(plan, output_dir / plan.target.name):
                with attempt(plan.target.name):
                    log.info("%s: the features are up to date.", plan.target.name)
            else:
                pending.append(plan)
        started = time.monotonic()
        self._findings.search(
            (plan.server_pairing, plan.proteins) for plan in pending if plan.server_pairing and len(plan.proteins) > 1
        )
        self._search_chains(pending)
        share = (time.monotonic() - started) / max(1, len(pending))  # searches serve many targets at once
        started = time.monotonic()
        for plan in self._with_template_hits(pending):
            with attempt(plan.target.name):
                self._write(plan, output_dir / plan.target.name, started - share)
            started = time.monotonic()

    def fill_cache(self, plans: Sequence[Plan]) -> dict[str, ParafoldError]:
        """Run the plans' searches and no more. Returns the failures by target."""
        failures = {}
        self._search_chains(plans)
        for plan in self._with_template_hits(plans):
            try:
                for source, query in (*_chain_jobs(plan), *self._template_jobs(plan)):
                    self._findings.check(source, query)
            except ParafoldError as error:
                failures[plan.target.name] = error
        return failures

    def _search_chains(self, plans: Sequence[Plan]) -> None:
        self._findings.search((job for plan in plans for job in _chain_jobs(plan)), self._settings.cached_only)

    def _with_template_hits(self, plans: Sequence[Plan]) -> Iterator[Plan]:
        """Yield each plan once its template searches have ended, well or not."""
        for start in range(0, len(plans), _TARGETS_AT_ONCE):
            group = plans[start : start + _TARGETS_AT_ONCE]
            # A template search that starts from the user's own rows belongs to no chain's job, so it may always run.
            jobs: dict[bool, list[tuple[Source, Query]]] = {True: [], False: []}
            for plan in group:
                with suppress(ParafoldError):  # it comes up again when the plan is used
                    jobs[self._settings.cached_only and _is_all_searched(plan)] += self._template_jobs(plan)
            for must_be_cached, wanted in jobs.items():
                self._findings.search(wanted, must_be_cached)
            yield from group

    def _template_jobs(self, plan: Plan) -> list[tuple[Source, Query]]:
        search = plan.template_search
        return [(search, profile) for profile in self._gatherer.profiles(plan)] if search else []

    def _is_up_to_date(self, plan: Plan, folder: Path) -> bool:
        stored = _stored_provenance(folder)
        if stored.get("request") != self._planner.request(plan):
            return False
        if not self._wanted_extras <= _own_extras(folder, stored):
            return False
        entries = stored.get("template_entries")
        return not entries or entries == entry_fingerprints(self._planner.sources.mirror, entries)

    def _write(self, plan: Plan, folder: Path, started: float) -> None:
        request = self._planner.request(plan)
        evidence, entries = self._gatherer.gather(plan)
        extras = self._wanted_extras | _own_extras(folder, _stored_provenance(folder))
        provenance = {
            "parafold": parafold.__version__,
            "msa_mode": "own_alignment" if plan.target.alignment_path else self._settings.msa_mode,
            "template_search": plan.template_search.identity["engine"] if plan.template_search else "none",
            "engines": {source.name: source.identity["engine"] for source in plan.sources},
            "request": request,
            "template_entries": entries,
            "extras": sorted(extras),
            "seconds": round(time.monotonic() - started, 3),
        }
        features = assemble(plan.target, plan.family, evidence, provenance)
        if MSAS_DIR in extras:
            self._write_msas(plan, folder / MSAS_DIR)
        if ALPHAFOLD_FEATURES_FILE in extras:
            name = plan.target.description or plan.target.name
            write_alphafold_features(folder / ALPHAFOLD_FEATURES_FILE, features, name, list(map(_details, evidence)))
        write_features(folder / FEATURES_FILE, features)
        self._report(plan, features)

    def _write_msas(self, plan: Plan, msas_dir: Path) -> None:
        """The whole proteins' searches. A folder that is being read is the user's, and is left as it is."""
        if any(isinstance(source, AlignmentFile) and msas_dir in source.path.parents for source in plan.sources):
            return
        found = {
            chain.protein: {
                source.name: self._findings.get(source, (chain.protein,))
                for source in chain.unpaired + chain.pairing
                if not isinstance(source, AlignmentFile)
            }
            for chain in plan.chains
        }
        make_folder(msas_dir)  # also when nothing was searched: it shows that the request was met
        if plan.family == "monomer":
            write_monomer_msas(msas_dir, found[plan.proteins[0]])
        else:
            proteins = dict(zip(plan.target.distinct_chains, (chain.protein for chain in plan.chains), strict=True))
            chains = [proteins[sequence] for sequence in plan.target.chains]
            write_multimer_msas(msas_dir, chains, found, plan.target.chain_headers)

    def _report(self, plan: Plan, features: Features) -> None:
        name, chains = plan.target.name, features.provenance["chains"]
        log.info("%s: wrote features of %d residues and %d MSA rows.", name, features.length, len(features.msa))
        for number, chain in enumerate(chains, 1):
            paired = f"{chain['paired_rows']} paired and " if len(chains) > 1 else ""
            templates = " ".join(chain["templates"]) or "none"
            log.info("  chain %d: %s%d unpaired rows; templates: %s", number, paired, chain["unpaired_rows"], templates)
        could_pair = plan.target.alignment_path or plan.server_pairing or any(chain.pairing for chain in plan.chains)
        has_pairs = sum(chain["paired_rows"] > 1 for chain in chains) > 1
        if len(chains) > 1 and could_pair and self._settings.pair_mode != "unpaired" and not has_pairs:
            log.warning("%s: nothing was paired, so the MSA says nothing about the interface.", name)


def _chain_jobs(plan: Plan) -> list[tuple[Source, Query]]:
    return [(source, (chain.protein,)) for chain in plan.chains for source in chain.unpaired + chain.pairing]


def _is_all_searched(plan: Plan) -> bool:
    return all(chain.unpaired and not isinstance(chain.unpaired[0], AlignmentFile) for chain in plan.chains)


def _stored_provenance(folder: Path) -> dict[str, Any]:
    """Empty unless the whole file is sound."""
    path = folder / FEATURES_FILE
    try:
        return read_features(path).provenance if path.exists() else {}
    except ArtifactError:
        return {}


def _own_extras(folder: Path, provenance: dict[str, Any]) -> set[str]:
    """What an earlier run wrote beside the features. It is kept in step with them, as other tools go on reading it."""
    return {name for name in provenance.get("extras", []) if (folder / name).exists()}


def _details(found: ChainEvidence) -> ChainDetails:
    return ChainDetails(
        species=[uniprot_species(header) for header in found.unpaired.headers],
        deletion_mean=found.unpaired.deletions().mean(axis=0, dtype=np.float32),
        sum_probs=[template.sum_probs for template in found.templates],
    )
