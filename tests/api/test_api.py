import subprocess
import sys

import numpy as np
import pytest
from absl import flags as absl_flags

from parafold import api
from parafold.cli import features, predict, relax
from parafold.cli.main import run_command
from parafold.errors import ArtifactError, InputError, UsageError
from tests.examples import MONOMER, MULTIMER, QUICK, ROOT, atoms_of, load_json
from tests.requirements import require
from tests.results import finish_target, hemoglobin

DATABASES = ROOT / "parafold/example/databases"
SEQUENCES = {"cage": "nlyiqwlkdggXssgrppps", "trimer": "GDVAKGKKT:VEWTQQERSII:GDVAKGKKT"}
OPTIONS = {"weights": "synthetic", "max_msa": "12:16", "num_recycles": 1, "device": "cpu"}


def test_the_calls_write_what_the_command_writes_and_return_it(tmp_path):
    built = api.build_features(api.read_targets(SEQUENCES), tmp_path / "api", data_dir=DATABASES)
    results = api.predict(built, tmp_path / "api", model_names=[MONOMER, MULTIMER], num_seeds=2, **OPTIONS)
    (tmp_path / "in.fasta").write_text("".join(f">{name}\n{text}\n" for name, text in SEQUENCES.items()))
    flags = [f"--data_dir={DATABASES}", f"--model_names={MONOMER},{MULTIMER}", "--num_seeds=2", "--device=cpu", *QUICK]
    assert run_command(["run", str(tmp_path / "in.fasta"), f"--output_dir={tmp_path / 'cli'}", *flags]) == 0

    assert [t.chains for t in api.read_targets(tmp_path / "in.fasta")] == [own.chains for own in built.values()]
    assert {name: own.digest() for name, own in api.load_features(tmp_path / "cli").items()} == {
        name: own.digest() for name, own in built.items()
    }
    for name, (best, second) in results.items():
        folder = tmp_path / "cli" / name
        assert [best.name, second.name] == load_json(folder / "ranking_debug.json")["order"]
        assert best.path.read_text() == (folder / "ranked_0.cif").read_text()
        positions = best.structure.positions
        np.testing.assert_allclose(positions[np.isfinite(positions[..., 0])], atoms_of(folder / "ranked_0.pdb")[1])
        assert best.plddt.tolist() == load_json(folder / f"confidence_{best.name}.json")["confidenceScore"]
        pae = load_json(folder / f"pae_{best.name}.json")[0]["predicted_aligned_error"]
        np.testing.assert_allclose(best.pae, pae, atol=1e-5)
        assert len(positions) == built[name].length and (best.iptm is None) == (name == "cage")

    with pytest.raises(ArtifactError, match="save_embeddings"):
        best.read_embeddings()
    again = api.predict({name: built[name]}, tmp_path / "api", model_names=[MULTIMER], save_embeddings=True, **OPTIONS)
    assert again[name][0].read_embeddings()["pair"].shape[:2] == (29, 29)


def test_relax_returns_the_relaxed_structure(tmp_path):
    require("openmm")
    finish_target(tmp_path / "t", hemoglobin(A=(3, 14)))
    before = api.load_predictions(tmp_path)["t"][0]
    best, second = api.relax(tmp_path, cpus=1)["t"]
    assert (before.is_relaxed, best.is_relaxed, second.is_relaxed) == (False, True, False)
    assert 0 < np.abs(best.structure.positions[:, 1] - before.structure.positions[:, 1]).max() < 1


@pytest.mark.parametrize(
    ("options", "command", "more"),
    [
        (api.FeatureOptions, features, {"model_preset"}),
        (api.PredictOptions, predict, {"model_preset"}),
        (api.RelaxOptions, relax, {"cpus"}),
    ],
)
def test_the_options_are_the_stages_flags(options, command, more):
    flags = absl_flags.FlagValues()
    command.define_stage_flags(flags)
    assert set(options.__annotations__) == set(flags) | more


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda out: api.predict({}, out, num_recycle=1), UsageError, "Did you mean 'num_recycles'"),
        (lambda out: api.predict({}, out, num_seeds=0), UsageError, "num_seeds=0"),
        (lambda out: api.build_features([], out, db_preset="all"), UsageError, "db_preset=all"),
        (lambda out: api.build_features([api.Target("../a", ("GDVAK",))], out), UsageError, "not safe"),
        (lambda out: api.read_targets({"gene": "ATGGCCAAGTTGACC"}), InputError, "entry 1: 'gene'"),
        (lambda out: api.load_predictions(out), InputError, "no ranked predictions"),
    ],
)
def test_a_wrong_call_raises_with_its_cause(tmp_path, call, error, message):
    with pytest.raises(error, match=message):
        call(tmp_path)


def test_importing_needs_no_jax():
    code = "import sys, parafold.api; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
