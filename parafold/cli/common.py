"""What the commands that work on targets share: their flags, and the report of a batch in which some failed."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from absl import flags as absl_flags

from parafold.artifacts.activity import announce
from parafold.artifacts.failures import Failure, clear_failure, read_failure, write_failure
from parafold.errors import ArtifactError, BatchError, ParafoldError, UsageError
from parafold.presets import MODEL_PRESETS

log = logging.getLogger(__name__)


def define_target_flags(flags: absl_flags.FlagValues) -> None:
    absl_flags.DEFINE_string("output_dir", None, "Folder that gets one subfolder per target.", flag_values=flags)
    absl_flags.DEFINE_enum(
        "model_preset",
        "auto",
        ["auto", *MODEL_PRESETS],
        "Which checkpoints to use. auto is monomer_ptm for one chain and multimer for several.",
        flag_values=flags,
    )


def input_paths(arguments: list[str]) -> list[Path]:
    if not arguments:
        raise UsageError("No input was given. Name at least one file or folder.")
    return [Path(argument) for argument in arguments]


def writable_output_dir(flags: absl_flags.FlagValues) -> Path:
    """Create `--output_dir` and try a write, so that no long step ends at a folder that takes no files."""
    if not flags.output_dir:
        raise UsageError("--output_dir is required.")
    folder = Path(flags.output_dir)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ArtifactError(f"Cannot write to --output_dir {folder}: {error.strerror or error}.") from error
    return folder


class Batch:
    """Keeps one target's failure from stopping the others, and reports all failures at the end."""

    def __init__(self, output_dir: Path) -> None:
        self.output_dir = output_dir
        self._errors: dict[str, tuple[Failure, Exception]] = {}
        self._seen: set[str] = set()

    @contextmanager
    def attempt(self, target: str, stage: str) -> Iterator[None]:
        """Run a stage, or a part of one, for a target. A failure is logged and kept in the target's folder."""
        self._seen.add(target)
        folder = self.output_dir / target
        try:
            with announce(self.output_dir, stage, [target]):
                yield
        except Exception as error:
            expected = isinstance(error, ParafoldError)
            failure = Failure(target, stage, str(error) if expected else f"{type(error).__name__}: {error}")
            log.error("%s: %s failed: %s", target, stage, failure.message, exc_info=not expected)
            self._errors[target] = (failure, error)
            with suppress(ArtifactError):  # the disk may be what failed; the log has the message
                write_failure(folder, failure)
        else:
            if not self.has_failed(target):
                _forget_failure(folder, stage)

    def has_failed(self, target: str) -> bool:
        return target in self._errors

    def finish(self) -> None:
        """Raise if any target failed: its own error when it was the only target, otherwise a table."""
        if not self._errors:
            return
        failures, errors = zip(*self._errors.values(), strict=True)
        if len(self._seen) == 1 and isinstance(errors[0], ParafoldError):
            raise errors[0]
        raise BatchError(f"{len(failures)} of {len(self._seen)} targets failed:\n{failure_table(list(failures))}")


def failure_table(failures: list[Failure]) -> str:
    width = max(len(failure.target) for failure in failures)
    return "\n".join(f"  {f.target:<{width}}  {f.stage:<8}  {' '.join(f.message.split())}" for f in failures)


def _forget_failure(folder: Path, stage: str) -> None:
    try:
        earlier = read_failure(folder)
    except ArtifactError:
        clear_failure(folder)
        return
    if earlier and earlier.stage == stage:
        clear_failure(folder)
