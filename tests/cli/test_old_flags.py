"""What AlphaFold's flags and ParaFold's options come to mean, seen where a run is about to search."""

import os
import shlex
from types import SimpleNamespace

import pytest

from parafold import errors
from parafold.cli import alphafold_flags, features, relax, run
from parafold.cli.main import command_flags, run_command
from parafold.hardware.report import Hardware

SEQUENCE = "NLYIQWLKDGGPSSGRPPPS"
ALPHAFOLD = "--fasta_paths=a.fasta --output_dir=out --weights=synthetic"
PARAFOLD = "-d db -o out -i a.fasta --weights synthetic"
# Those of AlphaFold 2.3.2's run_alphafold.py, and then of its run_docker.py.
OFFICIAL_FLAGS = """fasta_paths output_dir data_dir uniref90_database_path mgnify_database_path template_mmcif_dir
    obsolete_pdbs_path bfd_database_path uniref30_database_path small_bfd_database_path pdb70_database_path
    pdb_seqres_database_path uniprot_database_path max_template_date db_preset model_preset random_seed benchmark
    num_multimer_predictions_per_model use_precomputed_msas models_to_relax use_gpu_relax jackhmmer_binary_path
    hhblits_binary_path hhsearch_binary_path hmmsearch_binary_path hmmbuild_binary_path kalign_binary_path
    jackhmmer_n_cpu hmmsearch_n_cpu hhsearch_n_cpu
    use_gpu gpu_devices enable_gpu_relax docker_image_name docker_user"""


