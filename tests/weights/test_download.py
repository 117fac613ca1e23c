import io
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from parafold import transfer
from parafold.cli.main import run_command
from parafold.errors import DownloadError
from parafold.weights import download as download_module
from parafold.weights.download import downloaded_from, ensure_official_weights
from tests.file_server import serving

FILES = {"params_model_1.npz": b"1" * 1024, "params_model_2.npz": b"2" * 3000, "LICENSE": b"CC BY 4.0"}


def tar_of(files, link=None, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
        if link:
            member = tarfile.TarInfo(link)
            member.type, member.linkname = tarfile.SYMTYPE, "../outside"
            tar.addfile(member)
    return buffer.getvalue()


def unpacked(folder):
    return {path.name: path.read_bytes() for path in (folder / "params").iterdir() if path.suffix != ".json"}


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("PARAFOLD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(transfer, "_RETRY_PAUSES", ())
    with serving(tar_of(FILES)) as served:
        yield served


def test_the_command_fills_the_cache_once_and_shows_the_licence(server, tmp_path, capsys):
    for _ in range(2):
        assert run_command(["download", "weights", "--weights_url", server.url]) == 0
        assert "CC BY 4.0" in capsys.readouterr().out
    assert unpacked(tmp_path / "cache" / "weights") == FILES
    assert server.starts == [0]
    assert not list(tmp_path.rglob("*.tar*"))


def test_a_broken_download_fails_and_the_next_resumes(server, tmp_path):
    command = ["download", "weights", "--weights_url", server.url, "--data_dir", str(tmp_path)]
    server.faults = [("cut", 2000)]
    assert run_command(command) == DownloadError.exit_code
    assert not (tmp_path / "params").exists()
    assert run_command(command) == 0
    assert server.starts == [0, 2000]
    assert unpacked(tmp_path) == FILES


def test_simultaneous_jobs_download_once(server, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda _: unpacked(ensure_official_weights(server.url, tmp_path)), range(4)))
    assert seen == [FILES] * 4
    assert server.starts == [0]


def test_a_kill_while_unpacking_leaves_no_params_and_needs_no_second_download(server, tmp_path, monkeypatch):
    def die_midway(archive, staging):
        (staging / "params_model_1.npz").write_bytes(b"1")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(download_module, "_unpack", die_midway)
        ensure_official_weights(server.url, tmp_path)
    assert not (tmp_path / "params").exists()
    assert unpacked(ensure_official_weights(server.url, tmp_path)) == FILES
    assert server.starts == [0]


@pytest.mark.parametrize("name", ["params_model_2.npz", "parafold-manifest.json"])
@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"2")])
def test_a_damaged_cache_is_mended_and_other_files_stay(server, tmp_path, name, damage):
    ensure_official_weights(server.url, tmp_path)
    damage(tmp_path / "params" / name)
    (tmp_path / "params" / "notes.txt").write_bytes(b"mine")
    assert downloaded_from(tmp_path) is None
    assert unpacked(ensure_official_weights(server.url, tmp_path)) == FILES | {"notes.txt": b"mine"}


def test_another_address_does_not_pass_unnoticed(server, tmp_path, caplog):
    ensure_official_weights(server.url, tmp_path)
    ensure_official_weights(server.url + "?other", tmp_path)
    assert f"holds the weights from {server.url}." in caplog.text


def test_a_compressed_archive_with_a_folder_is_flattened(server, tmp_path):
    server.content = tar_of({f"./params/{name}": content for name, content in FILES.items()}, mode="w:gz")
    assert unpacked(ensure_official_weights(server.url, tmp_path)) == FILES


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (tar_of({"../../params_model_1.npz": b"x"}), "points outside"),
        (tar_of(FILES, link="params_model_3.npz"), "is a link"),
        (tar_of({"README": b"x"}), "holds no params"),
        (tar_of(FILES)[:1536], "ends early"),
        (tar_of(FILES)[:3000], "unexpected end"),
        (b"<html>Sign in to use this network</html>", "not a whole tar archive"),
    ],
    ids=["escape", "link", "no weights", "cut between members", "cut inside a member", "web page"],
)
def test_a_bad_archive_leaves_nothing(server, tmp_path, content, reason):
    server.content = content
    with pytest.raises(DownloadError, match=reason):
        ensure_official_weights(server.url, tmp_path / "weights")
    assert [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".lock"] == []


def test_a_users_own_weights_are_not_overwritten(server, tmp_path, capsys):
    (tmp_path / "params").mkdir()
    (tmp_path / "params" / "params_model_1.npz").write_bytes(b"fine-tuned")
    assert run_command(["download", "weights", "--weights_url", server.url, "--data_dir", str(tmp_path)]) == 2
    assert "already holds weights" in capsys.readouterr().err
    assert unpacked(tmp_path) == {"params_model_1.npz": b"fine-tuned"}


def test_flags_of_the_other_download_are_refused(server, capsys):
    assert run_command(["download", "weights", "--weights_url", server.url, "--db_preset", "full_dbs"]) == 2
    assert run_command(["download", "databases", "--weights_url", server.url]) == 2
    assert capsys.readouterr().err.count("belongs to") == 2
    assert not server.starts


def test_the_command_asks_what_to_download(capsys):
    assert run_command(["download"]) == 2
    assert "Say what to download" in capsys.readouterr().err
