import re
from dataclasses import dataclass

import pytest

from parafold.artifacts.features import read_features
from parafold.cli.main import run_command
from tests.search.synthetic import build_data_dir, write_fasta


@dataclass
class Outcome:
    status: int
    log: str
    out: object

    def __getitem__(self, target):
        assert (self.out / target / "features.npz").exists(), self.log
        return read_features(self.out / target / "features.npz")

    def chains(self, target):
        return self[target].provenance["chains"]

    @property
    def searches(self):
        """How many queries ran against each database."""
        counts = {}
        for name, count in re.findall(r"Searching (\S+) for (\d+) quer", self.log):
            counts[name] = counts.get(name, 0) + int(count)
        return counts


@pytest.fixture
def data_dir(tmp_path):
    return build_data_dir(tmp_path / "db")


@pytest.fixture
def features(tmp_path, capsys):
    """Runs `parafold features` on a file, or on sequences by name. Keywords are flags."""

    def run(targets, *arguments, **flags):
        path = write_fasta(tmp_path / "input.fasta", targets.items()) if isinstance(targets, dict) else targets
        flags = {"output_dir": tmp_path / "out", "search_cache_dir": tmp_path / "cache", "cpus": 2, **flags}
        status = run_command(["features", str(path), *map(str, arguments), *(f"--{k}={v}" for k, v in flags.items())])
        return Outcome(status, capsys.readouterr().err, flags["output_dir"])

    return run
