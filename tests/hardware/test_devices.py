import json
import os
import shutil
import subprocess
import sys

import pytest

from parafold.errors import HardwareError
from parafold.hardware import driver_query
from parafold.hardware.devices import choose_device
from parafold.hardware.gate import pass_gate
from parafold.hardware.nvidia_smi import list_cards, parse_listing
from parafold.hardware.report import Gpu
from tests.hardware.stand_ins import H800, V100, printing, write_program

SECOND_H800 = H800.replace("aaaa1111", "aaaa2222").replace("81000", "70000")
NO_DRIVER = "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."


@pytest.fixture
def cpu_node(node):
    (node.root / "bin" / "nvidia-smi").unlink()
    node.install(cuda=None, ptxas=None)
    return node


def add_pci_card(node, vendor="0x10de"):
    device = node.root / "pci" / "0000:17:00.0"
    device.mkdir(parents=True, exist_ok=True)
    (device / "vendor").write_text(f"{vendor}\n")
    (device / "class").write_text("0x030200\n")


@pytest.mark.parametrize(
    "settings", [{}, {"CUDA_VISIBLE_DEVICES": ""}, {"SLURM_JOB_GPUS": ""}, {"SLURM_GPUS_ON_NODE": "0"}], ids=str
)
def test_no_gpu_at_all_means_the_cpu_and_says_so(cpu_node, caplog, settings):
    os.environ |= settings
    assert pass_gate("auto").platform == "cpu"
    assert "Using the CPU: no NVIDIA GPU was found" in caplog.text
    assert os.environ["JAX_PLATFORMS"] == "cpu"


@pytest.mark.parametrize(
    "settings",
    [
        {"SLURM_JOB_GPUS": "0"},
        {"SLURM_GPUS_ON_NODE": "1"},
        {"CUDA_VISIBLE_DEVICES": "0"},
        {"SLURM_JOB_GPUS": "2", "CUDA_VISIBLE_DEVICES": ""},
        {"SLURM_JOB_GPUS": "2", "JAX_PLATFORMS": "cpu"},
    ],
    ids=str,
)
def test_an_allocated_gpu_that_is_not_there_is_an_error(cpu_node, settings):
    os.environ |= settings
    cpu_node.probe("jax")
    with pytest.raises(HardwareError, match=rf"(?s){next(iter(settings))}=.*--device cpu"):
        pass_gate("auto")
    cpu_node.probe()
    assert pass_gate("cpu").platform == "cpu"


def test_device_gpu_without_one_is_an_error(cpu_node):
    assert "--device gpu was given, but no GPU is visible" in choose_device("gpu").check.detail


def test_a_card_without_a_driver_is_an_error_but_a_shared_image_on_a_cpu_node_is_not(node):
    node.smi(NO_DRIVER, status=9)
    add_pci_card(node, vendor="0x8086")
    assert choose_device("auto").platform == "cpu"
    add_pci_card(node)
    check = choose_device("auto").check
    assert not check.ok
    assert "couldn't communicate" in check.detail


def test_a_cpu_job_on_a_gpu_node_uses_the_cpu(node):
    node.smi("No devices were found", status=6)
    add_pci_card(node)
    os.environ["SLURM_JOB_ID"] = "7"
    assert choose_device("auto").platform == "cpu"


@pytest.mark.parametrize(
    ("script", "remedy"),
    [
        (printing("Failed to initialize NVML: Driver/library version mismatch", status=18), "reboot"),
        (printing("Unable to determine the device handle for GPU0000:17:00.0: Unknown Error", status=15), "check"),
        ("sleep 600", "check"),
    ],
    ids=["mismatch", "lost card", "hang"],
)
def test_a_broken_driver_is_an_error(node, script, remedy):
    os.environ["PARAFOLD_GATE_TIMEOUT"] = "12"
    write_program(node.root / "bin" / "nvidia-smi", script)
    choice = choose_device("auto")
    assert (choice.platform, choice.check.ok) == ("gpu", False)
    assert remedy in choice.check.remedy


@pytest.mark.parametrize(
    ("variable", "value"), [("CUDA_VISIBLE_DEVICES", ""), ("CUDA_VISIBLE_DEVICES", "-1"), ("JAX_PLATFORMS", "cpu")]
)
def test_a_hidden_gpu_stays_idle_with_a_warning(node, caplog, variable, value):
    os.environ[variable] = value
    assert pass_gate("auto").platform == "cpu"
    assert "the NVIDIA H800 stays idle" in caplog.text


