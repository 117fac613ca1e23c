"""HHblits and HHsearch, the real programs, on databases built here."""

import lzma
import pickle
import shutil
import subprocess

import numpy as np
import pytest

from parafold.errors import SearchError
from parafold.protein.alphabet import GAP, encode_aligned
from parafold.protein.atoms import CA
from parafold.search.databases import LAYOUTS
from parafold.search.hhsuite import parse_hhr
from tests.search.synthetic import ENTRIES, A, mutant, need, position, protein

IN_BFD, IN_UNIREF30 = mutant(A, "bfd"), mutant(A, "uniref30")


def build_hhsuite_database(prefix, sequences):
    prefix.parent.mkdir(parents=True)
    entries = {name: f">{name} A protein\n{sequence}\n\0" for name, sequence in sorted(sequences.items())}
    starts = np.cumsum([0, *map(len, entries.values())])
    index = (f"{name}\t{start}\t{len(text)}\n" for (name, text), start in zip(entries.items(), starts, strict=False))
    (prefix.parent / f"{prefix.name}_a3m.ffdata").write_text("".join(entries.values()))
    (prefix.parent / f"{prefix.name}_a3m.ffindex").write_text("".join(index))
    options = ["-f", "-x", "0.3", "-c", "4", "-I", "a3m", "-i", f"{prefix}_a3m", "-o", f"{prefix}_cs219"]
    subprocess.run(
        [need("cstranslate", "/usr/libexec/hhsuite/cstranslate-plain"), *options], check=True, capture_output=True
    )


@pytest.fixture(scope="module")
def hhsuite_databases(tmp_path_factory):
    need("hhblits")
    folder = tmp_path_factory.mktemp("hhsuite")
    build_hhsuite_database(folder / LAYOUTS["bfd"].path, {"in_bfd": IN_BFD, "decoy": protein(1)})
    build_hhsuite_database(folder / LAYOUTS["uniref30"].path, {"in_uniref30": IN_UNIREF30, "other": protein(2)})
    build_hhsuite_database(folder / LAYOUTS["pdb70"].path, {f"{e}_A": ENTRIES[e][0] for e in ("2abc", "5abc")})
    return folder


@pytest.fixture
def full_dir(data_dir, hhsuite_databases):
    return shutil.copytree(hhsuite_databases, data_dir, dirs_exist_ok=True)


def test_full_dbs_and_pdb70_are_used_where_the_folder_holds_them(features, full_dir):
    outcome = features({"a": A}, data_dir=full_dir)
    found = outcome["a"]
    engines = {"uniref90": "jackhmmer", "bfd": "hhblits", "mgnify": "jackhmmer", "pdb70": "hhsearch"}
    assert found.provenance["engines"] == engines and found.provenance["template_search"] == "hhsearch"
    between_uniref90_and_mgnify = found.msa[7:-6, 5:-5]
    assert sorted(map(bytes, between_uniref90_and_mgnify)) == sorted(
        bytes(encode_aligned(sequence[5:-5])) for sequence in (IN_BFD, IN_UNIREF30)
    )
    assert outcome.chains("a")[0]["templates"] == ["2abc_A", "5abc_A"]
    np.testing.assert_array_equal(found.template_positions[0, 30, CA], position("2abc", 30))


def test_the_preset_and_the_template_search_can_be_forced(features, full_dir):
    outcome = features({"a": A}, data_dir=full_dir, db_preset="reduced_dbs", template_search="hmmsearch")
    assert outcome.searches.keys() == {"uniref90", "small_bfd", "mgnify", "pdb_seqres"}


def test_without_the_programs_the_other_databases_are_used_with_a_warning(features, full_dir, monkeypatch):
    monkeypatch.setenv("PATH", "")
    outcome = features({"a": A}, data_dir=full_dir)
    assert outcome["a"].provenance["template_search"] == "hmmsearch" and "small_bfd" in outcome.searches
    assert "WARNING Using reduced_dbs" in outcome.log and "WARNING pdb70 is not searched" in outcome.log
    for flags in ({"db_preset": "full_dbs"}, {"template_search": "hhsearch"}):
        refused = features({"a": A}, data_dir=full_dir, **flags)
        assert refused.status == SearchError.exit_code and "Install the hhsuite package" in refused.log


def test_a_database_that_lacks_a_file_names_it(features, full_dir):
    (full_dir / "uniref30/UniRef30_2021_03_a3m.ffdata").unlink()
    outcome = features({"a": A}, data_dir=full_dir)
    assert (outcome.status, outcome.searches) == (SearchError.exit_code, {})
    assert "UniRef30_2021_03_a3m.ffdata" in outcome.log


def test_a_real_report_gives_the_templates_of_its_run(shared):
    real = shared / "users/real/features/A0A024R1R8"
    theirs = pickle.loads(lzma.decompress((real / "features.pkl.xz").read_bytes()))
    report = lzma.decompress((real / "msas/pdb_hits.hhr.xz").read_bytes()).decode()
    hits = parse_hhr(report, theirs["sequence"][0].decode())
    assert len(hits) - 1 == report.count("\nProbab=")
    scores = [float(header.partition("=")[2]) for header, _ in hits.hits]
    assert scores == sorted(scores, reverse=True)
    assert all((row != GAP).any() for row in hits.tokens())


REPORT = """No 1
>1abc_A A protein
Probab=99.0  E-value=1e-9  Score=50  Aligned_cols=5  Identities=80%  Similarity=1.0  Sum_probs=4.5  Template_Neff=1.0

Q ss_pred             ccccccc
Q query             3 DE--FGHI    8 (10)
Q Consensus         3 de~~fghi    8 (10)
T Consensus        11 dewwf~hi   17 (30)
T 1abc_A           11 DEWWF-HV   17 (30)
"""


def test_a_hit_becomes_a_row_with_its_insertions_and_deletions():
    assert list(parse_hhr(REPORT, "ACDEFGHIKL").hits) == [("1abc_A sum_probs=4.5", "--DEwwF-HV--")]


def test_a_report_that_is_cut_short_is_refused():
    with pytest.raises(SearchError, match="damaged at hit 1"):
        parse_hhr(REPORT[:-20], "ACDEFGHIKL")


@pytest.mark.parametrize(("name", "status"), [("pdb70", 0), ("bfd", SearchError.exit_code)])
def test_a_file_shorter_than_its_index_is_named(features, full_dir, name, status):
    path = full_dir / f"{LAYOUTS[name].path}_a3m.ffdata"
    path.write_bytes(path.read_bytes()[:-20])
    outcome = features({"a": A}, data_dir=full_dir)
    assert outcome.status == status and f"{path} is cut short" in outcome.log
