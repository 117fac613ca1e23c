"""AlphaFold's and ParaFold's own command lines on the small database, and the files that a script opens next."""

import logging
import pickle
import shlex

import numpy as np
import pytest

from parafold.cli import short_options
from parafold.cli.main import run_command
from tests.examples import atoms_of, load_json
from tests.requirements import require

ADDED = ["--db_preset=reduced_dbs", "--weights=starter"]
# Pieces of lysozyme, which has homologues and templates in the database. Both targets have one padded length.
PROTEIN = "KVFERCELARTLKRLGMDGYRGISLANWMCLAKWESGYNTRATNYNAGDRSTDYGIFQINS"
FIRST, SECOND = "KVFERCELARTLKRLGMDG", "CSALLQDNIADAVACAKRVVRDP"
COMPLEX = (FIRST, SECOND, FIRST)

RUN_ALPHAFOLD = """--fasta_paths={fasta} --output_dir=out --data_dir={db} --max_template_date=2022-01-01
    --uniref90_database_path={db}/uniref90/uniref90.fasta --mgnify_database_path={db}/mgnify/mgy_clusters_2022_05.fa
    --bfd_database_path={db}/bfd/bfd_metaclust_clu_complete_id30_c90_final_seq.sorted_opt
    --uniref30_database_path={db}/uniref30/UniRef30_2021_03 --template_mmcif_dir={db}/pdb_mmcif/mmcif_files
    --obsolete_pdbs_path={db}/pdb_mmcif/obsolete.dat --kalign_binary_path=/usr/bin/kalign --logtostderr"""
MONOMER = RUN_ALPHAFOLD + " --pdb70_database_path={db}/pdb70/pdb70 --use_gpu_relax=true"
MULTIMER = """--fasta_paths={fasta} --max_template_date=2020-05-14 --model_preset=multimer --data_dir={db}
    --output_dir=out --num_multimer_predictions_per_model=2 --docker_user=0"""


@pytest.fixture
def command(shared, tmp_path, monkeypatch):
    """Turns a command line's text into its arguments, in a folder that has the FASTA file."""
    require("openmm", "hhsearch")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # the test process keeps to the CPU

    def arguments(text, *chains):
        (tmp_path / "T1.fasta").write_text("".join(f">part {n}\n{chain}\n" for n, chain in enumerate(chains, 1)))
        return [word.format(fasta="T1.fasta", db=shared / "reference/db") for word in shlex.split(text)] + ADDED

    return arguments


def run_alphafold_sh(arguments, monkeypatch):
    monkeypatch.setattr("sys.argv", ["run_alphafold.sh", *arguments])
    monkeypatch.setattr(logging.getLogger("parafold"), "propagate", True)  # restores what the program changes
    with pytest.raises(SystemExit) as ending:
        short_options.main()
    return ending.value.code


