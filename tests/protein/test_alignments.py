"""The a3m and Stockholm readers. The property tests draw alignments whose columns and insertions are known."""

import gzip
import random

import numpy as np
import pytest

from parafold.errors import InputError
from parafold.protein import alignment_text
from parafold.protein.a3m import read_alignment, read_user_alignment
from parafold.protein.alignment import Alignment
from parafold.protein.alphabet import RESIDUES, decode
from parafold.protein.stockholm import format_stockholm

SEEDS = range(20)


def draw(rng, length=None, depth=None):
    """An alignment, its aligned rows and its deletion counts."""
    length, depth = length or rng.randint(1, 40), depth or rng.randint(1, 12)
    aligned = ["".join(rng.choices(RESIDUES + "-" * 5 * bool(row), k=length)) for row in range(depth)]
    counts = [[rng.choice((0, 0, 0, 1, 4)) * bool(row) for _ in range(length + 1)] for row in range(depth)]
    rows = tuple(
        "".join("k" * count + letter for count, letter in zip(inserted, [*text, ""], strict=True))
        for text, inserted in zip(aligned, counts, strict=True)
    )
    return Alignment(tuple(f"row{n} of the test" for n in range(depth)), rows), aligned, np.array(counts)[:, :-1]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "file.a3m").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "file.a3m"

    return save


@pytest.mark.parametrize("seed", SEEDS)
def test_arrays_and_column_spans(seed):
    rng = random.Random(seed)
    alignment, aligned, counts = draw(rng)
    assert list(map(decode, alignment.tokens())) == aligned
    np.testing.assert_array_equal(alignment.deletions(), counts)
    a, b, c = sorted(rng.randrange(len(aligned[0])) for _ in range(3))
    cut, kept = alignment.columns([(a, b), (c, len(aligned[0]))]), np.r_[a:b, c : len(aligned[0])]
    np.testing.assert_array_equal(cut.tokens(), alignment.tokens()[:, kept])
    np.testing.assert_array_equal(cut.deletions(), counts[:, kept])


def test_deletions_of_a_deep_alignment():
    alignment, _, counts = draw(random.Random(0), 5, 4500)
    np.testing.assert_array_equal(alignment.deletions(), counts)


@pytest.mark.parametrize("seed", SEEDS)
def test_an_a3m_reads_the_same_however_it_was_saved(saved, seed):
    rng = random.Random(seed)
    alignment, *_ = draw(rng)
    lines = rng.choice([[], ["# a comment", ""], [">ss_pred", "CCHHE", ">ss_conf", "99887"]])
    for header, row in zip(alignment.headers, alignment.rows, strict=True):
        width = rng.randint(3, 80)
        lines += [
            f">{header} ",
            *(row[i : i + width] + rng.choice(("", " ", " 60", ".")) for i in range(0, len(row), width)),
        ]
        lines[-1] += rng.choice(("", "*"))
        lines += [""] * rng.randrange(2)
    text = rng.choice(("\n", "\r\n", "\r")).join(lines) + rng.choice(("", "\n", "\n\0"))
    content = text.encode(rng.choice(("utf-8", "utf-8-sig", "utf-16")))
    read = read_user_alignment(saved(gzip.compress(content) if rng.random() < 0.3 else content))
    assert read.unpaired == (alignment,) and read.chains == (alignment.query,)


@pytest.mark.parametrize("seed", SEEDS)
def test_stockholm_in_blocks_gives_back_the_rows(saved, seed):
    rng = random.Random(seed)
    alignment, *_ = draw(rng)
    rows = [line.split() for line in format_stockholm(alignment).splitlines() if line.startswith("row")]
    lines, width = ["# STOCKHOLM 1.0", "#=GS row0 DE the query"], rng.randint(1, 60)
    for start in range(0, len(rows[0][1]), width):
        for name, text in rows:
            lines += [f"{name}  {text[start : start + width].replace('-', rng.choice('-.'))}", f"#=GR {name} PP 9*"]
        lines.append("")
    path = saved("\n".join([*lines, "//"]))
    read = read_alignment(path)
    assert read.rows == alignment.rows and read.headers[0] == "row0 the query"
    assert read_alignment(path, 3).rows == alignment.rows[:3]


