"""Lines of a text file as people save it: compressed or not, in any common encoding, with any line ends."""

import bz2
import codecs
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from parafold.errors import InputError

MAX_TEXT_BYTES = 4 * 2**30  # after decompression
MAX_LINE_CHARACTERS = 16 * 2**20
COMPRESSED_SUFFIXES = (".gz", ".xz", ".bz2")

_CHUNK_BYTES = 2**20
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
}
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive, or an Excel or Word file",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file",
    b"{\\rtf": "rich text (RTF)",
    b"%PDF-": "a PDF file",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\x1f\x8b": "compressed twice",
}
# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_CONTROL_BYTES = bytes([*range(2, 9), *range(14, 26), *range(28, 32)])  # NCBI joins headers with byte 1
_DROPPED = "\x00\x1a\ufeff"  # NUL, DOS's end-of-file mark, and byte-order marks, which `cat` leaves in mid-file
_RARE_LINE_ENDS = "\x0b\x0c\x85\u2028\u2029"
_AS_WINDOWS_1252 = "parafold.windows_1252"


def _decode_as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_AS_WINDOWS_1252, _decode_as_windows_1252)


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line's number, from 1, and its text without the line end. Raises `InputError`."""
    try:
        with path.open("rb") as file:
            yield from enumerate(_split_lines(path, _decode(path, _decompressed(path, file))), 1)
    except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        raise InputError(f"{path} is a damaged or incomplete compressed file: {error}.") from error


def uncompressed_name(path: Path) -> Path:
    """The path without a final `.gz`, `.xz` or `.bz2`, for its stem and suffix."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED_SUFFIXES else path


def _decompressed(path: Path, file: IO[bytes]) -> IO[bytes]:
    """The file's content, measured first: a file past the limit is refused before any of it is parsed."""
    if not file.seekable():
        file = io.BytesIO(b"".join(_chunks(path, file)))
    start = file.read(8)
    file.seek(0)
    for magic, decompressor in _DECOMPRESSORS.items():
        if start.startswith(magic):
            for _ in _chunks(path, decompressor(file)):
                pass
            file.seek(0)
            return decompressor(file)
    _check_size(path, file.seek(0, io.SEEK_END))
    file.seek(0)
    return file


def _chunks(path: Path, stream: IO[bytes]) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(_CHUNK_BYTES):
        size += len(chunk)
        _check_size(path, size)
        yield chunk


def _check_size(path: Path, size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise InputError(f"{path} holds more than {MAX_TEXT_BYTES / 2**30:g} GiB of text, which is the limit.")


def _decode(path: Path, stream: IO[bytes]) -> Iterator[str]:
    """Pieces of the text, in which every line end is a line feed."""
    encoding = _encoding(path, stream.read(4096))
    stream.seek(0)
    characters = codecs.getincrementaldecoder(encoding)(_AS_WINDOWS_1252 if encoding == "utf-8" else "replace")
    decoder = io.IncrementalNewlineDecoder(characters, translate=True)
    for chunk in _chunks(path, stream):
        yield _tidy(decoder.decode(chunk))
    yield _tidy(decoder.decode(b"", final=True))


def _tidy(text: str) -> str:
    for character in _DROPPED:
        text = text.replace(character, "")
    for character in _RARE_LINE_ENDS:
        text = text.replace(character, "\n")
    return text


def _encoding(path: Path, start: bytes) -> str:
    for magic, kind in _NOT_TEXT.items():
        if start.startswith(magic):
            raise InputError(f"{path} is {kind}, not text. Unpack it, or save it as plain text.")
    if start[257:262] == b"ustar":
        raise InputError(f"{path} is a tar archive, not text. Unpack it and name the folder.")
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    # In UTF-16 without a mark, every other byte of Latin text is NUL.
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) < len(start) / 40:
        return "utf-16-be" if even > odd else "utf-16-le"
    if len(start) - len(start.translate(None, _CONTROL_BYTES)) > len(start) / 100:
        raise InputError(f"{path} is a binary file, not text.")
    return "utf-8"


def _split_lines(path: Path, pieces: Iterator[str]) -> Iterator[str]:
    unfinished = ""
    for piece in pieces:
        *lines, unfinished = (unfinished + piece).split("\n")
        yield from lines
        if len(unfinished) > MAX_LINE_CHARACTERS:
            raise InputError(f"{path} has a line of more than {MAX_LINE_CHARACTERS:,} characters, which is the limit.")
    if unfinished:
        yield unfinished
