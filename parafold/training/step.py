"""One step of training: the network's pass on a batch, its gradient, and Adam's update."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, PRNGKeyArray

from parafold.kernels.plan import Plan
from parafold.model import stages
from parafold.model.msa_sampling import Sampling
from parafold.model.types import Config, Fold, Logits, Template
from parafold.presets import STARTER, STARTER_CLUSTERS, STARTER_EXTRA_ROWS, TEMPLATE_SLOTS
from parafold.training.examples import Example
from parafold.training.losses import WEIGHTS, losses
from parafold.weights.adapter import Params

_LARGEST_GRADIENT = 1.0  # norm, for one example
_OPTIMISER = optax.scale_by_adam(b2=0.98)
_UNCHUNKED = Plan(workspace_bytes=1 << 62)

# Called as `run(stage, *arguments)`.
Run = Callable[..., Any]


class State(NamedTuple):
    params: Params
    optimiser: optax.OptState  # of all parameters as one vector


def training_config(dtype: str) -> Config:
    return Config.of(STARTER, dtype=dtype, plan=_UNCHUNKED)


def forward(run: Run, example: Example) -> tuple[Fold, Logits]:
    """The pass of `model.network`, with the template slots side by side so that a batch has one shape."""
    residues = example.residues
    nothing, _ = run(stages.NOTHING_RECYCLED, residues)
    pair = run(stages.EMBED_PAIR, residues, nothing.pair, example.start)
    embedded = jax.vmap(lambda template: run(stages.EMBED_TEMPLATE, template, residues, pair))(example.templates)
    pair = run(stages.POOL_TEMPLATES, pair, tuple(embedded), np.ones(TEMPLATE_SLOTS, bool))
    sampling = Sampling(STARTER_CLUSTERS, STARTER_EXTRA_ROWS, random=True)
    clusters, extra = run(stages.SAMPLE_MSA, sampling, example.msa, residues.mask, example.msa_keys)
    pair = run(stages.EXTRA_STACK, pair, extra, residues)
    slots = tuple(Template(*arrays) for arrays in zip(*example.templates, strict=True))
    msa, msa_mask = run(stages.EMBED_MSA, residues, clusters, nothing.first_row, slots)
    embeddings, _ = run(stages.EVOFORMER, pair, msa, msa_mask, residues)
    fold = run(stages.FOLD, embeddings, residues, example.start)
    return fold, run(stages.LOGITS, fold.single, embeddings.pair, embeddings.pair)


def initial_state(config: Config, key: PRNGKeyArray, example: Example) -> State:
    params: Params = {}

    def initialise(stage: stages.Stage, *arguments: Any) -> Any:
        own: Any = stage.init(jax.random.fold_in(key, len(params)), config, *arguments)
        params.update(own)
        return stage.apply(own, config, *arguments)

    forward(initialise, example)
    return State(params, _OPTIMISER.init(ravel_pytree(params)[0]))


def train_step(config: Config, state: State, batch: Example, learning_rate: Array) -> tuple[State, dict[str, Array]]:
    """The next state and the mean losses. A step whose gradient is not finite is skipped."""

    def total(params: Params, example: Example) -> tuple[Array, dict[str, Array]]:
        fold, logits = forward(lambda stage, *given: stage.apply(stage.own_params(params), config, *given), example)
        assert fold.trajectory is not None
        values = losses(example, fold, fold.trajectory, logits)
        return jnp.stack([weight * values[name] for name, weight in WEIGHTS.items()]).sum(), values

    def clipped_gradient(example: Example) -> tuple[Array, dict[str, Array]]:
        gradient, values = jax.grad(total, has_aux=True)(state.params, example)
        # This bias stays at zero: with no extra rows it counts a thousandfold, and every step would swamp the pair.
        gradient["extra_stack/blocks/outer_product"]["output_bias"] *= 0
        flat, _ = ravel_pytree(gradient)
        return flat * _LARGEST_GRADIENT / jnp.maximum(jnp.linalg.norm(flat), _LARGEST_GRADIENT), values

    # Per example, as in AlphaFold. It also splits each weight's gradient, a tall product, over many GPU blocks.
    gradient, means = jax.tree.map(lambda array: array.mean(0), jax.vmap(clipped_gradient)(batch))
    flat, unravel = ravel_pytree(state.params)
    direction, optimiser = _OPTIMISER.update(gradient, state.optimiser)
    is_finite = jnp.isfinite(gradient).all()
    flat, optimiser = optax.tree.where(
        is_finite, (flat - learning_rate * direction, optimiser), (flat, state.optimiser)
    )
    return State(unravel(flat), optimiser), means | {"skipped": ~is_finite}
