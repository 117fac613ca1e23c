"""The checks before any job that depend on what is installed. Each runs where its stage will: here, or in an image."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from absl import flags as absl_flags

import parafold
from parafold import errors
from parafold.artifacts.files import write_json
from parafold.cli import features, relax
from parafold.cli.main import command_flags
from parafold.cli.screens import targets_from
from parafold.errors import ParafoldError, UsageError
from parafold.hardware.gate import inspect_hardware, raise_if_failed
from parafold.inputs.target_lists import describe_target
from parafold.protein.target import Target
from parafold.workflow.config import Config
from parafold.workflow.images import python_command


def databases_digest(targets: list[Target], config: Config) -> str:
    """Raises unless the databases and programs that the targets need are there."""
    if not config.image("features"):
        return features.check_databases(targets, config.flags)
    with tempfile.TemporaryDirectory() as folder:
        write_json(listing := Path(folder, "targets.json"), [describe_target(target) for target in targets])
        arguments = [str(listing), f"--output_dir={config.output_dir}", *config.arguments("features")]
        alignments = [str(target.alignment_path) for target in targets if target.alignment_path]
        return _check("databases", arguments, config.image("features"), reads=alignments)


def check_relaxation(config: Config) -> None:
    _check("relaxation", config.arguments("relax"), config.image("relax"))


def check_hardware(config: Config) -> tuple[str, int]:
    """As `parafold doctor` does. Returns the platform, and the bytes of the first GPU or 0."""
    device = config.flags.device
    platform, gpu_bytes = _check("hardware", [f"--device={device}"], config.image("predict"), gpu=device != "cpu")
    return platform, gpu_bytes


def check_version(config: Config) -> None:
    """For a GPU image whose hardware is not this host's to check."""
    _check("version", [], config.image("predict"))


def _parse(command: str, arguments: list[str]) -> tuple[list[str], absl_flags.FlagValues]:
    flags = command_flags(command)
    return flags([command, *arguments])[1:], flags


def _databases(arguments: list[str]) -> str:
    inputs, flags = _parse("features", arguments)
    return features.check_databases(targets_from(inputs, flags), flags)


def _hardware(arguments: list[str]) -> tuple[str, int]:
    report = inspect_hardware(_parse("predict", arguments)[1].device)
    raise_if_failed(report)
    return report.hardware.platform, next((gpu.total_bytes for gpu in report.hardware.gpus), 0)


_CHECKS: dict[str, Callable[[list[str]], Any]] = {
    "databases": _databases,
    "relaxation": lambda arguments: relax.check_settings(_parse("relax", arguments)[1]),
    "hardware": _hardware,
    "version": lambda arguments: None,
}


def _check(name: str, arguments: list[str], image: str, gpu: bool = False, reads: Iterable[str] = ()) -> Any:
    if not image:
        return _CHECKS[name](arguments)
    if not Path(image).exists():
        raise UsageError(f"The image {image} does not exist. Name a SIF file or a sandbox folder.")
    command = python_command(__name__, [parafold.__version__, name, *arguments], image, gpu, reads)
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    try:
        answer = json.loads(done.stdout.splitlines()[-1])
    except (IndexError, ValueError) as error:
        said = " ".join(done.stderr.split())[-400:] or f"it ended with status {done.returncode}"
        raise UsageError(f"The image {image} cannot run parafold: {said}") from error
    if "error" in answer:
        raise getattr(errors, answer["error"])(f"In the image {image}: {answer['message']}")
    return answer["result"]


def _answer(version: str, name: str, *arguments: str) -> dict[str, Any]:
    """The image's side. Hosts of other versions call it too, so keep the version first and the keys of an error."""
    try:
        if version != parafold.__version__:
            raise UsageError(f"parafold is {parafold.__version__}, and the workflow's is {version}. Rebuild the image.")
        return {"result": _CHECKS[name](list(arguments))}
    except ParafoldError as error:
        kind = next(kind for kind in type(error).__mro__ if kind.__module__ == errors.__name__)
        return {"error": kind.__name__, "message": str(error)}


if __name__ == "__main__":
    print(json.dumps(_answer(*sys.argv[1:])))
