"""`parafold score` on other scales of pLDDT. The scores themselves are tested in tests/scoring."""

import gzip
import json

from parafold.cli.main import run_command
from parafold.errors import InputError


def test_plddt_as_a_fraction_is_scaled_and_none_is_refused(shared, tmp_path, capsys):
    folder = shared / "users/real/complexes/1rxz"
    stored = json.loads(gzip.decompress((folder / "scores.json.gz").read_bytes()))

    def score(factor):
        path = tmp_path / "scores.json"
        path.write_text(json.dumps(stored | {"plddt": [value * factor for value in stored["plddt"]]}))
        return run_command(["score", str(folder / "unrelaxed.pdb.gz"), str(path)]), *capsys.readouterr()

    status, table, log = score(0.01)
    assert (status, table) == score(1)[:2] and "multiplied by 100" in log
    status, _, log = score(0)
    assert status == InputError.exit_code and "has no pLDDT" in log
