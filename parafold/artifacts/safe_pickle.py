"""Reads a pickle of arrays and plain values without running any code that the file names."""

import bz2
import gzip
import lzma
import math
import pickle
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any

import numpy as np

from parafold.errors import ArtifactError

_DECOMPRESSORS: dict[bytes, Any] = {b"\xfd7zXZ": lzma.open, b"\x1f\x8b": gzip.open, b"BZh": bz2.open}


# NumPy's own constructors trust the state that a pickle hands them, down to raw pointers in object arrays.
# These stand-ins only collect it; the arrays are then built from checked values.
class _StoredType:
    def __init__(self, code: str, *_: object) -> None:
        self._code = code
        self._byte_order: Any = "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._byte_order = state[1]

    def build(self) -> np.dtype:
        dtype = np.dtype(str(self._code))
        if dtype.kind not in "biufSUO":
            raise ValueError(f"it holds an array of type {dtype}")
        return dtype.newbyteorder(self._byte_order)


class _StoredArray:
    def __init__(self, *_: object) -> None:
        self.array = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, is_fortran, content = state[-4:]
        self.array = _from_buffer(content, dtype, shape, "F" if is_fortran else "C")


def _from_buffer(content: Any, stored_type: _StoredType, shape: tuple[int, ...], order: Any) -> np.ndarray:
    dtype = stored_type.build()
    if dtype.kind == "O":
        return np.fromiter(content, object, len(content)).reshape(shape)
    if not math.prod(shape) * dtype.itemsize:
        return np.zeros(shape, dtype)
    return np.frombuffer(content, dtype).reshape(shape, order=order)


def _scalar(stored_type: _StoredType, content: Any) -> Any:
    return _from_buffer(content, stored_type, (), "C")[()]


_NUMPY_STAND_INS: dict[str, Any] = {
    "ndarray": _StoredArray,
    "_reconstruct": _StoredArray,
    "dtype": _StoredType,
    "_frombuffer": _from_buffer,
    "scalar": _scalar,
}
_PLAIN_VALUES: dict[tuple[str, str], Any] = {
    ("collections", "OrderedDict"): OrderedDict,
    ("_codecs", "encode"): lambda text, _: text.encode("latin-1"),  # how protocol 2 stores bytes
    ("__builtin__", "bytes"): lambda: b"",
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = _NUMPY_STAND_INS.get(name) if module.partition(".")[0] == "numpy" else _PLAIN_VALUES.get((module, name))
        if found is None:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only arrays and plain values are read")
        # A fresh wrapper each time: a pickle can set attributes on whatever it is handed.
        return lambda *arguments: found(*arguments)


def load_arrays(path: Path) -> dict[str, Any]:
    """The dictionary that a pickle holds, plain or compressed with xz, gzip or bzip2."""
    try:
        with _open(path) as stream:
            stored = _Unpickler(stream).load()
    except OSError as error:
        raise ArtifactError(f"Cannot read {path}: {error.strerror or error}.") from error
    except Exception as error:  # a damaged pickle can raise almost anything
        raise ArtifactError(f"{path} is damaged or is not AlphaFold's features: {error}.") from error
    if not isinstance(stored, dict):
        raise ArtifactError(f"{path} is not AlphaFold's features: it does not hold a dictionary.")
    return {key: value.array if isinstance(value, _StoredArray) else value for key, value in stored.items()}


def _open(path: Path) -> IO[bytes]:
    with path.open("rb") as stream:
        start = stream.read(8)
    opener = next((opener for magic, opener in _DECOMPRESSORS.items() if start.startswith(magic)), open)
    return opener(path, "rb")
