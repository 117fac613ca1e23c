from pathlib import Path

import gemmi
import numpy as np
import pytest

from parafold.artifacts.features import read_features
from parafold.cli.main import run_command
from parafold.protein.alphabet import decode
from parafold.workflow.config import EXAMPLE

ALPHA_CARBON = 1


@pytest.fixture(scope="module")
def features(tmp_path_factory):
    output = tmp_path_factory.mktemp("example")
    arguments = [str(EXAMPLE / "targets.fasta"), f"--data_dir={EXAMPLE / 'databases'}", f"--output_dir={output}"]
    assert run_command(["features", *arguments]) == 0
    return {folder.name: read_features(folder / "features.npz") for folder in output.glob("[a-z]*")}


def test_every_chain_has_a_homologous_template_that_is_not_itself(features):
    for target in features.values():
        for chain in np.unique(target.asym_id):
            identities = (target.template_aatype == target.aatype)[:, target.asym_id == chain].mean(axis=1)
            assert 0.4 < identities.max() < 0.9


def test_the_monomers_best_template_has_the_fold_of_its_experimental_structure(features):
    target = features["cytochrome_c"]
    residues = gemmi.read_structure(str(Path(__file__).with_name("1lfm.cif")))[0]["A"]
    assert gemmi.one_letter_code([residue.name for residue in residues]) == decode(target.aatype)
    covered = np.flatnonzero(target.template_mask[0, :, ALPHA_CARBON])
    template = [gemmi.Position(*target.template_positions[0, index, ALPHA_CARBON]) for index in covered]
    assert len(covered) > 0.9 * target.length
    assert gemmi.superpose_positions([residues[int(index)]["CA"][0].pos for index in covered], template).rmsd < 1.5


def test_the_complex_pairs_species(features):
    assert all(chain["paired_rows"] > 20 for chain in features["hemoglobin"].provenance["chains"])
