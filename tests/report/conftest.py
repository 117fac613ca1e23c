import pytest

from parafold.artifacts.failures import Failure, write_failure
from parafold.cli.main import run_command
from tests.results import finish_target, hemoglobin


@pytest.fixture(scope="session")
def reported(tmp_path_factory):
    """A screen of two baits, a monomer from untrained weights, and targets with names that must stay text."""
    folder = tmp_path_factory.mktemp("report")
    dimer = hemoglobin(A=(95, 130), B=(100, 135))
    for name, iptm in {"p_and_x": 0.3, "p_and_y": 0.9, "q_and_x": 0.5, "=cmd()": 0.2, "<script>a #1?.%41": 0.1}.items():
        finish_target(folder / name, dimer, iptm=iptm)
    finish_target(folder / "monomer", hemoglobin(A=(1, 30)), notice="UNTRAINED WEIGHTS.")
    write_failure(folder / "q_and_y", Failure("q_and_y", "predict", "@memory </script><img src=x onerror=alert(1)>"))
    assert run_command(["report", str(folder)]) == 0
    return folder
