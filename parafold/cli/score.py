"""`parafold score`: the interface scores of a predicted complex, whichever AlphaFold 2 program predicted it."""

import json
import logging
import math
from dataclasses import asdict, replace
from pathlib import Path

from absl import flags as absl_flags
from tabulate import tabulate

from parafold.artifacts.aligned_error import read_aligned_error
from parafold.artifacts.predictions import read_scores
from parafold.errors import InputError, UsageError
from parafold.protein.structure_files import read_model, to_structure
from parafold.scoring.interfaces import DEFAULT_PAE_CUTOFF, Interface, score_interfaces

log = logging.getLogger(__name__)

USAGE = "parafold score STRUCTURE PAE_JSON [--pae_cutoff 10] [--json]"
_HEADINGS = {
    "iptm": "ipTM",
    "iptm_from_pae": "ipTM from PAE",
    "ipsae": "ipSAE",
    "pdockq": "pDockQ",
    "pdockq2": "pDockQ2",
    "lis": "LIS",
    "interface_pae": "interface PAE",
    "contacts": "contacts",
    "clashes": "clashes",
}


def define_flags(flags: absl_flags.FlagValues) -> None:
    absl_flags.DEFINE_float(
        "pae_cutoff", DEFAULT_PAE_CUTOFF, "ipSAE counts the pairs with a PAE below this, in Å.", flag_values=flags
    )
    absl_flags.DEFINE_bool("json", False, "Print a list with one object per pair of chains.", flag_values=flags)


def run(arguments: list[str], flags: absl_flags.FlagValues) -> None:
    if len(arguments) != 2:
        raise UsageError(f"Name one structure and its PAE file.\nusage: {USAGE}")
    if not 0 < flags.pae_cutoff < math.inf:
        raise UsageError(f"--pae_cutoff must be a positive number, not {flags.pae_cutoff:g}.")
    interfaces = _score_files(Path(arguments[0]), Path(arguments[1]), flags.pae_cutoff)
    if flags.json:
        print(json.dumps([asdict(interface) for interface in interfaces], indent=2))
        return
    rows = [["-".join(pair.chains), *(getattr(pair, key) for key in _HEADINGS)] for pair in interfaces]
    print(tabulate(rows, ["chains", *_HEADINGS.values()], "plain", floatfmt=".3f", missingval="-"))
    print(f"\nipSAE is at a PAE cutoff of {flags.pae_cutoff:g} Å. pDockQ2 is IPSAE's variant.")


def _score_files(structure_path: Path, pae_path: Path, pae_cutoff: float) -> list[Interface]:
    model, errors = read_model(structure_path), read_aligned_error(pae_path)
    structure = to_structure(model, len(errors.matrix))
    if len(structure.aatype) != len(errors.matrix):
        raise InputError(
            f"{structure_path} has {len(structure.aatype)} residues and {pae_path} has {len(errors.matrix)}. "
            "They are not of the same prediction."
        )
    names = [chain.name for chain in model[0]]
    if len(names) < 2:
        raise InputError(f"{structure_path} has one chain, so it has no interface to score.")
    if errors.plddt is not None:
        structure = replace(structure, plddt=errors.plddt)
    source = structure_path if errors.plddt is None else pae_path
    if structure.plddt.max() <= 0:
        raise InputError(f"{source} has no pLDDT, which pDockQ needs: every value is 0. Use the predictor's own file.")
    if structure.plddt.max() <= 1:
        log.warning("%s has pLDDT from 0 to 1, which is multiplied by 100.", source)
        structure = replace(structure, plddt=structure.plddt * 100)
    known = {tuple(names): errors.iptm} | _own_iptms(pae_path)  # the whole complex's is a pair's only in a dimer
    interfaces = score_interfaces(structure, errors.matrix, pae_cutoff, names)
    return [replace(interface, iptm=known.get(interface.chains)) for interface in interfaces]


def _own_iptms(pae_path: Path) -> dict[tuple[str, ...], float | None]:
    """From the scores file that parafold writes beside its PAE file."""
    scores = read_scores(pae_path.parent, pae_path.stem.removeprefix("pae_"))
    return {tuple(pair["chains"]): pair["iptm"] for pair in (scores and scores.interfaces) or []}
