"""Fetches DeepMind's parameters once and unpacks them into `params/`.

A manifest, written last, lists every file with its size. Only a folder that matches its manifest counts as whole.
"""

import json
import logging
import os
import re
import shutil
import tarfile
import zlib
from pathlib import Path, PurePosixPath

import filelock

from parafold.errors import DownloadError
from parafold.presets import CHECKPOINTS
from parafold.progress import progress
from parafold.transfer import download, require_free_space

log = logging.getLogger(__name__)

OFFICIAL_WEIGHTS_URL = "https://storage.googleapis.com/alphafold/alphafold_params_2022-12-06.tar"
LICENCE_NOTICE = (
    "The AlphaFold parameters are DeepMind's, under the licence Creative Commons Attribution 4.0 (CC BY 4.0): "
    "https://creativecommons.org/licenses/by/4.0/legalcode. Credit AlphaFold in work that uses them."
)

_MANIFEST = "parafold-manifest.json"
_MANIFEST_VERSION = 1
_WANTED_NAME = re.compile(r"params_[\w.-]+\.npz|LICENSE")
_BLOCK_BYTES = 1 << 22


def ensure_official_weights(url: str, cache_dir: Path) -> Path:
    """Return the folder that holds `params/`, downloading first unless it is whole. A whole one may be read-only."""
    source = downloaded_from(cache_dir)
    if source is None:
        try:
            cache_dir.mkdir(parents=True, exist_ok=True)
            with _lock(cache_dir):
                if downloaded_from(cache_dir) is None:
                    _install(url, cache_dir)
        except OSError as error:
            raise DownloadError(f"Cannot write the weights to {cache_dir}: {error.strerror or error}.") from error
    elif url not in (source, OFFICIAL_WEIGHTS_URL):
        log.warning("%s holds the weights from %s. Delete that folder to fetch %s instead.", cache_dir, source, url)
    return cache_dir


def downloaded_from(folder: Path) -> str | None:
    """The address that the weights in `folder` came from, or None unless all of them are there."""
    params = folder / "params"
    try:
        manifest = json.loads((params / _MANIFEST).read_bytes())
        sizes = manifest["sizes"] if manifest["version"] == _MANIFEST_VERSION else {}
        whole = sizes and all((params / name).stat().st_size == size for name, size in sizes.items())
        return manifest["url"] if whole else None
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None


def holds_other_weights(folder: Path) -> bool:
    """Whether a download into `folder` could overwrite checkpoints that something else put there."""
    return any((folder / "params").glob("params_*.npz")) and not (folder / "params" / _MANIFEST).exists()


def _lock(folder: Path) -> filelock.AcquireReturnProxy:
    lock = filelock.FileLock(folder / ".weights.lock")
    try:
        return lock.acquire(blocking=False)
    except filelock.Timeout:
        log.info("Waiting for another process that is downloading the weights to %s.", folder)
        return lock.acquire()


def _install(url: str, folder: Path) -> None:
    log.info("%s", LICENCE_NOTICE)
    log.info("Downloading %s to %s.", url, folder)
    # Named after the address, so that an archive left by a killed run is never taken for another address's.
    archive = folder / f"weights-{zlib.crc32(url.encode()):08x}.tar"
    download(url, archive)
    require_free_space(folder, archive.stat().st_size, "Unpacking the weights")
    staging = folder / ".unpacking"
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        sizes = _unpack(archive, staging)
        manifest = {"version": _MANIFEST_VERSION, "url": url, "sizes": sizes}
        (staging / _MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
        _publish(staging, folder / "params", [*sizes, _MANIFEST])
    except (tarfile.TarError, EOFError, zlib.error) as error:
        archive.unlink()
        reason = str(error).splitlines()[0].rstrip(":")
        raise DownloadError(f"{url} is not a whole tar archive of weights: {reason}. Nothing was kept.") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    archive.unlink()
    if missing := [name for name in CHECKPOINTS if f"params_{name}.npz" not in sizes]:
        log.warning("The archive lacks these checkpoints: %s.", ", ".join(missing))


def _unpack(archive: Path, staging: Path) -> dict[str, int]:
    """Copy the checkpoints and the licence out by their base names, so that no member can choose its own place."""
    sizes = {}
    with tarfile.open(archive) as tar:
        members = _wanted_members(tar)
        with progress("Unpacking", sum(member.size for member in members.values())) as advance:
            for name, member in members.items():
                source = tar.extractfile(member)
                assert source is not None  # members are regular files
                with (staging / name).open("wb") as stream:
                    while block := source.read(_BLOCK_BYTES):
                        advance(stream.write(block))
                    stream.flush()
                    os.fsync(stream.fileno())
                sizes[name] = member.size
    return sizes


def _wanted_members(tar: tarfile.TarFile) -> dict[str, tarfile.TarInfo]:
    members = {}
    for member in tar:
        path = PurePosixPath(member.name)
        if path.is_absolute() or ".." in path.parts or not (member.isfile() or member.isdir()):
            raise tarfile.TarError(f"{member.name!r} is a link or a device, or points outside the archive")
        if member.isfile() and _WANTED_NAME.fullmatch(path.name):
            members[path.name] = member
    # tarfile takes a cut between two members, or a damaged header, for the end. A real end is a block of zeros.
    tar.fileobj.seek(tar.offset)
    if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise tarfile.TarError("it ends early")
    if not any(name.endswith(".npz") for name in members):
        raise tarfile.TarError("it holds no params_*.npz")
    return members


def _publish(staging: Path, params: Path, names: list[str]) -> None:
    if not params.exists():
        staging.rename(params)
        return
    for name in names:  # one by one, which keeps whatever else the user has there
        shutil.move(staging / name, params / name)
