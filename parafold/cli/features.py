"""`parafold features`: the CPU stage."""

from datetime import date
from functools import partial
from pathlib import Path
from typing import get_args
from urllib.parse import urlsplit

from absl import flags as absl_flags

from parafold.artifacts.failures import Failure
from parafold.artifacts.features import FEATURES_FILE, read_features
from parafold.cli.common import Batch, define_target_flags, failure_table, writable_output_dir
from parafold.cli.earlier_features import foreign_features, unchecked_features
from parafold.cli.screens import define_screen_flags, targets_from
from parafold.errors import BatchError, ParafoldError, SearchError, UsageError
from parafold.inference.jobs import Source
from parafold.presets import Family, choose_family
from parafold.protein.target import Target
from parafold.search.databases import LAYOUTS
from parafold.search.programs import PACKAGES
from parafold.search.settings import COLABFOLD_SERVER, DbPreset, MsaMode, PairMode, Settings, TemplateSearch

USAGE = "parafold features INPUT... --output_dir DIR --data_dir DIR [--FLAG ...]"

_STAGE = "features"
_KINDS: dict[str, tuple[Family, bool]] = {  # the family, and whether the chain will be paired
    "monomer": ("monomer", False),
    "homomer": ("multimer", False),
    "heteromer": ("multimer", True),
}


def define_flags(flags: absl_flags.FlagValues) -> None:
    define_target_flags(flags)
    define_screen_flags(flags)
    define_stage_flags(flags)
    absl_flags.DEFINE_list(
        "search_only",
        [],
        f"Only fill the search cache, for every chain, as these kinds of target need: {', '.join(_KINDS)}.",
        flag_values=flags,
    )
    absl_flags.DEFINE_bool("cached_only", False, "Fail a target whose chains are not in the cache.", flag_values=flags)


def define_stage_flags(flags: absl_flags.FlagValues) -> None:
    text = partial(absl_flags.DEFINE_string, flag_values=flags)
    switch = partial(absl_flags.DEFINE_bool, flag_values=flags)

    def choice(name: str, values: object, description: str) -> None:
        absl_flags.DEFINE_enum(name, get_args(values)[0], get_args(values), description, flag_values=flags)

    text("data_dir", None, "Folder of databases, in AlphaFold's layout or ColabFold's.")
    choice("db_preset", DbPreset, "Which BFD to search. auto is the one that --data_dir holds.")
    choice("msa_mode", MsaMode, "How to find homologues. local is AlphaFold's way; server sends your sequences away.")
    text("msa_server_url", COLABFOLD_SERVER, "Where --msa_mode server sends sequences.")
    absl_flags.DEFINE_list(
        "msa_paths", [], "Your alignments of single chains, or folders of them, matched by query.", flag_values=flags
    )
    switch("use_precomputed_msas", False, "Use the files that AlphaFold left in OUTPUT_DIR/TARGET/msas.")
    choice("pair_mode", PairMode, "Which rows a complex of different chains gets.")
    choice("template_search", TemplateSearch, "auto is hhsearch for monomers where it can run, else hmmsearch.")
    text("template_dir", None, "Your mmCIF or PDB files as templates. They replace an automatic template search.")
    text("max_template_date", None, "Latest release date of a template, as YYYY-MM-DD. No limit unless given.")
    switch("write_features_pkl", False, "Also write AlphaFold's features.pkl.")
    switch("write_msas", False, "Also write the searches' alignments, as in AlphaFold's msas folder.")
    absl_flags.DEFINE_integer(
        "cpus", None, "Cores to search with. All that the job may use, unless given.", lower_bound=1, flag_values=flags
    )
    text("search_cache_dir", None, "Where each chain's searches are kept. In the user's cache, unless given.")
    text("scratch_dir", None, "Where search programs keep their working files. TMPDIR, unless given.")
    for layout in LAYOUTS.values():
        text(layout.flag, None, f"In place of DATA_DIR/{layout.path}.")
    for program in PACKAGES:
        text(f"{program}_binary_path", None, f"In place of the {program} on the PATH.")


