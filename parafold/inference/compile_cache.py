"""Keeps compiled stages on disk, so that a later run neither traces nor compiles them.

Entries are written atomically and carry a checksum, so jobs on a shared file system need no lock. An entry is code:
only those that the same user wrote are loaded.
"""

import functools
import gzip
import logging
import os
import pickle
import platform
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import haiku as hk
import jax
from jax.experimental import serialize_executable

import parafold
from parafold.artifacts.files import write_bytes
from parafold.errors import ArtifactError
from parafold.kernels.digest import source_digest, text_digest

log = logging.getLogger(__name__)

_MAX_BYTES = 4 << 30  # the least recently used entries are removed beyond this


class Entry(NamedTuple):
    executable: bytes
    outputs: Any  # a tree of `jax.ShapeDtypeStruct`


class CompileCache:
    def __init__(self, folder: Path, device: Any, identity: str) -> None:
        """`identity` names the versions of the software below JAX."""
        self._folder, self._device = folder, device
        package = Path(parafold.__file__).parent
        self._setting = text_digest(
            source_digest(*(package / name for name in ("inference", "kernels", "model", "protein"))),
            *(jax.__version__, hk.__version__, platform.python_version(), os.environ.get("XLA_FLAGS"), identity),
            *(device.id, device.device_kind, device.client.platform_version),
            _processor_features() if device.platform == "cpu" else "",
        )
        self._prune()

    def read(self, signature: str) -> Entry | None:
        path = self._path(signature)
        try:
            with path.open("rb") as stream:
                if os.fstat(stream.fileno()).st_uid != os.getuid():
                    return None
                content = gzip.decompress(stream.read())  # verifies the checksum
            entry = Entry(*pickle.loads(content))
        except (OSError, EOFError, zlib.error):
            return None
        with suppress(OSError):
            path.touch()
        return entry

    def load(self, entry: Entry, arguments: tuple[Any, ...]) -> jax.stages.Compiled:
        trees = jax.tree.structure((arguments, {})), jax.tree.structure(entry.outputs)
        return serialize_executable.deserialize_and_load(entry.executable, *trees, self._device.client, [self._device])

    def write(self, signature: str, compiled: jax.stages.Compiled, outputs: Any) -> None:
        try:
            content = pickle.dumps((serialize_executable.serialize(compiled)[0], outputs))
            write_bytes(self._path(signature), gzip.compress(content, compresslevel=1))
        except (ArtifactError, ValueError, RuntimeError) as error:
            _warn_once(f"Compiled programs are not kept for later runs ({type(error).__name__} in {self._folder}).")

    def _path(self, signature: str) -> Path:
        return self._folder / f"{text_digest(self._setting, os.getuid(), signature)}.gz"

    def _prune(self) -> None:
        with suppress(OSError):  # another job may be doing the same
            entries = sorted(((path.stat(), path) for path in self._folder.glob("*.gz")), key=lambda e: -e[0].st_mtime)
            kept = 0
            for status, path in entries:
                kept += status.st_size
                if kept > _MAX_BYTES:
                    path.unlink()


@functools.cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def _processor_features() -> str:
    """XLA compiles for the instructions of the CPU at hand, and a cluster's nodes differ."""
    with suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        return str(sorted({line for line in lines if line.startswith(("flags", "Features", "model name"))}))
    return platform.node()
