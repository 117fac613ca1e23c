"""`parafold features` on a made-up database folder."""

import gzip
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from parafold.cli.features import check_databases
from parafold.cli.main import command_flags
from parafold.errors import SearchError, UsageError
from parafold.protein.alphabet import GAP
from parafold.protein.target import Target
from parafold.search.databases import LAYOUTS
from tests.search.synthetic import ENTRIES, FASTA_DATABASES, SPECIES, A, B, C, mmcif, mutant, protein, write_fasta

UNPAIRED = ("uniref90", "small_bfd", "mgnify")


def test_a_screen_searches_each_chain_once(features, data_dir):
    targets = {f"pair{n}": f"{A}:{protein(n, 12)}" for n in range(34)}
    outcome = features(targets, data_dir=data_dir, template_search="none")
    assert (outcome.status, outcome.searches) == (0, dict.fromkeys(FASTA_DATABASES, 35))
    assert "nothing was paired" in outcome.log


def test_a_homomer_is_one_search_and_needs_no_uniprot(features, data_dir):
    shutil.rmtree(data_dir / "uniprot")
    outcome = features({"trimer": f"{A}:{A}:{A}"}, data_dir=data_dir)
    assert outcome.searches == dict.fromkeys((*UNPAIRED, "pdb_seqres"), 1)
    assert outcome["trimer"].msa.shape == (1 + 3 * len(SPECIES), 3 * len(A))


def test_another_output_folder_and_a_moved_database_reuse_the_cache(features, data_dir, tmp_path):
    first = features({"pair": f"{A}:{B}"}, data_dir=data_dir)
    second = features({"pair": f"{A}:{B}"}, data_dir=data_dir.rename(tmp_path / "moved"), output_dir=tmp_path / "other")
    assert second.searches == {}
    assert second["pair"].digest() == first["pair"].digest()


def test_features_that_are_up_to_date_are_left_alone(features, data_dir, tmp_path):
    path = features({"pair": f"{A}:{B}"}, data_dir=data_dir).out / "pair/features.npz"
    written = path.stat().st_mtime_ns
    shutil.rmtree(tmp_path / "cache")
    outcome = features({"pair": f"{A}:{B}", "new": C}, data_dir=data_dir, cpus=1)
    assert path.stat().st_mtime_ns == written
    assert outcome.searches == dict.fromkeys((*UNPAIRED, "pdb_seqres"), 1)


@pytest.mark.parametrize(
    "change", ["sequence", "order", "database", "structure", "obsolete", "date", "pair_mode", "templates", "damage"]
)
def test_any_change_gives_new_features(features, data_dir, change):
    chains, flags = f"{A}:{B}", {"data_dir": data_dir}
    first = features({"pair": chains}, **flags)
    before, best = first["pair"].digest(), first.chains("pair")[0]["templates"][0][:4]
    if change in ("sequence", "order"):
        chains = f"{A}:{B[:-1]}" if change == "sequence" else f"{B}:{A}"
    elif change == "database":
        write_fasta(data_dir / LAYOUTS["mgnify"].path, [("other", mutant(A, "other"))])
    elif change == "structure":
        (data_dir / LAYOUTS["mmcif_files"].path / f"{best}.cif").write_text(mmcif(best, ENTRIES[best][0], absent=(9,)))
    elif change == "obsolete":
        (data_dir / LAYOUTS["obsolete"].path).write_text(f"OBSLTE    31-JUL-94 {best.upper()}\n")
    elif change == "damage":
        (first.out / "pair/features.npz").write_bytes(b"PK")
    extra = {"date": {"max_template_date": "2002-01-01"}, "pair_mode": {"pair_mode": "unpaired"}}
    second = features({"pair": chains}, **flags, **(extra | {"templates": {"template_search": "none"}}).get(change, {}))
    assert (second["pair"].digest() == before) == (change == "damage")
    if change == "database":
        assert second.searches == {"mgnify": 2}


