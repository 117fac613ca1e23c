import csv

import numpy as np
import pytest

from parafold.errors import WeightsError
from parafold.model.network import parameter_shapes
from parafold.presets import CHECKPOINTS, SMALL_SIZES
from parafold.weights.adapter import adapt, read_official
from parafold.weights.official_names import PREFIX, rules
from parafold.weights.sources import WeightsFolder
from parafold.weights.untrained import looks_untrained

KINDS = {checkpoint.architecture: checkpoint for checkpoint in CHECKPOINTS.values()}.values()
KEY = PREFIX + "structure_module/initial_projection//weights"


def official_layout(shared, checkpoint):
    """Arrays of the official names and shapes that take no memory."""
    architecture = checkpoint.architecture
    monomer = "monomer_templates_ptm" if architecture.has_templates else "monomer_no_templates_ptm"
    with (
        shared / "reference" / "layout" / f"{'multimer_v3' if architecture.family == 'multimer' else monomer}.tsv"
    ).open() as table:
        return {
            row["name"]: np.broadcast_to(np.float32(1), [int(size) for size in row["shape"].split("x")])
            for row in csv.DictReader(table, delimiter="\t")
            if architecture.has_aligned_error or "aligned_error" not in row["name"]
        }


@pytest.mark.parametrize("checkpoint", KINDS, ids=lambda checkpoint: checkpoint.name)
def test_each_parameter_of_the_network_has_exactly_one_rule(checkpoint):
    architecture = checkpoint.with_sizes(SMALL_SIZES).architecture
    needed = [(module, name) for module, own in parameter_shapes(architecture).items() for name in own]
    assert sorted((rule.module, rule.name) for rule in rules(architecture)) == sorted(needed)


@pytest.mark.parametrize("checkpoint", KINDS, ids=lambda checkpoint: checkpoint.name)
def test_every_official_layout_fills_the_network(shared, checkpoint):
    shapes = parameter_shapes(checkpoint.architecture)
    params = adapt(official_layout(shared, checkpoint), checkpoint, shapes)
    assert {module: {name: a.shape for name, a in own.items()} for module, own in params.items()} == shapes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({KEY: None}, "lacks .*initial_projection//weights"),
        ({KEY: np.ones((384, 383), np.float32)}, r"initial_projection//weights \(384, 383\)"),
        (
            {KEY: np.full((384, 384), np.nan, np.float32)},
            "initial_projection//weights holds values that are not finite",
        ),
        ({KEY + "_2": np.ones(1, np.float32)}, "this model lacks, such as .*weights_2"),
    ],
)
def test_a_wrong_array_is_named(shared, change, message):
    checkpoint = CHECKPOINTS["model_5"]
    official = {
        key: array for key, array in (official_layout(shared, checkpoint) | change).items() if array is not None
    }
    with pytest.raises(ValueError, match=message):
        adapt(official, checkpoint, parameter_shapes(checkpoint.architecture))


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", "pickled", "foreign"])
def test_a_file_that_is_no_checkpoint_is_refused(tmp_path, content):
    path, checkpoint = tmp_path / "params_model_5.npz", CHECKPOINTS["model_5"]
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        np.savez(path, x=np.array([{}]) if content == "pickled" else np.ones(3))
    with pytest.raises(WeightsError, match=r"params_model_5\.npz"):
        read_official(path, checkpoint, parameter_shapes(checkpoint.architecture))


def test_the_checksum_follows_the_file(tmp_path):
    checksums = []
    for content in (b"abc", b"abcd"):
        (tmp_path / "params_model_5.npz").write_bytes(content)
        checksums.append(WeightsFolder(tmp_path).checksum(CHECKPOINTS["model_5"]))
    assert [checksum[:8] for checksum in checksums] == ["ba7816bf", "88d4266f"]


@pytest.mark.parametrize(("structure", "verdict"), [(0, True), (0.15, False)])
def test_noise_is_told_from_a_matrix_with_a_little_structure(structure, verdict):
    generator = np.random.default_rng(0)

    def matrix(rows):
        return generator.normal(size=(rows, 384)) + structure * np.outer(
            *(generator.normal(size=n) for n in (rows, 384))
        )

    params = {
        "structure/iteration/attention": {"output_weights": matrix(2112)},
        "structure/iteration": {"transition_third_weights": matrix(384)},
    }
    assert looks_untrained(params) is verdict
