"""The confidence heads, in float32. The logits are reduced on the device, since they are 64 times the result."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from parafold.model.base import Module
from parafold.model.parameters import apply_dense, apply_norm
from parafold.model.types import Confidence, Residues

_LDDT_BINS = 50
_ERROR_BINS, _ERROR_BIN_WIDTH = 64, 0.5  # Å


class ConfidenceHeads(Module):
    def __call__(self, single: Array, pair: Array | None, residues: Residues) -> Confidence:
        """`pair` is None for a checkpoint without the aligned-error head."""
        hidden = apply_norm("lddt_norm", single)
        for name in ("lddt_first", "lddt_second"):
            hidden = jax.nn.relu(apply_dense(name, hidden, self.sizes.confidence, "relu"))
        lddt = jax.nn.softmax(apply_dense("lddt_logits", hidden, _LDDT_BINS, "output"))
        plddt = 100 * (lddt * (jnp.arange(_LDDT_BINS) + 0.5) / _LDDT_BINS).sum(-1)
        if pair is None:
            return Confidence(plddt, None, None)
        error = jax.nn.softmax(apply_dense("error_logits", pair.astype(jnp.float32), _ERROR_BINS, "output"))
        centres = (jnp.arange(_ERROR_BINS) + 0.5) * _ERROR_BIN_WIDTH
        d0 = 1.24 * jnp.cbrt(jnp.maximum(residues.mask.sum(), 19) - 15.0) - 1.8
        return Confidence(plddt, (error * centres).sum(-1), (error / (1 + jnp.square(centres / d0))).sum(-1))
