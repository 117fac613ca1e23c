"""Which GPUs this process can see, and whether it is meant to use one. CUDA_VISIBLE_DEVICES is read, never written."""

import json
import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from parafold.hardware.nvidia_smi import Listing, list_cards
from parafold.hardware.programs import run_tool
from parafold.hardware.report import Check, Gpu, Platform

_DRIVER_QUERY = Path(__file__).with_name("driver_query.py")
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"

# A job's share of a node, as lists of devices (where 0 is a device) and as counts.
_ALLOCATION_LISTS = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SGE_HGR_gpu")
_ALLOCATION_COUNTS = ("SLURM_GPUS_ON_NODE", "PBS_NGPUS")
_JOB_VARIABLES = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID")
_NO_DEVICES = re.compile(r"\s*(-\d.*|NoDevFiles|none)?\s*", re.IGNORECASE)

_ASK_ADMINISTRATOR = "Ask the administrator to check the card and its driver, or use another node."
# What nvidia-smi says only where there is a card or a loaded driver, and the remedy for each.
_DRIVER_FAULTS = {
    "version mismatch": "The driver was updated while it was loaded: reboot the machine.",
    "Insufficient Permissions": "Ask the administrator for access to /dev/nvidia*.",
    "Unknown Error|GPU is lost|device handle|Driver Version|did not finish|was killed": _ASK_ADMINISTRATOR,
}
_NO_DRIVER = (
    "In a container, pass the GPU in (docker run --gpus all, apptainer exec --nv). "
    "Otherwise install or load the NVIDIA driver, until nvidia-smi lists the card."
)


@dataclass(frozen=True)
class Choice:
    """The platform that must work, and the verdict on finding its device."""

    platform: Platform
    check: Check
    gpus: tuple[Gpu, ...] = ()
    driver: str = ""


def choose_device(device: str) -> Choice:
    if device == "cpu":
        return Choice("cpu", Check("gpu", True, "--device cpu was given"))
    listing = list_cards()
    demand = "--device gpu was given" if device == "gpu" else _allocation()
    if _NO_DEVICES.fullmatch(os.environ.get("CUDA_VISIBLE_DEVICES", "all")):
        return _hidden_choice("CUDA_VISIBLE_DEVICES", demand, listing)
    excluded_by = _setting_that_excludes_cuda()
    if excluded_by and not demand:
        return _hidden_choice(excluded_by, demand, listing)
    if gpus := _visible_gpus(listing):
        check = Check("gpu", True, gpus[0].name + (f", the first of {len(gpus)} visible" if gpus[1:] else ""))
        if excluded_by:
            detail = f"{check.detail}; {_setting(excluded_by)} is overridden because {demand}"
            check = Check("gpu", True, detail, "Give --device cpu if the CPU was meant.")
        return Choice("gpu", check, gpus, listing.driver)
    if missing := _missing_gpu(demand, listing):
        return Choice("gpu", missing, driver=listing.driver)
    return Choice("cpu", Check("gpu", True, f"no NVIDIA GPU was found ({listing.complaint})"))


def _setting_that_excludes_cuda() -> str:
    """The variable, if any, that keeps JAX from taking the GPU as its default device."""
    for name in ("JAX_PLATFORMS", "JAX_PLATFORM_NAME"):
        if os.environ.get(name, "").split(",")[0].strip().lower() not in ("", "cuda", "gpu"):
            return name
    return ""


def _setting(name: str) -> str:
    return f"{name}={os.environ[name]!r}"


def _allocation() -> str:
    names = [name for name in _ALLOCATION_LISTS if not _NO_DEVICES.fullmatch(os.environ.get(name, ""))]
    names += [name for name in _ALLOCATION_COUNTS if os.environ.get(name, "").strip() not in ("", "0")]
    return f"this job was allocated a GPU ({_setting(names[0])})" if names else ""


