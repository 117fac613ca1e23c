"""Fetches the PDB's protein entries one by one, so that the folder of structures matches the list of sequences."""

import gzip
import http.client
import logging
import re
import time
import urllib.error
import urllib.request
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from parafold.artifacts.files import write_bytes
from parafold.errors import DownloadError
from parafold.progress import progress

log = logging.getLogger(__name__)

MMCIF_BYTES = 1_500_000  # allowed for an average entry

_CONNECTIONS = 8
_RETRY_PAUSES = (0.5, 2.0, 8.0)  # seconds
_PROTEIN_HEADER = re.compile(rb">(\w+)_\S+ mol:protein")


def lacking_entries(seqres: Path, folder: Path) -> list[str]:
    with seqres.open("rb") as lines:
        listed = {match[1].decode().lower() for line in lines if (match := _PROTEIN_HEADER.match(line))}
    return sorted(listed - {path.name.partition(".")[0] for path in folder.glob("*.cif*")})


def download_entries(entries: list[str], base_url: str, folder: Path) -> None:
    def fetch(entry: str) -> bool:
        content = _fetch(f"{base_url}/{entry}.cif.gz")
        if content is not None:
            write_bytes(folder / f"{entry}.cif", content)
        return content is not None

    absent = []
    pool = ThreadPoolExecutor(_CONNECTIONS)
    try:
        with progress("mmcif_files", len(entries), "files") as advance:
            for entry, found in zip(entries, pool.map(fetch, entries), strict=True):
                advance(1)
                if not found:
                    absent.append(entry)
    finally:
        pool.shutdown(cancel_futures=True)
    if absent and not any(folder.glob("*.cif*")):
        raise DownloadError(f"{base_url} has none of the PDB's entries, such as {absent[0]}.cif.gz.")
    if absent:
        log.warning("The server lacks %d listed entries; hits on them will be skipped: %s", len(absent), absent[:20])


def _fetch(url: str) -> bytes | None:
    """Nothing if the entry has been withdrawn since the list was made."""
    pauses = iter(_RETRY_PAUSES)
    while True:
        try:
            with urllib.request.build_opener().open(url, timeout=60) as response:
                return gzip.decompress(response.read())
        except (OSError, EOFError, ValueError, zlib.error, http.client.HTTPException) as error:
            cause = error.reason if type(error) is urllib.error.URLError else error
            if isinstance(cause, FileNotFoundError) or getattr(cause, "code", None) == http.HTTPStatus.NOT_FOUND:
                return None
            if (pause := next(pauses, None)) is None:
                raise DownloadError(f"Cannot download {url}: {cause}. Run the same command again to go on.") from error
            time.sleep(pause)
