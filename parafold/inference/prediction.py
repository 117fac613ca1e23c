"""A prediction on the host: without padding, and in the order of the features."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from parafold.artifacts.features import Features
from parafold.protein.structure import Structure
from parafold.scoring.confidence import ranking_confidence

_PER_PAIR = ("pair", "distance_logits", "error_logits")  # of the raw outputs; the others are per residue


class Summary(NamedTuple):
    ranking_confidence: float
    mean_plddt: float
    ptm: float | None
    iptm: float | None


@dataclass(frozen=True)
class Pass:
    """What one pass of the network gave."""

    positions: Float[np.ndarray, "residues 37 3"]
    plddt: Float[np.ndarray, "residues"]
    aligned_error: Float[np.ndarray, "residues residues"] | None
    tm_term: Float[np.ndarray, "residues residues"] | None
    ptm: float | None
    iptm: float | None

    @property
    def mean_plddt(self) -> float:
        return float(self.plddt.mean(dtype=np.float64))

    @property
    def ranking_confidence(self) -> float:
        return ranking_confidence(self.mean_plddt, self.ptm, self.iptm)

    @property
    def scores(self) -> Summary:
        """They keep no array alive."""
        return Summary(self.ranking_confidence, self.mean_plddt, self.ptm, self.iptm)

    def structure(self, features: Features) -> Structure:
        """With the chains back in the user's order."""
        chain_index, order = users_order(features)
        return Structure(
            aatype=features.aatype[order],
            residue_number=features.residue_index[order] + 1,
            chain_index=chain_index[order],
            positions=self.positions[order],
            plddt=self.plddt[order],
        )


@dataclass(frozen=True)
class Prediction(Pass):
    """The last pass, how it was made, and what the job's extras need."""

    seconds: float
    record: dict[str, Any]
    notice: str | None  # about the weights
    benchmark_seconds: float | None = None  # of a second run, which has nothing to compile
    passes: tuple[Pass, ...] = ()
    raw: dict[str, np.ndarray] = field(default_factory=dict)  # representations and logits
    distance_edges: Float[np.ndarray, "63"] | None = None  # Å, between the distogram's bins


def users_order(features: Features) -> tuple[Int[np.ndarray, "residues"], Int[np.ndarray, "residues"]]:
    """Where each residue's chain stood in the input, and the order of residues that puts the chains back there."""
    chain_index = features.chain_order[features.asym_id - 1]
    return chain_index, np.argsort(chain_index, kind="stable")


def select_residues(name: str, raw: Any, residues: slice | Int[np.ndarray, "_"]) -> np.ndarray:
    """These residues of a raw output, on each of its axes that has residues."""
    return raw[residues][:, residues] if name in _PER_PAIR else raw[residues]
