"""`python -m parafold.relax.worker`: one relaxation, from a JSON request on stdin to a JSON reply on stdout."""

import json
import signal
import sys
from pathlib import Path
from typing import Any

import openmm

from parafold.errors import ParafoldError
from parafold.protein.modelcif import modelcif_text
from parafold.protein.structure import pdb_text, title_of
from parafold.protein.structure_files import read_model, to_structure
from parafold.relax.minimise import relax

_NOTE = "Relaxed by parafold with the Amber99SB force field."


def _serve(request: dict[str, Any]) -> dict[str, Any]:
    """A request without a path only tries the platform."""
    platform = openmm.Platform.getPlatformByName(request["platform"])
    if request["path"] is None:
        system = openmm.System()
        system.addParticle(1)
        openmm.Context(system, openmm.VerletIntegrator(0.001), platform)
        return {}
    model = read_model(Path(request["path"]))
    model.name, title = request["name"], f"{title_of(model)} {_NOTE}".strip()
    model.info.clear()
    metrics = relax(model, request["max_iterations"], platform)
    texts = {"cif": modelcif_text(model, title)}
    if all(len(chain.name) == 1 for chain in model[0]) and not to_structure(model).pdb_obstacle:
        texts["pdb"] = pdb_text(model, title)
    return {"texts": texts, "metrics": metrics}


def main() -> None:
    request = json.load(sys.stdin)
    # The kernel ends the process: that works inside OpenMM's own code, and after the parent has been killed.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(request["max_seconds"])
    try:
        reply = _serve(request)
    except (ParafoldError, ValueError, openmm.OpenMMException) as error:
        reply = {"error": " ".join(str(error).split()).rstrip(".")}
    print("\n" + json.dumps(reply))  # the last line, whatever a library has printed


if __name__ == "__main__":
    main()
