"""AlphaFold's `msas/` folder: read in place of searching, and written for the tools that expect it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from parafold.artifacts.files import read_json, write_json, write_text
from parafold.errors import InputError
from parafold.features.own_alignment import as_target_sequence
from parafold.protein.a3m import read_alignment
from parafold.protein.alignment import Alignment
from parafold.protein.stockholm import format_stockholm
from parafold.protein.structure import chain_name
from parafold.protein.text_files import COMPRESSED_SUFFIXES

MSAS_DIR = "msas"

_CHAIN_MAP = "chain_id_map.json"
_FILE_NAMES = {  # today's name first
    "uniref90": ("uniref90_hits.sto",),
    "small_bfd": ("small_bfd_hits.sto",),
    "bfd": ("bfd_uniref_hits.a3m", "bfd_uniclust_hits.a3m"),
    "mgnify": ("mgnify_hits.sto",),
    "uniprot": ("uniprot_hits.sto",),
}


def precomputed_files(msas_dir: Path, sequence: str, is_only_chain: bool) -> dict[str, Path]:
    """What an AlphaFold run left for a chain, by database. A multimer run has a subfolder per chain."""
    folders = [*_chain_folders(msas_dir, sequence), *([msas_dir] if is_only_chain else [])]
    return {database: path for database in _FILE_NAMES if (path := _find(folders, database))}


def _find(folders: list[Path], database: str) -> Path | None:
    names = [name + suffix for name in _FILE_NAMES[database] for suffix in ("", *COMPRESSED_SUFFIXES)]
    return next((folder / name for folder in folders for name in names if (folder / name).exists()), None)


def _chain_folders(msas_dir: Path, sequence: str) -> list[Path]:
    """Matched by sequence, not by letter, so that the chains may come in another order than in that run."""
    folders = [folder for folder in sorted(msas_dir.glob("*")) if folder.is_dir()]
    chain_map = msas_dir / _CHAIN_MAP
    if not chain_map.exists():
        return [folder for folder in folders if _query_of(folder) == sequence]
    try:
        sequences = {name: as_target_sequence(chain["sequence"]) for name, chain in read_json(chain_map).items()}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{chain_map} is not AlphaFold's map from chains to sequences.") from error
    return [folder for folder in folders if sequences.get(folder.name) == sequence]


def _query_of(folder: Path) -> str | None:
    paths = (path for database in _FILE_NAMES if (path := _find([folder], database)))
    return next((as_target_sequence(read_alignment(path, 1).query) for path in paths), None)


def write_monomer_msas(folder: Path, alignments: Mapping[str, Alignment]) -> None:
    """By search name. One that AlphaFold does not have is written as NAME_hits.a3m."""
    for search, alignment in alignments.items():
        name = _FILE_NAMES.get(search, [f"{search}_hits.a3m"])[0]
        write_text(folder / name, format_stockholm(alignment) if name.endswith(".sto") else alignment.to_a3m())


def write_multimer_msas(
    msas_dir: Path,
    chains: Sequence[str],
    alignments: Mapping[str, Mapping[str, Alignment]],
    headers: Sequence[str] = (),
) -> None:
    """`alignments` are by sequence. Each goes in the folder of the first chain that has that sequence."""
    names = [chain_name(index) for index in range(len(chains))]
    for sequence, by_search in alignments.items():
        write_monomer_msas(msas_dir / names[chains.index(sequence)], by_search)
    described = zip(names, headers or names, chains, strict=True)
    entries = {name: {"description": header, "sequence": chain} for name, header, chain in described}
    write_json(msas_dir / _CHAIN_MAP, entries)
