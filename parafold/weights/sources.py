"""Where the parameters of a run come from: a folder of official files, or a seed."""

import functools
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from parafold.errors import WeightsError
from parafold.presets import SMALL_SIZES, Checkpoint, Sizes
from parafold.weights.adapter import Params, Shapes, read_official
from parafold.weights.untrained import looks_untrained, synthetic_params

SYNTHETIC = "synthetic"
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

    def require(self, checkpoint: Checkpoint) -> None:
        """Raise `WeightsError` if the source lacks this checkpoint. It reads no parameters."""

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

    def require(self, checkpoint: Checkpoint) -> None:
        self._path(checkpoint)

    def checksum(self, checkpoint: Checkpoint) -> str:
        path = self._path(checkpoint)
        try:
            status = path.stat()
            return _sha256(path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        except OSError as error:
            raise WeightsError(f"Cannot read {path}: {error.strerror or error}.") from error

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

    def require(self, checkpoint: Checkpoint) -> None:
        """Every checkpoint can be made."""

    def checksum(self, checkpoint: Checkpoint) -> str:
        return hashlib.sha256(f"{SYNTHETIC} {checkpoint.name} {self.sizes}".encode()).hexdigest()

    def load(self, checkpoint: Checkpoint, shapes: Shapes) -> Weights:
        return Weights(synthetic_params(shapes, checkpoint.name), UNTRAINED_NOTICE)


def open_weights(choice: str) -> WeightsSource:
    """The source that a value of `--weights` names."""
    if choice == SYNTHETIC:
        return SyntheticWeights()
    if not Path(choice).is_dir():
        raise WeightsError(f"--weights {choice} is neither a folder nor `{SYNTHETIC}`.")
    return WeightsFolder(Path(choice))


@functools.cache
def _sha256(path: Path, *_file_state: int) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
