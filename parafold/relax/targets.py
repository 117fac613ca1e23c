"""Relaxes the predictions in a target's folder, or single files, and keeps what came of it."""

import hashlib
import logging
from pathlib import Path
from typing import Any

from parafold.artifacts.ranking import rank_relaxed, read_order
from parafold.artifacts.relaxed import read_relax_metrics, relaxed_files, write_relaxed
from parafold.errors import ArtifactError
from parafold.relax.process import Settings, relax_structure

log = logging.getLogger(__name__)


def relax_target(folder: Path, models: str, settings: Settings) -> bool:
    """Relax the `best` or `all` predictions, and return whether there was anything to do.

    One that fails stays ranked as it is. The folder may also be AlphaFold's own.
    """
    order, worked = read_order(folder), False
    for name in order[:1] if models == "best" else order:
        paths = [folder / f"unrelaxed_{name}.{suffix}" for suffix in ("cif", "pdb")]
        if not (path := next(filter(Path.is_file, paths), None)):
            raise ArtifactError(f"{folder} ranks {name}, but has no {paths[0].name} or {paths[1].name}.")
        worked |= not _is_settled(path, folder, name, settings)
        if error := relax_file(path, folder, name, settings):
            log.warning("%s: %s stays ranked unrelaxed: %s.", folder.name, name, error)
    rank_relaxed(folder)
    return worked


def relax_file(path: Path, folder: Path, name: str, settings: Settings) -> str | None:
    """Write `relaxed_NAME` into the folder unless it is up to date. Return why that failed, if it did."""
    if not _is_settled(path, folder, name, settings):
        log.info("%s: relaxing %s on the %s.", folder.name, name, "GPU" if settings.use_gpu else "CPU")
        digest = _digest(path)
        outcome = relax_structure(path, name, settings)
        write_relaxed(folder, name, outcome.texts, outcome.metrics | {"source_sha256": digest})
        if outcome.texts:
            _log_result(folder, name, outcome.metrics)
    else:
        log.info("%s: the earlier relaxation of %s stands.", folder.name, name)
    return read_relax_metrics(folder).get(name, {}).get("error")


def _is_settled(path: Path, folder: Path, name: str, settings: Settings) -> bool:
    """Whether relaxing again would change nothing. A failure is repeated only after a crash or with other settings."""
    entry = read_relax_metrics(folder).get(name, {})
    has_pdb, has_cif = map(Path.is_file, relaxed_files(folder, name))
    if "settings" not in entry:
        return has_pdb or has_cif  # another program's work is left alone
    if entry["source_sha256"] != _digest(path):
        return False
    if "error" in entry:
        return entry["settings"] == settings.recorded and not entry.get("crashed")
    return has_cif and entry["settings"]["max_iterations"] == settings.max_iterations


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _log_result(folder: Path, name: str, metrics: dict[str, Any]) -> None:
    log.info(
        "%s: relaxed %s in %.0f s. The backbone moved by %.2f Å, and %d residues still have violations.",
        folder.name,
        name,
        *(metrics[key] for key in ("seconds", "backbone_rmsd", "remaining_violations_count")),
    )
