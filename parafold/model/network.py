"""The order of the stages within a pass (Algorithm 2). Nothing here computes: it only calls stages."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import haiku as hk
import jax
import numpy as np
from jaxtyping import Array, Float, UInt32

from parafold.model import stages
from parafold.model.blocks import Grid
from parafold.model.msa_sampling import Sampling
from parafold.model.stages import Stage
from parafold.model.types import Confidence, Config, Embeddings, Fold, Inputs, Logits, MsaRows, Residues, Template
from parafold.presets import TEMPLATE_SLOTS, Architecture
from parafold.protein.atoms import ATOM_COUNT

# Called as `runner(stage, params, config, *arguments)`. It may run the stage, or only work out shapes.
Runner = Callable[..., Any]
STREAM_WORDS = 5
_TRACING = threading.Lock()


class Network:
    """One checkpoint on one target. It holds what each pass hands to the next."""

    def __init__(
        self,
        architecture: Architecture,
        config: Config,
        params: hk.Params,
        inputs: Inputs,
        sampling: Sampling,
        runner: Runner,
    ) -> None:
        self._architecture = architecture
        self._inputs, self._sampling, self._drops_out = inputs, sampling, config.dropout
        self._run = lambda stage, *arguments: runner(stage, stage.own_params(params), config, *arguments)
        self._monomer_slots: tuple[Grid, ...] = ()
        self._recycled, self._positions = self._run(stages.NOTHING_RECYCLED, inputs.residues)

    @property
    def embeddings(self) -> Embeddings:
        """The trunk's output in the latest pass."""
        return self._recycled

    def run_pass(self, streams: Sequence[UInt32[np.ndarray, "words"]]) -> Fold:
        """Run the trunk once per random stream, and fold the mean. More than one stream is ensembling."""
        if self._architecture.refines_template:
            self._recycled, _ = self._run(stages.NOTHING_RECYCLED, self._inputs.residues)
            self._positions = self._inputs.start
        keys = [self._run(stages.MAKE_KEYS, stream) for stream in streams]
        samples = [self._run_trunk(own, is_last=index == len(keys) - 1) for index, own in enumerate(keys)]
        self._recycled = samples[0] if len(samples) == 1 else self._run(stages.AVERAGE, *samples)
        fold = self._run(stages.FOLD, self._recycled, self._inputs.residues, self._positions, *self._dropout(keys[0]))
        self._positions = fold.positions
        return fold

    def confidence(self, fold: Fold) -> Confidence:
        """The confidence in the latest pass."""
        return self._run(stages.CONFIDENCE, fold.single, self._error_pair, self._inputs.residues)

    def single(self) -> Float[Array, "residues single_width"]:
        """The single representation of the latest pass, as the structure module receives it."""
        return self._run(stages.SINGLE, self._recycled.first_row)

    def logits(self, fold: Fold) -> Logits:
        """The heads' raw output for the latest pass. It is large, so it is computed only on request."""
        return self._run(stages.LOGITS, fold.single, self._error_pair, self._recycled.pair)

    @property
    def _error_pair(self) -> Grid | None:
        return self._recycled.pair if self._architecture.has_aligned_error else None

    def _dropout(self, keys: Array) -> tuple[Array, ...]:
        return (keys,) if self._drops_out else ()

    def _run_trunk(self, keys: Array, is_last: bool) -> Embeddings:
        inputs, residues = self._inputs, self._inputs.residues
        # The recycled pair is overwritten, so a stream that is not the last gets a copy: the mean of one.
        first_row, pair = self._recycled if is_last else self._run(stages.AVERAGE, self._recycled)
        pair = self._run(stages.EMBED_PAIR, residues, pair, self._positions)
        pair = self._add_templates(pair, keys)
        clusters, extra = self._run(stages.SAMPLE_MSA, self._sampling, inputs.msa, residues.mask, keys)
        pair = self._run(stages.EXTRA_STACK, pair, extra, residues, *self._dropout(keys))
        slots = _fill_slots(inputs.templates, inputs.empty_template) if self._architecture.has_templates else ()
        msa, msa_mask = self._run(stages.EMBED_MSA, residues, clusters, first_row, slots)
        del clusters, extra  # freed before the pass takes the most memory
        return self._run(stages.EVOFORMER, pair, msa, msa_mask, residues, *self._dropout(keys))[0]

    def _add_templates(self, pair: Grid, keys: Array) -> Grid:
        templates = self._inputs.templates

        def embed(template: Template, query: Grid | None) -> Array:
            return self._run(stages.EMBED_TEMPLATE, template, self._inputs.residues, query, *self._dropout(keys))

        if self._architecture.family == "multimer":
            slots = self._sum_slots(lambda template: embed(template, pair))
        elif self._architecture.has_templates and templates:  # empty slots are masked; no pass changes the others
            if not self._monomer_slots or self._drops_out:
                embedded = tuple(embed(template, None) for template in templates)
                self._monomer_slots = _fill_slots(embedded, embedded[0])
            slots = self._monomer_slots
        else:
            return pair
        return self._run(stages.POOL_TEMPLATES, pair, slots, np.arange(TEMPLATE_SLOTS) < len(templates))

    def _sum_slots(self, embed: Callable[[Template], Array]) -> tuple[Grid, ...]:
        """Terms that add up to the multimer's four slots, of which the empty ones are all alike."""
        templates = self._inputs.templates
        terms: tuple[Grid, ...] = ()
        if templates:  # added as they come, since each is half a pair representation
            total = embed(templates[0])
            for template in templates[1:]:
                total = self._run(stages.ADD, total, embed(template))
            terms = (total,)
        if empty_count := TEMPLATE_SLOTS - len(templates):
            terms += (embed(self._inputs.empty_template),) * empty_count
        return terms


