import json
import os
import subprocess
import sys

import numpy as np
import pytest

from parafold.cli.main import run_command
from parafold.presets import CHECKPOINTS
from tests.hardware.stand_ins import H800, printing, write_program, write_toolkit


@pytest.fixture
def doctor(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "no-programs"))

    def run(*arguments):
        status = run_command(["doctor", "--json", "--device", "cpu", *map(str, arguments)])
        report = json.loads(capsys.readouterr().out)
        assert report["ok"] == (status == 0) == all(check["ok"] for check in report["checks"])
        return status, {check["name"]: check for check in report["checks"]}

    return run


@pytest.fixture
def data_dir(tmp_path):
    files = {
        "uniref90/uniref90.fasta": ">a\nMKV\n",
        "mgnify/mgy_clusters_2022_05.fa": ">a\nMKV\n",
        "small_bfd/bfd-first_non_consensus_sequences.fasta": ">a\nMKV\n",
        "uniprot/uniprot.fasta": ">a\nMKV\n",
        "pdb_seqres/pdb_seqres.txt": ">1abc_A mol:protein x\nMKV\n>1old_A mol:protein x\nMKV\n>1dna_A mol:na x\nACGT\n",
        "pdb_mmcif/obsolete.dat": "OBSLTE    31-JUL-94 1OLD     2NEW\n",
        "pdb_mmcif/mmcif_files/1abc.cif": "data_1abc\n",
        "pdb_mmcif/mmcif_files/2new.cif": "data_2new\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def test_the_real_probe_passes_on_the_cpu(doctor):
    status, checks = doctor()
    assert status == 0
    assert {"jax", "prng", "matmul", "attention", "weights", "databases", "search_programs"} <= checks.keys()
    assert all(check.keys() == {"name", "ok", "detail", "remedy"} for check in checks.values())


def test_the_doctors_own_process_never_imports_jax():
    script = (
        "import sys, parafold.cli.main as m; m.run_command(['doctor', '--device=cpu']); sys.exit('jax' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0
    assert "Predictions will run on the CPU." in done.stdout


def test_an_unusable_gpu_ends_with_its_own_status_and_no_traceback(tmp_path):
    write_program(write_toolkit(tmp_path, "11.1.105") / "bin" / "nvidia-smi", printing(H800))
    settings = {"PATH": str(tmp_path / "bin"), "CUDA_ROOT": str(tmp_path), "SLURM_JOB_GPUS": "0"}
    settings["CUDA_VISIBLE_DEVICES"] = "GPU-aaaa1111"  # hides any real card
    command = [sys.executable, "-m", "parafold", "doctor"]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 8
    assert "does not support compute capability 9.0" in done.stdout
    assert "Remedy: " in done.stderr
    assert "Traceback" not in done.stdout + done.stderr


def test_weights_that_are_absent_partial_whole_or_cut(doctor, tmp_path):
    assert doctor("--weights", tmp_path)[0] == 6
    (tmp_path / "params").mkdir()
    paths = [tmp_path / "params" / f"params_{name}.npz" for name in CHECKPOINTS]
    for path in paths[1:]:
        np.savez(path, array=np.zeros(100))
    status, checks = doctor("--weights", tmp_path)
    assert (status, checks["weights"]["detail"].endswith("missing: model_1")) == (0, True)
    np.savez(paths[0], array=np.zeros(100))
    assert doctor("--weights", tmp_path)[1]["weights"]["remedy"] == ""
    paths[3].write_bytes(paths[3].read_bytes()[:500])
    status, checks = doctor("--weights", tmp_path)
    assert status == 6
    assert "params_model_4.npz is cut short" in checks["weights"]["detail"]


def test_a_mirror_behind_its_list_is_a_warning_with_count_and_names(doctor, data_dir):
    assert "all 2 listed entries" in doctor("--data_dir", data_dir)[1]["templates"]["detail"]
    (data_dir / "pdb_mmcif/mmcif_files/2new.cif").unlink()
    status, checks = doctor("--data_dir", data_dir)
    assert status == 0
    assert checks["templates"]["detail"].startswith("1 of 2 listed entries are not in")
    assert checks["templates"]["detail"].endswith(": 2new")


def test_an_unreadable_template_fails(doctor, data_dir):
    path = data_dir / "pdb_mmcif/mmcif_files/2new.cif"
    path.unlink()
    path.symlink_to(data_dir / "gone")  # permissions would not stop root
    status, checks = doctor("--data_dir", data_dir)
    assert status == 5
    assert "cannot be read: 2new" in checks["templates"]["detail"]


@pytest.mark.parametrize(("name", "expected_status"), [("uniref90", 5), ("uniprot", 0)])
def test_a_missing_database_fails_unless_only_complexes_need_it(doctor, data_dir, name, expected_status):
    (data_dir / name / f"{name}.fasta").unlink()
    status, checks = doctor("--data_dir", data_dir)
    assert status == expected_status
    assert f"The {name} database is missing" in checks["databases"]["detail"]
    assert checks["databases"]["remedy"]


def test_a_search_program_that_cannot_start_fails(doctor, data_dir):
    program = write_program(data_dir / "hhblits", "kill -ILL $$")
    status, checks = doctor("--data_dir", data_dir, "--hhblits_binary_path", program)
    assert status == 5
    assert "killed by SIGILL" in checks["search_programs"]["detail"]
