import numpy as np
import pytest

from parafold.artifacts.predictions import write_prediction_files
from parafold.protein.structure import Structure
from tests.examples import atoms_of


@pytest.mark.parametrize(("chains", "suffixes"), [(62, [".cif", ".pdb"]), (63, [".cif"])])
def test_more_than_62_chains_are_written_as_mmcif_alone(tmp_path, chains, suffixes):
    positions = np.random.default_rng(0).uniform(-50, 50, (chains, 37, 3))
    structure = Structure(np.zeros(chains, int), np.ones(chains, int), np.arange(chains), positions, np.ones(chains))
    write_prediction_files(tmp_path, "p", structure, None, "")
    paths = sorted(tmp_path.glob("unrelaxed_*"))
    assert [path.suffix for path in paths] == suffixes
    for path in paths:
        assert len({chain for chain, _, _ in atoms_of(path)[0]}) == chains
