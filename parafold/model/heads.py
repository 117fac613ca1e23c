"""The heads, in float32. The confidence logits are reduced on the device, since they are 64 times the result."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from parafold.model.base import Module
from parafold.model.parameters import apply_dense, apply_norm
from parafold.model.types import Confidence, Logits, Residues

LDDT_BINS = 50
ERROR_BINS, ERROR_BIN_WIDTH = 64, 0.5  # Å
DISTANCE_EDGES = np.linspace(2.3125, 21.6875, 63, dtype=np.float32)  # Å, between the distogram's 64 bins


class ConfidenceHeads(Module):
    """`error_pair` is the pair representation, or None for a checkpoint without the aligned-error head."""

    def __call__(self, single: Array, error_pair: Array | None, residues: Residues) -> Confidence:
        lddt = jax.nn.softmax(self._lddt_logits(single))
        plddt = 100 * (lddt * (jnp.arange(LDDT_BINS) + 0.5) / LDDT_BINS).sum(-1)
        if error_pair is None:
            return Confidence(plddt, None, None)
        error = jax.nn.softmax(self._error_logits(error_pair))
        centres = (jnp.arange(ERROR_BINS) + 0.5) * ERROR_BIN_WIDTH
        d0 = 1.24 * jnp.cbrt(jnp.maximum(residues.mask.sum(), 19) - 15.0) - 1.8
        return Confidence(plddt, (error * centres).sum(-1), (error / (1 + jnp.square(centres / d0))).sum(-1))

    def logits(self, single: Array, error_pair: Array | None, pair: Array) -> Logits:
        half = apply_dense("distance_logits", pair.astype(jnp.float32), len(DISTANCE_EDGES) + 1, "output")
        error = None if error_pair is None else self._error_logits(error_pair)
        return Logits(half + half.swapaxes(0, 1), self._lddt_logits(single), error)

    def _lddt_logits(self, single: Array) -> Array:
        hidden = apply_norm("lddt_norm", single)
        for name in ("lddt_first", "lddt_second"):
            hidden = jax.nn.relu(apply_dense(name, hidden, self.sizes.confidence, "relu"))
        return apply_dense("lddt_logits", hidden, LDDT_BINS, "output")

    def _error_logits(self, pair: Array) -> Array:
        return apply_dense("error_logits", pair.astype(jnp.float32), ERROR_BINS, "output")