def check_folder(folder, chains, names, relaxed):
    """`relaxed` is how many of the best predictions were to be relaxed."""
    length, is_complex = sum(map(len, chains)), len(chains) > 1
    ranking, timings = load_json(folder / "ranking_debug.json"), load_json(folder / "timings.json")
    scores = ranking["iptm+ptm" if is_complex else "plddts"]
    assert len(ranking) == 2 and sorted(scores) == sorted(names)
    assert ranking["order"] == sorted(scores, key=scores.get, reverse=True)
    assert timings["features"] > 0
    for rank, name in enumerate(ranking["order"]):
        kind = "relaxed" if rank < relaxed else "unrelaxed"
        assert (folder / f"relaxed_{name}.pdb").exists() == (rank < relaxed)
        for suffix in ("pdb", "cif"):
            assert (folder / f"ranked_{rank}.{suffix}").read_text() == (folder / f"{kind}_{name}.{suffix}").read_text()
        labels, positions, b_factors = atoms_of(folder / f"ranked_{rank}.pdb")
        is_alpha = np.array([atom == "CA" for _, _, atom in labels])
        residues = [(letter, n + 1) for letter, chain in zip("ABC", chains, strict=False) for n in range(len(chain))]
        assert [label[:2] for label in labels if label[2] == "CA"] == residues and np.isfinite(positions).all()
        plddt = load_json(folder / f"confidence_{name}.json")["confidenceScore"]
        np.testing.assert_allclose(b_factors[is_alpha], plddt, atol=0.011)
        assert timings[f"predict_and_compile_{name}"] > 0
        if "ptm" in name or is_complex:
            assert np.shape(load_json(folder / f"pae_{name}.json")[0]["predicted_aligned_error"]) == (length, length)
        else:
            assert not (folder / f"pae_{name}.json").exists()
    if relaxed:
        metrics = load_json(folder / "relax_metrics.json")
        assert sorted(metrics) == sorted(ranking["order"][:relaxed])
        assert all(len(entry["remaining_violations"]) == length for entry in metrics.values())

    features = pickle.loads((folder / "features.pkl").read_bytes())
    assert features["msa"].shape[1] == length and np.max(features["num_alignments"]) > 10
    assert features["template_all_atom_positions"].any()
    for msas in [folder / "msas/A", folder / "msas/B"] if is_complex else [folder / "msas"]:
        for database in ("uniref90", "mgnify", "small_bfd", *["uniprot"] * is_complex):
            assert (msas / f"{database}_hits.sto").read_text().startswith("# STOCKHOLM")
    if is_complex:
        assert load_json(folder / "msas/chain_id_map.json")["C"] == {"description": "part 3", "sequence": chains[2]}


def test_run_alphafold_on_a_monomer(command, tmp_path, capsys):
    arguments = ["run", *command(MONOMER, PROTEIN)]
    assert run_command(arguments) == 0
    check_folder(tmp_path / "out/T1", [PROTEIN], [f"model_{n}_pred_0" for n in range(1, 6)], relaxed=1)
    log = capsys.readouterr().err
    for flag in ("kalign_binary_path", "logtostderr", "uniref30_database_path", "use_gpu_relax"):
        assert f"--{flag}: no effect here" in log
    # The seed was drawn at random, and yet a job that is started again has nothing to do.
    assert run_command(arguments) == 0
    assert "already predicted" in capsys.readouterr().err


def test_run_docker_on_a_multimer(command, tmp_path):
    assert run_command(["run", *command(MULTIMER, *COMPLEX)]) == 0
    names = [f"model_{n}_multimer_v3_pred_{index}" for n in range(1, 6) for index in range(2)]
    check_folder(tmp_path / "out/T1", COMPLEX, names, relaxed=1)


def test_parafold_on_a_monomer_in_a_cpu_job_and_a_gpu_job(command, tmp_path, monkeypatch, capsys):
    line = "-d {db} -o out -p monomer_ptm -i {fasta} -t 2021-07-27 -m model_1,model_2_ptm"
    assert run_alphafold_sh(command(line + " -f", PROTEIN), monkeypatch) == 0
    assert {path.name for path in (tmp_path / "out/T1").iterdir()} == {"features.npz", "features.pkl", "msas"}
    assert run_alphafold_sh(command(line + " -u 0", PROTEIN), monkeypatch) == 0
    assert "the features are up to date" in capsys.readouterr().err
    check_folder(tmp_path / "out/T1", [PROTEIN], ["model_1_pred_0", "model_2_ptm_pred_0"], relaxed=2)


def test_parafold_on_a_multimer(command, tmp_path, monkeypatch):
    line = "-d {db} -o out -p multimer -i {fasta} -m model_1_multimer -r none -G"
    assert run_alphafold_sh(command(line, *COMPLEX), monkeypatch) == 0
    check_folder(tmp_path / "out/T1", COMPLEX, [f"model_1_multimer_v3_pred_{index}" for index in range(5)], relaxed=0)
    predictions = load_json(tmp_path / "out/T1/record.json")["predictions"].values()
    assert {entry["recycles"] for entry in predictions} == {3} and len({entry["seed"] for entry in predictions}) == 5
