"""The user's own alignments and templates."""

import gzip
import json

import numpy as np
import pytest

from parafold.errors import InputError
from parafold.protein.alignment import Alignment
from parafold.protein.alphabet import decode
from parafold.protein.atoms import CA
from parafold.protein.stockholm import format_stockholm
from tests.search.synthetic import A, B, C, mmcif, mutant, position, structure, write_fasta


def write_a3m(path, query, *headers):
    return write_fasta(path, [("query", query), *((header, mutant(query, header)) for header in headers)])


def write_stockholm(path, query, *seeds):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(format_stockholm(Alignment.of_query(query, [("hit", mutant(query, seed)) for seed in seeds])))


def test_an_a3m_input_needs_no_database_and_gets_templates_where_there_is_one(features, data_dir, tmp_path):
    path = write_a3m(tmp_path / "mine.a3m", A, "one", "two")
    alone = features(path)["mine"]
    outcome = features(path, data_dir=data_dir)
    assert (len(alone.msa), len(alone.template_aatype), len(outcome["mine"].template_aatype)) == (3, 0, 4)
    assert outcome.searches == {"pdb_seqres": 1}
    assert len(features(write_a3m(path, A, "one"), data_dir=data_dir)["mine"].msa) == 2


def test_unpaired_mode_keeps_the_paired_rows_of_a_file_apart(features, tmp_path):
    (tmp_path / "pair.a3m").write_text(f"#60,50\t1,1\n>101\t102\n{A}{B}\n>both\n{mutant(A, 1)}{mutant(B, 1)}\n")
    rows = list(map(decode, features(tmp_path / "pair.a3m", pair_mode="unpaired")["pair"].msa))
    assert rows == [A + B, mutant(A, 1) + "-" * 50, "-" * 60 + mutant(B, 1)]


def test_one_alignment_per_chain_is_paired_by_its_headers(features, tmp_path):
    human, mouse = "UniRef90_X n=1 TaxID=9606", "UniRef90_Y n=1 TaxID=10090"
    write_a3m(tmp_path / "msas/first.a3m", A, mouse, human)
    write_a3m(tmp_path / "msas/second.a3m", B, human)
    outcome = features({"pair": f"{B}:{A}"}, msa_paths=tmp_path / "msas")
    rows = [B + A, mutant(B, human) + mutant(A, human), "-" * len(B) + mutant(A, mouse)]
    assert list(map(decode, outcome["pair"].msa)) == rows


def test_a_chain_without_a_file_is_searched(features, data_dir, tmp_path):
    outcome = features({"pair": f"{A}:{B}"}, data_dir=data_dir, msa_paths=write_a3m(tmp_path / "a.a3m", A, "one"))
    assert outcome.searches["uniref90"] == 1 and "no file of --msa_paths has the query" in outcome.log
    assert [chain["unpaired_rows"] for chain in outcome.chains("pair")] == [1, 18]


@pytest.mark.parametrize("with_map", [True, False])
def test_a_multimer_msas_folder_is_matched_by_sequence_and_completed_by_searches(
    features, data_dir, tmp_path, with_map
):
    msas = tmp_path / "out/pair/msas"
    for letter, chain in (("A", B), ("B", A)):
        for number, name in enumerate(("uniref90", "small_bfd", "uniprot")):
            write_stockholm(msas / letter / f"{name}_hits.sto", chain, number)
    if with_map:
        (msas / "chain_id_map.json").write_text(json.dumps({"A": {"sequence": B}, "B": {"sequence": A}}))
    outcome = features({"pair": f"{A}:{B}"}, data_dir=data_dir, use_precomputed_msas=True)
    assert outcome.searches == {"mgnify": 2, "pdb_seqres": 2}
    assert [decode(row[: len(A)]) for row in outcome["pair"].msa[1:3]] == [mutant(A, 0), mutant(A, 1)]


@pytest.mark.parametrize(("chains", "file"), [(A, "uniref90_hits.sto"), (f"{A}:{A}:{B}", "C/uniprot_hits.sto")])
def test_a_written_msas_folder_gives_the_same_features_without_the_databases(features, data_dir, chains, file):
    features({"t": chains}, data_dir=data_dir, template_search="none")
    written = features({"t": chains}, data_dir=data_dir, template_search="none", write_msas=True)
    searched = written["t"]
    assert (written.out / "t/msas" / file).exists()
    read = features({"t": chains}, use_precomputed_msas=True)["t"]
    assert set(read.provenance["engines"].values()) == {"file"} and read.digest() == searched.digest()


