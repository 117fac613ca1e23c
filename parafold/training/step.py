"""One step of training: the network's pass on a batch, its gradient, and Adam's update."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray

from parafold.kernels.plan import Plan
from parafold.model import stages
from parafold.model.msa_sampling import Sampling
from parafold.model.types import Config, Fold, Logits, Template
from parafold.presets import STARTER, STARTER_CLUSTERS, STARTER_EXTRA_ROWS, TEMPLATE_SLOTS
from parafold.training.examples import Example
from parafold.training.losses import WEIGHTS, losses
from parafold.weights.adapter import Params

_LARGEST_GRADIENT = 0.5
_OPTIMISER = optax.chain(optax.clip_by_global_norm(_LARGEST_GRADIENT), optax.scale_by_adam(b2=0.98))
_UNCHUNKED = Plan(workspace_bytes=1 << 62)

# Called as `run(stage, *arguments)`.
Run = Callable[..., Any]


class State(NamedTuple):
    params: Params
    optimiser: optax.OptState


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
    embeddings = run(stages.EVOFORMER, pair, msa, msa_mask, residues)
    fold = run(stages.FOLD, embeddings, residues, example.start)
    return fold, run(stages.LOGITS, fold.single, embeddings.pair, embeddings.pair)


def initial_state(config: Config, key: PRNGKeyArray, example: Example) -> State:
    params: Params = {}

    def initialise(stage: stages.Stage, *arguments: Any) -> Any:
        own: Any = stage.init(jax.random.fold_in(key, len(params)), config, *arguments)
        params.update(own)
        return stage.apply(own, config, *arguments)

    forward(initialise, example)
    return State(params, _OPTIMISER.init(params))


def train_step(config: Config, state: State, batch: Example, learning_rate: Array) -> tuple[State, dict[str, Array]]:
    """The next state and the mean losses. A step whose gradient is not finite is skipped."""

    def total(params: Params) -> tuple[Array, dict[str, Array]]:
        def score(example: Example) -> dict[str, Array]:
            fold, logits = forward(lambda stage, *given: stage.apply(stage.own_params(params), config, *given), example)
            assert fold.trajectory is not None
            return losses(example, fold, fold.trajectory, logits)

        means = jax.tree.map(jnp.mean, jax.vmap(score)(batch))
        return jnp.stack([weight * means[name] for name, weight in WEIGHTS.items()]).sum(), means

    gradient, means = jax.grad(total, has_aux=True)(state.params)
    # This bias stays at zero: with no extra rows it counts a thousandfold, and every step would swamp the pair.
    gradient["extra_stack/blocks/outer_product"]["output_bias"] *= 0
    direction, optimiser = _OPTIMISER.update(gradient, state.optimiser)
    stepped = State(jax.tree.map(lambda own, way: own - learning_rate * way, state.params, direction), optimiser)
    is_finite = jnp.isfinite(optax.tree.norm(gradient))
    return jax.tree.map(lambda new, old: jnp.where(is_finite, new, old), stepped, state), means | {
        "skipped": ~is_finite
    }
