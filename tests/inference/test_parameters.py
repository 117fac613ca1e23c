import os
import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np

from parafold.inference.parameters import held_params, parameter_specs
from parafold.model import stages
from parafold.model.network import parameter_shapes
from parafold.model.types import Config, Residues
from parafold.presets import CHECKPOINTS, SMALL_SIZES
from parafold.weights.untrained import synthetic_params
from tests.examples import MULTIMER

ARCHITECTURE = replace(CHECKPOINTS[MULTIMER].architecture, sizes=SMALL_SIZES)


def test_rounding_the_matrices_ahead_changes_no_bit_of_a_bfloat16_trunk():
    params = synthetic_params(parameter_shapes(ARCHITECTURE), "test")
    held = held_params(params, "bfloat16")
    specs = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), held)
    assert specs == parameter_specs(ARCHITECTURE, "bfloat16")
    assert held["evoformer/blocks/msa_transition"]["expand_weights"].dtype == "bfloat16"

    rng = np.random.default_rng(0)
    pair, msa = (rng.normal(size=(9, 9, width)).astype("bfloat16") for width in (SMALL_SIZES.pair, SMALL_SIZES.msa))
    arguments = (pair, msa, np.ones((9, 9), bool), Residues(*[np.zeros(9, int)] * 5, np.ones(9, bool)))
    evoformer = jax.jit(stages.EVOFORMER.apply, compiler_options={"xla_allow_excess_precision": False})
    config = Config.of(ARCHITECTURE, dtype="bfloat16")
    jax.tree.map(np.testing.assert_array_equal, *(evoformer(own, config, *arguments) for own in (params, held)))


def test_a_float32_trunk_holds_the_checkpoint_as_it_is():
    params = synthetic_params(parameter_shapes(ARCHITECTURE), "test")
    assert jax.tree.all(jax.tree.map(lambda a, b: a is b, params, held_params(params, "float32")))


def test_weights_can_be_read_before_the_device_is_opened():
    """Kernels are probed meanwhile, and a card in exclusive mode takes one process. This platform cannot be opened."""
    program = (
        "from parafold.model.network import parameter_shapes; from parafold.presets import CHECKPOINTS\n"
        "for name in ('model_1_ptm', 'model_1_multimer_v3'): parameter_shapes(CHECKPOINTS[name].architecture)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"JAX_PLATFORMS": "none"}, capture_output=True
    )
    assert done.returncode == 0, done.stderr
