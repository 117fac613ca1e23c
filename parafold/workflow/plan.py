"""From pending targets to jobs: searches per distinct chain, then features, predictions and relaxation per batch."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from parafold.inputs.target_lists import describe_target
from parafold.memory import bucket_length
from parafold.protein.target import Target
from parafold.workflow import resources
from parafold.workflow.config import Config
from parafold.workflow.jobs import Item, Job, Request, Stage
from parafold.workflow.pending import Work
from parafold.workflow.stamps import OUTPUT_FILES, digest, fingerprint

GROUP_RESIDUES = 1000  # chains share a search job up to this total, and so one of over half of it runs alone
GROUP_CHAINS = 8
MMSEQS_SCALE = 50  # of both limits: MMseqs2 takes about as long for hundreds of chains as for one
BATCH_SECONDS = 2 * 3600  # estimated; long enough to share a compilation, short enough to be scheduled soon


@dataclass
class _Chain:
    name: str
    sequence: str
    kinds: set[str] = field(default_factory=set)
    targets: list[str] = field(default_factory=list)
    marker: str = ""  # of its search job


class Planner:
    def __init__(self, config: Config, run: str, gpu_count: int) -> None:
        self._config, self._run, self._gpu_count = config, run, gpu_count
        self._arguments = {command: config.arguments(command) for command in ("features", "predict", "relax")}
        self._jobs: dict[Stage, list[Job]] = {"search": [], "features": [], "predict": [], "relax": []}
        self._chains: dict[str, _Chain] = {}
        # Precomputed alignments belong to a target's folder, so what they lack is searched in its features job.
        self._searches_apart = not config.flags.use_precomputed_msas

    def plan(self, pending: list[Work]) -> list[Job]:
        batches = list(self._batches(pending))
        for work in (work for batch, _ in batches for work in batch):
            for sequence in self._searched_sequences(work):
                chain = self._chains.get(sequence) or _Chain(f"chain-{digest(sequence)[:12]}", sequence)
                chain.kinds.add(work.kind)
                chain.targets.append(work.name)
                self._chains[sequence] = chain
        scale = MMSEQS_SCALE if self._config.flags.msa_mode in resources.MMSEQS_MODES else 1
        for group in _search_groups(list(self._chains.values()), GROUP_CHAINS * scale, GROUP_RESIDUES * scale):
            self._add_search(group)
        for batch, seconds in batches:
            unbuilt = [work for work in batch if work.unbuilt]
            needs = [self._add_features(unbuilt).marker] if unbuilt else []
            needs = [] if batch[0].is_predicted else [self._add_predict(batch, seconds, needs).marker]
            if self._config.relaxes:
                self._add_relax(batch, needs)
        return [job for jobs in self._jobs.values() for job in jobs]

    def _batches(self, pending: list[Work]) -> Iterator[tuple[list[Work], float]]:
        """Targets that share a compiled network and have come equally far, with their estimated GPU time."""

        def likeness(work: Work) -> tuple[tuple[bool, bool], int, str]:
            return (work.unbuilt is not None, work.is_predicted), bucket_length(work.length), work.family or ""

        flags = self._config.flags
        longest = min(BATCH_SECONDS, flags.max_hours * 3600 / 4)
        per_gpu = math.ceil(len(pending) / max(1, self._gpu_count))
        for (_, bucket, _), group in groupby(sorted(pending, key=likeness), likeness):
            alike = list(group)
            seconds = resources.passes_per_target(flags, alike[0].family) * resources.pass_seconds(bucket)
            count = math.ceil(len(alike) / max(1, min(flags.batch_size, per_gpu, int(longest / seconds))))
            for index in range(count):
                batch = alike[index * len(alike) // count : (index + 1) * len(alike) // count]
                yield batch, seconds * len(batch)

    def _add_search(self, chains: list[_Chain]) -> None:
        job = self._add(
            "search",
            [Item(chain.name, describe_target(Target(chain.name, (chain.sequence,)))) for chain in chains],
            needs=[],
            request=resources.search_request([len(chain.sequence) for chain in chains], self._config.flags),
            arguments=[*self._arguments["features"], f"--search_only={','.join(sorted(chains[0].kinds))}"],
            serves=list(dict.fromkeys(name for chain in chains for name in chain.targets)),
        )
        for chain in chains:
            chain.marker = job.marker

    def _add_features(self, batch: list[Work]) -> Job:
        items = []
        needs: set[str] = set()
        for work in batch:
            assert work.unbuilt
            chains = [self._chains[sequence] for sequence in self._searched_sequences(work)]
            needs.update(chain.marker for chain in chains)
            item = Item(
                work.name,
                describe_target(work.unbuilt),
                features_key=work.features_key,
                searches=[chain.name for chain in chains],
                old_output=fingerprint(work.features_path),
            )
            items.append(item)
        lengths, arguments = [work.length for work in batch], self._arguments["features"]
        if not self._searches_apart:
            return self._add("features", items, [], resources.search_request(lengths, self._config.flags), arguments)
        request = resources.features_request(lengths)
        return self._add("features", items, sorted(needs), request, [*arguments, "--cached_only"])

    def _add_predict(self, batch: list[Work], seconds: float, needs: list[str]) -> Job:
        output_dir = self._config.output_dir
        items = [
            Item(
                work.name,
                features_path=str(work.features_path),
                features_key=work.features_key,
                old_output=fingerprint(output_dir / work.name / OUTPUT_FILES["predict"]),
            )
            for work in batch
        ]
        request = resources.predict_request([work.length for work in batch], seconds)
        return self._add("predict", items, needs, request, self._arguments["predict"])

    def _add_relax(self, batch: list[Work], needs: list[str]) -> None:
        request = resources.relax_request([work.length for work in batch], self._config.flags)
        self._add("relax", [Item(work.name) for work in batch], needs, request, self._arguments["relax"])

    def _add(
        self,
        stage: Stage,
        items: list[Item],
        needs: list[str],
        request: Request,
        arguments: list[str],
        serves: list[str] | None = None,
    ) -> Job:
        flags = self._config.flags
        job = Job(
            stage=stage,
            run=self._run,
            number=len(self._jobs[stage]) + 1,
            items=items,
            serves=serves or [item.name for item in items],
            needs=needs,
            threads=resources.cluster_threads(stage, flags),
            request=request,
            limit=resources.cluster_limit(flags),
            output_dir=flags.output_dir,
            arguments=arguments,
            image=self._config.image(stage),
        )
        self._jobs[stage].append(job)
        return job

    def _searched_sequences(self, work: Work) -> list[str]:
        """Each distinct chain, or the whole protein where a chain is a region of one."""
        target = work.unbuilt
        if target is None or work.kind == "none" or not self._searches_apart:
            return []
        regions = target.regions or (None,) * len(target.chains)
        wholes = (region.protein if region else chain for chain, region in zip(target.chains, regions, strict=True))
        return list(dict.fromkeys(wholes))


def _search_groups(chains: list[_Chain], most_chains: int, most_residues: int) -> list[list[_Chain]]:
    """Short chains that need the same searches, together. Groups keep the order in which batches need them."""
    groups: list[list[_Chain]] = []
    open_groups: dict[frozenset[str], list[_Chain]] = {}
    for chain in chains:
        if len(chain.sequence) > most_residues / 2:
            groups.append([chain])
            continue
        group = open_groups.get(kinds := frozenset(chain.kinds), [])
        residues = sum(len(member.sequence) for member in [*group, chain])
        if not group or len(group) == most_chains or residues > most_residues:
            groups.append(group := [])
            open_groups[kinds] = group
        group.append(chain)
    return groups