@pytest.mark.parametrize(
    ("mode", "paired", "unpaired"), [("paired_unpaired", 7, 18), ("paired", 7, 0), ("unpaired", 1, 18)]
)
def test_pair_modes(features, data_dir, mode, paired, unpaired):
    outcome = features({"pair": f"{A}:{B}"}, data_dir=data_dir, pair_mode=mode)
    has_both = [(row[: len(A)] != GAP).any() and (row[len(A) :] != GAP).any() for row in outcome["pair"].msa]
    assert has_both == [True] * paired + [False] * 2 * unpaired
    assert f"{paired} paired and {unpaired} unpaired rows" in outcome.log
    assert ("uniprot" in outcome.searches) == (mode != "unpaired")


def test_uniref_headers_pair_by_taxon(features, data_dir):
    uniref = data_dir / LAYOUTS["uniref90"].path
    outcome = features({"pair": f"{A}:{B}"}, data_dir=data_dir, uniprot_database_path=uniref)
    assert [chain["paired_rows"] for chain in outcome.chains("pair")] == [1 + len(SPECIES)] * 2


def test_regions_are_cut_from_the_whole_proteins_search(features, data_dir, tmp_path):
    whole = features({"a": A}, data_dir=data_dir)["a"]
    (tmp_path / "jobs.txt").write_text("a:11-30:41-55\n")
    outcome = features({"a": A}, data_dir=data_dir, protein_lists=tmp_path / "jobs.txt", mode="custom")
    part = outcome["a_11-30_41-55"]
    kept = np.r_[10:30, 40:55]
    assert outcome.searches == {}
    np.testing.assert_array_equal(part.residue_index, kept)
    for name in ("msa", "deletions", "template_aatype", "template_positions", "template_mask"):
        np.testing.assert_array_equal(getattr(part, name), getattr(whole, name)[:, kept])


def test_chain_jobs_fill_the_cache_and_target_jobs_only_read_it(features, data_dir):
    filled = features({"a": A, "b": B}, data_dir=data_dir, search_only="heteromer")
    assert filled.status == 0 and not filled.out.exists()
    outcome = features({"ab": f"{A}:{B}", "ac": f"{A}:{C}"}, data_dir=data_dir, cached_only=True)
    assert outcome.searches == {} and outcome.chains("ab")[0]["paired_rows"] > 1
    assert (
        outcome.status != 0 and "--cached_only" in json.loads((outcome.out / "ac/failure.json").read_text())["message"]
    )


def test_a_failed_chain_job_says_why(features, data_dir):
    (data_dir / LAYOUTS["mgnify"].path).write_text("not a database")
    outcome = features({"a": A, "b": B}, data_dir=data_dir, search_only="monomer")
    assert outcome.status != 0 and "2 of 2 targets failed" in outcome.log and "is not FASTA" in outcome.log


@pytest.mark.parametrize("name", FASTA_DATABASES)
@pytest.mark.parametrize("fault", ["missing", "empty"])
def test_a_faulty_database_is_named_before_any_search(features, data_dir, name, fault):
    path = data_dir / LAYOUTS[name].path
    path.unlink() if fault == "missing" else path.write_text("")
    outcome = features({"ab": f"{A}:{B}", "ac": f"{A}:{C}"}, data_dir=data_dir)
    assert (outcome.status, outcome.searches) == (SearchError.exit_code, {})
    assert outcome.log.count(str(path)) == 1


def test_a_target_that_cannot_be_searched_does_not_stop_the_others(features, data_dir):
    shutil.rmtree(data_dir / "uniprot")
    outcome = features({"pair": f"{A}:{B}", "alone": A}, data_dir=data_dir)
    assert outcome.status != 0 and outcome["alone"].chains == (A,)
    assert "uniprot" in (outcome.out / "pair/failure.json").read_text()


