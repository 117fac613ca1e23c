"""Everything that the CPU stage can be told."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Literal

from parafold.artifacts.files import cache_root
from parafold.cores import usable_cpus

MsaMode = Literal["local", "mmseqs2", "server", "single_sequence"]
DbPreset = Literal["auto", "reduced_dbs", "full_dbs"]
TemplateSearch = Literal["auto", "hhsearch", "hmmsearch", "none"]
PairMode = Literal["paired_unpaired", "paired", "unpaired"]

COLABFOLD_SERVER = "https://api.colabfold.com"


@dataclass(frozen=True)
class Settings:
    """Fields are named after the flags of `parafold features`, which describe them."""

    data_dir: Path | None = None
    database_paths: Mapping[str, Path] = field(default_factory=dict)  # by flag name
    db_preset: DbPreset = "auto"
    msa_mode: MsaMode = "local"
    msa_server_url: str = COLABFOLD_SERVER
    msa_paths: tuple[Path, ...] = ()
    use_precomputed_msas: bool = False
    pair_mode: PairMode = "paired_unpaired"
    template_search: TemplateSearch = "auto"
    template_dir: Path | None = None
    max_template_date: date | None = None
    binary_paths: Mapping[str, str] = field(default_factory=dict)  # by program name
    cpus: int = field(default_factory=usable_cpus)
    search_cache_dir: Path = field(default_factory=lambda: cache_root() / "searches")
    scratch_dir: Path | None = None
    cached_only: bool = False
    write_features_pkl: bool = False
    write_msas: bool = False
