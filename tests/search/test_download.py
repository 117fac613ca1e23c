"""`parafold download databases` from a mirror on loopback."""

import gzip
import io
import shutil
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from parafold.cli.main import run_command
from parafold.errors import DownloadError
from parafold.search.databases import LAYOUTS, open_database
from parafold.search.download import PRESETS, download_databases
from parafold.search.settings import Settings
from tests.file_server import serving
from tests.search.synthetic import A, B


def hhsuite_archive(name):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for part in ("cs219.ffindex", "cs219.ffdata", "a3m.ffindex", "a3m.ffdata"):
            member = tarfile.TarInfo(f"./inner/{LAYOUTS[name].path.partition('/')[2]}_{part}")
            member.size = 4
            tar.addfile(member, io.BytesIO(b"data"))
    return packed.getvalue()


@pytest.fixture
def mirror(data_dir, tmp_path):
    """Serves the made-up databases under the real files' names."""
    folder, fetched = tmp_path / "mirror", []
    folder.mkdir()
    for path in (path for path in data_dir.rglob("*") if path.is_file()):
        content = path.read_bytes()
        if path.suffix in (".txt", ".dat"):
            (folder / path.name).write_bytes(content)
        elif path.name == "uniprot.fasta":
            half = content.index(b">tr|Q1")
            (folder / "uniprot_trembl.fasta.gz").write_bytes(gzip.compress(content[:half]))
            (folder / "uniprot_sprot.fasta.gz").write_bytes(gzip.compress(content[half:]))
        else:
            (folder / f"{path.name}.gz").write_bytes(gzip.compress(content))
    (folder / "pdb70_from_mmcif_200401.tar.gz").write_bytes(hhsuite_archive("pdb70"))
    for name in ("bfd", "uniref30"):
        (folder / f"{LAYOUTS[name].path.partition('/')[2]}.tar.gz").write_bytes(hhsuite_archive(name))

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            if self.command == "GET":
                fetched.append(self.path[1:])

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", folder=folder, fetched=fetched)
        server.shutdown()


def test_the_downloaded_folder_gives_the_same_features_and_is_not_fetched_twice(mirror, data_dir, features, tmp_path):
    command = ["download", "databases", f"--data_dir={tmp_path}/new", f"--databases_url={mirror.url}"]
    assert run_command([*command, "--db_preset=reduced_dbs"]) == 0
    original = features({"pair": f"{A}:{B}"}, data_dir=data_dir)["pair"]
    assert features({"pair": f"{A}:{B}"}, data_dir=tmp_path / "new", output_dir=tmp_path / "again")[
        "pair"
    ].digest() == (original.digest())
    assert [path.name for path in (tmp_path / "new/.downloads").iterdir()] == ["lock"]
    mirror.fetched.clear()
    (tmp_path / "new/pdb_mmcif/mmcif_files/3abc.cif").unlink()
    assert run_command(command) == 0 and mirror.fetched == ["3abc.cif.gz"]


def test_full_dbs_are_unpacked_where_the_search_looks(mirror, tmp_path):
    download_databases(PRESETS["full_dbs"], tmp_path / "new", mirror.url)
    for name in ("bfd", "uniref30", "pdb70"):
        assert open_database(name, Settings(data_dir=tmp_path / "new")).path == tmp_path / "new" / LAYOUTS[name].path
    assert not (tmp_path / "new/small_bfd").exists()


def test_a_broken_connection_resumes(tmp_path):
    with serving(gzip.compress(f">a\n{A}\n".encode())) as served:
        served.faults = [("cut", 20), ("status", 404)]
        with pytest.raises(DownloadError):
            download_databases(["uniref90"], tmp_path, served.url)
        assert not (tmp_path / "uniref90").exists()
        download_databases(["uniref90"], tmp_path, served.url)
    assert served.starts == [0, 20, 20] and (tmp_path / LAYOUTS["uniref90"].path).read_text() == f">a\n{A}\n"


def test_too_little_room_is_found_before_the_large_files_start(mirror, tmp_path, monkeypatch):
    archive = (mirror.folder / "uniref90.fasta.gz").stat().st_size
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=2 * archive))
    with pytest.raises(DownloadError, match=r"needs .* free"):
        download_databases(["uniref90"], tmp_path / "new", mirror.url)
    assert mirror.fetched == []


@pytest.mark.parametrize(("name", "file"), [("uniref90", "uniref90.fasta.gz"), ("uniref30", "UniRef30_2021_03.tar.gz")])
def test_a_damaged_archive_installs_nothing_and_is_fetched_again(mirror, tmp_path, name, file):
    whole = (mirror.folder / file).read_bytes()
    (mirror.folder / file).write_bytes(whole[:-6])
    with pytest.raises(DownloadError, match="was damaged"):
        download_databases([name], tmp_path / "new", mirror.url)
    assert not (tmp_path / "new" / name).exists()
    (mirror.folder / file).write_bytes(whole)
    download_databases([name], tmp_path / "new", mirror.url)
    assert open_database(name, Settings(data_dir=tmp_path / "new")).name == name


def test_a_withdrawn_entry_is_named_and_the_rest_arrive(mirror, tmp_path, caplog):
    (mirror.folder / "2abc.cif.gz").unlink()
    download_databases(["mmcif_files"], tmp_path / "new", mirror.url)
    assert "2abc" in caplog.text and len(list((tmp_path / "new/pdb_mmcif/mmcif_files").iterdir())) == 5
