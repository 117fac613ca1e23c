import jax
import numpy as np
import pytest

from parafold.model.geometry import Frames
from parafold.model.heads import ERROR_BINS, LDDT_BINS
from parafold.model.msa_sampling import Sampling
from parafold.model.network import Network, parameter_shapes
from parafold.model.stages import MAKE_KEYS
from parafold.model.types import Fold, Inputs, Logits, Template, Trajectory
from parafold.presets import STARTER, STARTER_CLUSTERS, STARTER_EXTRA_ROWS
from parafold.training.losses import losses
from parafold.training.step import forward, training_config
from parafold.weights.starter_file import BUNDLED_STARTER, read_starter

CONFIG = training_config("float32")


@pytest.fixture(scope="module")
def example(examples):
    batch = examples.batch(0, 0, 20)
    index = np.flatnonzero(batch.templates.mask.any((2, 3)).sum(1) == 2)[0]
    return jax.tree.map(lambda array: array[index], batch)


@jax.jit
def losses_of(example, positions):
    count = len(positions)
    trajectory = Trajectory(Frames.from_backbone(positions[None]), np.ones((count, 7, 2)))
    logits = Logits(np.zeros((count, count, 64)), np.zeros((count, LDDT_BINS)), np.zeros((count, count, ERROR_BINS)))
    return losses(example, Fold(positions, None, None), trajectory, logits)


def test_the_truth_costs_next_to_nothing_wherever_it_stands(example):
    turned = example.true_positions[..., [1, 2, 0]] + 30
    found = losses_of(example, turned)
    assert found["lddt"] == 1
    assert found["backbone"] < 0.005
    assert found["bonds"] < 0.02  # a crystal structure's bonds are not ideal
    assert found["plddt"] == pytest.approx(np.log(LDDT_BINS))


def test_a_mirror_image_fools_the_distances_but_not_the_frames(example):
    found = losses_of(example, -example.true_positions)
    assert found["lddt"] == 1
    assert found["backbone"] > 0.3


def test_a_shrunken_fold_has_wrong_bonds_and_clashes(example):
    true, shrunken = (losses_of(example, example.true_positions * scale) for scale in (1, 0.7))
    assert shrunken["bonds"] > 0.3
    assert shrunken["clashes"] > 1 + true["clashes"]
    assert shrunken["local_distances"] > 0.3 + true["local_distances"]


@pytest.mark.slow
def test_training_makes_the_same_pass_as_prediction(example):
    params, stream = read_starter(BUNDLED_STARTER, parameter_shapes(STARTER)), np.arange(5, dtype=np.uint32)
    slots = [Template(*arrays) for arrays in zip(*example.templates, strict=True)]
    inputs = Inputs(example.residues, example.msa, tuple(slots[:2]), slots[3], example.start)
    sampling = Sampling(STARTER_CLUSTERS, STARTER_EXTRA_ROWS, random=True)
    network = Network(STARTER, CONFIG, params, inputs, sampling, lambda stage, *given: jax.jit(stage.apply)(*given))
    predicted = network.run_pass([stream])

    def run(stage, *given):
        return jax.jit(stage.apply)(stage.own_params(params), CONFIG, *given)

    trained, logits = forward(run, example._replace(msa_keys=run(MAKE_KEYS, stream)))
    np.testing.assert_allclose(trained.positions, predicted.positions, atol=0.01)
    np.testing.assert_allclose(logits.lddt, network.logits(predicted).lddt, atol=0.01)