@pytest.fixture
def start(tmp_path, monkeypatch, capsys):
    """Runs a command line with no search, on a machine of the given platform."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.fasta").write_text(f">first\n{SEQUENCE}\n")
    (tmp_path / "pair.fa").write_text(f">same\n{SEQUENCE}\n>same\n{SEQUENCE}\n")
    monkeypatch.setattr(relax, "require_openmm", lambda settings: None)

    def start(line, platform="cpu"):
        seen = SimpleNamespace()
        monkeypatch.setattr(run, "pass_gate", lambda device: Hardware(platform, (), {}, ()))
        monkeypatch.setattr(
            features, "build_features", lambda t, f, *_: vars(seen).update(f.flag_values_dict(), targets=t) or []
        )
        seen.status, seen.log = run_command(["run", *shlex.split(line)]), capsys.readouterr().err
        return seen

    return start


def test_every_official_flag_is_there():
    assert set(OFFICIAL_FLAGS.split()) <= set(command_flags("run"))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (ALPHAFOLD, {"model_preset": "monomer", "db_preset": "full_dbs", "models_to_relax": "best", "num_seeds": 1}),
        (ALPHAFOLD, {"random_seed": None, "write_features_pkl": True, "write_msas": True, "num_recycles": None}),
        (
            "a.fasta --output_dir=out --weights=synthetic",
            {"model_preset": "auto", "random_seed": 0, "db_preset": "auto"},
        ),
        (f"{ALPHAFOLD} --model_preset=multimer --random_seed=2", {"num_seeds": 5, "random_seed": 10}),
        (f"{ALPHAFOLD} --model_preset=multimer --num_seeds=3", {"num_seeds": 3}),
        (f"{ALPHAFOLD} --use_gpu=false --norun_relax", {"device": "cpu", "models_to_relax": "none"}),
        (f"{ALPHAFOLD} --jackhmmer_n_cpu=3 -hhsearch_n_cpu 5 --recycling=7", {"cpus": 5, "num_recycles": 7}),
        (f"{ALPHAFOLD} --uniclust30_database_path=u", {"uniref30_database_path": "u"}),
        (f"{ALPHAFOLD} --use_precomputed_msas", {"use_precomputed_features": False}),
        (f"{PARAFOLD} -p multimer", {"max_template_date": "2020-12-01", "num_recycles": 3, "models_to_relax": "all"}),
        (f"{PARAFOLD} -p multimer -m model_2_multimer_v2", {"model_names": ["model_2_multimer_v3"], "num_seeds": 5}),
        (f"{PARAFOLD} -pmonomer -gbR 6 -t '' -e 4", {"num_recycles": 6, "benchmark": True, "random_seed": 4}),
        (
            f"--db_preset reduced_dbs {PARAFOLD} -c full_dbs -rbest",
            {"db_preset": "reduced_dbs", "models_to_relax": "best"},
        ),
        (f"{PARAFOLD} --scratch_dir -d", {"scratch_dir": "-d", "data_dir": "db", "use_precomputed_features": True}),
    ],
)
def test_flags_have_their_programs_meanings_and_defaults(start, line, expected):
    seen = start(line)
    assert seen.status == 0, seen.log
    assert {name: getattr(seen, name) for name in expected} == expected


def test_a_file_is_one_target_and_keeps_its_stem(start, tmp_path):
    (tmp_path / "x+y v1.2.fasta").write_text(f"{SEQUENCE}:{SEQUENCE[1:]}\n")
    seen = start(f"{ALPHAFOLD} --model_preset=multimer --fasta_paths='a.fasta,pair.fa,x+y v1.2.fasta'")
    assert [(target.name, len(target.chains)) for target in seen.targets] == [("a", 1), ("pair", 2), ("x+y v1.2", 2)]


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--jackhmmer_binary_path=/x --hmmbuild_binary_path=/y", "--jackhmmer_binary_path, --hmmbuild_binary_path"),
        ("--docker_image_name=alphafold", "--docker_image_name"),
        ("--num_multimer_predictions_per_model=2", "--num_multimer_predictions_per_model"),
        ("--small_bfd_database_path=x --bfd_database_path=", "--small_bfd_database_path"),
        ("--jackhmmer_n_cpu=4 --cpus=2", "--jackhmmer_n_cpu"),
        ("-i a.fasta -sq", "-s, -q"),
    ],
)
def test_a_flag_without_effect_says_so(start, flags, named):
    log = start(f"{ALPHAFOLD} {flags}").log
    assert f"WARNING {named}: no effect here" in log and log.count("no effect") == 1


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        (f"{ALPHAFOLD} --fasta_paths=pair.fa", errors.UsageError, "monomer takes one chain, and this target has 2"),
        (f"{ALPHAFOLD} --fasta_paths=a.fasta,./a.fasta", errors.InputError, "would share the folder a"),
        (f"{ALPHAFOLD} --fasta_paths=b.fasta", errors.InputError, "b.fasta"),
        (f"{ALPHAFOLD} --use_gpu_relax false", errors.UsageError, "'false' is left over"),
        (f"{ALPHAFOLD} --recycling=-1", errors.UsageError, "--recycling cannot be '-1'"),
        (f"{ALPHAFOLD} --rank=ptm", errors.UsageError, "model_1 has none"),
        (f"{PARAFOLD} -x", errors.UsageError, "option -x not recognized"),
        (f"{PARAFOLD} -m", errors.UsageError, "option -m requires argument"),
        (f"{PARAFOLD} -p multimer -m model_1", errors.UsageError, "not among the multimer models"),
        (f"{PARAFOLD} -p monomer -m model_1 -i pair.fa", errors.UsageError, "takes one chain"),
        ("a.fasta -o out", errors.UsageError, "which need -i"),
    ],
)
def test_a_wrong_command_line_gets_one_line(start, line, error, message):
    seen = start(line)
    assert seen.status == error.exit_code
    assert message in seen.log.splitlines()[-1] and "Traceback" not in seen.log


def test_the_weights_are_those_in_the_data_folder(start, tmp_path):
    (tmp_path / "db/params").mkdir(parents=True)
    (tmp_path / "db/params/params_model_1.npz").touch()
    assert start("-d db -o out -p monomer -i a.fasta -m model_1").weights == "db"
    assert "params_model_2.npz is not in db" in start("-d db -o out -p monomer -i a.fasta").log


@pytest.mark.parametrize(
    ("visible", "given", "expected"), [(None, "1", "1"), ("2,3", "3", "3"), ("2,3", "0", "2,3"), ("2", "all", "2")]
)
def test_gpus_are_narrowed_and_a_schedulers_choice_is_never_left(start, monkeypatch, visible, given, expected):
    monkeypatch.setattr(alphafold_flags, "choose_device", lambda device: SimpleNamespace(gpus=["a card"]))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "")
    if visible is None:
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    log = start(f"{PARAFOLD} -u {given}").log
    assert os.environ["CUDA_VISIBLE_DEVICES"] == expected
    assert ("no effect" in log) == (given == "0")


def test_relaxation_takes_the_gpu_where_it_can_and_says_where_it_cannot(start, monkeypatch):
    assert start(ALPHAFOLD, "gpu").use_gpu_relax
    assert not start(f"{PARAFOLD} -G", "gpu").use_gpu_relax
    assert not start(f"{ALPHAFOLD} --use_gpu_relax=false", "gpu").use_gpu_relax

    def without_cuda(settings):
        if settings.use_gpu:
            raise errors.HardwareError("No CUDA platform.")

    monkeypatch.setattr(relax, "require_openmm", without_cuda)
    seen = start(f"{ALPHAFOLD} --use_gpu_relax", "gpu")
    assert not seen.use_gpu_relax and "Relaxation will run on the CPU. No CUDA platform." in seen.log
    native = "a.fasta --output_dir=out --weights=synthetic --models_to_relax=best --use_gpu_relax"
    assert start(native, "gpu").status == errors.HardwareError.exit_code


def test_without_openmm_the_default_relaxation_is_dropped_and_one_asked_for_is_refused(start, monkeypatch):
    def missing(settings):
        raise errors.UsageError("Relaxation needs openmm.")

    monkeypatch.setattr(relax, "require_openmm", missing)
    seen = start(PARAFOLD)
    assert seen.models_to_relax == "none" and "Nothing will be relaxed" in seen.log
    assert start(f"{PARAFOLD} -r best").status == errors.UsageError.exit_code
