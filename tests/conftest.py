import os
from functools import cache
from pathlib import Path

import pytest

from parafold.hardware.devices import choose_device
from tests.requirements import require_that


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data that `PARAFOLD_SHARED` names. CI must have it."""
    folder = os.environ.get("PARAFOLD_SHARED")
    require_that(folder and (Path(folder) / "reference").is_dir(), "PARAFOLD_SHARED does not name the reference data")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """No test reads or writes the user's own cache. `PARAFOLD_TEST_CACHE` keeps compiled programs between runs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PARAFOLD_CACHE", os.environ.get("PARAFOLD_TEST_CACHE") or str(tmp_path_factory.mktemp("cache")))
        yield


def pytest_runtest_setup(item):
    """Skip `gpu` tests where there is no NVIDIA GPU. JAX is not imported: it would take the card's memory."""
    if item.get_closest_marker("gpu") and not _has_gpu():
        pytest.skip("no NVIDIA GPU")


@cache
def _has_gpu():
    return bool(choose_device("gpu").gpus)
