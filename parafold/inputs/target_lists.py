"""Targets as JSON: what `parafold check --json` prints, and how the workflow hands targets to its jobs."""

import json
from pathlib import Path
from typing import Any

from parafold.errors import InputError
from parafold.inputs.record import Place, Record, make_region
from parafold.inputs.sequences import parse_chains
from parafold.protein.target import Region, Target
from parafold.protein.text_files import read_lines


def describe_target(target: Target) -> dict[str, Any]:
    described: dict[str, Any] = {"name": target.name, "chains": list(target.chains), "description": target.description}
    if target.alignment_path:
        described["alignment"] = str(target.alignment_path.absolute())
    if target.regions:
        described["regions"] = [r and {"protein": r.protein, "ranges": r.ranges} for r in target.regions]
    return described


def read_target_list(path: Path) -> list[Record]:
    try:
        described = json.loads("\n".join(line for _, line in read_lines(path)))
    except json.JSONDecodeError as error:
        raise InputError(f"{Place(path, error.lineno)}: not valid JSON: {error.msg}.") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path} is not a list of targets: {error}.") from error
    try:
        if not isinstance(described, list) or not described:
            raise TypeError
        return [_as_record(entry, Place(path, number, "entry")) for number, entry in enumerate(described, 1)]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a list of objects with 'name' and 'chains', as `parafold check --json` prints."
        ) from error


def _as_record(entry: dict[str, Any], place: Place) -> Record:
    name, chains = entry["name"], entry["chains"]
    if not isinstance(name, str) or not isinstance(chains, list) or not chains:
        raise TypeError
    regions = tuple(_as_region(name, place, region) for region in entry.get("regions", ()))
    sequences = tuple(
        region.sequence if region else _as_chain(name, place, chain)
        for chain, region in zip(chains, regions or [None] * len(chains), strict=True)
    )
    if any(region and region.sequence != chain for chain, region in zip(chains, regions, strict=False)):
        raise InputError(f"{place}: a chain of {name!r} is not the sequence that its region selects.")
    alignment_path = place.path.parent / entry["alignment"] if "alignment" in entry else None
    return Record(name, sequences, place, alignment_path, regions, str(entry.get("description", "")))


def _as_chain(name: str, place: Place, text: str) -> str:
    (chain,) = parse_chains(name, place, [(place.number, text)])
    return chain


def _as_region(name: str, place: Place, described: dict[str, Any] | None) -> Region | None:
    if described is None:
        return None
    ranges = tuple((int(first), int(last)) for first, last in described["ranges"])
    if not ranges:
        raise ValueError
    return make_region(name, place, _as_chain(name, place, described["protein"]), ranges)
