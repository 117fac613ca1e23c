"""Heavy atoms that overlap, by AlphaFold's rule."""

from itertools import product

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from parafold.protein.atoms import ATOM_NAMES
from parafold.protein.structure import CLASH_RADII

_CYSTEINE_SULPHUR = "SG"
_KINDS = np.array([name if name == _CYSTEINE_SULPHUR else name[0] for name in ATOM_NAMES])


class ChainAtoms:
    """One chain's atoms, indexed so that clashes are counted without being listed: a collapsed model has millions."""

    def __init__(self, positions: Float[np.ndarray, "residues 37 3"]) -> None:
        """Absent atoms are NaN."""
        present = np.isfinite(positions).all(-1)
        self._trees = {kind: KDTree(positions[present & (kind == _KINDS)]) for kind in set(_KINDS.tolist())}

    def count_clashes(self, other: "ChainAtoms") -> int:
        """Two cysteines' sulphur atoms are taken for a disulfide."""
        return sum(
            int(tree.count_neighbors(other_tree, CLASH_RADII[kind[0]] + CLASH_RADII[other_kind[0]]))
            for (kind, tree), (other_kind, other_tree) in product(self._trees.items(), other._trees.items())
            if not kind == other_kind == _CYSTEINE_SULPHUR
        )
