"""pTM, ipTM and the number that predictions are ranked by."""

import numpy as np
from jaxtyping import Bool, Float, Int

_INTERFACE_SHARE = 0.8


def _best_alignment(tm_term: Float[np.ndarray, "residues residues"], counted: Bool[np.ndarray, "_ _"]) -> float:
    return float(((tm_term * counted).sum(1, dtype=np.float64) / (counted.sum(1) + 1e-8)).max())


def predicted_tm(tm_term: Float[np.ndarray, "residues residues"]) -> float:
    return _best_alignment(tm_term, np.ones(tm_term.shape, bool))


def interface_tm(tm_term: Float[np.ndarray, "residues residues"], asym_id: Int[np.ndarray, "residues"]) -> float:
    """pTM over pairs of residues in different chains; 0 for a single chain."""
    return _best_alignment(tm_term, asym_id[:, None] != asym_id[None, :])


def ranking_confidence(mean_plddt: float, ptm: float | None, iptm: float | None) -> float:
    """0.8 ipTM + 0.2 pTM for multimer checkpoints, the only ones with an ipTM; otherwise the mean pLDDT."""
    if ptm is None or iptm is None:
        return mean_plddt
    return _INTERFACE_SHARE * iptm + (1 - _INTERFACE_SHARE) * ptm
