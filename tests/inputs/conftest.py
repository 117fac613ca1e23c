import pytest

from parafold.inputs import read_targets


@pytest.fixture
def read(tmp_path):
    """Save text under a file name, and return its targets as {name: chains joined by ':'}."""

    def read(text, name="input.fasta", model_preset="auto"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return {target.name: ":".join(target.chains) for target in read_targets([path], model_preset)}

    return read
