"""The doctor's checks of the CPU stage: search programs, databases, and the mirror that templates are read from."""

import os
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from parafold.errors import ParafoldError
from parafold.hardware.programs import run_tool
from parafold.hardware.report import Check
from parafold.search.databases import LAYOUTS, locate, open_database
from parafold.search.programs import PACKAGES, find_program
from parafold.search.settings import Settings

if TYPE_CHECKING:
    from parafold.features.pdb_templates import PdbMirror

_MIRROR_PARTS = ("mmcif_files", "obsolete")
_CANNOT_RUN = ("was killed", "could not be started", "ended with status 126", "ended with status 127")
_NAMES_SHOWN = 5


def check_search(settings: Settings) -> list[Check]:
    if not (settings.data_dir or settings.database_paths):
        return [
            Check("databases", True, "not checked: no --data_dir was given"),
            _check_programs(settings, start=False),
        ]
    return [*_check_databases(settings), _check_programs(settings, start=True)]


def _check_programs(settings: Settings, start: bool) -> Check:
    """With `start`, each program is also run, which shows a missing library or a build for another processor."""
    try:
        parts = [f"pyhmmer {metadata.version('pyhmmer')}"]
    except metadata.PackageNotFoundError:
        return Check("search_programs", True, "pyhmmer is not installed, so nothing is searched", "pip install pyhmmer")
    for name, package in PACKAGES.items():
        try:
            path = find_program(name, settings)
        except ParafoldError as error:
            return Check("search_programs", False, _clause(error), "Correct the flag, or leave it out.")
        # Their status after -h differs between releases, so only a failure to start counts.
        if start and path and (outcome := run_tool(path, "-h")).failure.startswith(_CANNOT_RUN):
            remedy = f"Install a build of {package} that runs on this machine."
            return Check("search_programs", False, f"{path} {outcome.complaint}", remedy)
        parts.append(f"{name} at {path}" if path else f"no {name} (optional)")
    return Check("search_programs", True, ", ".join(parts))


def _check_databases(settings: Settings) -> list[Check]:
    from parafold.search.sources import Sources  # imports every search engine

    sources = Sources(settings)
    try:
        found = [name for name in LAYOUTS if locate(name, settings)]
        sources.unpaired({})
        searches_templates = any([sources.template_search("monomer"), sources.template_search("multimer")])
    except ParafoldError as error:
        remedy = (
            "Correct the path or the permissions. `parafold download databases --data_dir DIR` fetches what is missing."
        )
        return [Check("databases", False, _clause(error), remedy)]
    check = Check("databases", True, f"readable: {', '.join(found) or 'none is needed'}")
    try:
        sources.pairing({})
        for name in found:
            if name not in _MIRROR_PARTS:
                open_database(name, settings)
    except ParafoldError as error:
        check = Check("databases", True, _clause(error), "Single chains can be searched without it.")
    return [check, _check_mirror(sources.mirror, settings)] if searches_templates else [check]


def _check_mirror(mirror: "PdbMirror", settings: Settings) -> Check:
    """A template list that is newer than the mirror gives hits without coordinates."""
    try:
        files = {path.name.partition(".")[0]: path for path in mirror.mmcif_dir.iterdir()}
        listed = {mirror.current_entry(entry) or "" for entry in _listed_entries(settings)} - {""}
    except OSError as error:
        return Check("templates", False, f"cannot read {error.filename}: {error.strerror}", "Ask for read access.")
    if unreadable := sorted(entry for entry in listed & files.keys() if not os.access(files[entry], os.R_OK)):
        detail = f"{len(unreadable)} files in {mirror.mmcif_dir} cannot be read: {_some(unreadable)}"
        return Check("templates", False, detail, f"As their owner, run: chmod -R a+rX {mirror.mmcif_dir}")
    if missing := sorted(listed - files.keys()):
        detail = f"{len(missing):,} of {len(listed):,} listed entries are not in {mirror.mmcif_dir}: {_some(missing)}"
        remedy = "Hits on them are skipped. Fetch the mmCIF files and the lists of templates on the same day."
        return Check("templates", True, detail, remedy)
    return Check("templates", True, f"all {len(listed):,} listed entries are in {mirror.mmcif_dir}")


def _listed_entries(settings: Settings) -> Iterator[str]:
    """The PDB entries that a template search can hit."""
    if seqres := locate("pdb_seqres", settings):
        headers = (line for line in _lines(seqres) if line.startswith(">") and " mol:na " not in line)
        yield from (_entry_of(header[1:]) for header in headers)
    if (pdb70 := locate("pdb70", settings)) and (index := Path(f"{pdb70}_a3m.ffindex")).exists():
        yield from (_entry_of(line) for line in _lines(index) if "_" in line)


def _lines(path: Path) -> Iterator[str]:
    with path.open(errors="replace") as stream:
        yield from stream


def _entry_of(line: str) -> str:
    """From a line that begins with an entry and a chain, such as `1ABC_A`."""
    return "".join(line.split(maxsplit=1)[:1]).rpartition("_")[0].lower()


def _some(names: list[str]) -> str:
    return ", ".join(names[:_NAMES_SHOWN]) + (", …" if names[_NAMES_SHOWN:] else "")


def _clause(error: ParafoldError) -> str:
    return str(error).rstrip(".")