def _fill_slots(filled: tuple[Any, ...], filler: Any) -> tuple[Any, ...]:
    return filled + (filler,) * (TEMPLATE_SLOTS - len(filled))


def parameter_shapes(architecture: Architecture) -> dict[str, dict[str, tuple[int, ...]]]:
    """The shape of every parameter that a checkpoint of this architecture must have, by module and name."""
    with _TRACING:  # it takes a second, and the threads that read weights and that compile ask at the same time
        return _trace_shapes(architecture)


@functools.cache
def _trace_shapes(architecture: Architecture) -> dict[str, dict[str, tuple[int, ...]]]:
    shapes: dict[str, dict[str, tuple[int, ...]]] = {}

    def trace(stage: Stage, _: hk.Params, config: Config, *arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        params, outputs = _trace_stage(stage, config, structure, *map(_spec_of, leaves))
        shapes.update({module: {name: a.shape for name, a in arrays.items()} for module, arrays in params.items()})
        return outputs

    def spec(*shape: int, dtype: Any = np.int32) -> Any:
        return jax.ShapeDtypeStruct(shape, dtype)

    residues = Residues(spec(2), spec(2), spec(2), spec(2), spec(2), spec(2, dtype=bool))
    atoms = spec(2, ATOM_COUNT, 3, dtype=np.float32), spec(2, ATOM_COUNT, dtype=bool)
    template = Template(spec(2), *atoms, spec(2, 3, dtype=np.float32))
    msa = MsaRows(spec(2, 2), spec(2, 2), spec(2, dtype=bool))
    inputs = Inputs(residues, msa, (template,), template, template.positions)
    network = Network(architecture, Config.of(architecture), {}, inputs, Sampling(1, 1, random=False), trace)
    network.logits(network.run_pass([np.zeros(STREAM_WORDS, np.uint32)]))
    return shapes


def _spec_of(array: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, array.dtype)


@functools.cache  # the checkpoints of a family share most stages
def _trace_stage(stage: Stage, config: Config, structure: Any, *leaves: Any) -> tuple[hk.Params, Any]:
    def initialise_and_apply(*arguments: Any) -> tuple[hk.Params, Any]:
        params = stage.init(jax.random.key(0), config, *arguments)
        return params, stage.apply(params, config, *arguments)

    return jax.eval_shape(initialise_and_apply, *jax.tree.unflatten(structure, leaves))
