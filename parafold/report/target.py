"""What the report shows of one finished target, read from its folder."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gemmi
import numpy as np
from jaxtyping import Float

from parafold.artifacts.coverage import read_coverage
from parafold.artifacts.files import read_json
from parafold.artifacts.predictions import RECORD_FILE, Scores, read_pae, read_plddt, read_scores
from parafold.artifacts.ranking import read_order, read_timings
from parafold.artifacts.relaxed import read_relax_metrics
from parafold.errors import ArtifactError
from parafold.protein.structure import STRUCTURE_SUFFIXES, chain_name
from parafold.report import plots
from parafold.report.summary import Row

_INTERFACE_COLUMNS = ("ipsae", "pdockq", "pdockq2", "lis", "interface_pae", "contacts", "clashes")


@dataclass(frozen=True)
class TargetReport:
    row: Row
    details: dict[str, Any]  # for the page
    plots: dict[str, bytes]  # PNG, by name


def describe_target(folder: Path) -> TargetReport:
    record, ranked = read_json(folder / RECORD_FILE), _ranked_scores(folder)
    relaxations, timings, coverage = read_relax_metrics(folder), read_timings(folder), read_coverage(folder)
    best, chains = ranked[0], record["chains"]
    lengths = [len(chain) for chain in chains]

    images = {"plddt": plots.plddt_plot([read_plddt(folder, scores.name) for scores in ranked], lengths)}
    if f"pae_{best.name}.json" in best.files:
        images["pae"] = plots.aligned_error_plot(read_pae(folder, best.name, sum(lengths)), lengths)
    if coverage:
        images["coverage"] = plots.coverage_plot(coverage, lengths)

    row = Row(
        target=folder.name,
        status="done",
        residues=sum(lengths),
        chains=len(chains),
        best_model=best.name,
        ranking_confidence=_rounded(best.ranking_confidence),
        plddt=round(best.mean_plddt, 2),
        ptm=_rounded(best.ptm),
        iptm=_rounded(best.iptm),
        msa_rows=coverage.rows if coverage else None,
        relaxed=_relaxed(relaxations.get(best.name)),
        seconds=round(sum(timings.values()), 1),
        weights_notice=next(filter(None, (scores.record["weights"].get("notice") for scores in ranked)), None),
        **_main_interface(best, chains),
    )
    if row.relaxed == "failed":
        row = replace(row, stage="relax", message=f"Not relaxed: {relaxations[best.name]['error']}.")
    details = {
        "backbone": _backbone(folder / "ranked_0.cif"),
        "plots": list(images),
        "files": [file for suffix in STRUCTURE_SUFFIXES if (folder / (file := f"ranked_0.{suffix}")).is_file()],
        "predictions": [_prediction(scores, relaxations.get(scores.name)) for scores in ranked],
        "interfaces": best.interfaces or [],
        "chains": _chains(chains, record["features"]["provenance"]),
        "run": _run(best.record, timings),
    }
    return TargetReport(row, details, images)


def _ranked_scores(folder: Path) -> list[Scores]:
    ranked = []
    for name in read_order(folder):
        if not (scores := read_scores(folder, name)):
            raise ArtifactError(f"Files of {name} are missing or damaged in {folder}. Run the prediction again.")
        ranked.append(scores)
    return ranked


def _backbone(path: Path) -> list[dict[str, Any]]:
    """All that a cartoon needs, in a tenth of the file's size: name, number, pLDDT, then N, CA, C and O in 0.01 Å."""
    chains = [(chain.name, list(chain)) for model in gemmi.read_structure(str(path)) for chain in model]
    atoms = [r.sole_atom(name) for _, residues in chains for r in residues for name in ("N", "CA", "C", "O")]
    if not atoms:  # nothing but X
        return []
    positions = _facing_viewer(np.array([atom.pos.tolist() for atom in atoms]))
    rows = iter(np.rint(100 * positions).astype(int).reshape(-1, 12).tolist())
    return [
        {"name": name, "residues": [[r.name, r.seqid.num, round(r[0].b_iso, 1), *next(rows)] for r in residues]}
        for name, residues in chains
    ]


def _facing_viewer(positions: Float[np.ndarray, "atoms 3"]) -> Float[np.ndarray, "atoms 3"]:
    """Centred and turned, never mirrored, so that the longest axis is x and the shortest is z."""
    centred = positions - positions.mean(0)
    _, second, longest = np.linalg.eigh(centred.T @ centred).eigenvectors.T
    return centred @ np.stack([longest, second, np.cross(longest, second)], 1)


def _rounded(value: Any) -> Any:
    return round(value, 4) if isinstance(value, float) else value


def _relaxed(entry: dict[str, Any] | None) -> str:
    return "no" if entry is None else "failed" if "error" in entry else "yes"


def _main_interface(scores: Scores, chains: Sequence[str]) -> dict[str, Any]:
    """The pair with the best ipSAE. Copies of one protein count only in a homomer: a dimeric bait is no hit."""
    if not scores.interfaces:
        return {}
    sequence = {chain_name(index): chain for index, chain in enumerate(chains)}
    pair = max(scores.interfaces, key=lambda pair: (len({sequence[name] for name in pair["chains"]}), pair["ipsae"]))
    return {"interface": "-".join(pair["chains"])} | {column: _rounded(pair[column]) for column in _INTERFACE_COLUMNS}


def _prediction(scores: Scores, relaxation: dict[str, Any] | None) -> dict[str, Any]:
    relaxed = _relaxed(relaxation)
    if relaxation:
        left = relaxation.get("remaining_violations_count")
        relaxed += f": {relaxation['error']}" if relaxed == "failed" else f", {left} residues with violations"
    return {
        "name": scores.name,
        "ranking_confidence": scores.ranking_confidence,
        "plddt": scores.mean_plddt,
        "ptm": scores.ptm,
        "iptm": scores.iptm,
        "recycles": scores.record["recycles"],
        "seconds": sum(scores.timings.values()),
        "relaxed": relaxed,
    }


def _chains(chains: Sequence[str], provenance: dict[str, Any]) -> list[dict[str, Any]]:
    """Each distinct sequence. Features from AlphaFold's pickles do not say what was found for it."""
    found = provenance.get("chains", [])
    return [
        {
            "names": " ".join(chain_name(index) for index, chain in enumerate(chains) if chain == sequence),
            "residues": len(sequence),
            **(found[number] if number < len(found) else {}),
        }
        for number, sequence in enumerate(dict.fromkeys(chains))
    ]


def _run(record: dict[str, Any], timings: dict[str, float]) -> dict[str, str]:
    spent = {
        step: [s for key, s in timings.items() if key.startswith(step)] for step in ("features", "predict", "relax")
    }
    backends = Counter(record["kernels"]["backends"].values())
    kernels = ", ".join(f"{backend} for {count}" for backend, count in backends.most_common())
    rejections = {f"{entry['backend']}: {entry['reason']}" for entry in record["kernels"]["rejected"]}
    facts = {
        "Time": ", ".join(f"{step} {sum(seconds):.1f} s" for step, seconds in spent.items() if seconds),
        "Device": f"{record['device']['name']}, {record['precision']}",
        "Kernels": f"{kernels} of {backends.total()} operations",
        "Kernels not used": "; ".join(sorted(rejections)),
        "Weights": f"{record['weights']['source']} (SHA-256 {record['weights']['sha256'][:12]})",
        "Settings": f"seed {record['seed']}, MSA rows {record['max_msa']}",
        "Versions": ", ".join(f"{name} {version}" for name, version in sorted(record["versions"].items())),
    }
    return {name: text for name, text in facts.items() if text}
