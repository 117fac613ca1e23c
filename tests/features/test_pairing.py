import pytest

from parafold.features.pairing import pair_by_species, species_of
from parafold.protein.alignment import Alignment
from tests.search.synthetic import protein


def hits(query, *rows):
    return Alignment.of_query(query, [(f"tr|Q00000|Q00000_{species}/1-4 text", row) for species, row in rows])


def joined(alignments, copies):
    return [" ".join(rows) for rows in zip(*(part.rows for part in pair_by_species(alignments, copies)), strict=True)]


@pytest.mark.parametrize(
    ("header", "species"),
    [
        ("tr|A0A146SKV9|A0A146SKV9_FUNHE/1-60 [subseq from] x", "FUNHE"),
        ("sp|P0C2L1_1|A3X1_LOXLA_12", "LOXLA"),
        ("UniRef90_P61626 Lysozyme n=9 Tax=Homo sapiens TaxID=9606 RepID=LYSC_HUMAN", "TaxID=9606"),
        ("tr|A0A146SKV9|A0A146SKV9_TOOLONG", ""),
        ("tr|Q1|Q1_HUMAN", ""),
        ("UniRef100_A0A8C6HBZ0\t113\t0.890", ""),
        ("", ""),
    ],
)
def test_species(header, species):
    assert species_of(header) == species


def test_rows_of_equal_rank_in_identity_are_joined_as_far_as_the_shallower_chain_goes():
    first = hits("AAAA", ("HUMAN", "AWWW"), ("HUMAN", "AAAW"), ("HUMAN", "AAWW"), ("YEAST", "AAAY"))
    second = hits("CCCC", ("HUMAN", "CCCW"), ("HUMAN", "WCCC"))
    assert joined([first, second], [1, 1]) == ["AAAA CCCC", "AAAW CCCW", "AAWW WCCC"]


def test_fuller_rows_come_first_then_those_of_earlier_hits_then_species_in_order():
    first = hits("AAAA", ("PART", "AAAP"), ("ZZZ", "AAAZ"), ("BBB", "AAAB"), ("LATE", "AAAL"))
    second = hits("CCCC", ("PART", "CCCP"), ("BBB", "CCCB"), ("ZZZ", "CCCZ"), ("LATE", "CCCL"))
    third = hits("DDDD", ("LATE", "DDDL"), ("ZZZ", "DDDZ"), ("NONE", "DDDN"), ("BBB", "DDDB"))
    rows = ["AAAA CCCC DDDD", "AAAZ CCCZ DDDZ", "AAAL CCCL DDDL", "AAAB CCCB DDDB", "AAAP CCCP ----"]
    assert joined([first, second, third], [1, 1, 1]) == rows


def test_copies_count_as_chains():
    first, second = hits("AAAA", ("HUMAN", "AAAW")), hits("CCCC", ("YEAST", "CCCW"))
    assert joined([first, second], [2, 1]) == ["AAAA CCCC", "AAAW ----"]


def test_a_repeated_row_counts_for_its_first_species_only():
    first = hits("AAAA", ("HUMAN", "AAAW"), ("YEAST", "AAkAW"))
    assert joined([first, hits("CCCC", ("YEAST", "CCCW"))], [1, 1]) == ["AAAA CCCC"]


@pytest.mark.parametrize(("paralogues", "rows"), [(600, 2), (601, 1)])
def test_a_species_with_too_many_rows_is_left_out(paralogues, rows):
    first = hits("A" * 12, *(("HUMAN", protein(n, 12)) for n in range(paralogues)))
    assert len(joined([first, hits("CCCC", ("HUMAN", "CCCW"))], [1, 1])) == rows