def _hidden_choice(variable: str, demand: str, listing: Listing) -> Choice:
    detail = f"{_setting(variable)} hides every GPU"
    remedy = f"Remove the line that sets {variable} from your shell or job script."
    if demand:
        return Choice("gpu", Check("gpu", False, f"{demand}, but {detail}", remedy), driver=listing.driver)
    if listing.gpus:
        return Choice("cpu", Check("gpu", True, f"{detail}, so the {listing.gpus[0].name} stays idle", remedy))
    return Choice("cpu", Check("gpu", True, f"no NVIDIA GPU was found, and {detail}"))


def _missing_gpu(demand: str, listing: Listing) -> Check | None:
    """No GPU is visible. The failure, if there is any sign that one should be."""
    if listing.gpus:
        detail = (
            f"{_setting('CUDA_VISIBLE_DEVICES')} names none of the {len(listing.gpus)} GPU(s) that nvidia-smi lists"
        )
        remedy = "Inside a job the cards are numbered from 0. Leave CUDA_VISIBLE_DEVICES as the scheduler set it."
        return Check("gpu", False, detail, remedy)
    for pattern, remedy in _DRIVER_FAULTS.items():
        if re.search(pattern, listing.complaint):
            return Check("gpu", False, f"the NVIDIA driver is not working: {listing.complaint}", remedy)
    if not demand and "CUDA_VISIBLE_DEVICES" in os.environ:  # some schedulers give no other sign
        demand = f"{_setting('CUDA_VISIBLE_DEVICES')} names a GPU"
    # A job that asked for no GPU may run on a node whose cards are kept from it.
    if not demand and not any(name in os.environ for name in _JOB_VARIABLES) and _has_nvidia_card():
        demand = "this machine has an NVIDIA card"
    if demand:
        return Check("gpu", False, f"{demand}, but no GPU is visible: {listing.complaint}", _NO_DRIVER)
    return None


def _has_nvidia_card() -> bool:
    for device in _PCI_DEVICES.glob("*"):
        with suppress(OSError):
            vendor, kind = ((device / name).read_text() for name in ("vendor", "class"))
            if vendor.startswith(_NVIDIA_VENDOR) and kind.startswith(_DISPLAY_CLASS):
                return True
    return False


def _visible_gpus(listing: Listing) -> tuple[Gpu, ...]:
    selection = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = listing.gpus if selection is None else _select(listing.gpus, selection)
    # CUDA numbers the fastest card first, and nvidia-smi the first on the bus.
    order_may_differ = len({gpu.name for gpu in listing.gpus}) > 1
    is_sliced = listing.has_mig or "MIG-" in (selection or "")
    is_complete = gpus and all(gpu.total_bytes and any(gpu.compute_capability) for gpu in gpus)
    if is_complete and not order_may_differ and not is_sliced:
        return gpus
    return _ask_driver() or gpus


def _select(cards: tuple[Gpu, ...], selection: str) -> tuple[Gpu, ...]:
    """As CUDA reads the list: indices or the beginnings of UUIDs, up to the first entry that names nothing."""
    chosen: list[Gpu] = []
    for entry in (entry.strip() for entry in selection.split(",")):
        if entry.isdecimal():
            matches = list(cards[int(entry) : int(entry) + 1])
        elif entry.startswith("MIG-"):  # the id need not name the slice's card; only the driver knows more
            matches = [Gpu(f"{card.name} (MIG slice)", card.compute_capability, uuid=entry) for card in cards[:1]]
        else:
            matches = [card for card in cards if entry.startswith("GPU-") and card.uuid.startswith(entry)]
        if len(matches) != 1:
            break
        chosen += matches
    return tuple(chosen)


def _ask_driver() -> tuple[Gpu, ...]:
    outcome = run_tool(sys.executable, "-I", "-S", _DRIVER_QUERY)
    try:
        devices = json.loads(outcome.stdout)
    except ValueError:
        return ()
    return tuple(Gpu(**{**device, "compute_capability": tuple(device["compute_capability"])}) for device in devices)
