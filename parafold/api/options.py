"""The keyword arguments of each stage. They are its command's flags, with the same meanings and defaults."""

import difflib
from collections.abc import Mapping, Sequence
from datetime import date
from os import PathLike
from typing import Any, Literal, TypedDict

from absl import flags as absl_flags

from parafold.artifacts.ranking import Metric
from parafold.cli.main import command_flags
from parafold.errors import UsageError
from parafold.search.settings import DbPreset, MsaMode, PairMode, TemplateSearch

AnyPath = str | PathLike[str]
ModelPreset = Literal["auto", "monomer", "monomer_ptm", "monomer_casp14", "multimer"]


class FeatureOptions(TypedDict, total=False):
    model_preset: ModelPreset
    data_dir: AnyPath
    db_preset: DbPreset
    msa_mode: MsaMode
    msa_server_url: str
    msa_paths: Sequence[AnyPath]
    use_precomputed_msas: bool
    pair_mode: PairMode
    template_search: TemplateSearch
    template_dir: AnyPath
    max_template_date: str | date
    write_features_pkl: bool
    write_msas: bool
    cpus: int
    search_cache_dir: AnyPath
    scratch_dir: AnyPath
    uniref90_database_path: AnyPath
    mgnify_database_path: AnyPath
    small_bfd_database_path: AnyPath
    bfd_database_path: AnyPath
    uniref30_database_path: AnyPath
    uniprot_database_path: AnyPath
    pdb70_database_path: AnyPath
    pdb_seqres_database_path: AnyPath
    template_mmcif_dir: AnyPath
    obsolete_pdbs_path: AnyPath
    colabfold_uniref_database_path: AnyPath
    colabfold_envdb_database_path: AnyPath
    hhblits_binary_path: AnyPath
    hhsearch_binary_path: AnyPath
    mmseqs_binary_path: AnyPath


class PredictOptions(TypedDict, total=False):
    model_preset: ModelPreset
    weights: AnyPath
    weights_url: str
    model_names: Sequence[str]
    num_recycles: int
    recycle_early_stop_tolerance: float
    max_msa: str
    msa_sampling: Literal["random", "first"]
    use_dropout: bool
    precision: Literal["auto", "fp32", "bf16"]
    device: Literal["auto", "gpu", "cpu"]
    kernels: str
    random_seed: int
    num_seeds: int
    rank: Metric
    stop_at_score: float
    screen_threshold: float
    unified_memory: bool
    save_recycles: bool
    save_embeddings: bool
    save_distogram: bool
    write_result_pkl: bool
    benchmark: bool


class RelaxOptions(TypedDict, total=False):
    models_to_relax: Literal["best", "all", "none"]
    relax_max_iterations: int
    relax_max_seconds: int
    use_gpu_relax: bool
    cpus: int


def check_names(options: Mapping[str, Any], allowed: type) -> None:
    for name in options:
        if name not in allowed.__annotations__:
            close = difflib.get_close_matches(name, allowed.__annotations__, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"parafold.api.{allowed.__name__} lists them."
            raise UsageError(f"Unknown option {name!r}. {hint}")


def as_flags(command: str, options: Mapping[str, Any]) -> absl_flags.FlagValues:
    """The command's parsed flags. An option of None keeps its default."""
    flags = command_flags(command)
    try:
        for name, value in options.items():
            if value is not None:
                is_list = isinstance(value, list | tuple) and isinstance(flags[name].parser, absl_flags.BaseListParser)
                flags[name].parse([str(item) for item in value] if is_list else str(value))
        flags([command])
    except absl_flags.Error as error:
        raise UsageError(f"{str(error).removeprefix('flag --').rstrip('.')}.") from error
    return flags
