"""The command line that runs a module of parafold, in this environment or in a container image."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from parafold.artifacts.files import cache_root
from parafold.errors import UsageError

_ENGINES = ("apptainer", "singularity")
# The image's parafold, not one in the working directory or on the host's PYTHONPATH.
_PYTHON_OF_IMAGE = ("env", "-u", "PYTHONPATH", "PYTHONSAFEPATH=1", "python")
_PATH_FLAGS = ("_dir", "_path", "_paths", "--weights")
_BIND_SYNTAX = ',:"'


def python_command(
    module: str, arguments: Sequence[str], image: str = "", gpu: bool = False, reads: Iterable[str] = ()
) -> list[str]:
    """An image sees, at their own paths, the working directory, the cache, `reads` and what the arguments name."""
    if not image:
        return [sys.executable, "-m", module, *arguments]
    engine = next(filter(shutil.which, _ENGINES), None)
    if engine is None:
        raise UsageError(f"The image {image} needs apptainer or singularity, and neither is on the PATH.")
    paths = [Path.cwd(), cache_root(), Path(tempfile.gettempdir()), *map(Path, reads), *_named_paths(arguments)]
    options = [word for path in _mounts(paths) for word in ("--bind", path)] + (["--nv"] if gpu else [])
    python = [*_PYTHON_OF_IMAGE, "-m", module, *arguments]
    return [engine, "exec", *options, "--pwd", str(Path.cwd()), str(Path(image).absolute()), *python]


def _named_paths(arguments: Sequence[str]) -> Iterator[Path]:
    for argument in arguments:
        flag, _, value = argument.partition("=")
        if not argument.startswith("--"):
            yield Path(argument)
        elif flag.endswith("_database_path"):  # it may be the common prefix of several files
            yield Path(value).expanduser().parent
        elif flag.endswith(_PATH_FLAGS) and not flag.endswith("_binary_path"):  # programs are the image's
            yield from (Path(part).expanduser() for part in (value.split(",") if flag.endswith("_paths") else [value]))


def _mounts(paths: list[Path]) -> list[str]:
    """The outermost of the paths that this node has, both as they are spelled and with their links followed."""
    spellings = (os.path.abspath, os.path.realpath)
    present = {Path(spell(path)) for path in paths if os.path.exists(path) for spell in spellings}  # noqa: PTH110
    present.discard(Path("/"))
    mounts = sorted(str(path) for path in present if present.isdisjoint(path.parents))
    if odd := next((mount for mount in mounts if set(mount).intersection(_BIND_SYNTAX)), None):
        raise UsageError(f"{odd} cannot be mounted in an image, because its path has one of {' '.join(_BIND_SYNTAX)}.")
    return mounts
