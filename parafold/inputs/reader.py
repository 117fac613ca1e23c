"""Files and folders to targets: tells the formats apart, and gives each target a distinct name."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from parafold.errors import InputError, UsageError
from parafold.inputs.alignments import read_alignment
from parafold.inputs.fasta import read_fasta
from parafold.inputs.names import distinct_names, safe_name
from parafold.inputs.record import Place, Record, check_count, quoted
from parafold.inputs.sequences import parse_chains
from parafold.inputs.tables import HEADER_SEARCH_LINES, find_header, read_table
from parafold.inputs.target_lists import read_target_list
from parafold.presets import choose_family
from parafold.protein.a3m import ALIGNMENT_SUFFIXES
from parafold.protein.target import Target
from parafold.protein.text_files import read_lines, uncompressed_name

log = logging.getLogger(__name__)

_FASTA_SUFFIXES = (".fasta", ".fa", ".faa", ".fas", ".fsa", ".pep")
_TABLE_SUFFIXES = (".csv", ".tsv")
_SUFFIXES = (*_FASTA_SUFFIXES, *_TABLE_SUFFIXES, *ALIGNMENT_SUFFIXES)
_STRUCTURE_SUFFIXES = (".pdb", ".cif", ".mmcif", ".ent")
_ALIGNMENT_START = re.compile(r"# ?STOCKHOLM|#\d+(,\d+)*\s+\d+(,\d+)*$")


def read_targets(paths: Sequence[Path], model_preset: str) -> list[Target]:
    """Every target in the files and folders, in order. A fault raises `InputError` with file, line and cause."""
    return name_targets(read_records(paths, model_preset), model_preset)


def read_sequences(sequences: Mapping[str, str], model_preset: str) -> list[Target]:
    """Targets from text by name, under the rules for a FASTA record."""
    records = []
    for number, (name, text) in enumerate(sequences.items(), 1):
        place = Place(Path("the sequences"), number, "entry")
        records.append(Record(name, parse_chains(name, place, [(number, text)]), place))
    return name_targets(records, model_preset)


def read_whole_files(paths: Sequence[Path], model_preset: str) -> list[Target]:
    """AlphaFold's rule: a file is one target, named by its stem, and its records are the chains."""
    targets: dict[str, tuple[Path, Target]] = {}
    for file in (file for path in paths for file in (_files_in(path) if path.is_dir() else [path])):
        target = _read_whole_file(file, model_preset)
        other, first = targets.setdefault(target.name.casefold(), (file, target))
        if first is not target:
            raise InputError(f"{other} and {file} would share the folder {target.name}. Names must be unique.")
    return [target for _, target in targets.values()]


def _read_whole_file(path: Path, model_preset: str) -> Target:
    first, *others = records = list(_read_file(path, "auto", in_folder=False))
    if others and _suffix(path) in (*_TABLE_SUFFIXES, ".json"):
        raise InputError(f"{path} lists {len(records)} targets. Give it as an argument, without --fasta_paths.")
    stem = uncompressed_name(path).stem
    whole = replace(first, name=stem, chains=tuple(chain for record in records for chain in record.chains))
    _check_preset(whole, model_preset)
    # Scripts look for the stem itself, so it stays unless the folder would be hidden or pass for one of ours.
    name = stem if stem.isprintable() and not stem.startswith((".", "_")) else safe_name(stem)
    headers = tuple(record.name for record in records) if len(records) == len(whole.chains) else ()
    return Target(name, whole.chains, first.name, first.alignment_path, first.regions, headers)


def read_records(paths: Sequence[Path], model_preset: str) -> Iterator[Record]:
    for path in paths:
        if path.is_dir():
            for file in _files_in(path):
                yield from _read_file(file, model_preset, in_folder=True)
        else:
            yield from _read_file(path, model_preset, in_folder=False)