def test_the_flag_outranks_jax_platforms(node, caplog):
    os.environ["JAX_PLATFORMS"] = "cpu"
    assert pass_gate("gpu").platform == "gpu"
    assert "JAX_PLATFORMS='cpu' is overridden" in caplog.text


@pytest.mark.parametrize(
    ("selection", "free"),
    [("1", [70000]), ("1, 0", [70000, 81000]), ("0,-1,1", [81000]), ("GPU-aaaa2", [70000]), ("MIG-1234", [0])],
)
def test_the_visible_cards_are_read_and_the_variable_left_alone(node, selection, free):
    node.smi(H800, SECOND_H800)
    os.environ["CUDA_VISIBLE_DEVICES"] = selection
    assert [gpu.free_bytes // 2**20 for gpu in pass_gate("auto").gpus] == free
    assert os.environ["CUDA_VISIBLE_DEVICES"] == node.probe_runs[0]["CUDA_VISIBLE_DEVICES"] == selection


@pytest.mark.parametrize("selection", ["3", "GPU-aaaa", "GPU-ffff", "all"])
def test_a_selection_that_names_no_card_is_an_error(node, selection):
    node.smi(H800, SECOND_H800)
    os.environ["CUDA_VISIBLE_DEVICES"] = selection
    check = choose_device("auto").check
    assert not check.ok
    assert "names none of the 2 GPU" in check.detail


@pytest.mark.parametrize(
    "rows",
    [[H800.replace("Disabled", "Enabled")], [V100, H800], [H800.replace("81559, 81000", "[N/A], [N/A]")], []],
    ids=["MIG", "unlike cards", "shared memory", "no listing"],
)
def test_the_driver_is_asked_where_nvidia_smi_cannot_tell(node, rows):
    node.smi(*rows)
    answer = [{"name": "slice", "compute_capability": [9, 0], "total_bytes": 10, "free_bytes": 9, "uuid": "GPU-1"}]
    (node.root / "driver_query.py").write_text(f"print({json.dumps(answer)!r})")
    assert choose_device("auto").gpus == (Gpu("slice", (9, 0), 10, 9, "GPU-1"),)


def test_an_old_nvidia_smi_is_asked_for_fewer_fields(node):
    refusal = printing('Field "compute_cap" is not a valid field to query.', status=2)
    answer = printing("Tesla V100, GPU-1, 470.82.01, 32768, 32000")
    write_program(node.root / "bin" / "nvidia-smi", f'case "$*" in *compute_cap*) {refusal};; esac; {answer}')
    listing = list_cards()
    assert (listing.driver, listing.gpus[0].compute_capability) == ("470.82.01", (0, 0))


def test_rows_are_read_among_warnings_and_with_units():
    text = "WARNING: infoROM is corrupted at gpu 0000:17:00.0\r\n0, NVIDIA A10, 8.6, 550.54.14, 100 MiB, 90 MiB\r\n,,\n"
    assert parse_listing(text).gpus == (Gpu("NVIDIA A10", (8, 6), 100 * 2**20, 90 * 2**20),)


STAND_IN_DRIVER = """
#include <string.h>
int cuInit(unsigned flags) { return flags; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strncpy(name, "H100 MIG 1g.10gb", size); return 0; }
int cuDeviceGetUuid_v2(char *uuid, int device) { memset(uuid, 0xab, 16); return 0; }
int cuDeviceGetAttribute(int *value, int key, int device) { *value = key == 75 ? 9 : 0; return 0; }
int cuDeviceTotalMem_v2(size_t *total, int device) { *total = 10UL << 30; return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { return device ? 46 : 0; }
int cuCtxSetCurrent(void *context) { return 0; }
int cuMemGetInfo_v2(size_t *free, size_t *total) { *free = 9UL << 30; return 0; }
int cuDevicePrimaryCtxRelease_v2(int device) { return 0; }
"""


@pytest.mark.skipif(not shutil.which("cc") and not os.environ.get("CI"), reason="no C compiler")
def test_the_driver_query_reads_a_free_and_a_taken_device(tmp_path):
    build = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(build, input=STAND_IN_DRIVER.encode(), check=True)
    environment = os.environ | {"LD_LIBRARY_PATH": f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}"}
    free, taken = json.loads(subprocess.check_output([sys.executable, "-I", driver_query.__file__], env=environment))
    assert (free["name"], free["compute_capability"], free["free_bytes"]) == ("H100 MIG 1g.10gb", [9, 0], 9 * 2**30)
    assert (taken["total_bytes"], taken["free_bytes"]) == (10 * 2**30, 0)
