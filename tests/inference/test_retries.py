"""What happens when an attempt fails. The network really runs; the faults are put around it."""

import jax
import numpy as np
import pytest

from parafold.errors import BatchError, KernelError, PredictionError
from parafold.inference import predictor, session
from parafold.inference.predictor import Predictor
from parafold.kernels import ladder
from parafold.kernels.plan import Machine, Plan
from parafold.memory import GIB, MAX_WORKSPACE_BYTES, MIN_WORKSPACE_BYTES
from parafold.model.stacks import kernel_cases
from parafold.presets import SMALL_SIZES
from tests.examples import MONOMER, load_json, predict, save_example

ALL_XLA = ladder.select(kernel_cases(SMALL_SIZES), "float32", "auto", None)
OUT_OF_MEMORY = jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 9 bytes.")


@pytest.fixture
def attempts(monkeypatch):
    """Give it `fault(attempt)`, which returns an exception, "nan" or None. Each attempt is then listed."""
    start, made = Predictor.start, []

    def install(fault):
        def faulty(self, subject, job, selection):
            workspace = self._fitting_workspace(subject, job)
            made.append({"target": subject.name, "job": job.name, "on": selection.backends[0], "workspace": workspace})
            if isinstance(problem := fault(made[-1]), Exception):
                raise problem
            with monkeypatch.context() as patch:
                patch.setattr(self, "_capacity", None)  # the chunks that are already compiled
                outcome = start(self, subject, job, ALL_XLA)
            spoiled = outcome.fold._replace(positions=outcome.fold.positions.at[3, 1, 0].set(np.nan))
            return outcome._replace(fold=spoiled) if problem else outcome

        monkeypatch.setattr(Predictor, "start", faulty)
        monkeypatch.setattr(Predictor, "prepare", lambda self, subject, job: self._fitting_workspace(subject, job))
        return made

    return install


@pytest.fixture
def on_cuda(monkeypatch, tmp_path):
    """A session that believes that every rung passed its probes."""
    start = session.Session.__init__

    def pretend(self, *arguments):
        start(self, *arguments)
        self.machine, self.dtype = Machine((9, 0), tmp_path), "float32"
        self.selection = ladder.Selection(Plan(tuple((case, "cuda") for case, _ in ALL_XLA.plan.choices)))

    monkeypatch.setattr(session.Session, "__init__", pretend)


@pytest.fixture
def card_of(monkeypatch):
    start = Predictor.__init__

    def install(capacity):
        def with_capacity(self, *arguments):
            start(self, *arguments)
            self._capacity = capacity

        monkeypatch.setattr(Predictor, "__init__", with_capacity)

    return install


def run(tmp_path, *names, **options):
    return predict(*(save_example(tmp_path, name, "monomer") for name in names), "--output_dir", tmp_path, **options)


def test_nan_is_tried_once_more_on_xla(tmp_path, attempts, on_cuda):
    made = attempts(lambda attempt: attempt["on"] == "cuda" and "nan")
    assert run(tmp_path, "a") == 0
    assert [attempt["on"] for attempt in made] == ["cuda", "xla"]
    kernels = load_json(tmp_path / "a" / "record.json")["kernels"]
    assert set(kernels["backends"].values()) == {"xla"}
    assert "not finite" in kernels["rejected"][0]["reason"]


def test_a_model_that_stays_nan_fails_by_name_and_is_never_written(tmp_path, attempts, on_cuda, capsys):
    made = attempts(lambda attempt: attempt["job"].startswith(MONOMER) and "nan")
    assert run(tmp_path, "a", models=(MONOMER, "model_2_ptm")) == PredictionError.exit_code
    assert [attempt["on"] for attempt in made] == ["cuda", "xla", "cuda"]
    assert f"{MONOMER}_pred_0: The result holds numbers that are not finite" in capsys.readouterr().err
    assert not list((tmp_path / "a").glob(f"*{MONOMER}*"))
    assert load_json(tmp_path / "a" / "ranking_debug.json")["order"] == ["model_2_ptm_pred_0"]
    assert not (tmp_path / "a" / "record.json").exists()


def test_a_rung_that_fails_in_the_whole_network_is_left_for_good(tmp_path, attempts, on_cuda):
    made = attempts(lambda attempt: RuntimeError("ptxas died") if attempt["on"] == "cuda" else None)
    assert run(tmp_path, "a", "b") == 0
    assert [attempt["on"] for attempt in made] == ["cuda", "xla", "xla"]
    assert "failed in the network: ptxas died" in (tmp_path / "b" / "record.json").read_text()


def test_a_named_backend_is_not_left(tmp_path, attempts, on_cuda, capsys):
    made = attempts(lambda attempt: RuntimeError("ptxas died"))
    path = save_example(tmp_path, "a", "monomer")
    assert predict(path, "--output_dir", tmp_path, "--kernels=xla") == KernelError.exit_code
    assert len(made) == 1
    assert "failed with the cuda kernels: ptxas died" in capsys.readouterr().err


def test_out_of_memory_retries_in_smaller_chunks_and_then_fails_that_target_alone(tmp_path, attempts, card_of, capsys):
    card_of(80 * GIB)
    most = MAX_WORKSPACE_BYTES
    made = attempts(lambda attempt: OUT_OF_MEMORY if attempt["target"] == "a" or attempt["workspace"] == most else None)
    assert run(tmp_path, "a", "b", models=(MONOMER, "model_2_ptm")) == BatchError.exit_code
    workspaces = [(attempt["target"], attempt["workspace"]) for attempt in made]
    assert workspaces[:3] == [("a", most), ("a", most // 4), ("a", MIN_WORKSPACE_BYTES)]
    assert workspaces[3:] == [("b", most), ("b", most // 4), ("b", most // 4)]
    assert "27 residues need an estimated 0.5 GiB" in capsys.readouterr().err
    assert (tmp_path / "a" / "failure.json").exists()
    assert (tmp_path / "b" / "record.json").exists()


def test_chunks_are_chosen_to_fit_and_a_hopeless_target_is_not_tried(tmp_path, attempts, card_of):
    made = attempts(lambda attempt: None)
    card_of(GIB)
    assert run(tmp_path, "a") == 0
    card_of(GIB // 4)
    assert run(tmp_path, "b") == predictor.OutOfMemoryError.exit_code
    assert [(attempt["target"], attempt["workspace"]) for attempt in made] == [("a", GIB // 4)]
