import pytest

from parafold.errors import InputError
from parafold.inputs import read_screen
from parafold.protein.target import Region

A, B, C = "NLYIQWLKDGGPSSGRPPPS", "LSDEDFKAVFGMTRSAFANLPLWKQQNLKKEKGLF", "GIVEQCCTSICSLYQLENYCN"


@pytest.fixture
def screen(tmp_path):
    (tmp_path / "proteins.fasta").write_text(f">A\n{A}\n>B villin\n{B}\n>sp|P01308|INS_HUMAN Insulin\n{C}\n")

    def screen(mode, *lists):
        paths = [tmp_path / f"list{number}.txt" for number in range(len(lists))]
        for path, text in zip(paths, lists, strict=True):
            path.write_text(text)
        return {target.name: target for target in read_screen([tmp_path / "proteins.fasta"], paths, mode, "auto")}

    return screen


def test_pulldown_takes_one_line_of_each_list_and_reordered_pairs_once(screen):
    targets = screen("pulldown", "A\r\nB\r\n", "# candidates\nB\n\nA\nP01308\n")
    assert list(targets) == ["A_and_B", "A_and_A", "A_and_P01308", "B_and_B", "B_and_P01308"]
    assert targets["B_and_P01308"].chains == (B, C)


def test_all_against_all_of_a_list_or_of_the_input(screen):
    assert list(screen("all_vs_all", "A\nINS_HUMAN\n")) == ["A_and_A", "A_and_INS_HUMAN", "INS_HUMAN_and_INS_HUMAN"]
    assert len(screen("all_vs_all")) == 6


@pytest.mark.parametrize("line", ["A:2:1-10+B:3-5:30-35", "A,2,1-10;B,3-5,30-35", " A : 2 : 1\u201310 + B:3-5:30-35;"])
def test_copies_and_ranges_in_both_spellings(screen, line):
    (target,) = screen("custom", line).values()
    assert target.name == "A_1-10_homo_2er_and_B_3-5_30-35"
    assert target.chains == (A[:10], A[:10], B[2:5] + B[29:])
    assert target.regions == (Region(A, ((1, 10),)),) * 2 + (Region(B, ((3, 5), (30, 35))),)


def test_oligomer_counts(screen):
    targets = screen("homo-oligomer", "A,3\nB\nA+A+A\n")
    assert {name: target.chains for name, target in targets.items()} == {"A_homo_3er": (A,) * 3, "B": (B,)}


def test_a_name_can_be_a_file_and_a_list_can_be_fasta(screen, tmp_path):
    (tmp_path / "bait.fasta").write_text(f">whatever\n{C}\n")
    targets = screen("pulldown", "bait.fasta:2\n", f">x first\n{A}\n>y\n{B}\n")
    assert [(name, target.chains) for name, target in targets.items()] == [
        ("bait_homo_2er_and_x", (C, C, A)),
        ("bait_homo_2er_and_y", (C, C, B)),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("A+P01309", "'P01309' is neither .* Did you mean 'P01308'"),
        ("A:5-21", "5-21 is not a range of 'A', which spans 1-20"),
        ("A:0-5", "not a range"),
        ("A:9-3", "not a range"),
        ("A:1-10:5-12", "overlap"),
        ("A:1-10:2", "is not NAME"),
        ("A:0", "at least one copy"),
        ("A:999999999", "more than 1,000 chains"),
    ],
)
def test_a_wrong_line_is_refused(screen, line, message):
    with pytest.raises(InputError, match=f"list0.txt, line 2: .*{message}"):
        screen("custom", f"B\n{line}\n")


def test_a_screen_past_the_limit_is_refused_before_it_is_built(screen):
    with pytest.raises(InputError, match="more than 1,000,000 targets"):
        screen("pulldown", *["A\n" * 101] * 3)
