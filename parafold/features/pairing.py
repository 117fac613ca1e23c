"""Which homologues of different chains come from one organism: AlphaFold-Multimer's species pairing."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from parafold.protein.alignment import Alignment

_MAX_ROWS_PER_SPECIES = 600
_ABSENT = -1
_UNIPROT_NAME = re.compile(r"(?:tr|sp)\|[A-Za-z0-9]{6,10}(?:_\d)?\|[A-Za-z0-9]+_([A-Za-z0-9]{1,5})(?:_\d+)?(?:[/\s]|$)")
_UNIREF_TAXON = re.compile(r"UniRef\d+_.*\b(TaxID=\d+)")


def uniprot_species(header: str) -> str:
    """The code that ends a name like `tr|A0A146SKV9|A0A146SKV9_FUNHE`, or nothing."""
    return match[1] if (match := _UNIPROT_NAME.match(header)) else ""


def species_of(header: str) -> str:
    """UniProt's species code, or the `TaxID=9606` of a UniRef header, or nothing."""
    return uniprot_species(header) or (match[1] if (match := _UNIREF_TAXON.match(header)) else "")


def pair_by_species(alignments: Sequence[Alignment], copies: Sequence[int]) -> list[Alignment]:
    """Rows of each distinct chain, such that row k of one belongs with row k of the others.

    Within a species, rows of equal rank in identity to their query are joined. A chain that lacks the species gets
    gaps. Every copy counts as a chain, so a species that only a repeated chain has is kept.
    """
    alignments = [alignment.distinct() for alignment in alignments]
    ranked = [_ranked_rows_by_species(alignment) for alignment in alignments]
    pairs = [[0] * len(alignments)]
    for species in sorted(set().union(*ranked)):
        rows = [by_species.get(species) for by_species in ranked]
        depths = [len(found) for found, count in zip(rows, copies, strict=True) if found for _ in range(count)]
        if len(depths) > 1 and max(depths) <= _MAX_ROWS_PER_SPECIES:
            pairs += [[found[rank] if found else _ABSENT for found in rows] for rank in range(min(depths))]

    indices = np.array(pairs, np.int64)  # [rows, distinct chains]
    per_copy = np.repeat(indices, copies, axis=1)
    # Fuller rows first, then rows of better hits. With many chains the product wraps around, as AlphaFold's does.
    order = np.lexsort((np.abs(per_copy.prod(axis=1)), (per_copy == _ABSENT).sum(axis=1)))
    return [
        (alignment + Alignment(("",), ("-" * len(alignment.query),))).take(column)
        for alignment, column in zip(alignments, indices[order].T, strict=True)
    ]


def _ranked_rows_by_species(alignment: Alignment) -> dict[str, list[int]]:
    tokens = alignment.tokens()
    identity = (tokens == tokens[0]).sum(axis=1)
    rows = defaultdict(list)
    for row in np.argsort(-identity, kind="stable").tolist():
        if row and (species := species_of(alignment.headers[row])):
            rows[species].append(row)
    return rows
