"""MMseqs2, the real program, on databases built here."""

import subprocess

import pytest

from parafold.errors import SearchError
from parafold.protein.alphabet import decode
from parafold.search.databases import LAYOUTS
from tests.search.synthetic import FASTA_DATABASES, SPECIES, A, B, C, homologues, mutant, need


def mmseqs(*arguments):
    subprocess.run([need("mmseqs"), *map(str, arguments)], check=True, capture_output=True)


def test_a_batch_is_one_search_per_database(features, data_dir, tmp_path):
    ready_made = tmp_path / "mgnify_db"
    mmseqs("createdb", data_dir / LAYOUTS["mgnify"].path, ready_made)
    flags = {"data_dir": data_dir, "msa_mode": "mmseqs2", "mgnify_database_path": ready_made}
    outcome = features({"ab": f"{A}:{B}", "ac": f"{A}:{C}", "c": C}, **flags, scratch_dir=tmp_path / "scratch")
    for name in FASTA_DATABASES:
        assert outcome.log.count(f"Searching {name} for 3 queries") == 1
    assert outcome.log.count("Converting") == 3 and not list((tmp_path / "scratch").iterdir())
    for chain in outcome.chains("ab"):
        assert (chain["paired_rows"], chain["unpaired_rows"]) == (1 + len(SPECIES), 3 * len(SPECIES))
    assert len(outcome.chains("ab")[0]["templates"]) == 4

    found, relatives = outcome["c"], [sequence for _, sequence in homologues("uniref90")]
    for row in found.msa[1:7]:
        assert any(decode(row[35:60]) in sequence for sequence in relatives) and (row == found.aatype).mean() > 0.6
    assert sorted(found.deletions[1:7].sum(axis=1)) == [0, 0, 0, 3, 3, 3]


def build_colabfold_database(prefix, tag):
    """A cluster around a relative of A and one around a relative of B, with a member in each of four taxa."""
    tables = {"": [], "_seq": [], "_h": [], "_aln": []}
    taxa = []
    for family, sequence in enumerate((A, B)):
        centre, last = mutant(sequence, f"{tag} {family}", 0.15), len(sequence) - 1
        tables[""].append(f"{4 * family}\t{centre}")
        for n in range(4):
            key = 4 * family + n
            tables["_seq"].append(f"{key}\t{mutant(centre, f'{tag} {key}', 0.15 * bool(n))}")
            tables["_h"].append(f"{key}\t{tag}_{key}")
            span = f"0\t{last}\t{last + 1}"
            tables["_aln"].append(f"{4 * family}\t{key}\t100\t0.9\t1E-20\t{span}\t{span}\t{last + 1}M")
            taxa.append(f"{key}\t{n + 1 + family}\n")
    for suffix, lines in tables.items():
        (prefix.parent / f"{tag}{suffix}.tsv").write_text("\n".join(lines) + "\n")
    mmseqs("tsv2exprofiledb", prefix.parent / tag, prefix)
    (prefix.parent / f"{prefix.name}_mapping").write_text("".join(taxa))


@pytest.mark.slow
@pytest.mark.parametrize("indexed", [False, True])
def test_colabfolds_databases_are_expanded_to_their_members_and_paired_by_taxon(features, tmp_path, indexed):
    for name, tag in (("colabfold_uniref", "UniRef100"), ("colabfold_envdb", "env")):
        build_colabfold_database(tmp_path / LAYOUTS[name].path, tag)
        if indexed:
            mmseqs("createindex", tmp_path / LAYOUTS[name].path, tmp_path / "work", "--remove-tmp-files", 1)
    outcome = features({"pair": f"{A}:{B}", "stranger": C}, data_dir=tmp_path, msa_mode="mmseqs2")
    assert outcome.searches == {"colabfold": 3, "colabfold_pairing": 2}
    # The families share three of their four taxa. The fourth member and the four environmental ones stay unpaired.
    assert [(chain["paired_rows"], chain["unpaired_rows"]) for chain in outcome.chains("pair")] == [(4, 5), (4, 5)]
    assert len(outcome["stranger"].msa) == 1


def test_a_missing_program_is_named(features, data_dir, monkeypatch):
    monkeypatch.setenv("PATH", "")
    outcome = features({"a": A}, data_dir=data_dir, msa_mode="mmseqs2")
    assert outcome.status == SearchError.exit_code and "Install the mmseqs2 package" in outcome.log
