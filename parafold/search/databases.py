"""Finds the databases in an AlphaFold or ColabFold data folder, and checks that they can be read."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

from parafold.errors import SearchError, UsageError
from parafold.search.fingerprint import digest, fingerprint
from parafold.search.settings import Settings

log = logging.getLogger(__name__)

_TAIL_BYTES = 2**18
_INDEX_ENTRY = re.compile(rb"\t(\d+)\t(\d+)$", re.MULTILINE)  # offset and length
_HHSUITE_MARK = "_cs219.ffindex"
_MMSEQS_MARK = ".dbtype"
_WITHOUT = {"uniprot": "do without pairing (--pair_mode unpaired)", "bfd": "use --db_preset reduced_dbs"}


@dataclass(frozen=True)
class Layout:
    flag: str
    path: str  # under --data_dir, as AlphaFold 2.3 has it; for a database of several files, their common prefix
    other_releases: tuple[str, ...] = ()  # patterns
    mark: str = ""  # ends the name of a file by which a prefix is recognised


LAYOUTS = {
    "uniref90": Layout("uniref90_database_path", "uniref90/uniref90.fasta"),
    "mgnify": Layout("mgnify_database_path", "mgnify/mgy_clusters_2022_05.fa", ("mgnify/mgy_clusters*.fa",)),
    "small_bfd": Layout("small_bfd_database_path", "small_bfd/bfd-first_non_consensus_sequences.fasta"),
    "bfd": Layout(
        "bfd_database_path", "bfd/bfd_metaclust_clu_complete_id30_c90_final_seq.sorted_opt", ("bfd/*",), _HHSUITE_MARK
    ),
    "uniref30": Layout(
        "uniref30_database_path",
        "uniref30/UniRef30_2021_03",
        ("uniref30/*", "uniclust30/*", "uniclust30/*/*"),
        _HHSUITE_MARK,
    ),
    "uniprot": Layout("uniprot_database_path", "uniprot/uniprot.fasta"),
    "pdb70": Layout("pdb70_database_path", "pdb70/pdb70", mark=_HHSUITE_MARK),
    "pdb_seqres": Layout("pdb_seqres_database_path", "pdb_seqres/pdb_seqres.txt"),
    "mmcif_files": Layout("template_mmcif_dir", "pdb_mmcif/mmcif_files"),
    "obsolete": Layout("obsolete_pdbs_path", "pdb_mmcif/obsolete.dat"),
    "colabfold_uniref": Layout("colabfold_uniref_database_path", "uniref30_2302_db", ("uniref30_*_db",), _MMSEQS_MARK),
    "colabfold_envdb": Layout(
        "colabfold_envdb_database_path", "colabfold_envdb_202108_db", ("colabfold_envdb_*_db",), _MMSEQS_MARK
    ),
}


@dataclass(frozen=True)
class Database:
    name: str
    path: Path
    fingerprint: str


def locate(name: str, settings: Settings) -> Path | None:
    """The path that the database's flag gives, whatever is there, or else where --data_dir holds the database."""
    layout = LAYOUTS[name]
    if layout.flag in settings.database_paths:
        return settings.database_paths[layout.flag].absolute()
    if settings.data_dir is None:
        return None
    try:
        if not settings.data_dir.is_dir():
            raise SearchError(f"--data_dir {settings.data_dir} is not a folder.")
        patterns = [pattern + layout.mark for pattern in (layout.path, *layout.other_releases)]
        patterns += [f"{pattern}.gz" for pattern in patterns if pattern.endswith((".fasta", ".fa"))]
        for pattern in patterns:
            if found := [path for path in settings.data_dir.glob(pattern) if path.exists()]:
                return Path(str(max(found).absolute()).removesuffix(layout.mark))
    except OSError as error:
        raise SearchError(f"Cannot look for the {name} database in {error.filename}: {error.strerror}.") from error
    return None


def require(name: str, settings: Settings) -> Path:
    if path := locate(name, settings):
        return path
    layout = LAYOUTS[name]
    if settings.data_dir is None:
        raise UsageError(
            f"The {name} database is needed: give --data_dir or --{layout.flag}. Without databases, use "
            "--msa_mode server or single_sequence, or give an alignment."
        )
    without_it = f", or {_WITHOUT[name]}" if name in _WITHOUT else ""
    raise SearchError(
        f"The {name} database is missing: there is no {settings.data_dir / layout.path}{layout.mark}. Fetch it with "
        f"`parafold download databases`, or name it with --{layout.flag}{without_it}."
    )


def open_database(name: str, settings: Settings) -> Database:
    """Raises unless every file of the database is there and readable."""
    path = require(name, settings)
    try:
        files = _files(path, LAYOUTS[name].mark)
        if empty := [file for file in files if not file.stat().st_size]:
            raise SearchError(f"The {name} database is damaged: {empty[0]} is empty.")
        _check_ends(name, files)
        return Database(name, path, digest([fingerprint(file) for file in files]))
    except OSError as error:
        raise SearchError(f"Cannot read the {name} database: {error.filename or path}: {error.strerror}.") from error


def _check_ends(name: str, files: list[Path]) -> None:
    """Notice a copy or download that stopped early. BFD's index has gigabytes, so only its last entries are read."""
    for index in (file for file in files if file.suffix == ".ffindex"):
        data = index.with_suffix(".ffdata")
        ends = (int(offset) + int(length) for offset, length in _INDEX_ENTRY.findall(_tail(index)))
        if max(ends, default=0) > data.stat().st_size:
            raise SearchError(f"The {name} database is damaged: {data} is cut short.")
    if len(files) == 1:
        with files[0].open("rb") as fasta:
            is_plain = fasta.read(1) == b">"
        if is_plain and not _tail(files[0]).endswith(b"\n"):
            log.warning("The %s database may be cut short: %s stops in the middle of a line.", name, files[0])


def _tail(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        return file.read()


def is_mmseqs_database(path: Path) -> bool:
    return Path(f"{path}{_MMSEQS_MARK}").exists()


def _files(path: Path, mark: str) -> list[Path]:
    if mark == _HHSUITE_MARK:
        parts = ("cs219", "a3m", "hhm") if Path(f"{path}_hhm.ffindex").exists() else ("cs219", "a3m")
        return [Path(f"{path}_{part}.{kind}") for part in parts for kind in ("ffindex", "ffdata")]
    if mark == _MMSEQS_MARK:
        return [Path(f"{path}{part}.index") for part in ("", "_seq", "_aln")]
    return [Path(f"{path}.index"), path] if is_mmseqs_database(path) else [path]
