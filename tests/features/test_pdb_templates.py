from datetime import date

import numpy as np
import pytest

from parafold.features.pdb_templates import HitReader, PdbMirror, parse_obsolete
from parafold.protein.alignment import Alignment
from parafold.protein.atoms import CA
from tests.search.synthetic import A, B, mmcif, mutant, position

HIT = mutant(A, "hit")


@pytest.fixture
def read(tmp_path):
    def read_hit(files, row=HIT, query=A, obsolete="", latest=None, name="1abc_A/1-60 mol:protein"):
        for entry, text in files.items():
            (tmp_path / f"{entry}.cif").write_text(text)
        reader = HitReader(PdbMirror(tmp_path, parse_obsolete(obsolete)), latest)
        return list(reader.templates(Alignment.of_query(query, [(name, row)]))), "; ".join(reader.problems)

    return read_hit


def places(template):
    """The residue of the structure in each column, or nothing."""
    return [round(x / 3.8) if template.mask[i, CA] else None for i, x in enumerate(template.positions[:, CA, 0])]


def test_insertions_deletions_and_unobserved_residues_keep_the_register(read):
    row = "--" + HIT[2:10] + "ww" + HIT[10:20] + "---" + HIT[23:]
    (template,), problems = read({"1abc": mmcif("1abc", "GGGG" + row.replace("-", "").upper(), absent=(5,))}, row)
    assert places(template) == [None, None, 4, None, *range(6, 12), *range(14, 24), None, None, None, *range(24, 61)]
    assert template.letters == row.replace("w", "") and not problems
    assert not template.positions[~template.mask].any()


@pytest.mark.parametrize(
    ("row", "is_used"),
    [
        (A * 2, False),
        ((A * 2)[:115] + "-" * 5, False),
        ((A * 2)[:114] + "-" * 6, True),
        (HIT[:12] + "-" * 108, False),
        (HIT[:13] + "-" * 107, True),
    ],
    ids=["the query", "over 95% of it", "95% of it", "a tenth", "over a tenth"],
)
def test_hits_that_are_the_query_or_too_small_a_part_are_passed_over(read, row, is_used):
    templates, problems = read({"1abc": mmcif("1abc", row.strip("-"))}, row, query=A * 2)
    assert (len(templates), problems) == (is_used, "")


@pytest.mark.parametrize(("length", "is_used"), [(9, False), (10, True)])
def test_a_hit_needs_ten_residues(read, length, is_used):
    assert len(read({"1abc": mmcif("1abc", HIT)}, HIT[:length].ljust(60, "-"))[0]) == is_used


@pytest.mark.parametrize(("day", "is_used"), [(1, False), (2, True)])
def test_the_date_limit_includes_its_own_day(read, day, is_used):
    templates, problems = read({"1abc": mmcif("1abc", HIT, "2020-05-02")}, latest=date(2020, 5, day))
    assert (len(templates), problems) == (is_used, "")


WHOLE = mmcif("1abc", HIT)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (None, "1abc.cif is missing"),
        ("", "it is empty"),
        ("<html>404</html>", "cannot be read"),
        (WHOLE[:-40], "cannot be read"),
        (WHOLE[: WHOLE.rindex("ATOM")], "cut short"),
        (mmcif("1abc", HIT, None), "has no release date"),
        (WHOLE.replace("2000-01-01", "soon"), "cannot be read"),
        (mmcif("1abc", B), "under 90% identical"),
        (mmcif("1abc", HIT + B, absent=tuple(range(60))), "no coordinates"),
        (WHOLE.replace(" 38 1 0 ", " 999 1 0 "), "Å apart"),
    ],
    ids=[
        "missing",
        "empty",
        "html",
        "cut in a row",
        "cut between rows",
        "undated",
        "bad date",
        "other",
        "bare",
        "torn",
    ],
)
def test_a_bad_file_costs_one_template_and_is_named(read, text, problem):
    templates, problems = read({} if text is None else {"1abc": text})
    assert not templates and problems.startswith("1abc_A was skipped") and problem in problems


def test_a_changed_sequence_is_realigned(read):
    changed = "GG" + HIT[:15] + ("W" if HIT[15] != "W" else "A") + HIT[16:30] + HIT[32:]
    (template,), problems = read({"1abc": mmcif("1abc", changed)})
    assert "1abc_A was realigned" in problems and template.letters.replace("-", "") == changed[2:]
    assert places(template)[:28] == list(range(2, 30)) and places(template)[34:] == list(range(34, 60))


def test_another_chain_with_the_hits_sequence_serves_and_x_matches_anything(read):
    (template,), problems = read({"1abc": WHOLE}, HIT[:5] + "X" + HIT[6:], name="1ABC_Q sum_probs=12.5")
    assert (template.name, template.letters[5], template.sum_probs, problems) == ("1abc_A", "X", 12.5, "")


def test_replacements_are_followed_to_the_end(read):
    obsolete = "OBSLTE    31-JUL-94 1ABC     2ABC\nOBSLTE    31-JUL-99 2ABC     3ABC 4ABC\n"
    (template,), problems = read({"1abc": WHOLE, "3abc": mmcif("3abc", HIT)}, obsolete=obsolete)
    assert template.name == "3abc_A" and problems == "1abc_A is obsolete, and 3abc replaces it"
    np.testing.assert_array_equal(template.positions[7, CA], position("3abc", 7))


@pytest.mark.parametrize("successor", ["", "1ABC"], ids=["withdrawn", "circular"])
def test_an_entry_that_nothing_replaces_is_skipped(read, successor):
    obsolete = f"OBSLTE    31-JUL-94 1ABC     2ABC\nOBSLTE    31-JUL-99 2ABC     {successor}\n"
    assert read({"1abc": WHOLE}, obsolete=obsolete) == (
        [],
        "1abc_A was skipped: it is obsolete, and nothing replaces it",
    )
