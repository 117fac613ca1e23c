from dataclasses import replace
from types import SimpleNamespace

import pytest

from parafold.inference.jobs import Job
from parafold.inference.recycling import recycle_until_settled
from parafold.presets import CHECKPOINTS, choose_checkpoints


class ScriptedNetwork:
    def __init__(self, movements):
        self.movements, self.streams = movements, []

    def run_pass(self, streams):
        self.streams.append([tuple(stream) for stream in streams])
        return SimpleNamespace(number=len(self.streams), movement=self.movements[len(self.streams) - 1])

    def confidence(self, fold):
        return fold.number


def run(checkpoint, movements, seed=0):
    network = ScriptedNetwork(movements)
    outcome = recycle_until_settled(network, Job("", checkpoint, seed, "", ""))
    assert outcome.fold.number == outcome.confidence == outcome.recycles + 1 == len(network.streams)
    return network.streams


@pytest.mark.parametrize(
    ("model", "recycles", "movements", "passes"),
    [
        ("model_1_multimer_v3", 20, [9, 2, 0.5, 7, 7], 4),
        ("model_1_multimer_v3", 20, [0.51] * 30, 21),
        ("model_1_multimer_v3", 0, [9], 1),
        ("model_1_multimer_v3", 20, [9, float("nan"), 9, 9], 3),
        ("model_1_ptm", 3, [9, 0, 0, 0], 4),
    ],
)
def test_a_settled_pass_is_followed_by_exactly_one_more(model, recycles, movements, passes):
    assert len(run(replace(CHECKPOINTS[model], recycles=recycles), movements)) == passes


def test_every_seed_model_recycle_and_ensemble_member_has_its_own_stream():
    streams = [
        stream
        for checkpoint in choose_checkpoints("monomer_casp14", (), "monomer")
        for seed in (0, 1, 1 << 32)
        for one_pass in run(checkpoint, [9] * 4, seed)
        for stream in one_pass
    ]
    assert len(set(streams)) == len(streams) == 5 * 3 * 4 * 8
