"""Features from nothing but a target's own alignment, or from its sequences alone."""

from dataclasses import replace

from parafold.artifacts.features import Features
from parafold.errors import InputError
from parafold.features.assembly import ChainEvidence, assemble
from parafold.presets import Family
from parafold.protein.a3m import read_user_alignment
from parafold.protein.alignment import Alignment
from parafold.protein.alphabet import decode, encode_target
from parafold.protein.target import Target


def features_without_search(target: Target, family: Family) -> Features:
    """Features from the alignment that the target was read from, or else in single-sequence mode. No templates."""
    if target.alignment_path:
        return assemble(target, family, own_evidence(target), {"msa_mode": "own_alignment"})
    queries = map(Alignment.of_query, target.distinct_chains)
    return assemble(target, family, [ChainEvidence(query, query) for query in queries], {"msa_mode": "single_sequence"})


def own_evidence(target: Target) -> list[ChainEvidence]:
    """The rows of the target's alignment file, for each of its distinct chains."""
    assert target.alignment_path is not None
    read = read_user_alignment(target.alignment_path)
    found: dict[str, ChainEvidence] = {}
    for unpaired, paired in zip(read.unpaired, read.paired, strict=True):
        sequence = as_target_sequence(unpaired.query)
        earlier = found.get(sequence, ChainEvidence(unpaired.head(0), paired))
        found[sequence] = replace(earlier, unpaired=earlier.unpaired + unpaired)
    if set(found) != set(target.chains):
        raise InputError(f"{target.alignment_path} no longer holds the sequences of {target.name}.")
    evidence = [found[sequence] for sequence in target.distinct_chains]
    if len(evidence) == 1:  # a homomer written out chain by chain has no use for pairs, but has for their rows
        evidence = [replace(evidence[0], unpaired=evidence[0].unpaired + evidence[0].paired)]
    return [replace(chain, unpaired=chain.unpaired.distinct()) for chain in evidence]


def as_target_sequence(query: str) -> str:
    """An alignment's query as a target holds it, with every rare letter as X."""
    return decode(encode_target(query))
