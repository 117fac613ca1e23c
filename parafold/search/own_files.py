"""Alignments of single chains that the user already has."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parafold.errors import InputError
from parafold.features.own_alignment import as_target_sequence
from parafold.protein.a3m import ALIGNMENT_SUFFIXES, read_alignment
from parafold.protein.alignment import Alignment
from parafold.protein.text_files import uncompressed_name
from parafold.search.fingerprint import fingerprint_if_readable


@dataclass(frozen=True)
class AlignmentFile:
    """Stands in for a search."""

    path: Path
    max_rows: int | None = None

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def identity(self) -> dict[str, Any]:
        return {"engine": "file", "file": fingerprint_if_readable(self.path), "max_rows": self.max_rows}

    def read(self, sequence: str) -> Alignment:
        alignment = read_alignment(self.path, self.max_rows)
        if as_target_sequence(alignment.query) != sequence:
            raise InputError(
                f"{self.path} was made for another sequence ({alignment.query[:15]}..., {len(alignment.query)} "
                f"residues), not for {sequence[:15]}... ({len(sequence)} residues). Remove it to search anew."
            )
        return alignment


def files_by_sequence(paths: Iterable[Path]) -> dict[str, list[AlignmentFile]]:
    """The files of `--msa_paths` by their queries. Those of one query keep the order in which they were named."""
    found: dict[str, list[AlignmentFile]] = {}
    for path in paths:
        files = [path]
        if path.is_dir():
            files = [
                file for file in sorted(path.glob("[!.]*")) if uncompressed_name(file).suffix in ALIGNMENT_SUFFIXES
            ]
            if not files:
                raise InputError(f"--msa_paths: {path} has no file that ends in {', '.join(ALIGNMENT_SUFFIXES)}.")
        for file in files:
            found.setdefault(as_target_sequence(read_alignment(file, 1).query), []).append(AlignmentFile(file))
    return found
