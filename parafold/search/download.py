"""Fetches AlphaFold's databases into its folder layout. A stopped download goes on where it was."""

import gzip
import http.client
import logging
import shutil
import tarfile
import urllib.request
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from parafold.errors import DownloadError, SearchError
from parafold.progress import progress
from parafold.search.cache import try_lock
from parafold.search.databases import LAYOUTS, locate, open_database
from parafold.search.download_mmcif import MMCIF_BYTES, download_entries, lacking_entries
from parafold.search.settings import Settings
from parafold.transfer import download, require_free_space

log = logging.getLogger(__name__)

_ALPHAFOLD = "https://storage.googleapis.com/alphafold-databases"
_UNIPROT = "https://ftp.ebi.ac.uk/pub/databases/uniprot"
_PDB = "https://files.wwpdb.org/pub/pdb"
_HHSUITE = "https://wwwuser.gwdg.de/~compbiol/data/hhsuite/databases/hhsuite_dbs"
_BLOCK_BYTES = 2**20


@dataclass(frozen=True)
class _Remote:
    urls: tuple[str, ...]  # several are joined end to end
    growth: float  # size on disk over size of the download


_REMOTES = {
    "pdb_seqres": _Remote((f"{_PDB}/derived_data/pdb_seqres.txt",), 1),
    "obsolete": _Remote((f"{_PDB}/data/status/obsolete.dat",), 1),
    "uniref90": _Remote((f"{_UNIPROT}/uniref/uniref90/uniref90.fasta.gz",), 2.2),
    "mgnify": _Remote((f"{_ALPHAFOLD}/v2.3/mgy_clusters_2022_05.fa.gz",), 1.9),
    "small_bfd": _Remote((f"{_ALPHAFOLD}/reduced_dbs/bfd-first_non_consensus_sequences.fasta.gz",), 1.9),
    "bfd": _Remote((f"{_ALPHAFOLD}/casp14_versions/{PurePosixPath(LAYOUTS['bfd'].path).name}.tar.gz",), 6.7),
    "uniref30": _Remote((f"{_ALPHAFOLD}/v2.3/UniRef30_2021_03.tar.gz",), 4),
    "uniprot": _Remote(
        tuple(f"{_UNIPROT}/current_release/knowledgebase/complete/uniprot_{p}.fasta.gz" for p in ("trembl", "sprot")),
        2.2,
    ),
    "pdb70": _Remote((f"{_HHSUITE}/old-releases/pdb70_from_mmcif_200401.tar.gz",), 3),
}
_MMCIF_URL = f"{_PDB}/data/structures/all/mmCIF"

DATABASES = (*_REMOTES, "mmcif_files")
PRESETS = {
    "reduced_dbs": tuple(name for name in DATABASES if name not in ("bfd", "uniref30")),
    "full_dbs": tuple(name for name in DATABASES if name != "small_bfd"),
}


def download_databases(names: Sequence[str], data_dir: Path, mirror_url: str | None = None) -> None:
    """Fetch what `data_dir` lacks of these. A mirror serves every file under its own name, in one folder."""
    work = data_dir / ".downloads"
    try:
        work.mkdir(parents=True, exist_ok=True)
        with (work / "lock").open("ab") as lock_file:
            if not try_lock(lock_file, 0):
                raise DownloadError(f"Another job is downloading databases to {data_dir}.")
            _download_all(names, data_dir, work, mirror_url and mirror_url.rstrip("/"))
    except OSError as error:
        raise DownloadError(f"Cannot write to {data_dir}: {error.strerror or error}.") from error


