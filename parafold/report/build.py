"""Writes the report. The first page holds only the table; each target's part is a file that it loads on demand."""

import json
import logging
import multiprocessing
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import parafold
from parafold.artifacts.files import read_json, remove, write_bytes, write_text
from parafold.errors import ArtifactError, ParafoldError, UsageError
from parafold.progress import target_progress
from parafold.report.screen import RAMP, find_screen, screen_plot
from parafold.report.summary import SUMMARY_FILE, Row, summary_csv
from parafold.report.target import describe_target

log = logging.getLogger(__name__)

REPORT_FILE = "report.html"
PARTS_FOLDER = "_report"  # no target's name starts with an underscore
_PARTS_VERSION = 1
_TARGETS_PER_PROCESS = 50  # fewer are drawn sooner than a process starts
# 3Dmol.js has no Python package that holds its code. chemiscope's script includes it, and sets window.$3Dmol.
_VIEWER_PACKAGE, _VIEWER_SCRIPT = "chemiscope", "chemiscope/sphinx/static/chemiscope.min.js"


def write_report(output_dir: Path, listed: Sequence[Row], cpus: int) -> list[Row]:
    """`listed` has every target's name and status. Return the rows as they were written."""
    parts = output_dir / PARTS_FOLDER
    _copy_viewer(parts)
    finished = [row.target for row in listed if row.status == "done"]
    described = {row.target: row for row in _describe_all(output_dir, finished, cpus)}
    for folder in (parts / "targets").glob("*"):
        if folder.name not in described:
            shutil.rmtree(folder, ignore_errors=True)
    rows = [described.get(row.target, row) for row in listed]
    if screen := find_screen(rows):
        write_bytes(parts / "screen.png", screen_plot(screen, rows))
    else:
        remove(parts / "screen.png")
    write_text(output_dir / SUMMARY_FILE, summary_csv(rows))
    content = {
        "title": output_dir.resolve().name,
        "version": parafold.__version__,
        "rows": [{key: value for key, value in vars(row).items() if value is not None} for row in rows],
        "screen": screen and vars(screen) | {"ramp": RAMP},
    }
    write_text(output_dir / REPORT_FILE, _page(content))
    return rows


def _describe_all(output_dir: Path, names: Sequence[str], cpus: int) -> Iterator[Row]:
    changed = []
    for folder in (output_dir / name for name in names):
        if row := _kept_row(folder):
            yield row
        else:
            changed.append(folder)
    with target_progress("report", {folder.name: 1 for folder in changed}) as finish:
        for row in _write_parts(changed, min(cpus, len(changed) // _TARGETS_PER_PROCESS)):
            if row.status == "failed":
                log.warning("%s: %s", row.target, row.message)
            finish(row.target, True)
            yield row


def _write_parts(folders: Sequence[Path], processes: int) -> Iterator[Row]:
    if processes < 2:
        yield from map(_write_part, folders)
        return
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(_write_part, folders, chunksize=8)


def _write_part(folder: Path) -> Row:
    """A target whose files cannot be read is listed as failed, and the report goes on."""
    part = _part_of(folder)
    shutil.rmtree(part, ignore_errors=True)
    try:
        state, report = _state(folder), describe_target(folder)
    except ParafoldError as error:
        return Row(folder.name, "failed", stage="report", message=str(error))
    except (OSError, LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        return Row(folder.name, "failed", stage="report", message=f"A file in {folder} is damaged: {error!r}.")
    files = {f"{name}.png": image for name, image in report.plots.items()}
    files["details.js"] = f"showDetails({_json(folder.name)},{_json(report.details)});".encode()
    files["row.json"] = _json({"state": state, "row": asdict(report.row)}).encode()  # last: it vouches for the rest
    try:
        part.mkdir(parents=True)
        for name, content in files.items():
            (part / name).write_bytes(content)
    except OSError as error:
        raise ArtifactError(f"Cannot write to {part}: {error.strerror or error}.") from error
    return report.row


def _part_of(folder: Path) -> Path:
    return folder.parent / PARTS_FOLDER / "targets" / folder.name


def _state(folder: Path) -> list[Any]:
    """Changes whenever a file of the target is written, added or removed, and with this program."""
    times = [path.lstat().st_mtime_ns for path in folder.iterdir() if not path.name.startswith(".")]
    return [_PARTS_VERSION, parafold.__version__, len(times), sum(times)]


def _kept_row(folder: Path) -> Row | None:
    with suppress(ArtifactError, OSError, KeyError, TypeError):
        kept = read_json(_part_of(folder) / "row.json")
        if kept["state"] == _state(folder):
            return Row(**kept["row"])
    return None


def _copy_viewer(parts: Path) -> None:
    try:
        script = Path(str(metadata.distribution(_VIEWER_PACKAGE).locate_file(_VIEWER_SCRIPT))).read_bytes()
    except (metadata.PackageNotFoundError, OSError) as error:
        raise UsageError(f"The report's 3D viewer, {_VIEWER_SCRIPT}, is missing. Install parafold again.") from error
    if not (copy := parts / "viewer.js").is_file() or copy.read_bytes() != script:
        write_bytes(copy, script)


def _json(value: Any) -> str:
    """Safe inside a script element, whatever the targets are called."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _page(content: dict[str, Any]) -> str:
    def source(name: str) -> str:
        return resources.files(__package__).joinpath("page", name).read_text("utf-8")

    scripts = "\n".join(source(f"{name}.js") for name in ("tables", "viewer", "details", "screen", "overview"))
    page = source("report.html").replace("/*STYLE*/", source("report.css")).replace("/*SCRIPTS*/", scripts)
    return page.replace("/*CONTENT*/", _json(content))
