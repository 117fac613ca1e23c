"""Guards the network's numbers where the reference data is absent.

`pinned.npz` holds what the small network gave at a commit that passed `test_parity.py`. After a deliberate change, and
only if that test still passes, renew it with `python -m tests.model.test_pinned`.
"""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from parafold.hardware.gate import pass_gate
from parafold.inference.jobs import Settings, plan_work
from parafold.inference.predictor import Predictor
from parafold.inference.session import Session
from parafold.weights.sources import SyntheticWeights
from tests.examples import MONOMER, MULTIMER, example_features

PINNED = Path(__file__).with_name("pinned.npz")
MODELS = {"monomer": MONOMER, "multimer": MULTIMER}


def outputs(family, ensembles=1):
    """With random sampling, so that the keys and the corruption are pinned too."""
    settings = Settings(SyntheticWeights(), model_names=(MODELS[family],), num_recycles=1, max_msa=(12, 16))
    features = example_features(family)
    (job,) = plan_work(PINNED.parent, features, settings).jobs
    job = replace(job, checkpoint=replace(job.checkpoint, ensembles=ensembles))
    with (
        closing(Session(settings, pass_gate("cpu"))) as session,
        closing(Predictor(session, session.devices()[0])) as run,
    ):
        subject = run.pad(family, features)
        run.prepare(subject, job)
        prediction = run.predict(subject, job)
    return {
        f"{family}_positions": prediction.positions,
        f"{family}_plddt": prediction.plddt,
        f"{family}_aligned_error": prediction.aligned_error,
        f"{family}_tm": np.float32([prediction.ptm, prediction.iptm or 0]),
    }


@pytest.mark.parametrize("family", MODELS)
def test_the_numbers_have_not_moved(family):
    pinned = np.load(PINNED)
    for name, found in outputs(family).items():
        np.testing.assert_allclose(found, pinned[name], atol=1e-5 if name.endswith("tm") else 5e-3, err_msg=name)


@pytest.mark.slow
def test_small_chunks_give_the_same_numbers(monkeypatch):
    monkeypatch.setattr("parafold.inference.predictor._CPU_WORKSPACE_BYTES", 60_000)
    pinned = np.load(PINNED)
    for name, found in outputs("monomer").items():
        np.testing.assert_allclose(found, pinned[name], atol=5e-3, err_msg=name)


def test_an_ensemble_averages_over_several_samples():
    single, ensemble = (
        np.load(PINNED)["monomer_aligned_error"],
        outputs("monomer", ensembles=2)["monomer_aligned_error"],
    )
    assert np.abs(ensemble - single).max() > 0.1
    assert np.corrcoef(ensemble.ravel(), single.ravel())[0, 1] > 0.5


if __name__ == "__main__":
    np.savez_compressed(PINNED, **outputs("monomer"), **outputs("multimer"))