def _download_all(names: Sequence[str], data_dir: Path, work: Path, mirror_url: str | None) -> None:
    settings = Settings(data_dir=data_dir)
    urls = {
        name: [f"{mirror_url}/{_file_name(url)}" if mirror_url else url for url in remote.urls]
        for name, remote in _REMOTES.items()
        if name in names or (name == "pdb_seqres" and "mmcif_files" in names)
    }
    urls = {name: addresses for name, addresses in urls.items() if not _is_there(name, settings)}
    entries: list[str] = []
    if "mmcif_files" in names:  # the sequence list says which entries there are, and so how much room they take
        if "pdb_seqres" in urls:
            _install("pdb_seqres", urls.pop("pdb_seqres"), data_dir, work)
        entries = lacking_entries(data_dir / LAYOUTS["pdb_seqres"].path, data_dir / LAYOUTS["mmcif_files"].path)

    sizes = {name: sum(map(_remote_size, addresses)) for name, addresses in urls.items()}
    unpacked = sum(size * _REMOTES[name].growth for name, size in sizes.items()) + len(entries) * MMCIF_BYTES
    already_fetched = sum(path.stat().st_size for path in work.rglob("*") if path.is_file())
    # Each archive is removed once it is unpacked, so only the largest counts.
    needed = unpacked + max(sizes.values(), default=0) - already_fetched
    require_free_space(data_dir, int(needed), "Downloading these databases")

    for name, addresses in urls.items():
        _install(name, addresses, data_dir, work)
    if entries:
        download_entries(entries, mirror_url or _MMCIF_URL, data_dir / LAYOUTS["mmcif_files"].path)


def _file_name(url: str) -> str:
    return url.rpartition("/")[2]


def _is_there(name: str, settings: Settings) -> bool:
    path = locate(name, settings)
    if path is None or path.suffix == ".gz":  # which may be another program's unfinished download
        return False
    try:
        log.info("%s is already in %s.", name, open_database(name, settings).path.parent)
    except SearchError as fault:
        log.warning("%s It is fetched again.", fault)
        return False
    return True


def _remote_size(url: str) -> int:
    """0 if the server will not say; the download itself then reports what is wrong."""
    try:
        with urllib.request.build_opener().open(urllib.request.Request(url, method="HEAD"), timeout=60) as response:
            return int(response.headers.get("Content-Length", 0))
    except (OSError, ValueError, http.client.HTTPException):
        return 0


def _install(name: str, urls: list[str], data_dir: Path, work: Path) -> None:
    layout = LAYOUTS[name]
    archives = [work / _file_name(url) for url in urls]
    for url, archive in zip(urls, archives, strict=True):
        download(url, archive)
    unpacked, destination = work / name, data_dir / layout.path
    shutil.rmtree(unpacked, ignore_errors=True)
    unpacked.mkdir()
    with progress(f"Unpacking {name}", sum(archive.stat().st_size for archive in archives)) as advance:
        for archive in archives:
            try:
                _unpack(archive, unpacked / destination.name, advance)
            except (gzip.BadGzipFile, EOFError, zlib.error, tarfile.TarError) as error:
                archive.unlink()
                shutil.rmtree(unpacked)
                raise DownloadError(f"{archive.name} was damaged ({error}). Run the same command again.") from error
    mark = destination.name + layout.mark
    if not (unpacked / mark).exists():
        raise DownloadError(f"{archives[0]} does not hold {mark}.")
    destination.parent.mkdir(exist_ok=True)
    # The file by which the database is recognised comes last, so a part is never taken for the whole.
    for path in sorted(unpacked.iterdir(), key=lambda path: path.name == mark):
        shutil.move(path, destination.with_name(path.name))
    unpacked.rmdir()
    for archive in archives:
        archive.unlink()


def _unpack(archive: Path, destination: Path, advance: Callable[[int], object]) -> None:
    """A tar's files go beside `destination`, whatever folders it names; anything else is appended to it."""
    with archive.open("rb") as file:
        stream: Any = gzip.GzipFile(fileobj=file) if archive.suffix == ".gz" else file
        reported = 0

        def append(source: IO[bytes], path: Path) -> None:
            nonlocal reported
            with path.open("ab") as output:
                while block := source.read(_BLOCK_BYTES):
                    output.write(block)
                    advance(file.tell() - reported)
                    reported = file.tell()

        if not archive.name.endswith(".tar.gz"):
            return append(stream, destination)
        with tarfile.open(fileobj=stream, mode="r|", bufsize=_BLOCK_BYTES) as tar:
            for member in tar:
                if member.isfile() and (source := tar.extractfile(member)):
                    append(source, destination.parent / PurePosixPath(member.name).name)
        stream.read()  # gzip compares its checksum at the very end