def test_a_precomputed_alignment_of_another_sequence_is_refused(features, data_dir, tmp_path):
    write_stockholm(tmp_path / "out/a/msas/uniref90_hits.sto", B, 1)
    outcome = features({"a": A}, data_dir=data_dir, use_precomputed_msas=True)
    assert outcome.status == InputError.exit_code and "uniref90_hits.sto was made for another sequence" in outcome.log


@pytest.fixture
def template_dir(tmp_path):
    (tmp_path / "templates").mkdir()
    return tmp_path / "templates"


@pytest.mark.parametrize("name", ["mine.cif", "mine.CIF.gz", "mine.pdb", "bare.pdb"])
def test_the_querys_own_undated_structure_is_a_template_of_every_copy(features, template_dir, name):
    absent = (20, 21, 22)
    text = mmcif("7own", A, None, absent) if "cif" in name.lower() else structure("7own", A, absent).make_pdb_string()
    if name == "bare.pdb":
        text = "".join(line for line in text.splitlines(keepends=True) if line.startswith("ATOM"))
    (template_dir / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    outcome = features({"aab": f"{A}:{A}:{B}"}, msa_mode="single_sequence", template_dir=template_dir)
    found, observed = outcome["aab"], [place for place in range(len(A)) if place not in absent]
    assert np.flatnonzero(found.template_mask[0, :, CA]).tolist() == observed + [len(A) + i for i in observed]
    np.testing.assert_array_equal(found.template_positions[0, observed, CA], [position("7", i) for i in observed])
    assert len(found.msa) == 1 and f"No structure of --template_dir matches the chain {B[:20]}" in outcome.log


def test_close_structures_come_before_homologues_and_bad_files_are_skipped_by_name(features, data_dir, template_dir):
    (template_dir / "a_far.cif").write_text(mmcif("1far", C[:15] + mutant(A, "far", 0.35)))
    (template_dir / "b_close.cif").write_text(mmcif("2own", A[10:]))
    (template_dir / "c_broken.cif").write_text("data_x\nloop_\n_a.b\n_a.c\n1\n")
    (template_dir / "d_new.cif").write_text(mmcif("3new", A, "2020-01-01"))
    (template_dir / "e_unrelated.cif").write_text(mmcif("4not", C))
    flags = {"data_dir": data_dir, "template_dir": template_dir, "max_template_date": "2010-01-01"}
    outcome = features({"a": A}, **flags)
    assert outcome.chains("a")[0]["templates"] == ["b_close_A", "a_far_A"] and "pdb_seqres" not in outcome.searches
    np.testing.assert_array_equal(outcome["a"].template_positions[:, 30, CA], [position("2", 20), position("1", 45)])
    assert "c_broken.cif cannot be read" in outcome.log and "d_new.cif was released on 2020" in outcome.log

    (template_dir / "a_far.cif").unlink()
    names = features({"a": A}, **flags, template_search="hmmsearch").chains("a")[0]["templates"]
    assert names[0] == "b_close_A" and [name[1:] for name in names[1:]] == ["abc_A"] * 3


@pytest.mark.parametrize("flag", ["template_dir", "msa_paths"])
def test_a_folder_with_nothing_to_use_is_refused(features, template_dir, flag):
    outcome = features({"a": A}, msa_mode="single_sequence", **{flag: template_dir})
    assert outcome.status == InputError.exit_code and f"--{flag}" in outcome.log


def test_an_entry_that_was_edited_by_hand_is_used_with_a_warning(features, template_dir):
    (template_dir / "mine.cif").write_text("#\n" * 7 + mmcif("7own", A, "2001-01-01") + "_note.text mine\n")
    outcome = features({"a": A}, msa_mode="single_sequence", template_dir=template_dir)
    assert outcome.chains("a")[0]["templates"] == ["mine_A"] and "mine.cif of --template_dir was edited" in outcome.log
