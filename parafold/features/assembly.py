"""Each chain's alignments and templates, merged into a target's arrays by AlphaFold's monomer or multimer recipe."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from jaxtyping import Int

from parafold.artifacts.features import Features
from parafold.features.template import Template
from parafold.presets import TEMPLATE_SLOTS, Family
from parafold.protein.alignment import Alignment
from parafold.protein.alphabet import GAP, encode_aligned, encode_target
from parafold.protein.atoms import ATOM_COUNT
from parafold.protein.target import Target

_MULTIMER_ROWS = 2048  # per chain, paired and unpaired together
_PAIRED_ROWS = 1024


@dataclass(frozen=True)
class ChainEvidence:
    """What was found for one distinct chain."""

    unpaired: Alignment  # without repeated rows
    paired: Alignment  # row k belongs with row k of the other chains; only read when there are other chains
    templates: Sequence[Template] = ()


def assemble(target: Target, family: Family, evidence: Sequence[ChainEvidence], provenance: dict[str, Any]) -> Features:
    """`evidence` follows `target.distinct_chains`. Depths and template names join the provenance under `chains`."""
    entities = [target.distinct_chains.index(sequence) for sequence in target.chains]
    order = sorted(range(len(entities)), key=entities.__getitem__)
    entities.sort()
    lengths = [len(target.chains[chain]) for chain in order]
    spans = [slice(*span) for span in pairwise(accumulate(lengths, initial=0))]
    paired, unpaired = _choose_rows(evidence, family)

    paired_depth = len(paired[0])
    starts = list(accumulate(map(len, unpaired), initial=paired_depth))
    msa = np.full((starts[-1], target.length), GAP, np.uint8)
    deletions = np.zeros(msa.shape, np.int32)
    for entity in range(len(evidence)):
        for block, start in ((paired[entity], 0), (unpaired[entity], starts[entity])):
            if block:
                rows, tokens, counts = slice(start, start + len(block)), block.tokens(), block.deletions()
                for span in (span for span, owner in zip(spans, entities, strict=True) if owner == entity):
                    msa[rows, span], deletions[rows, span] = tokens, counts

    # An empty slot is alanine with no atoms, which the multimer network does embed.
    slots = TEMPLATE_SLOTS if family == "multimer" else len(evidence[0].templates)
    template_aatype = np.zeros((slots, target.length), np.uint8)
    template_positions = np.zeros((slots, target.length, ATOM_COUNT, 3), np.float32)
    template_mask = np.zeros((slots, target.length, ATOM_COUNT), bool)
    for span, entity in zip(spans, entities, strict=True):
        for slot, template in enumerate(evidence[entity].templates):
            template_aatype[slot, span] = encode_aligned(template.letters)
            template_positions[slot, span] = template.positions
            template_mask[slot, span] = template.mask

    chains = [
        {
            "paired_rows": int(paired[entity].has_residues().sum()),
            "unpaired_rows": len(unpaired[entity]),
            "templates": [template.name for template in found.templates],
        }
        for entity, found in enumerate(evidence)
    ]
    return Features(
        family=family,
        aatype=encode_target("".join(target.chains[chain] for chain in order)),
        residue_index=np.concatenate([_residue_index(target, chain) for chain in order]),
        asym_id=np.repeat(np.arange(len(order)) + 1, lengths),
        entity_id=np.repeat(np.array(entities) + 1, lengths),
        sym_id=np.repeat([place - entities.index(entity) + 1 for place, entity in enumerate(entities)], lengths),
        chain_order=np.array(order),
        msa=msa,
        deletions=deletions,
        template_aatype=template_aatype,
        template_positions=template_positions,
        template_mask=template_mask,
        provenance={**provenance, "chains": chains},
    )


def _residue_index(target: Target, chain: int) -> Int[np.ndarray, "residues"]:
    """A region keeps the whole protein's numbers, so the network sees the gaps between its ranges."""
    region = target.regions[chain] if target.regions else None
    ranges = region.ranges if region else [(1, len(target.chains[chain]))]
    return np.concatenate([np.arange(first - 1, last) for first, last in ranges])


def _choose_rows(evidence: Sequence[ChainEvidence], family: Family) -> tuple[list[Alignment], list[Alignment]]:
    """The paired and the unpaired rows that each distinct chain keeps."""
    if len(evidence) == 1:
        only = evidence[0].unpaired
        return [only.head(0)], [only.head(_MULTIMER_ROWS) if family == "multimer" else only]
    paired = [found.paired.head(_PAIRED_ROWS) for found in evidence]
    unpaired = []
    for found, kept in zip(evidence, paired, strict=True):
        # Tokens are compared, not letters, and with every paired row, even those that the crop removes.
        known = {row.tobytes() for row in found.paired.tokens()}
        new = [index for index, row in enumerate(found.unpaired.tokens()) if row.tobytes() not in known]
        unpaired.append(found.unpaired.take(new[: _MULTIMER_ROWS - kept.has_residues().sum()]))
    return paired, unpaired
