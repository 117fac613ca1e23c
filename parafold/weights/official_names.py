"""Which official arrays make each of the network's parameters. Official names appear nowhere else.

Matrices are `[in, out]`, and a stack's arrays lead with a block axis.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from parafold.presets import Architecture

PREFIX = "alphafold/alphafold_iteration/"
UNUSED_HEADS = ("experimentally_resolved_head", "masked_msa_head")

Convert = Callable[..., np.ndarray]


class Rule(NamedTuple):
    module: str
    name: str
    sources: tuple[str, ...]  # official keys, without PREFIX
    convert: Convert  # takes the sources' arrays


def _same(array: np.ndarray) -> np.ndarray:
    return array


def _merge_last_axes(array: np.ndarray) -> np.ndarray:
    return array.reshape(*array.shape[:-2], -1)


def _merge_input_axes(array: np.ndarray) -> np.ndarray:
    return array.reshape(*array.shape[:-3], -1, array.shape[-1])


def _dense(module: str, name: str, *sources: str, convert: Convert = _same) -> Iterator[Rule]:
    for array in ("weights", "bias"):
        yield Rule(module, f"{name}_{array}", tuple(f"{source}//{array}" for source in sources), convert)


def _dense_with_new_inputs(module: str, name: str, source: str, convert: Convert) -> Iterator[Rule]:
    yield Rule(module, f"{name}_weights", (f"{source}//weights",), convert)
    yield Rule(module, f"{name}_bias", (f"{source}//bias",), _same)


def _norm(module: str, name: str, source: str) -> Iterator[Rule]:
    for array in ("scale", "offset"):
        yield Rule(module, f"{name}_{array}", (f"{source}//{array}",), _same)


def _renamed(module: str, source: str, dense: dict[str, str], norms: dict[str, str] | None = None) -> Iterator[Rule]:
    for name, official in dense.items():
        yield from _dense(module, name, f"{source}/{official}")
    for name, official in (norms or {}).items():
        yield from _norm(module, name, f"{source}/{official}")


def _attention(module: str, source: str, *, shared_keys: bool = False) -> Iterator[Rule]:
    yield Rule(module, "query_weights", (f"{source}//query_w",), _merge_last_axes)
    for name in ("key", "value"):
        yield Rule(module, f"{name}_weights", (f"{source}//{name}_w",), _same if shared_keys else _merge_last_axes)
    yield Rule(module, "output_weights", (f"{source}//output_w",), _merge_input_axes)
    yield Rule(module, "output_bias", (f"{source}//output_b",), _same)


def _gated_attention(module: str, source: str, *, has_bias: bool, shared_keys: bool = False) -> Iterator[Rule]:
    yield from _norm(module, "norm", f"{source}/query_norm")
    yield from _attention(module, f"{source}/attention", shared_keys=shared_keys)
    yield Rule(module, "gate_weights", (f"{source}/attention//gating_w",), _merge_last_axes)
    yield Rule(module, "gate_bias", (f"{source}/attention//gating_b",), _merge_last_axes)
    if has_bias:
        yield Rule(module, "pair_bias_weights", (f"{source}//feat_2d_weights",), _same)


def _transition(module: str, source: str) -> Iterator[Rule]:
    return _renamed(module, source, {"expand": "transition1", "contract": "transition2"}, {"norm": "input_layer_norm"})


def _triangle_product(module: str, source: str, *, fused: bool, incoming: bool) -> Iterator[Rule]:
    def join(*arrays: np.ndarray) -> np.ndarray:
        left, right = np.split(arrays[0], 2, axis=-1) if fused else arrays
        # The official incoming product is the transpose of Algorithm 12's.
        return np.concatenate([right, left] if incoming else [left, right], axis=-1)

    for name, official in (("values", "projection"), ("gates", "gate")):
        sources = [official] if fused else [f"left_{official}", f"right_{official}"]
        yield from _dense(module, name, *(f"{source}/{part}" for part in sources), convert=join)
    norms = ("left_norm_input", "center_norm") if fused else ("layer_norm_input", "center_layer_norm")
    dense = {"output": "output_projection", "output_gate": "gating_linear"}
    yield from _renamed(module, source, dense, {"input_norm": norms[0], "product_norm": norms[1]})


def _pair_block(module: str, source: str, is_multimer: bool) -> Iterator[Rule]:
    for way in ("outgoing", "incoming"):
        official = f"{source}/triangle_multiplication_{way}"
        yield from _triangle_product(f"{module}/{way}_product", official, fused=is_multimer, incoming=way == "incoming")
    for node in ("starting", "ending"):
        official = f"{source}/triangle_attention_{node}_node"
        yield from _gated_attention(f"{module}/{node}_attention", official, has_bias=True)
    yield from _transition(f"{module}/pair_transition", f"{source}/pair_transition")


def _evoformer_block(module: str, source: str, is_multimer: bool, *, is_extra: bool) -> Iterator[Rule]:
    rows = f"{source}/msa_row_attention_with_pair_bias"
    yield from _gated_attention(f"{module}/row_attention", rows, has_bias=True)
    yield from _norm(f"{module}/row_attention", "pair_norm", f"{rows}/feat_2d_norm")
    columns = f"{source}/msa_column_global_attention" if is_extra else f"{source}/msa_column_attention"
    yield from _gated_attention(f"{module}/column_attention", columns, has_bias=False, shared_keys=is_extra)
    yield from _transition(f"{module}/msa_transition", f"{source}/msa_transition")
    outer, official = f"{module}/outer_product", f"{source}/outer_product_mean"
    factors = {"left": "left_projection", "right": "right_projection"}
    yield from _renamed(outer, official, factors, {"norm": "layer_norm_input"})
    yield Rule(outer, "output_weights", (f"{official}//output_w",), _merge_input_axes)
    yield Rule(outer, "output_bias", (f"{official}//output_b",), _same)
    yield from _pair_block(module, source, is_multimer)


def _embeddings(is_multimer: bool) -> Iterator[Rule]:
    def residue_rows(weights: np.ndarray) -> np.ndarray:
        return weights if is_multimer else weights[1:]  # the monomer's row 0 reads a flag that is always zero

    def add_chain_rows(weights: np.ndarray) -> np.ndarray:
        return np.pad(weights, ((0, 8), (0, 0)))

    pair, msa = "pair_embedding", "msa_embedding"
    yield from _dense_with_new_inputs(pair, "left", "evoformer/left_single", residue_rows)
    yield from _dense_with_new_inputs(pair, "right", "evoformer/right_single", residue_rows)
    yield from _dense_with_new_inputs(msa, "target", "evoformer/preprocess_1d", residue_rows)
    if is_multimer:
        yield from _dense(pair, "relative_position", "evoformer/~_relative_encoding/position_activations")
    else:
        yield from _dense_with_new_inputs(pair, "relative_position", "evoformer/pair_activiations", add_chain_rows)
    yield from _renamed(
        pair, "evoformer", {"recycled_distances": "prev_pos_linear"}, {"recycled_norm": "prev_pair_norm"}
    )
    yield from _renamed(msa, "evoformer", {"clusters": "preprocess_msa"}, {"recycled_norm": "prev_msa_first_row_norm"})
    yield from _dense("extra_stack", "embedding", "evoformer/extra_msa_activations")


def _templates(is_multimer: bool) -> Iterator[Rule]:
    module, source = "template_embedding", "evoformer/template_embedding/single_template_embedding"
    if is_multimer:
        parts = [f"{source}/template_pair_embedding_{index}" for index in range(8)]
        yield Rule(module, "input_weights", tuple(f"{p}//weights" for p in parts), lambda *rows: np.vstack(rows))
        yield Rule(module, "input_bias", tuple(f"{p}//bias" for p in parts), lambda *rows: np.sum(rows, axis=0))
        query = {"query": "template_pair_embedding_8"}
        yield from _renamed(module, source, query, {"query_norm": "query_embedding_norm"})
        yield from _dense("template_pooling", "output", "evoformer/template_embedding/output_linear")
    else:
        yield from _dense(module, "input", f"{source}/embedding2d")
        yield from _attention("template_pooling", "evoformer/template_embedding/attention")
    stack = "template_embedding_iteration" if is_multimer else "template_pair_stack/__layer_stack_no_state"
    yield from _pair_block(f"{module}/blocks", f"{source}/{stack}", is_multimer)
    yield from _norm(module, "output_norm", f"{source}/output_layer_norm")
    rows = {"template_input": "template_single_embedding", "template_output": "template_projection"}
    yield from _renamed("msa_embedding", "evoformer", rows)


def _multimer_point_attention(module: str, source: str) -> Iterator[Rule]:
    def xyz_last(array: np.ndarray) -> np.ndarray:  # from [..., heads, (xyz points)]
        return array.reshape(*array.shape[:-1], 3, -1).swapaxes(-1, -2).reshape(*array.shape[:-2], -1)

    def no_bias(weights: np.ndarray) -> np.ndarray:
        return np.zeros(weights[0].size, np.float32)

    for name in ("query", "key", "value"):
        scalars = (f"{source}/{name[0]}_scalar_projection//weights",)
        yield Rule(module, f"{name}_weights", scalars, _merge_last_axes)
        yield Rule(module, f"{name}_bias", scalars, no_bias)
        points = f"{source}/{name[0]}_point_projection/point_projection"
        yield from _dense(module, f"{name}_points", points, convert=xyz_last)


def _monomer_point_attention(module: str, source: str, heads: int) -> Iterator[Rule]:
    def scalars(part: slice) -> Convert:  # from [..., (heads channels)]
        return lambda array: _merge_last_axes(array.reshape(*array.shape[:-1], heads, -1)[..., part])

    def points(part: slice) -> Convert:  # from [..., (xyz heads points)]
        def convert(array: np.ndarray) -> np.ndarray:
            lead = array.shape[:-1]
            return np.moveaxis(array.reshape(*lead, 3, heads, -1)[..., part], -3, -1).reshape(*lead, -1)

        return convert

    yield from _dense(module, "query", f"{source}/q_scalar")
    yield from _dense(module, "key", f"{source}/kv_scalar", convert=scalars(slice(16)))
    yield from _dense(module, "value", f"{source}/kv_scalar", convert=scalars(slice(16, None)))
    yield from _dense(module, "query_points", f"{source}/q_point_local", convert=points(slice(None)))
    yield from _dense(module, "key_points", f"{source}/kv_point_local", convert=points(slice(4)))
    yield from _dense(module, "value_points", f"{source}/kv_point_local", convert=points(slice(4, None)))


def _structure(is_multimer: bool, heads: int) -> Iterator[Rule]:
    iteration = "structure_module/fold_iteration"
    module, source = "structure/iteration/attention", f"{iteration}/invariant_point_attention"
    yield from _dense("structure", "single", "evoformer/single_activations")
    norms = {"single_norm": "single_layer_norm", "pair_norm": "pair_layer_norm"}
    yield from _renamed("structure", "structure_module", {"initial": "initial_projection"}, norms)
    yield from _dense("structure", "pair_bias", f"{source}/attention_2d")
    yield from _dense(module, "output", f"{source}/output_projection")
    yield Rule(module, "point_weights", (f"{source}//trainable_point_weights",), _same)
    yield from (
        _multimer_point_attention(module, source) if is_multimer else _monomer_point_attention(module, source, heads)
    )
    dense = {
        "transition_first": "transition",
        "transition_second": "transition_1",
        "transition_third": "transition_2",
        "frame_update": "quat_rigid/rigid" if is_multimer else "affine_update",
    }
    norms = {"attention_norm": "attention_layer_norm", "transition_norm": "transition_layer_norm"}
    yield from _renamed("structure/iteration", iteration, dense, norms)
    torsions = {
        "current": "input_projection",
        "initial": "input_projection_1",
        "first_inner": "resblock1",
        "first_outer": "resblock2",
        "second_inner": "resblock1_1",
        "second_outer": "resblock2_1",
        "angles": "unnormalized_angles",
    }
    yield from _renamed("structure/torsions", f"{iteration}/rigid_sidechain", torsions)


def rules(architecture: Architecture) -> Iterator[Rule]:
    is_multimer = architecture.family == "multimer"
    yield from _embeddings(is_multimer)
    if architecture.has_templates:
        yield from _templates(is_multimer)
    yield from _evoformer_block("extra_stack/blocks", "evoformer/extra_msa_stack", is_multimer, is_extra=True)
    yield from _evoformer_block("evoformer/blocks", "evoformer/evoformer_iteration", is_multimer, is_extra=False)
    yield from _structure(is_multimer, architecture.sizes.point_heads)
    lddt = {"lddt_first": "act_0", "lddt_second": "act_1", "lddt_logits": "logits"}
    yield from _renamed("confidence", "predicted_lddt_head", lddt, {"lddt_norm": "input_layer_norm"})
    yield from _dense("confidence", "distance_logits", "distogram_head/half_logits")
    if architecture.has_aligned_error:
        yield from _dense("confidence", "error_logits", "predicted_aligned_error_head/logits")
