"""Alignments that the user already has: files for single chains, and AlphaFold's `msas/` folders."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parafold.artifacts.files import read_json
from parafold.errors import InputError
from parafold.features.own_alignment import as_target_sequence
from parafold.protein.a3m import ALIGNMENT_SUFFIXES, read_alignment, read_user_alignment
from parafold.protein.alignment import Alignment
from parafold.protein.text_files import COMPRESSED_SUFFIXES, uncompressed_name
from parafold.search.fingerprint import fingerprint_if_readable

_ALPHAFOLD_NAMES = {
    "uniref90": ("uniref90_hits.sto",),
    "small_bfd": ("small_bfd_hits.sto",),
    "bfd": ("bfd_uniref_hits.a3m", "bfd_uniclust_hits.a3m"),
    "mgnify": ("mgnify_hits.sto",),
    "uniprot": ("uniprot_hits.sto",),
}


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
            first, *others = read_user_alignment(file).unpaired
            if others:
                raise InputError(
                    f"--msa_paths takes alignments of one chain each. Give the complex {file} as an input."
                )
            found.setdefault(as_target_sequence(first.query), []).append(AlignmentFile(file))
    return found


def precomputed_files(msas_dir: Path, sequence: str, is_only_chain: bool) -> dict[str, Path]:
    """What an AlphaFold run left for a chain, by database. A multimer run has a subfolder per chain."""
    folders = [*_chain_folders(msas_dir, sequence), *([msas_dir] if is_only_chain else [])]
    found: dict[str, Path] = {}
    for database, names in _ALPHAFOLD_NAMES.items():
        suffixes = ("", *COMPRESSED_SUFFIXES)
        paths = (folder / (name + suffix) for folder in folders for name in names for suffix in suffixes)
        if path := next(filter(Path.exists, paths), None):
            found[database] = path
    return found


def _chain_folders(msas_dir: Path, sequence: str) -> list[Path]:
    """Matched by sequence, not by letter, so that the chains may come in another order than in that run."""
    folders = [folder for folder in sorted(msas_dir.glob("?")) if folder.is_dir()]
    chain_map = msas_dir / "chain_id_map.json"
    if not chain_map.exists():
        return [folder for folder in folders if _query_of(folder) == sequence]
    try:
        sequences = {name: as_target_sequence(chain["sequence"]) for name, chain in read_json(chain_map).items()}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{chain_map} is not AlphaFold's map from chains to sequences.") from error
    return [folder for folder in folders if sequences.get(folder.name) == sequence]


def _query_of(folder: Path) -> str | None:
    paths = (path for names in _ALPHAFOLD_NAMES.values() for name in names for path in folder.glob(f"{name}*"))
    return next((as_target_sequence(read_alignment(path, 1).query) for path in paths), None)