def name_targets(records: Iterable[Record], model_preset: str) -> list[Target]:
    """One target per name. A repeat is dropped, and one name for two different things is refused."""
    by_name: dict[str, Record] = {}
    for record in records:
        _check_preset(record, model_preset)
        by_name[record.name] = _merge(by_name[record.name], record) if record.name in by_name else record
        check_count(len(by_name), record.place)
    return [
        Target(name, record.chains, record.description or record.name, record.alignment_path, record.regions)
        for name, record in zip(distinct_names(list(by_name)), by_name.values(), strict=True)
    ]


def _check_preset(record: Record, model_preset: str) -> None:
    try:
        choose_family(model_preset, len(record.chains))
    except UsageError as error:
        raise UsageError(f"{record.place}: {quoted(record.name)}: {error}") from error


def _merge(earlier: Record, later: Record) -> Record:
    alignments = {record.alignment_path.resolve() for record in (earlier, later) if record.alignment_path}
    same_sequence = (earlier.chains, earlier.regions) == (later.chains, later.regions)
    if not same_sequence or len(alignments) > 1:
        raise InputError(
            f"{later.place}: the name {quoted(later.name)} is already used for a different "
            f"{'alignment' if same_sequence else 'sequence'} ({earlier.place}). Names must be unique."
        )
    log.warning("%s: %s repeats %s, and is predicted once.", later.place, quoted(later.name), earlier.place)
    return later if later.alignment_path else earlier


def is_sequence_file(path: Path) -> bool:
    """Whether the name is that of a FASTA file, a table or an alignment."""
    return _suffix(path) in _SUFFIXES


def holds_sequences(folder: Path) -> bool:
    """Whether a folder has a sequence file. A table of something else, such as scores, is none."""
    return any(
        _suffix(path) not in _TABLE_SUFFIXES or find_header(islice(read_lines(path), HEADER_SEARCH_LINES))
        for path in folder.iterdir()
        if is_sequence_file(path) and path.is_file()
    )


def _suffix(path: Path) -> str:
    return uncompressed_name(path).suffix.lower()


def _files_in(folder: Path) -> list[Path]:
    try:
        visible = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}.") from error
    files = [path for path in visible if is_sequence_file(path) and not path.is_dir()]
    if not files:
        raise InputError(f"{folder} has no sequence files: none ends in {', '.join(_SUFFIXES)}.")
    if others := sorted(path.name for path in set(visible).difference(files)):
        shown = ", ".join(others[:5]) + (f" and {len(others) - 5} more" if len(others) > 5 else "")
        log.warning("%s: left out, as not named like sequence files: %s.", folder, shown)
    return files


def _read_file(path: Path, model_preset: str, in_folder: bool) -> Iterable[Record]:
    suffix = _suffix(path)
    if suffix in _STRUCTURE_SUFFIXES:
        raise InputError(f"{path} is a structure. Give its sequence as FASTA; --template_dir takes templates.")
    if suffix in ALIGNMENT_SUFFIXES:
        return [read_alignment(path)]
    if suffix == ".json":
        return read_target_list(path)
    rest = read_lines(path)
    start = list(islice(rest, HEADER_SEARCH_LINES))
    first = next((line.strip() for _, line in start if line.strip()), "")
    if _ALIGNMENT_START.match(first):
        return [read_alignment(path)]
    if not first.startswith(">") and (suffix in _TABLE_SUFFIXES or find_header(start)):
        records = _collect(read_table(path, chain(start, rest)))
        if not records:
            raise InputError(f"{path} is empty: it has no sequence below its header.")
        return records
    records = _collect(read_fasta(path, chain(start, rest)))
    stem = uncompressed_name(path).stem
    if model_preset == "multimer" and len(records) > 1 and all(len(record.chains) == 1 for record in records):
        return [Record(stem, tuple(record.chains[0] for record in records), records[0].place)]
    return [replace(records[0], name=stem)] if in_folder and len(records) == 1 else records


def _collect(records: Iterator[Record]) -> list[Record]:
    collected = []
    for record in records:
        collected.append(record)
        check_count(len(collected), record.place)
    return collected
