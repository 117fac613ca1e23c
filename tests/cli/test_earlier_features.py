"""Output folders that already hold features."""

import lzma
import pickle

import pytest

from parafold import errors
from parafold.artifacts.features import read_features
from parafold.cli.main import run_command
from tests.examples import MULTIMER, QUICK, ROOT, atoms_of, load_json

DATABASES = ROOT / "parafold/example/databases"
A, B = "GDVAKGKKTF", "VEWTQQERSII"


@pytest.fixture
def parafold(tmp_path, monkeypatch, capsys):
    """Runs ParaFold's options on a target `t` of these chains, and returns the status and the log."""
    monkeypatch.chdir(tmp_path)

    def run(chains, *options, databases="absent"):
        (tmp_path / "t.fasta").write_text("".join(f">{n}\n{chain}\n" for n, chain in enumerate(chains)))
        preset = "multimer" if len(chains) > 1 else "monomer"
        line = ["-d", str(databases), "-o", "out", "-p", preset, "-i", "t.fasta", "-c", "reduced_dbs", *options]
        return run_command(["run", *line]), capsys.readouterr().err

    return run


@pytest.fixture
def old_folder(parafold, tmp_path):
    """As ParaFold leaves it: a pickle of the chains A, A, B, and no features.npz."""
    assert parafold([A, B, A], "-f", databases=DATABASES)[0] == 0
    (tmp_path / "out/t/features.npz").unlink()
    return tmp_path / "out/t"


def test_a_pickle_is_predicted_from_without_databases_and_in_the_users_order(parafold, old_folder):
    before = (old_folder / "features.pkl").read_bytes()
    status, log = parafold([A, B, A], "-m", MULTIMER, "-r", "none", "--num_seeds=1", "--device=cpu", *QUICK)
    assert status == 0 and "using out/t/features.pkl" in log and "Searching" not in log
    assert load_json(old_folder / "record.json")["chains"] == [A, B, A]
    chains = [chain for chain, _, atom in atoms_of(old_folder / "ranked_0.pdb")[0] if atom == "CA"]
    assert [chains.count(letter) for letter in "ABC"] == [10, 11, 10]
    assert (old_folder / "features.pkl").read_bytes() == before


@pytest.mark.parametrize(("case", "preset"), [("lysozyme", "monomer"), ("heterodimer", "multimer")])
def test_the_official_pipelines_pickles_are_picked_up(parafold, shared, tmp_path, case, preset):
    folder = shared / "reference/cases" / case
    (tmp_path / "out/t").mkdir(parents=True)
    (tmp_path / "out/t/features.pkl").write_bytes(lzma.decompress((folder / "features.pkl.xz").read_bytes()))
    status, log = parafold((folder / "input.fasta").read_text().split()[1].split(":"), "-f", "-p", preset)
    assert status == 0 and "using out/t/features.pkl" in log


def test_a_pickle_that_does_not_fit_is_refused_and_kept(parafold, old_folder):
    path = old_folder / "features.pkl"
    before = path.read_bytes()
    status, log = parafold([A, B], "-f", databases=DATABASES)
    assert status == errors.ArtifactError.exit_code and "made for other sequences" in log
    assert path.read_bytes() == before
    path.write_bytes(before[:-100])
    status, log = parafold([A, B, A], "-f", databases=DATABASES)
    assert status == errors.ArtifactError.exit_code and "is damaged" in log
    assert parafold([A, B], "-f", "--nouse_precomputed_features", databases=DATABASES)[0] == 0
    assert read_features(old_folder / "features.npz").chains == (A, B)


@pytest.mark.parametrize("chains", [[A], [A, B, A]])
def test_our_own_features_follow_the_settings_until_the_pickle_is_edited(parafold, tmp_path, chains):
    folder = tmp_path / "out/t"
    assert parafold(chains, "-f", databases=DATABASES)[0] == 0
    assert "wrote features" in parafold(chains, "-f", "-t", "1900-01-01", databases=DATABASES)[1]
    status, log = parafold(chains, "-f")
    assert status == 0 and "features.npz as it is" in log
    assert parafold([*chains[1:], B], "-f")[0] == errors.SearchError.exit_code
    edited = pickle.loads((folder / "features.pkl").read_bytes())
    edited["residue_index"][5:] += 200
    (folder / "features.pkl").write_bytes(pickle.dumps(edited))
    assert "using out/t/features.pkl" in parafold(chains, "-f", databases=DATABASES)[1]
