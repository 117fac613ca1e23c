"""Where the parameters of a run come from: a folder of official files, a starter file, or a seed."""

import functools
import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from parafold.errors import WeightsError
from parafold.presets import SMALL_SIZES, STARTER, STARTER_CLUSTERS, STARTER_EXTRA_ROWS, Checkpoint, Sizes
from parafold.weights.adapter import Params, Shapes, read_official
from parafold.weights.starter_file import BUNDLED_STARTER, read_starter
from parafold.weights.untrained import looks_untrained, synthetic_params

SYNTHETIC, STARTER_NAME = "synthetic", "starter"
STARTER_NOTICE = (
    "STARTER WEIGHTS: these are not AlphaFold's parameters. They cannot fold without a template, or dock chains."
)
UNTRAINED_NOTICE = "UNTRAINED WEIGHTS: these are not AlphaFold's parameters, and the structures mean nothing."


@dataclass(frozen=True)
class Weights:
    params: Params
    notice: str | None  # what every result must say of these weights


class WeightsSource(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def sizes(self) -> Sizes: ...

    def fit(self, checkpoint: Checkpoint) -> Checkpoint:
        """The checkpoint as this source has it. Raises `WeightsError` if it is absent, and reads no parameters."""

    def checksum(self, checkpoint: Checkpoint) -> str: ...

    def load(self, checkpoint: Checkpoint, shapes: Shapes) -> Weights: ...


@dataclass(frozen=True)
class WeightsFolder:
    """DeepMind's `params_MODEL.npz` files, in `folder/params` or in the folder itself."""

    folder: Path
    sizes: Sizes = Sizes()  # noqa: RUF009

    @property
    def name(self) -> str:
        return str(self.folder.resolve())

    def fit(self, checkpoint: Checkpoint) -> Checkpoint:
        self._path(checkpoint)
        return checkpoint.with_sizes(self.sizes)

    def checksum(self, checkpoint: Checkpoint) -> str:
        return _checksum(self._path(checkpoint))

    def load(self, checkpoint: Checkpoint, shapes: Shapes) -> Weights:
        params = read_official(self._path(checkpoint), checkpoint, shapes)
        return Weights(params, UNTRAINED_NOTICE if looks_untrained(params) else None)

    def _path(self, checkpoint: Checkpoint) -> Path:
        name = f"params_{checkpoint.name}.npz"
        for path in (self.folder / "params" / name, self.folder / name):
            if path.is_file():
                return path
        raise WeightsError(
            f"{name} is not in {self.folder} or its params folder. "
            "Run `parafold download weights`, or choose the models that it has with --model_names."
        )


@dataclass(frozen=True)
class SyntheticWeights:
    """Seeded noise in place of every checkpoint; by default for a network small enough for any CPU."""

    sizes: Sizes = SMALL_SIZES
    name: str = SYNTHETIC

    def fit(self, checkpoint: Checkpoint) -> Checkpoint:
        return checkpoint.with_sizes(self.sizes)

    def checksum(self, checkpoint: Checkpoint) -> str:
        return hashlib.sha256(f"{SYNTHETIC} {checkpoint.name} {self.sizes}".encode()).hexdigest()

    def load(self, checkpoint: Checkpoint, shapes: Shapes) -> Weights:
        return Weights(synthetic_params(shapes, checkpoint.name), UNTRAINED_NOTICE)


@dataclass(frozen=True)
class StarterWeights:
    """One small network that refines a template, in place of every checkpoint."""

    path: Path = BUNDLED_STARTER
    sizes: Sizes = STARTER.sizes

    @property
    def name(self) -> str:
        return STARTER_NAME if self.path == BUNDLED_STARTER else str(self.path.resolve())

    def fit(self, checkpoint: Checkpoint) -> Checkpoint:
        architecture = replace(STARTER, has_aligned_error=checkpoint.architecture.has_aligned_error)
        return Checkpoint(checkpoint.name, architecture, STARTER_CLUSTERS, STARTER_EXTRA_ROWS, 0, 0.0)

    def checksum(self, checkpoint: Checkpoint) -> str:
        return _checksum(self.path)

    def load(self, checkpoint: Checkpoint, shapes: Shapes) -> Weights:
        return Weights(read_starter(self.path, shapes), STARTER_NOTICE)


def open_weights(choice: str) -> WeightsSource:
    """The source that a value of `--weights` names."""
    if choice == SYNTHETIC:
        return SyntheticWeights()
    if choice == STARTER_NAME:
        return StarterWeights()
    if Path(choice).is_file():
        read_starter(Path(choice), {})
        return StarterWeights(Path(choice))
    if not Path(choice).is_dir():
        raise WeightsError(f"--weights {choice} is neither a folder nor `{STARTER_NAME}` or `{SYNTHETIC}`.")
    return WeightsFolder(Path(choice))


def _checksum(path: Path) -> str:
    try:
        status = path.stat()
        return _sha256(path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError as error:
        raise WeightsError(f"Cannot read {path}: {error.strerror or error}.") from error


@functools.cache
def _sha256(path: Path, *_file_state: int) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
