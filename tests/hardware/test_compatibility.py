import pytest

from parafold.hardware.compatibility import Machine, generation_of
from parafold.hardware.packages import Packages
from parafold.hardware.report import Gpu


def machine(capability=(9, 0), driver="580.65.06", plugins=(13,), plugin_version="0.10.2"):
    versions = {"jax": "0.10.2", "jaxlib": "0.10.2"}
    for major in plugins:
        versions |= {f"jax-cuda{major}-{part}": plugin_version for part in ("plugin", "pjrt")}
        versions[f"nvidia-cudnn-cu{major}"] = "9.12.0.46"
    return Machine(Gpu("card", capability), driver, Packages(versions))


TO_CUDA_12 = "pip uninstall -y jax-cuda13-plugin jax-cuda13-pjrt nvidia-cudnn-cu13 && pip install 'jax[cuda12]==0.10.2'"


@pytest.mark.parametrize(
    ("capability", "name", "on_cuda_12", "on_cuda_13"),
    [
        ((3, 7), "Kepler", False, False),
        ((6, 1), "Pascal", True, False),
        ((7, 0), "Volta", True, False),
        ((7, 5), "Turing", True, True),
        ((8, 6), "Ampere", True, True),
        ((8, 9), "Ada", True, True),
        ((9, 0), "Hopper", True, True),
        ((10, 0), "Blackwell", True, True),
        ((12, 0), "Blackwell", True, True),
    ],
)
def test_which_cards_each_cuda_runs(capability, name, on_cuda_12, on_cuda_13):
    assert generation_of(capability).name.startswith(name)
    assert [machine(capability, plugins=[major]).check_capability().ok for major in (12, 13)] == [
        on_cuda_12,
        on_cuda_13,
    ]


def test_volta_is_sent_to_cuda_12():
    assert machine((7, 0)).check_capability().remedy == TO_CUDA_12


def test_a_driver_too_old_for_cuda_13_is_sent_to_cuda_12():
    check = machine(driver="575.57.08").check_driver()
    assert (check.ok, check.remedy) == (False, TO_CUDA_12)
    assert machine(driver="525.60.13", plugins=[12]).check_driver().ok


def test_a_driver_too_old_for_any_cuda_must_be_updated():
    check = machine(driver="470.82.01", plugins=[12]).check_driver()
    assert not check.ok
    assert "driver to 525 or newer" in check.remedy


@pytest.mark.parametrize(
    ("capability", "driver", "extra"),
    [((9, 0), "580.65.06", "cuda13"), ((9, 0), "550.54.14", "cuda12"), ((7, 0), "580.65.06", "cuda12")],
)
def test_a_missing_plugin_gets_the_one_that_suits(capability, driver, extra):
    assert machine(capability, driver, plugins=[]).check_plugin().remedy == f"pip install 'jax[{extra}]==0.10.2'"


def test_a_plugin_must_be_alone_and_of_jaxlibs_version():
    assert machine().check_plugin().ok
    assert "0.9.0 does not match jaxlib 0.10.2" in machine(plugin_version="0.9.0").check_plugin().detail
    assert "uninstall -y jax-cuda12-plugin" in machine(plugins=[12, 13]).check_plugin().remedy


def test_the_loaded_libraries_must_suit_card_and_jax():
    assert machine((9, 0), plugins=[12]).check_runtime("12.4").ok
    assert "needs 12.8 or newer" in machine((12, 0), plugins=[12]).check_runtime("12.4").detail
    assert machine().check_cudnn("9.12.0").ok
    assert "nvidia-cudnn-cu13" in machine().check_cudnn("9.1.0").remedy
