"""Downloads that survive a broken connection or a killed job, and never leave a part under the file's own name."""

import http.client
import json
import logging
import os
import re
import shutil
import ssl
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import parafold
from parafold.errors import DownloadError
from parafold.progress import format_bytes, progress

log = logging.getLogger(__name__)

_RETRY_PAUSES = (0.5, 2.0, 8.0)  # seconds; the sequence starts again whenever an attempt gets further
_TIMEOUT_SECONDS = 60.0
_BLOCK_BYTES = 1 << 20
_PASSING_STATUSES = {408, 425, 429, 500, 502, 503, 504}
_NOTE_VERSION = 1


class _Interrupted(Exception):
    """The attempt failed in a way that another may not."""


def download(url: str, destination: Path) -> None:
    """Fetch an http, https or file URL. A `destination` that exists is whole, and is left alone.

    Two processes must not fetch to one destination at once: the caller holds the lock.
    """
    if destination.exists():
        return
    _check_url(url)
    partial = _Partial(url, destination)
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        _fetch_with_retries(partial)
        partial.finish()
    except OSError as error:
        raise DownloadError(f"Cannot write {destination}: {error.strerror or error}.") from error


def require_free_space(folder: Path, needed_bytes: int, purpose: str) -> None:
    free_bytes = shutil.disk_usage(folder).free
    if free_bytes < needed_bytes:
        raise DownloadError(
            f"{purpose} needs {format_bytes(needed_bytes)}, and {folder} has {format_bytes(free_bytes)} free. "
            "Make room or choose another folder, then run the same command again."
        )


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme == "file" or (parts.scheme in ("http", "https") and parts.hostname and parts.port != 0)
    except ValueError:
        valid = False
    if not valid or not url.isascii() or re.search(r"\s", url):
        raise DownloadError(f"{url!r} is not a valid http://, https:// or file:// address.")


class _Partial:
    """The bytes received so far, with a note of which version of which remote file they begin."""

    def __init__(self, url: str, destination: Path) -> None:
        self.url = url
        self.destination = destination
        self.path = destination.with_name(f"{destination.name}.partial")
        self._note_path = destination.with_name(f"{destination.name}.partial.json")

    @property
    def size(self) -> int:
        """Bytes to resume from. A part of unknown origin counts for nothing."""
        return self.path.stat().st_size if self.note() and self.path.exists() else 0

    def note(self) -> dict[str, Any]:
        try:
            note = json.loads(self._note_path.read_bytes())
            return note if (note["version"], note["url"]) == (_NOTE_VERSION, self.url) else {}
        except (OSError, ValueError, KeyError, TypeError):
            return {}

    def begin(self, validator: str | None, total: int | None) -> None:
        self.path.write_bytes(b"")
        note = {"version": _NOTE_VERSION, "url": self.url, "validator": validator, "total": total}
        self._note_path.write_text(json.dumps(note))

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)

    def finish(self) -> None:
        self.path.replace(self.destination)
        self._note_path.unlink()


def _fetch_with_retries(partial: _Partial) -> None:
    pauses = iter(_RETRY_PAUSES)
    furthest = partial.size
    while True:
        try:
            return _fetch(partial)
        except _Interrupted as cause:
            if partial.size > furthest:
                pauses, furthest = iter(_RETRY_PAUSES), partial.size
            pause = next(pauses, None)
            if pause is None:
                advice = (
                    f"The first {format_bytes(partial.size)} are kept: run the same command again to go on."
                    if partial.size
                    else "Check the address, the network and any proxy (https_proxy). "
                    "Compute nodes often have no network: download on a login node."
                )
                raise DownloadError(f"Cannot download {partial.url}: {cause}. {advice}") from cause
            log.warning("%s: %s. Trying again in %g s.", partial.url, cause, pause)
            time.sleep(pause)


def _fetch(partial: _Partial) -> None:
    if partial.size and partial.size == partial.note().get("total"):
        return
    with _request(partial) as response:
        total = _align(partial, response)
        name = partial.destination.name
        if total is not None:
            require_free_space(partial.path.parent, total - partial.size, name)
        if partial.size:
            log.info("Resuming %s after %s.", name, format_bytes(partial.size))
        with progress(name, total, done=partial.size) as advance, partial.path.open("ab") as stream:
            while block := _read_block(response):
                stream.write(block)
                advance(len(block))
            stream.flush()
            os.fsync(stream.fileno())
            if total is not None and stream.tell() != total:
                raise _Interrupted(f"the connection closed after {stream.tell():,} of {total:,} bytes")


def _request(partial: _Partial) -> Any:
    headers = {"User-Agent": f"parafold/{parafold.__version__}"}
    if partial.size:
        headers["Range"] = f"bytes={partial.size}-"
        if validator := partial.note().get("validator"):
            headers["If-Range"] = validator
    try:
        return urllib.request.build_opener().open(
            urllib.request.Request(partial.url, headers=headers), timeout=_TIMEOUT_SECONDS
        )
    except urllib.error.HTTPError as error:
        error.close()
        answer = f"the server answered {error.code} {error.reason}"
        if error.code == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            partial.discard()
        elif error.code not in _PASSING_STATUSES:
            raise DownloadError(f"Cannot download {partial.url}: {answer}.") from error
        raise _Interrupted(answer) from error
    except (OSError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise DownloadError(
                f"Cannot download {partial.url}: its certificate is not trusted ({cause.verify_message}). "
                "Set SSL_CERT_FILE to your site's certificate bundle."
            ) from error
        if urlsplit(partial.url).scheme == "file":
            raise DownloadError(f"Cannot read {partial.url}: {_describe(cause)}.") from error
        raise _Interrupted(_describe(cause)) from error


def _align(partial: _Partial, response: Any) -> int | None:
    """Make the part end where the response begins, and return the whole file's size if the server gives it."""
    etag = response.headers.get("ETag")
    validator = etag if etag and not etag.startswith("W/") else response.headers.get("Last-Modified")
    if response.status != http.HTTPStatus.PARTIAL_CONTENT:
        length = response.headers.get("Content-Length", "")
        total = int(length) if length.isdecimal() else None
        partial.begin(validator, total)
        return total
    note = partial.note()
    span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", "").strip())
    # Some servers ignore If-Range, so the version is compared here too.
    same_version = validator is None or note.get("validator") in (None, validator)
    if not (
        note and span and int(span[1]) == partial.size and note.get("total") in (None, int(span[2])) and same_version
    ):
        partial.discard()
        raise _Interrupted("what the server sent does not continue the part already here")
    return int(span[2])


def _read_block(response: Any) -> bytes:
    try:
        return response.read1(_BLOCK_BYTES)
    except (OSError, http.client.HTTPException) as error:
        raise _Interrupted(_describe(error)) from error


def _describe(cause: object) -> str:
    return getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