def test_written_stockholm_keeps_headers_and_tells_repeated_names_apart(saved):
    alignment = Alignment(("query", "hit one", "hit two", "", "#odd"), ("AC", "AkC", "-C", "A-", "WW"))
    read = read_alignment(saved(format_stockholm(alignment)))
    assert read == Alignment(("query", "hit one", "hit/2 two", "row/3", "row/4"), alignment.rows)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_complex_a3m_gives_back_its_paired_and_unpaired_rows(saved, seed):
    rng = random.Random(seed)
    lengths = [rng.randint(8, 20) for _ in range(rng.randint(2, 4))]
    copies = [rng.randint(1, 3) for _ in lengths]
    chains = [[row.rstrip("k") for row in draw(rng, length, 6)[0].rows] for length in lengths]
    rows = ["".join(chain[row] for chain in chains) for row in range(3)]
    for number, chain in enumerate(chains):
        rows += ["-" * sum(lengths[:number]) + row + "-" * sum(lengths[number + 1 :]) for row in chain[3:]]
    first_line = f"#{','.join(map(str, lengths))}\t{','.join(map(str, copies))}\n"
    read = read_user_alignment(saved(first_line + Alignment(("x",) * len(rows), tuple(rows)).to_a3m()))
    assert read.chains == tuple(chain[0] for chain, count in zip(chains, copies, strict=True) for _ in range(count))
    assert [list(part.rows) for part in read.paired] == [chain[:3] for chain in chains]
    assert [list(part.rows) for part in read.unpaired] == [chain[:1] + chain[3:] for chain in chains]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_damaged_file_is_refused_or_read_as_a_sound_alignment(saved, seed):
    rng = random.Random(seed)
    alignment, *_ = draw(rng, 6, 3)
    for whole in (alignment.to_a3m(), "#2,4\t1,2\n" + alignment.to_a3m(), format_stockholm(alignment)):
        for _ in range(15):
            start = rng.randrange(len(whole))
            text = whole[:start] + rng.choice(["", *">#\n\t -.*:a0é/"]) + whole[start + rng.choice((0, 1, 5, 99)) :]
            try:
                read = read_user_alignment(saved(text))
            except InputError as error:
                assert "file.a3m" in str(error)
                continue
            for part in read.unpaired + read.paired:
                assert part.query.isalpha() and part.query.isupper()
                assert part.tokens().shape == part.deletions().shape == (len(part), len(part.query))


@pytest.mark.parametrize(
    ("text", "chains", "depths"),
    [
        (">101\nACD\n>x\nA-D\n\0>102\nEFG\n>y\nE-G\n\0", ("ACD", "EFG"), [(1, 2), (1, 2)]),
        (">101\nACD\n>x\nA-D\n\0>102\nEF\n\0", ("ACD", "EF"), [(2, 1), (1, 1)]),
        (">101\nACD\n>102\nACE\n>103\nA-D\n", ("ACD",), [(3, 1)]),
        ("#3,2\t1,1\n>101\nACD--\n>102\n---EF\n>y\n---E-\n", ("ACD", "EF"), [(1, 1), (2, 1)]),
        (">query\nacd\n>x\na-d\n", ("ACD",), [(2, 1)]),
    ],
    ids=["raw pairs", "raw blocks", "numbered rows", "no row of queries", "lower case"],
)
def test_other_forms(saved, text, chains, depths):
    read = read_user_alignment(saved(text))
    assert read.chains == chains
    assert [(len(alone), len(paired)) for alone, paired in zip(read.unpaired, read.paired, strict=True)] == depths


def test_the_querys_gaps_become_insertions(saved):
    assert read_alignment(saved(">query\nA--CD\n>x\nAW-kC-\n")).rows == ("ACD", "AwkC-")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("ACD\n>x\nACD\n", "line 1: text comes before"),
        (">query\n>x\nACD\n", "line 1: the query 'query' has no residues"),
        (">query\nACD\n>clipped row\nA-\n", "line 3: row 'clipped' has 2 columns, and the query has 3"),
        (">a\nACD\n>b\nEFGHI\n", "one alignment per chain with --msa_paths"),
        (">query\nACD\n>x\nA?D\n", r"line 4: row 'x' holds '\?'"),
        (">query\nAcD\n>x\nAD\n", "lower-case letters"),
        ("#3,2\t1,1\n>q\nACDE\n", "line 2: .* 4 columns, and the lengths in the first line add up to 5"),
        ("#3,2\t1\n>q\nACDEF\n", "a length and a number of copies for each chain"),
        ("#3\t999999999\n>q\nACD\n", "copies at most"),
        ("#3,2\t1,1\n>q\nA-DEF\n", "first row of chain 1"),
        ("# STOCKHOLM 1.0\nq ACD\nx AC\n//\n", "line 3: row 'x' has 2 columns"),
        ("# STOCKHOLM 1.0\nq ACD\n", "cut short"),
        ("# STOCKHOLM 1.0\nq ACD\n//\n# STOCKHOLM 1.0\n", "its own file"),
    ],
)
def test_refusals_name_the_line_and_the_cause(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_user_alignment(saved(text))


@pytest.mark.parametrize(("limit", "value"), [("MAX_ROWS", 3), ("MAX_CELLS", 15)])
@pytest.mark.parametrize("write", [Alignment.to_a3m, format_stockholm])
def test_limits(saved, monkeypatch, limit, value, write):
    monkeypatch.setattr(alignment_text, limit, value)
    alignment, *_ = draw(random.Random(0), 5, 4)
    assert len(read_alignment(saved(write(alignment.head(3))))) == 3
    with pytest.raises(InputError, match="past the limit"):
        read_alignment(saved(write(alignment)))


@pytest.mark.parametrize(
    ("name", "lengths", "rows"),
    [
        ("A0A024R1R8_colabfold.a3m.gz", [64], 2074),
        ("A0A024R1R8_uniref_raw.a3m.gz", [64], 1389),
        ("6KWC_hhblits.a3m.gz", [191], 1428),
        ("abeta_homodimer.a3m", [42, 42], 407),
        ("pdl1_binder_heterodimer.a3m.gz", [94, 115], 5003),
        ("PIGU_PIGK_pair_raw.a3m.xz", [420, 395], 4958 // 2),
    ],
)
def test_real_files(shared, name, lengths, rows):
    read = read_user_alignment(shared / "users/real/a3m" / name)
    assert list(map(len, read.chains)) == lengths
    assert len(read.paired[0]) + sum(len(part) - 1 for part in read.unpaired) == rows
