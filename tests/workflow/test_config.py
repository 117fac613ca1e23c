import datetime
from pathlib import Path

import pytest
import yaml

from parafold.cli.main import command_flags
from parafold.cli.workflow import snakemake_arguments
from parafold.errors import UsageError
from parafold.workflow.config import EXAMPLE, config_schema, read_config


def test_the_keys_are_the_flags_of_both_stages_plus_input(repository):
    keys = set(config_schema()["properties"])
    cluster_keys = set(yaml.safe_load((repository / "configs/cluster.yaml").read_text()))
    stage_flags = {*command_flags("features"), *command_flags("predict")} - {
        "search_only",
        "cached_only",
        "use_gpu_relax",
    }
    assert keys == stage_flags | cluster_keys | {"input", "batch_size"}


def test_the_example_runs_only_without_input_and_leaks_nothing():
    example = read_config({"output_dir": "out", "account": None})
    assert example.inputs == [str(EXAMPLE / "targets.fasta")]
    assert example.arguments("predict")
    own = read_config({"input": "mine.fasta"})
    assert (own.flags.weights, own.flags.data_dir, own.flags.output_dir) == (None, None, "results")
    assert own.arguments("predict") == own.arguments("features") == []
    assert read_config({"weights": "official"}).arguments("predict") == []


def test_values_reach_their_stage_as_flags_that_parse_back():
    config = read_config(
        {
            "input": "a.fasta,b.csv",
            "model_names": ["model_1_ptm", "model_2_ptm"],
            "num_recycles": 0,
            "max_template_date": datetime.date(2021, 9, 30),
            "write_features_pkl": True,
            "msa_paths": ["with, comma.a3m", "~/it's"],
        }
    )
    assert config.inputs == ["a.fasta", "b.csv"]
    assert config.arguments("predict") == ["--model_names=model_1_ptm,model_2_ptm", "--num_recycles=0"]
    flags = command_flags("features")
    flags(["features", *config.arguments("features")])
    assert (flags.max_template_date, flags.write_features_pkl) == ("2021-09-30", True)
    assert flags.msa_paths == ["with, comma.a3m", str(Path.home() / "it's")]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"num_recycle": 3}, "Unknown config key 'num_recycle'. Did you mean 'num_recycles'"),
        ({"zzz": None}, "Unknown config key 'zzz'"),
        ({"precision": "fp8"}, "'precision' cannot be 'fp8': .*fp32"),
        ({"num_seeds": 0}, "'num_seeds' cannot be 0"),
        ({"num_seeds": 1.5}, "'num_seeds' cannot be 1.5"),
        ({"weights": ["a", "b"]}, "'weights' takes a single value"),
        ({"input": {"a": None}}, "'input' takes a value or a list"),
        ({"input": None}, "'input' is empty"),
    ],
)
def test_a_wrong_config_gets_one_line(given, message):
    with pytest.raises(UsageError, match=message) as refusal:
        read_config(given)
    assert "\n" not in str(refusal.value)


def test_the_slurm_profile_names_its_missing_extra(monkeypatch):
    monkeypatch.setattr("parafold.cli.workflow.find_spec", lambda name: None)
    with pytest.raises(UsageError, match="needs the slurm extra"):
        as_snakemake_reads("--profile", "slurm")


def as_snakemake_reads(*arguments):
    import snakemake.cli

    flags = command_flags("workflow")
    rest = flags(["workflow", *arguments], known_only=True)[1:]
    _, parsed = snakemake.cli.parse_args(snakemake_arguments(rest, flags))
    return parsed, snakemake.cli.parse_config(parsed.config)


def test_the_command_turns_input_and_flags_into_config_and_passes_on_the_rest():
    parsed, config = as_snakemake_reads("{a} b.fasta", "--output_dir", "007", "-n", "--config", "num_seeds=2")
    assert config == {"input": ["{a} b.fasta"], "output_dir": "007", "num_seeds": 2}
    assert parsed.dryrun
    assert not parsed.targets
    parsed, config = as_snakemake_reads(
        "--profile", "slurm", "2", "--jobs", "2", "--batch_size=3", "--nounified_memory"
    )
    assert (parsed.executor, parsed.retries, parsed.jobs) == ("slurm", 3, 2)
    flags = read_config(config).flags
    assert (config["input"], flags.batch_size, flags.unified_memory) == (["2"], 3, False)
    with pytest.raises(UsageError, match="Unknown flag --num_recycle"):
        as_snakemake_reads("--num_recycle=3")
