import pytest

from parafold.training.entries import read_entries
from parafold.training.examples import Examples
from parafold.training.homologues import find_homologues
from tests.examples import ROOT


@pytest.fixture(scope="package")
def structures():
    """Three cytochromes, a trypsin, and two chains of a hemoglobin."""
    return ROOT / "parafold/example/databases/pdb_mmcif"


@pytest.fixture(scope="package")
def entries(structures):
    return read_entries([structures])


@pytest.fixture(scope="package")
def examples(entries):
    distinct = {chain.sequence: chain for entry in entries for chain in entry.chains}
    return Examples(entries, list(distinct.values()), find_homologues(list(distinct), cores=1), crop=32)
