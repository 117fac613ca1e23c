"""What the a3m and Stockholm readers share: the size limits and the check of a row's characters."""

import re
import string

from parafold.errors import InputError

MAX_ROWS = 2_000_000
MAX_CELLS = 1_000_000_000  # rows times query columns; the features take five bytes for each

_IGNORED = str.maketrans("", "", string.whitespace + string.digits + "\xa0")
_FOREIGN = re.compile(r"[^A-Za-z.-]")


def clean_residues(text: str, source: str, line_number: int, name: str) -> str:
    """A line of a row without spaces, position numbers and a final `*`."""
    if not _FOREIGN.search(text):
        return text
    text = text.translate(_IGNORED).removesuffix("*")
    if foreign := _FOREIGN.search(text):
        raise InputError(
            f"{source}, line {line_number}: row {short_name(name)!r} holds {foreign[0]!r}, "
            "which is neither a residue nor a gap."
        )
    return text


def check_size(source: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{source} is past the limit for an alignment: {MAX_ROWS:,} rows, and {MAX_CELLS:,} rows times columns. "
            "Keep its first rows, or thin it with hhfilter."
        )


def short_name(header: str) -> str:
    return "".join(header.split()[:1])[:60]
