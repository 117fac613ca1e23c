"""The cards that nvidia-smi lists. It is quick and takes no GPU memory, but ignores CUDA_VISIBLE_DEVICES."""

import re
import shutil
from dataclasses import dataclass

from parafold.hardware.programs import run_tool
from parafold.hardware.report import Gpu

# Older drivers refuse a whole query for one field that they lack.
_QUERIES = (
    "name,uuid,driver_version,memory.total,memory.free,compute_cap,mig.mode.current",
    "name,uuid,driver_version,memory.total,memory.free,compute_cap",
    "name,uuid,driver_version,memory.total,memory.free",
)
_MEBIBYTE = 2**20


@dataclass(frozen=True)
class Listing:
    gpus: tuple[Gpu, ...] = ()
    driver: str = ""
    has_mig: bool = False
    complaint: str = ""  # why no card is listed


def list_cards() -> Listing:
    program = shutil.which("nvidia-smi")
    if not program:
        return Listing(complaint="nvidia-smi is not on PATH")
    for query in _QUERIES:
        outcome = run_tool(program, f"--query-gpu={query}", "--format=csv,noheader,nounits")
        listing = parse_listing(outcome.stdout)
        if listing.gpus:  # whatever the status: one lost card makes it fail, and the others are still listed
            return listing
        if outcome.timed_out:
            break
    return Listing(complaint=f"nvidia-smi {outcome.complaint}")


def parse_listing(text: str) -> Listing:
    """Fields are told by their form, since any may read `[N/A]` and warnings come between the rows."""
    gpus, driver, has_mig = [], "", False
    for line in text.splitlines():
        fields = [field.strip() for field in line.split(",")]
        names = _matching(r"(?!GPU-|N/A|Enabled|Disabled)[A-Za-z].*", fields)
        drivers = _matching(r"\d{3,}(\.\d+)+", fields)
        capabilities = _matching(r"\d\d?\.\d", fields)
        uuids = _matching(r"GPU-\S+", fields)
        if not (names and (drivers or capabilities or uuids)):
            continue
        sizes = [int(size.removesuffix("MiB")) * _MEBIBYTE for size in _matching(r"\d+( ?MiB)?", fields)]
        total = max(sizes, default=0)
        major, minor = map(int, capabilities[0].split(".")) if capabilities else (0, 0)
        gpus.append(Gpu(names[0], (major, minor), total, sizes[-1] if sizes else 0, uuids[0] if uuids else ""))
        driver = drivers[0] if drivers else driver
        has_mig |= "Enabled" in fields
    return Listing(tuple(gpus), driver, has_mig)


def _matching(pattern: str, fields: list[str]) -> list[str]:
    return [field for field in fields if re.fullmatch(pattern, field, re.ASCII)]
