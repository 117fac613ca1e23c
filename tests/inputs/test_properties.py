"""Seeded: however targets are saved they read the same, and damage gives an InputError or a valid result."""

import csv
import gzip
import io
import json
import random
import re
from contextlib import suppress

import pytest

from parafold.errors import InputError
from parafold.inputs import read_screen, read_targets, safe_name
from parafold.inputs.names import MAX_NAME_LENGTH, distinct_names
from parafold.inputs.target_lists import describe_target
from parafold.protein.alphabet import RESIDUES

SEEDS = range(25)


def random_targets(rng):
    def chain():
        return "MW" + "".join(rng.choices(RESIDUES, k=rng.randint(10, 150)))

    return {f"t{number}": ":".join(chain() for _ in range(rng.randint(1, 3))) for number in range(rng.randint(1, 5))}


def as_typed(rng, sequence):
    chains = [rng.choice([str.upper, str.lower])(chain) + rng.choice(["", "*"]) for chain in sequence.split(":")]
    text, width = rng.choice([":", " : "]).join(chains), rng.choice([10, 60, 10_000])
    numbered = rng.random() < 0.3
    return "\n".join(
        f"{start + 1 if numbered else ''} {text[start : start + width]}" for start in range(0, len(text), width)
    )


def as_saved(rng, text):
    text = text.replace("\n", rng.choice(["\n", "\r\n", "\r"]))
    return rng.choice([bytes, gzip.compress])(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))


def as_fasta(rng, targets):
    blank = rng.choice(["", "\n", " \n", "; a comment\n"])
    return "".join(f"{blank}>{rng.choice(['', ' '])}{name} \n{as_typed(rng, text)}\n" for name, text in targets.items())


def as_table(rng, targets):
    columns = rng.sample(["id", "sequence", "notes"], 3)
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    writer = csv.writer(text, delimiter=rng.choice(",;\t"), quoting=quoting, lineterminator="\n")
    writer.writerows(rng.choice([[], [["Séquences, March", "", ""], []], [["sep=;"]]]))
    writer.writerow(rng.choice([str.upper, str.title, " {} ".format])(column) for column in columns)
    for name, sequence in targets.items():
        cells = {"id": name, "sequence": as_typed(rng, sequence), "notes": rng.choice(["", 'a, b; "c"', "two\nlines"])}
        writer.writerows([[cells[column] for column in columns], *rng.choice([[], [[]], [["", "", ""]]])])
    return text.getvalue()


def as_json(rng, targets):
    return json.dumps([{"name": name, "chains": text.split(":")} for name, text in targets.items()], indent=1)


def damaged(rng, text):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(["", *'>:*,;+"\n\t#-09é\x00[]{}', "null"]) + text[at + rng.choice([0, 1, 30]) :]
    return text


WRITERS = {"input.fasta": as_fasta, "input.csv": as_table, "input.json": as_json}


@pytest.mark.parametrize("file", WRITERS)
@pytest.mark.parametrize("seed", SEEDS)
def test_every_way_of_saving_gives_the_same_targets(read, file, seed):
    rng = random.Random(seed)
    targets = random_targets(rng)
    assert list(read(as_saved(rng, WRITERS[file](rng, targets)), file).items()) == list(targets.items())


@pytest.mark.parametrize("file", WRITERS)
def test_damage_is_refused_or_gives_valid_targets(read, file):
    rng, accepted = random.Random(0), 0
    for _ in range(300):
        with suppress(InputError):
            targets = read(damaged(rng, WRITERS[file](rng, random_targets(rng))), file)
            assert all(safe_name(name) == name for name in targets)
            assert all(re.fullmatch(f"[{RESIDUES}X]+(:[{RESIDUES}X]+)*", chains) for chains in targets.values())
            accepted += 1
    assert 0 < accepted < 300


def test_screens_survive_damage_and_a_round_trip_through_json(tmp_path):
    rng, accepted = random.Random(0), 0
    (tmp_path / "proteins.fasta").write_text(">A\nNLYIQWLKDGGPSSGRPPPS\n>B\nLSDEDFKAVFGMTRSAFANLPLWKQQNLKKEKGLF\n")
    for _ in range(300):
        (tmp_path / "list.txt").write_text(damaged(rng, "A:2:1-10+B\nB:3-9:20-30\nA,3;B,1-5\nA+B\n"))
        try:
            targets = read_screen([tmp_path / "proteins.fasta"], [tmp_path / "list.txt"], "custom", "auto")
        except InputError:
            continue
        (tmp_path / "targets.json").write_text(json.dumps([describe_target(target) for target in targets]))
        assert read_targets([tmp_path / "targets.json"], "auto") == targets
        accepted += 1
    assert 0 < accepted < 300


@pytest.mark.parametrize("seed", SEEDS)
def test_any_names_become_safe_and_distinct(seed):
    rng = random.Random(seed)
    pieces = [*"aA_.-/ |$'é漢", "..", "x" * 60]
    texts = list(dict.fromkeys("".join(rng.choices(pieces, k=rng.randint(0, 4))) for _ in range(200)))
    names = distinct_names(texts)
    assert len({name.lower() for name in names}) == len(texts)
    for name in names:
        assert re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", name)
        assert len(name) <= MAX_NAME_LENGTH
    assert distinct_names(names) == names


def test_names_stay_readable():
    assert safe_name("sp|P0CG48|UBC_HUMAN/1-76 Polyubiquitin") == "sp_P0CG48_UBC_HUMAN_1-76_Polyubiquitin"
    assert safe_name("\u03b1-synucléine") == "alpha-synucleine"
    assert safe_name("../../etc") == "etc"
    assert distinct_names(["a b", "a_b"])[1] == "a_b"