@pytest.mark.parametrize("name", ["pdb_seqres", "pdb_mmcif"])
def test_without_template_databases_there_is_a_warning_unless_they_were_asked_for(features, data_dir, name):
    shutil.rmtree(data_dir / name)
    outcome = features({"a": A}, data_dir=data_dir)
    assert outcome["a"].provenance["template_search"] == "none" and "WARNING No templates" in outcome.log
    assert features({"a": A}, data_dir=data_dir, template_search="hmmsearch").status == SearchError.exit_code


def test_missing_structures_are_named_in_one_warning_and_the_next_hits_are_used(features, data_dir):
    names = features({"a": A}, data_dir=data_dir).chains("a")[0]["templates"]
    for name in names[:2]:
        (data_dir / LAYOUTS["mmcif_files"].path / f"{name[:4]}.cif").unlink()
    outcome = features({"a": A}, data_dir=data_dir)
    (warning,) = (line for line in outcome.log.splitlines() if "WARNING" in line)
    assert "2 in all" in warning and names[0] in warning and names[1] in warning
    assert outcome.chains("a")[0]["templates"][:2] == names[2:] and len(outcome["a"].template_aatype) == 4


def test_an_older_mgnify_release_is_found(features, data_dir):
    (data_dir / LAYOUTS["mgnify"].path).rename(data_dir / "mgnify/mgy_clusters_2018_12.fa")
    assert features({"a": A}, data_dir=data_dir).searches["mgnify"] == 1


def test_the_pickle_is_added_to_finished_features_and_then_kept_in_step(features, data_dir):
    features({"a": A}, data_dir=data_dir)
    pickle_path = features({"a": A}, data_dir=data_dir, write_features_pkl=True).out / "a/features.pkl"
    assert A.encode() in pickle_path.read_bytes()
    features({"a": B}, data_dir=data_dir)
    assert B.encode() in pickle_path.read_bytes()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "give --data_dir"),
        ({"max_template_date": "1 May"}, "is not a date"),
        ({"msa_server_url": "localhost"}, "is not an http"),
        ({"search_only": "dimer"}, "is not among"),
    ],
)
def test_wrong_flags_are_refused(features, flags, message):
    outcome = features({"a": A}, **flags)
    assert outcome.status == UsageError.exit_code and message in outcome.log


def test_the_digest_of_the_databases_ignores_sequences_and_follows_content(data_dir):
    flags = command_flags("features")
    flags(["features", f"--data_dir={data_dir}"])
    before = check_databases([Target("a", (A,))], flags)
    assert check_databases([Target("b", (B,)), Target("c", (C,))], flags) == before
    write_fasta(data_dir / LAYOUTS["mgnify"].path, [("other", C)])
    assert check_databases([Target("a", (A,))], flags) != before


def test_the_stage_never_imports_jax(data_dir, tmp_path):
    script = (
        "import sys; from parafold.cli.main import run_command; print(run_command(sys.argv[1:]), 'jax' in sys.modules)"
    )
    arguments = [write_fasta(tmp_path / "in.fasta", [("pair", f"{A}:{B}")]), f"--data_dir={data_dir}"]
    command = [sys.executable, "-c", script, "features", *arguments, f"--output_dir={tmp_path}/out"]
    assert subprocess.run(command, capture_output=True, text=True).stdout.split() == ["0", "False"]


def test_gzipped_databases_are_found_under_the_data_folder(features, data_dir, tmp_path):
    plain = features({"a": A}, data_dir=data_dir)["a"]
    for name in ("uniref90", "mgnify"):
        path = data_dir / LAYOUTS[name].path
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    np.testing.assert_array_equal(features({"a": A}, data_dir=data_dir, output_dir=tmp_path / "gz")["a"].msa, plain.msa)


def test_a_database_that_stops_in_a_line_gets_a_warning(features, data_dir):
    assert "cut short" not in features({"a": A}, data_dir=data_dir).log
    path = data_dir / LAYOUTS["uniref90"].path
    path.write_bytes(path.read_bytes()[:-5])
    assert "uniref90 database may be cut short" in features({"a": A}, data_dir=data_dir).log
