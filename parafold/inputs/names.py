"""Folder names from whatever a user called a target."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence

MAX_NAME_LENGTH = 100
_DIGEST_LENGTH = 8
_REPORT_FILES = ("report.html", "summary.csv")  # they lie beside the targets' folders
_UNSAFE = re.compile(r"[^A-Za-z0-9_.-]+")
_GREEK_LETTER = re.compile(r"GREEK (?:SMALL|CAPITAL) LETTER (?:FINAL )?(\w+)")


def safe_name(text: str) -> str:
    """A name of ASCII letters, digits and `_.-` that starts with a letter or digit. Such a name stays as it is.

    Where letters are lost, to the length limit or for want of an ASCII spelling, a digest of the text is appended.
    """
    spelled = text if text.isascii() else "".join(map(_spell, unicodedata.normalize("NFKD", text)))
    name = "_".join(filter(None, _UNSAFE.split(spelled))).lstrip("_.-").rstrip(".")
    lost_letters = any(character.isalnum() and not character.isascii() for character in spelled)
    return _with_digest(name, text) if not name or lost_letters or len(name) > MAX_NAME_LENGTH else name


def distinct_names(texts: Sequence[str]) -> list[str]:
    """Safe names for distinct texts, which differ even on a file system that ignores case.

    Where two would collide, one that needed no change keeps its name, or else the earlier one; so appending a
    target to a list seldom renames another.
    """
    names = [safe_name(text) for text in texts]
    taken = set(_REPORT_FILES)
    for index in sorted(range(len(texts)), key=lambda index: names[index] != texts[index]):
        while names[index].lower() in taken:
            names[index] = _with_digest(names[index], texts[index] + names[index])
        taken.add(names[index].lower())
    return names


def _spell(character: str) -> str:
    if unicodedata.combining(character):
        return ""
    if unicodedata.category(character) == "Pd":
        return "-"
    greek = _GREEK_LETTER.fullmatch(unicodedata.name(character, ""))
    return greek[1].lower() if greek else character


def _with_digest(name: str, text: str) -> str:
    digest = hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:_DIGEST_LENGTH]
    return f"{name[: MAX_NAME_LENGTH - _DIGEST_LENGTH - 1] or 'target'}-{digest}"
