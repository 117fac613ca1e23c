"""Where a structure breaks stereochemistry: bonds and angles far from the force field's, and atoms that clash."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree

# Twelve standard deviations of the peptide bond's length and angles, the margin that AlphaFold allows.
_BOND_TOLERANCE = 12 * 0.014  # Å
_ANGLE_TOLERANCE = np.radians(12 * 2.0)


@dataclass(frozen=True)
class Violations:
    bonds: int
    angles: int
    clashes: int
    atoms: Bool[np.ndarray, "atoms"]  # those that take part in one

    @property
    def counts(self) -> dict[str, int]:
        return {"bonds": self.bonds, "angles": self.angles, "clashes": self.clashes}


@dataclass(frozen=True)
class Stereochemistry:
    """What is expected of the heavy atoms."""

    clash_radii: Float[np.ndarray, "atoms"]  # Å; 0 for a hydrogen, which is not checked
    bonds: Int[np.ndarray, "bonds 2"]
    lengths: Float[np.ndarray, "bonds"]  # Å
    corners: Int[np.ndarray, "angles 3"]
    angles: Float[np.ndarray, "angles"]  # radians

    def check(self, positions: Float[np.ndarray, "atoms 3"]) -> Violations:
        bonds = self.bonds[np.abs(_distances(positions, self.bonds) - self.lengths) > _BOND_TOLERANCE]
        left, right = (positions[self.corners[:, end]] - positions[self.corners[:, 1]] for end in (0, 2))
        angles = np.arctan2(np.linalg.norm(np.cross(left, right), axis=1), (left * right).sum(1))
        corners = self.corners[np.abs(angles - self.angles) > _ANGLE_TOLERANCE]
        clashes = self._clashes(positions)
        atoms = np.zeros(len(positions), bool)
        atoms[np.concatenate([bonds.ravel(), corners.ravel(), clashes.ravel()])] = True
        return Violations(len(bonds), len(corners), len(clashes), atoms)

    def _clashes(self, positions: Float[np.ndarray, "atoms 3"]) -> Int[np.ndarray, "clashes 2"]:
        heavy = np.flatnonzero(self.clash_radii)
        pairs = heavy[KDTree(positions[heavy]).query_pairs(2 * self.clash_radii.max(), output_type="ndarray")]
        pairs = pairs[_distances(positions, pairs) < self.clash_radii[pairs].sum(1)]
        neighbours = np.sort(np.concatenate([self.bonds, self.corners[:, ::2]]), axis=1)
        as_number = np.array([len(positions), 1])
        return pairs[~np.isin(pairs @ as_number, neighbours @ as_number)]


def _distances(positions: Float[np.ndarray, "atoms 3"], pairs: Int[np.ndarray, "pairs 2"]) -> np.ndarray:
    return np.linalg.norm(positions[pairs[:, 0]] - positions[pairs[:, 1]], axis=1)
