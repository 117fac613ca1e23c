"""A known structure laid over a query's columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float32, Int

_MIN_ATOMS = 5


@dataclass(frozen=True, eq=False)
class Template:
    name: str  # entry and chain, as in 1abc_A
    letters: str  # a gap where the template is not aligned
    positions: Float32[np.ndarray, "residues 37 3"]  # Å, never moved; absent atoms are at the origin
    mask: Bool[np.ndarray, "residues 37"]
    sum_probs: float = 0.0  # HHsearch's score

    @classmethod
    def from_atoms(
        cls,
        name: str,
        length: int,
        places: Mapping[int, int],
        sequence: str,
        atoms: tuple[Float32[np.ndarray, "places 37 3"], Bool[np.ndarray, "places 37"]],
    ) -> "Template":
        """`places` maps the aligned ones of a query's `length` columns to residues of a chain."""
        positions, mask = (np.zeros((length, *array.shape[1:]), array.dtype) for array in atoms)
        columns, residues = list(places), list(places.values())
        positions[columns], mask[columns] = atoms[0][residues], atoms[1][residues]
        letters = "".join(sequence[places[column]] if column in places else "-" for column in range(length))
        return cls(name, letters, positions, mask)

    @property
    def has_atoms(self) -> bool:
        return bool(self.mask.sum() >= _MIN_ATOMS)

    def columns(self, indices: Int[np.ndarray, "kept"]) -> "Template":
        letters = "".join(self.letters[index] for index in indices)
        return replace(self, letters=letters, positions=self.positions[indices], mask=self.mask[indices])
