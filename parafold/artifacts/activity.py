"""Which targets are being worked on now: each process keeps a file fresh in the output folder while it works."""

import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from parafold.artifacts.files import read_json, write_json
from parafold.errors import ArtifactError

SCHEMA_VERSION = 1
HEARTBEAT_SECONDS = 30
SILENCE_SECONDS = 180  # allows for NFS's attribute cache and for clocks that differ
_FOLDER = ".running"


@contextmanager
def announce(output_dir: Path, stage: str, targets: Sequence[str]) -> Iterator[None]:
    """Show the targets as running until the block ends or the process dies. Never fails the work itself."""
    path = output_dir / _FOLDER / f"{uuid.uuid4().hex}.json"
    process = {"host": socket.gethostname(), "pid": os.getpid()}
    with suppress(ArtifactError):
        write_json(path, {"schema_version": SCHEMA_VERSION, "stage": stage, "targets": list(targets), **process})
    finished = threading.Event()
    heartbeat = threading.Thread(target=_beat, args=(path, finished), daemon=True)
    heartbeat.start()
    try:
        yield
    finally:
        finished.set()
        heartbeat.join()
        with suppress(OSError):
            path.unlink()


def running_stages(output_dir: Path) -> dict[str, str]:
    """The stage that each running target is in."""
    return {target: stage for _, stage, targets in _announcements(output_dir) for target in targets}


def forget_dead_processes(output_dir: Path) -> None:
    for path, _, targets in _announcements(output_dir):
        if not targets:
            with suppress(OSError):
                path.unlink()


def _beat(path: Path, finished: threading.Event) -> None:
    while not finished.wait(HEARTBEAT_SECONDS):
        with suppress(OSError):
            os.utime(path)


def _announcements(output_dir: Path) -> Iterator[tuple[Path, str, list[str]]]:
    """Each file with its stage and targets. A dead process has no targets."""
    for path in (output_dir / _FOLDER).glob("*.json"):
        try:
            stored = read_json(path)
            is_fresh = time.time() - path.stat().st_mtime < SILENCE_SECONDS
            is_alive = is_fresh and (stored["host"] != socket.gethostname() or _exists(stored["pid"]))
            yield path, stored["stage"], stored["targets"] if is_alive else []
        except (ArtifactError, OSError, KeyError, TypeError):
            continue  # it has just finished, or is not ours


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # signal 0 only asks
    except PermissionError:
        return True
    except ProcessLookupError:
        return False
    return True
