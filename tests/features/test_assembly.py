import subprocess
import sys

import pytest

from parafold.errors import InputError
from parafold.features import features_without_search
from parafold.features.assembly import ChainEvidence, assemble
from parafold.protein.alignment import Alignment
from parafold.protein.alphabet import decode
from parafold.protein.target import Target
from tests.search.synthetic import protein


def alignment(*rows):
    return Alignment(("",) * len(rows), rows)


def test_chains_are_grouped_by_sequence_and_copies_share_rows():
    first = ChainEvidence(alignment("AAA", "AkkAW", "ADA"), alignment("AAA", "ABA"))
    second = ChainEvidence(alignment("CC", "CW"), alignment("CC", "YC"))
    found = assemble(Target("t", ("AAA", "CC", "AAA")), "multimer", [first, second], {})
    # ADA is dropped: as tokens it equals the paired ABA.
    assert list(map(decode, found.msa)) == ["AAAAAACC", "ADAADAYC", "AAWAAW--", "------CW"]
    assert found.deletions[2].tolist() == [0, 2, 0, 0, 2, 0, 0, 0] and found.deletions.sum() == 4
    assert found.asym_id.tolist() == [1, 1, 1, 2, 2, 2, 3, 3] and found.entity_id.tolist() == [1] * 6 + [2] * 2
    assert found.sym_id.tolist() == [1, 1, 1, 2, 2, 2, 1, 1] and found.residue_index.tolist() == [0, 1, 2] * 2 + [0, 1]
    assert found.chains == ("AAA", "CC", "AAA")
    assert found.template_aatype.shape == (4, 8) and not found.template_aatype.any() and not found.template_mask.any()


@pytest.fixture(scope="module")
def deep():
    return [protein(n, 12) for n in range(4000)]


def test_a_heteromer_keeps_1024_paired_rows_and_2048_with_residues_per_chain(deep):
    first = ChainEvidence(alignment(*deep), alignment(*deep[:1500]))
    second = ChainEvidence(alignment(*deep[::-1]), alignment(*deep[:-25:-1], *["-" * 12] * 1476))
    found = assemble(Target("t", (deep[0], deep[-1])), "multimer", [first, second], {})
    depths = [(chain["paired_rows"], chain["unpaired_rows"]) for chain in found.provenance["chains"]]
    assert depths == [(1024, 1024), (24, 2024)]
    assert decode(found.msa[1024, :12]) == deep[1500]  # paired rows that the crop removed do not come back


@pytest.mark.parametrize(("family", "rows"), [("monomer", 4000), ("multimer", 2048)])
def test_only_the_multimer_recipe_crops_a_single_chain(deep, family, rows):
    evidence = ChainEvidence(alignment(*deep), alignment(deep[0]))
    assert len(assemble(Target("t", (deep[0],)), family, [evidence], {}).msa) == rows


def test_sequences_alone_give_one_row():
    found = features_without_search(Target("t", ("ACD", "EF")), "multimer")
    assert list(map(decode, found.msa)) == ["ACDEF"] and found.provenance["msa_mode"] == "single_sequence"


def test_a_rare_letter_is_x_in_the_target_and_its_stand_in_in_row_0(tmp_path):
    (tmp_path / "t.a3m").write_text(">query\nAUBZ\n>same\nAUkBZ\n>other\nAJO-\n")
    found = features_without_search(Target("t", ("AXXX",), alignment_path=tmp_path / "t.a3m"), "monomer")
    assert decode(found.aatype) == "AXXX" and list(map(decode, found.msa)) == ["ACDE", "AXX-"]


def test_a_file_that_changed_since_it_was_read_is_refused(tmp_path):
    (tmp_path / "t.a3m").write_text(">query\nACD\n")
    with pytest.raises(InputError, match="no longer holds"):
        features_without_search(Target("t", ("WWW",), alignment_path=tmp_path / "t.a3m"), "monomer")


def test_no_search_engine_is_imported():
    script = "import sys, parafold.features; sys.exit('pyhmmer' in sys.modules or 'parafold.search' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
