"""Compares predictions with the known structures."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from parafold.artifacts.ranking import read_order
from parafold.protein.atoms import CA
from parafold.protein.structure import chain_name
from parafold.protein.structure_files import read_model, to_structure
from parafold.scoring.accuracy import lddt, tm_score
from parafold.validation.cases import Case

# Unrelated folds have a TM-score near 0.2, and two right chains that are wrongly docked one near 0.5.
LEAST_TM_SCORE, LEAST_LDDT = 0.7, 0.6


@dataclass(frozen=True)
class Comparison:
    protein: str
    prediction: str
    chains: str  # one, or all of a complex in one superposition
    tm_score: float
    lddt: float  # mean over residues
    passed: bool | None  # None where the weights cannot be expected to


def compare(case: Case, folder: Path, can_dock: bool) -> Iterator[Comparison]:
    """Each chain of each prediction in a target's folder, and then the whole of a complex."""
    known = to_structure(read_model(case.structure))
    parts = {chain_name(index): known.chain_index == index for index in np.unique(known.chain_index)}
    parts["".join(parts)] = np.ones(len(known.aatype), bool)
    for name in sorted(read_order(folder)):
        predicted = to_structure(read_model(folder / f"unrelaxed_{name}.cif"))
        for chains, rows in parts.items():
            pair = predicted.positions[rows, CA], known.positions[rows, CA]
            fold, local = tm_score(*pair), float(lddt(*pair).mean())
            passed = (fold >= LEAST_TM_SCORE and local >= LEAST_LDDT) if can_dock or len(chains) == 1 else None
            yield Comparison(case.name, name, chains, fold, local, passed)
