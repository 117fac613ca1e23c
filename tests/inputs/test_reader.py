import csv
import gzip
import re
from pathlib import Path

import pytest

from parafold.errors import InputError, UsageError
from parafold.inputs import read_targets
from parafold.inputs.record import MAX_CHAINS, MAX_RESIDUES

FILES = Path(__file__).parent / "files"
EXPECTED = list(csv.DictReader((FILES / "expected.tsv").read_text().splitlines(), delimiter="\t"))
CAGE, VILLIN = "NLYIQWLKDGGPSSGRPPPS", "LSDEDFKAVFGMTRSAFANLPLWKQQNLKKEKGLF"


@pytest.mark.parametrize("row", EXPECTED, ids=lambda row: row["file"])
def test_files_as_users_bring_them(row):
    path = FILES / row["file"]
    if row["expect"] == "read":
        assert ";".join(":".join(target.chains) for target in read_targets([path], "auto")) == row["detail"]
        return
    with pytest.raises(InputError) as refusal:
        read_targets([path], "auto")
    assert str(path) in str(refusal.value)
    assert re.search(row["detail"], str(refusal.value).replace(str(path), ""))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"My constructs\n>a\n{CAGE}\n", "line 1: text precedes the first header"),
        (f">a\n{CAGE}\nLSDE?FK\n", r"line 3: 'a' has '\?' at position 25"),
        (f">a\n{CAGE}>b\n{VILLIN}\n", "line 2: .* A header must start its own line"),
        (f">a\n{CAGE}/{VILLIN}\n", "Separate chains with ':'"),
        (">a\nNLYIQ--WLKD\n", "Remove gaps"),
        (f">a\n{CAGE}*\n\n{VILLIN}\n", r"line 2: 'a' has a stop codon \(\*\) after residue 20"),
        (f">a\n{CAGE}:2\n", "chain 2 of 'a' is empty"),
        (f">a\n{CAGE}\n>b\n*\n", "line 3: 'b' is empty"),
        (f">a\n{CAGE}:augcagaucuucgugnnaag\n", "chain 2 of 'a' looks like a nucleotide"),
        (">a\nMet Gln Ile Phe Val\n", "three-letter codes"),
        (">a\nXXXXXX\n", "no standard residue"),
        (f"{CAGE}\n{VILLIN}\n", "may be one sequence or several"),
        ("SIINFEKLM\nGILGFVFTL\n", "may be one sequence or several"),
        ("notes about our job\n", "not a plain sequence"),
        (f">P1;cage\nTrp cage miniprotein\n{CAGE}*\n", "line 2: .* looks like a PIR record"),
        (f">P1;a\n\n{CAGE}*\n>F1;b\nheadpiece\n{VILLIN}\n*\n", "line 5: .* 'headpiece' like its description"),
        (" \n\n", "is empty"),
        (">a\n" + "MQIFVKTLTG\n" * (MAX_RESIDUES // 10 + 1), "more than 50,000 residues"),
        (">a\n" + ":".join(["MQ"] * (MAX_CHAINS + 1)), "more than 1,000 chains"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_fasta_is_refused_with_line_and_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("peptide", ["AAAAAAAAAAAAAAAA", "GAGAGAGAGAGAGAGAGA", "GGGGSGGGGS", "CATG", "ALAALAALA"])
def test_plain_peptides_are_not_taken_for_something_else(read, peptide):
    assert read(f">a\n{peptide}\n") == {"a": peptide}


def test_rare_residues_become_x_with_a_warning(read, caplog):
    assert read(">a\nMQUIFOVKBTLZTGJKX\n") == {"a": "MQXIFXVKXTLXTGXKX"}
    assert "line 1: 'a' has non-standard residues (B, J, O, U, Z, X)" in caplog.text


def test_flat_file_paste_and_wrapped_bare_sequences(read):
    assert read(f">a\nORIGIN\n  1 {CAGE[:10].lower()} {CAGE[10:].lower()}\n//\n") == {"a": CAGE}
    long = VILLIN * 4
    assert read(f"{long[:60]}\n{long[60:120]}\n{long[120:]}\n", "my protein.txt") == {"my_protein": long}
    assert read(f"{CAGE}:\n{VILLIN}\n") == {"input": f"{CAGE}:{VILLIN}"}


def test_a_pir_header_without_a_description_is_read(read):
    long = VILLIN * 2
    for body in (f"\n{long[:20]}\n{long[20:]}*", f"{long[:60]}\n{long[60:]}*", f"{long}*"):
        assert list(read(f">P1;villin\n{body}\n").values()) == [long]


def test_several_records_are_one_complex_only_under_explicit_multimer(read):
    text = f">a\n{CAGE}\n>b\n{VILLIN}\n"
    assert read(text) == {"a": CAGE, "b": VILLIN}
    assert read(text + f">a\n{CAGE}\n", "trio.fasta", "multimer") == {"trio": f"{CAGE}:{VILLIN}:{CAGE}"}
    assert list(read(text + f">c\n{CAGE}:{CAGE}\n", model_preset="multimer")) == ["a", "b", "c"]
    with pytest.raises(UsageError, match=r"line 1: 'c'.*takes one chain"):
        read(f">c\n{CAGE}:{CAGE}\n", model_preset="monomer")


def test_a_repeated_record_is_one_target(read, caplog):
    assert read(f">a\n{CAGE}\n>a\n{CAGE.lower()}*\n") == {"a": CAGE}
    assert "predicted once" in caplog.text


def test_a_folder_names_single_records_after_their_files(tmp_path, caplog):
    (tmp_path / "one.FA.gz").write_bytes(gzip.compress(f">query\n{CAGE}\n".encode()))
    (tmp_path / "two.fasta").write_text(f">query\n{VILLIN}\n")
    (tmp_path / "two.a3m").write_text(f">101\n{VILLIN}\n")
    (tmp_path / "more.fasta").write_text(f">x\n{CAGE}\n>y\n{VILLIN}\n")
    (tmp_path / "._two.fasta").write_bytes(b"\x00\x05\x16\x07")
    (tmp_path / "README.txt").write_text("read me")
    targets = read_targets([tmp_path], "auto")
    assert [target.name for target in targets] == ["x", "y", "one", "two"]
    assert targets[-1].alignment_path == tmp_path / "two.a3m"
    assert "README.txt" in caplog.text


def test_a_folder_without_sequences_and_a_structure_are_refused(tmp_path, read):
    with pytest.raises(InputError, match="has no sequence files"):
        read_targets([tmp_path], "auto")
    with pytest.raises(InputError, match="is a structure"):
        read("ATOM", "model.pdb")


def test_the_format_is_told_from_content(read):
    assert read(f"id\tsequence\na\t{CAGE}\n", "table.txt") == {"a": CAGE}
    assert read(f">a\n{CAGE}\n", "saved_as.csv") == {"a": CAGE}
    assert read(f"#20\t2\n>101\n{CAGE}\n", "dimer.txt") == {"dimer": f"{CAGE}:{CAGE}"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"protein,aa\na,{CAGE}\n", "line 1: .*'id' and 'sequence', but found 'protein,aa'"),
        (f"Title\nid,sequence\na,{CAGE}\n\nb,\n", "line 5: 'b' is empty"),
        ("id,sequence\na,NA\n", "line 2: 'a' has no sequence, only 'NA'"),
        (f"id,sequence\n,{CAGE}\n", "line 2: the row has no id"),
        (f"id,sequence\na,{CAGE},{VILLIN}\n", "line 2: 'a' has more cells"),
        (f"id,sequence,Sequence\na,{CAGE},{VILLIN}\n", "'sequence' appears more than once"),
        (f'id,sequence\na,"{CAGE}\nb,{VILLIN}\n', "line 3: 'a' has ','"),
        (f"id,sequence,templatepath\na,{CAGE},x\n", "--template_dir"),
        (f"id,sequence,a3mpath\na,{CAGE},absent.a3m\n", "absent.a3m, does not exist"),
        ("id,sequence\n,\n", "is empty"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_table_is_refused_with_line_and_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, "input.csv")


def test_a_table_can_name_alignments(tmp_path, read):
    (tmp_path / "cage.a3m").write_text(f">q\n{CAGE}\n")
    read(f"id,sequence,a3mpath\na,{CAGE},cage.a3m\nb,{VILLIN},\n", "input.csv")
    assert [t.alignment_path for t in read_targets([tmp_path / "input.csv"], "auto")] == [tmp_path / "cage.a3m", None]
    with pytest.raises(InputError, match="is not the sequence of 'a'"):
        read(f"id,sequence,a3mpath\na,{VILLIN},cage.a3m\n", "input.csv")
