"""The network, cut into pure functions that are compiled one by one.

A stage depends on few sizes, so the costly ones are compiled once for all checkpoints and MSA depths, the stages
compile side by side, and work that a target does not need is left out without compiling anything again.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import haiku as hk
import jax
import jax.numpy as jnp

from parafold.model.embedding import MsaEmbedding, PairEmbedding
from parafold.model.heads import ConfidenceHeads
from parafold.model.msa_sampling import dropout_key, make_keys, sample_msa
from parafold.model.stacks import Evoformer, ExtraMsaStack
from parafold.model.structure import StructureModule
from parafold.model.templates import TemplateEmbedding, TemplatePooling
from parafold.model.types import Config, Embeddings, Logits, Residues
from parafold.protein.atoms import ATOM_COUNT


@dataclass(frozen=True)
class Stage:
    """`apply(params, config, *arguments)`, where `params` are those of the Haiku modules under `module`."""

    name: str
    module: str
    init: Callable[..., hk.Params]
    apply: Callable[..., Any]
    overwrites_first: bool  # the first of `arguments` is dead afterwards, and its memory may hold a result
    overwrites_second: bool = False

    def own_params(self, params: hk.Params) -> hk.Params:
        return {module: arrays for module, arrays in params.items() if module.partition("/")[0] == self.module}


def _stage(name: str, function: Callable[..., Any], overwrites_first: bool = False, module: str = "") -> Stage:
    def exact(config: Config, *arguments: Any) -> Any:
        with jax.default_matmul_precision("highest"):  # or a GPU multiplies float32 in TF32
            return function(config, *arguments)

    pure: Any = hk.without_apply_rng(hk.transform(exact))
    init, apply = pure
    apply.__name__ = name  # what profiles and the compilation cache call it
    return Stage(name, module or name, init, apply, overwrites_first)


def _module_stage(
    name: str, module: Callable[[Config, str], Callable[..., Any]], overwrites_first: bool = False
) -> Stage:
    return _stage(name, lambda config, *arguments: module(config, name)(*arguments), overwrites_first)


def _dropout_stage(
    name: str, module: Callable[[Config, str], Callable[..., Any]], overwrites_first: bool = False
) -> Stage:
    """Under `config.dropout`, the stage takes the pass's keys as one more argument."""

    def function(config: Config, *arguments: Any) -> Any:
        if not config.dropout:
            return module(config, name)(*arguments)
        with hk.with_rng(dropout_key(arguments[-1], name)):
            return module(config, name)(*arguments[:-1])

    return _stage(name, function, overwrites_first)


def _single(config: Config, first_row: jax.Array) -> jax.Array:
    return StructureModule(config, "structure").single(first_row)


def _logits(config: Config, *arguments: Any) -> Logits:
    return ConfidenceHeads(config, "confidence").logits(*arguments)


def _nothing_recycled(config: Config, residues: Residues) -> tuple[Embeddings, jax.Array]:
    count, zeros = len(residues.mask), functools.partial(jnp.zeros, dtype=config.dtype)
    embeddings = Embeddings(zeros((count, config.sizes.msa)), zeros((count, count, config.sizes.pair)))
    return embeddings, jnp.zeros((count, ATOM_COUNT, 3))


def _average(config: Config, *samples: Embeddings) -> Embeddings:
    return jax.tree.map(lambda *arrays: jnp.stack(arrays).mean(0, jnp.float32).astype(config.dtype), *samples)


NOTHING_RECYCLED = _stage("nothing_recycled", _nothing_recycled)
MAKE_KEYS = _stage("make_keys", make_keys)
SAMPLE_MSA = _stage("sample_msa", sample_msa)
# One pair representation stays in its place through all passes, so that it never cuts the free memory in two.
EMBED_PAIR = replace(_module_stage("pair_embedding", PairEmbedding), overwrites_second=True)
EMBED_TEMPLATE = _dropout_stage("template_embedding", TemplateEmbedding)
ADD = _stage("add", lambda config, first, second: first + second, overwrites_first=True)
POOL_TEMPLATES = _module_stage("template_pooling", TemplatePooling, overwrites_first=True)
EXTRA_STACK = _dropout_stage("extra_stack", ExtraMsaStack, overwrites_first=True)
EMBED_MSA = _module_stage("msa_embedding", MsaEmbedding)
EVOFORMER = replace(_dropout_stage("evoformer", Evoformer, overwrites_first=True), overwrites_second=True)
AVERAGE = _stage("average", _average)
FOLD = _dropout_stage("structure", StructureModule)
SINGLE = _stage("single", _single, module="structure")
CONFIDENCE = _module_stage("confidence", ConfidenceHeads)
LOGITS = _stage("logits", _logits, module="confidence")
