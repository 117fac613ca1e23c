"""Whole predictions on a real card, healthy and with a broken toolchain. Each is a new process."""

import os
import shutil

import numpy as np
import pytest

from parafold.errors import BatchError
from tests.examples import MONOMER, ROOT, atoms_of, load_json, predict_in_child, save_example
from tests.hardware.stand_ins import write_toolkit

pytestmark = pytest.mark.gpu


@pytest.fixture
def run(tmp_path):
    def run_monomer(*flags, output="out", **settings):
        done = predict_in_child(
            save_example(tmp_path, "a", "monomer"), f"--output_dir={tmp_path / output}", *flags, **settings
        )
        assert done.returncode == 0, done.stderr
        record = load_json(tmp_path / output / "a" / "record.json")
        assert (record["device"]["platform"], record["precision"]) == ("gpu", "bf16")
        return record["kernels"], done.stderr

    return run_monomer


@pytest.mark.parametrize("backend", ["cuda", "pallas", "cudnn", "xla"])
def test_each_named_backend_runs_the_network(run, tmp_path, backend):
    kernels, _ = run(f"--kernels={backend}")
    assert backend in kernels["backends"].values()
    pinned = np.load(ROOT / "tests" / "model" / "pinned.npz")["monomer_aligned_error"]  # float32, on a CPU
    (stored,) = load_json(tmp_path / "out" / "a" / f"pae_{MONOMER}_pred_0.json")
    assert np.abs(stored["predicted_aligned_error"] - pinned).mean() < 0.1 * pinned.std()


def test_the_same_seed_gives_the_same_atoms_when_compiled_and_when_loaded_from_the_cache(run, tmp_path):
    for output in ("first", "second"):
        run(output=output, PARAFOLD_CACHE=tmp_path / "cache")
    first, second = (atoms_of(tmp_path / output / "a" / "ranked_0.pdb")[1] for output in ("first", "second"))
    np.testing.assert_array_equal(first, second)


def test_dropout_and_saved_arrays_work_with_kernels_that_overwrite_their_inputs(run, tmp_path):
    pairs = {}
    for output, flags in {"plain": [], "dropout": ["--use_dropout"], "xla": ["--use_dropout", "--kernels=xla"]}.items():
        run("--save_embeddings", "--save_recycles", *flags, output=output)
        pairs[output] = np.load(tmp_path / output / "a" / f"embeddings_{MONOMER}_pred_0.npz")["pair"].astype(float)
    rounding, dropout = (np.linalg.norm(pairs["dropout"] - pairs[other]) for other in ("xla", "plain"))
    assert rounding < dropout / 4


def assert_stepped_down(kernels, log, cause):
    assert "cuda" not in kernels["backends"].values()
    assert kernels["backends"]["attention[32]"] == "cudnn"
    assert any(cause in rejection["reason"] for rejection in kernels["rejected"])
    assert cause in log


def test_a_broken_compiler_costs_only_the_cuda_rung(run, tmp_path):
    compiler = tmp_path / "nvcc"
    compiler.write_text("#!/bin/sh\necho 'nvcc fatal   : cicc died with signal 11' >&2\nexit 1\n")
    compiler.chmod(0o755)
    result = run(PARAFOLD_NVCC=compiler, PARAFOLD_CACHE=tmp_path / "cache", PARAFOLD_KERNELS=None)
    assert_stepped_down(*result, "cicc died with signal 11")


def test_a_deleted_header_costs_only_the_cuda_rung(run, tmp_path):
    package = shutil.copytree(ROOT / "parafold", tmp_path / "site" / "parafold")
    (package / "kernels" / "cuda" / "sources" / "numbers.cuh").unlink()
    assert_stepped_down(*run(cwd=package.parent), "numbers.cuh: No such file")


def test_a_ptxas_that_rejects_the_card_is_bypassed(run, tmp_path):
    stale = write_toolkit(tmp_path / "stale", "12.8.61", rejects="sm_", libdevice=False)
    _, log = run(PATH=f"{stale}/bin:{os.environ['PATH']}", CUDA_HOME=stale, CUDA_ROOT=stale, PARAFOLD_CACHE=tmp_path)
    assert str(stale) in log


def test_a_target_that_does_not_fit_fails_alone(tmp_path):
    paths = [save_example(tmp_path, "small", "monomer"), save_example(tmp_path, "huge", "monomer", lengths=(3000,))]
    done = predict_in_child(*paths, f"--output_dir={tmp_path}", XLA_PYTHON_CLIENT_MEM_FRACTION=0.015)
    assert done.returncode == BatchError.exit_code
    assert "3000 residues need an estimated" in load_json(tmp_path / "huge" / "failure.json")["message"]
    assert (tmp_path / "small" / "record.json").exists()