def read_settings(flags: absl_flags.FlagValues) -> Settings:
    values = flags.flag_values_dict()
    try:
        latest = date.fromisoformat(flags.max_template_date) if flags.max_template_date else None
    except ValueError as error:
        raise UsageError(f"--max_template_date {flags.max_template_date!r} is not a date, as in 2021-09-30.") from error
    if not _is_web_address(flags.msa_server_url):
        raise UsageError(f"--msa_server_url {flags.msa_server_url!r} is not an http:// or https:// address.")
    folders = ("data_dir", "template_dir", "search_cache_dir", "scratch_dir")
    plain = ("db_preset", "msa_mode", "use_precomputed_msas", "pair_mode", "template_search", "cpus")
    given = {name: Path(values[name]).expanduser() for name in folders if values[name]}
    given |= {
        name: values[name] for name in (*plain, "cached_only", "write_features_pkl", "write_msas") if values.get(name)
    }
    return Settings(
        database_paths={f.flag: Path(values[f.flag]).expanduser() for f in LAYOUTS.values() if values[f.flag]},
        binary_paths={name: path for name in PACKAGES if (path := values[f"{name}_binary_path"])},
        msa_server_url=flags.msa_server_url.rstrip("/"),
        msa_paths=tuple(Path(path).expanduser() for path in flags.msa_paths),
        max_template_date=latest,
        **given,  # type: ignore[arg-type]
    )


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def run(arguments: list[str], flags: absl_flags.FlagValues) -> None:
    targets = targets_from(arguments, flags)
    if flags.search_only:
        _search_chains(targets, flags)
        return
    batch = Batch(writable_output_dir(flags))
    build_features(targets, flags, batch)
    batch.finish()


def build_features(
    targets: list[Target], flags: absl_flags.FlagValues, batch: Batch, use_precomputed: bool = False
) -> list[Source]:
    """Write OUTPUT_DIR/TARGET/features.npz unless it is up to date, and return the targets that have features."""
    from parafold.search.plan import Planner
    from parafold.search.stage import Stage

    planner = Planner(read_settings(flags), batch.output_dir)
    plans, kept = [], []
    refusals: dict[str, ParafoldError] = {}
    for target in targets:
        folder = batch.output_dir / target.name
        try:
            family = choose_family(flags.model_preset, len(target.chains))
            if use_precomputed and (source := foreign_features(target, family, folder)):
                kept.append(source)
            else:
                plans.append(planner.plan(target, family))
        except SearchError as error:
            if use_precomputed and (source := unchecked_features(target, family, folder, error)):
                kept.append(source)
            else:
                refusals[target.name] = error
        except ParafoldError as error:
            refusals[target.name] = error
    if len(refusals) == len(targets) > 1 and len(set(map(str, refusals.values()))) == 1:
        raise refusals[targets[0].name]  # one cause, such as a missing database, is said once
    for name in (*refusals, *(source.name for source in kept)):
        with batch.attempt(name, _STAGE):  # an attempt that passes clears an earlier run's failure
            if name in refusals:
                raise refusals[name]
    Stage(planner).write_features(plans, batch.output_dir, lambda name: batch.attempt(name, _STAGE))
    return kept + [
        Source(target.name, target.length, partial(read_features, batch.output_dir / target.name / FEATURES_FILE))
        for target in (plan.target for plan in plans)
        if not batch.has_failed(target.name)
    ]


def check_databases(targets: list[Target], flags: absl_flags.FlagValues) -> str:
    """Raise unless all that the targets need is there. Returns a digest of the settings and databases they use."""
    from parafold.search.plan import Planner

    planner = Planner(read_settings(flags), Path(flags.output_dir) if flags.output_dir else None)
    plans = [planner.plan(target, choose_family(flags.model_preset, len(target.chains))) for target in targets]
    return planner.settings_digest(plans)


def _search_chains(targets: list[Target], flags: absl_flags.FlagValues) -> None:
    from parafold.search.plan import Planner
    from parafold.search.stage import Stage

    if unknown := [kind for kind in flags.search_only if kind not in _KINDS]:
        raise UsageError(f"--search_only: {unknown[0]!r} is not among {', '.join(_KINDS)}.")
    planner = Planner(read_settings(flags), None)
    plans = [planner.plan(target, *_KINDS[kind]) for target in targets for kind in flags.search_only]
    failures = Stage(planner).fill_cache(plans)
    if failures and len(targets) == 1:
        raise failures[targets[0].name]
    if failures:
        table = failure_table([Failure(name, "search", str(error)) for name, error in failures.items()])
        raise BatchError(f"The searches of {len(failures)} of {len(targets)} targets failed:\n{table}")
