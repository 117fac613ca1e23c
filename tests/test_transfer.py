import random
import shutil
from types import SimpleNamespace

import pytest

from parafold import transfer
from parafold.errors import DownloadError
from parafold.transfer import download
from tests.file_server import serving

CONTENT = random.Random(0).randbytes(50_000)


@pytest.fixture(autouse=True)
def direct_and_impatient(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(transfer, "_RETRY_PAUSES", (0, 0))


@pytest.fixture
def server():
    with serving(CONTENT) as served:
        yield served


@pytest.fixture
def destination(tmp_path):
    return tmp_path / "new" / "file.bin"


def leave_a_part(server, destination, size):
    server.faults = [("cut", size), ("status", 503), ("status", 503)]
    with pytest.raises(DownloadError, match=r"503.*run the same command again"):
        download(server.url, destination)
    assert not destination.exists()
    server.starts.clear()


def test_leaves_the_file_and_nothing_else_and_fetches_once(server, destination):
    download(server.url, destination)
    download(server.url, destination)
    assert destination.read_bytes() == CONTENT
    assert list(destination.parent.iterdir()) == [destination]
    assert server.starts == [0]


def test_goes_on_for_as_long_as_attempts_get_further(server, destination):
    server.faults = [("cut", 10_000)] * 4
    download(server.url, destination)
    assert destination.read_bytes() == CONTENT
    assert server.starts == [0, 10_000, 20_000, 30_000, 40_000]


def test_a_later_run_resumes(server, destination):
    leave_a_part(server, destination, 20_000)
    download(server.url, destination)
    assert destination.read_bytes() == CONTENT
    assert server.starts == [20_000]


def test_a_server_without_ranges_starts_over(server, destination):
    leave_a_part(server, destination, 20_000)
    server.honours_range = False
    download(server.url, destination)
    assert destination.read_bytes() == CONTENT


def test_a_server_that_always_breaks_at_one_place_is_given_up(server, destination):
    server.honours_range, server.faults = False, [("cut", 100)] * 50
    with pytest.raises(DownloadError, match="closed after 100 of 50,000 bytes"):
        download(server.url, destination)
    assert len(server.starts) == 3


@pytest.mark.parametrize("honours_if_range", [True, False])
@pytest.mark.parametrize("new_content", [CONTENT[::-1], b"short"], ids=["same size", "shorter than the part"])
def test_two_versions_are_never_spliced(server, destination, honours_if_range, new_content):
    leave_a_part(server, destination, 20_000)
    server.content, server.honours_if_range = new_content, honours_if_range
    download(server.url, destination)
    assert destination.read_bytes() == new_content


def test_a_part_from_another_address_is_not_continued(server, destination):
    leave_a_part(server, destination, 20_000)
    download(server.url + "?mirror", destination)
    assert server.starts == [0]


def test_a_missing_file_is_not_asked_for_again(server, destination):
    server.faults = [("status", 404)]
    with pytest.raises(DownloadError, match="404 Not Found"):
        download(server.url, destination)
    assert server.starts == [0]


def test_a_full_disk_is_named_before_the_transfer(server, destination, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=1_000))
    with pytest.raises(DownloadError, match=r"needs 50\.0 kB.*1\.0 kB free"):
        download(server.url, destination)


def test_an_unwritable_destination_is_named(server, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DownloadError, match=r"Cannot write .*file/inside"):
        download(server.url, tmp_path / "file" / "inside")


def test_file_addresses(tmp_path, destination):
    source = tmp_path / "source"
    with pytest.raises(DownloadError, match="No such file"):
        download(source.as_uri(), destination)
    source.write_bytes(CONTENT)
    download(source.as_uri(), destination)
    assert destination.read_bytes() == CONTENT


@pytest.mark.parametrize("url", ["", "weights.tar", "http://", "http://127.0.0.1:port/a", "http://[/a"])
def test_malformed_addresses_are_refused(url, destination):
    with pytest.raises(DownloadError, match="not a valid"):
        download(url, destination)
