import io
from dataclasses import replace

import gemmi
import numpy as np
import pytest

from parafold.protein.alphabet import UNKNOWN
from parafold.protein.structure import structure_texts, title_of
from tests.requirements import require
from tests.results import hemoglobin

TITLE = "UNTRAINED WEIGHTS: these are not AlphaFold's parameters, and this title is longer than a line of a PDB file."


@pytest.fixture(scope="module")
def structure():
    whole = hemoglobin(A=(1, 6), B=(1, 5))
    aatype = whole.aatype.copy()
    aatype[2] = UNKNOWN
    return replace(whole, aatype=aatype, residue_number=whole.residue_number + 100)


def test_the_reference_library_reads_plddt_as_a_quality_metric(structure):
    require("modelcif")
    import modelcif.qa_metric
    import modelcif.reader

    [system] = modelcif.reader.read(io.StringIO(structure_texts(structure, "name", TITLE)["cif"]))
    [[model]] = system.model_groups
    assert all(isinstance(metric, modelcif.qa_metric.PLDDT) for metric in model.qa_metrics)
    mean, *local = model.qa_metrics
    expected = np.delete(structure.plddt, 2)
    assert mean.value == pytest.approx(expected.mean(), abs=0.006)
    assert [metric.value for metric in local] == expected.tolist()
    assert [(m.residue.asym.id, m.residue.seq_id, m.residue.auth_seq_id) for m in local[1:3]] == [
        ("A", 2, 102),
        ("A", 4, 104),
    ]
    assert system.title == TITLE


@pytest.mark.parametrize("suffix", ["pdb", "cif"])
def test_the_notice_is_in_both_formats(structure, tmp_path, suffix):
    (path := tmp_path / f"model.{suffix}").write_text(structure_texts(structure, "name", TITLE)[suffix])
    assert title_of(gemmi.read_structure(str(path))) == TITLE
