"""A known structure laid over a query's columns."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float32, Int, UInt8

_MIN_ATOMS = 5


@dataclass(frozen=True, eq=False)
class Template:
    name: str  # entry and chain, as in 1abc_A
    aatype: UInt8[np.ndarray, "residues"]  # a gap where the template is not aligned
    positions: Float32[np.ndarray, "residues 37 3"]  # Å, never moved; absent atoms are at the origin
    mask: Bool[np.ndarray, "residues 37"]
    sum_probs: float = 0.0  # HHsearch's score

    @property
    def has_atoms(self) -> bool:
        return bool(self.mask.sum() >= _MIN_ATOMS)

    def residues(self, indices: Int[np.ndarray, "kept"]) -> "Template":
        return replace(self, aatype=self.aatype[indices], positions=self.positions[indices], mask=self.mask[indices])
