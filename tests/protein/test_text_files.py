import bz2
import gzip
import io
import lzma
import os
import random
import tarfile
from pathlib import Path

import pytest

from parafold.errors import InputError
from parafold.protein import text_files
from parafold.protein.text_files import read_lines

LINES = [">café β", "MQIF VKTL", "", "TGKT"]
COMPRESSORS = [bytes, gzip.compress, lzma.compress, bz2.compress]


def lines_of(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    return list(read_lines(tmp_path / "file"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\u2028"])
def test_encodings_and_line_ends_give_the_same_lines(tmp_path, encoding, line_end):
    for compress in COMPRESSORS:
        assert lines_of(tmp_path, compress(line_end.join(LINES).encode(encoding))) == list(enumerate(LINES, 1))


def test_windows_text_nuls_and_marks_in_mid_file(tmp_path):
    content = ">café\n".encode("cp1252") + b"\x00\xef\xbb\xbf>next\n\x00\x00\x1a"
    assert lines_of(tmp_path, content) == [(1, ">café"), (2, ">next")]


@pytest.mark.parametrize("seed", range(20))
def test_lines_do_not_depend_on_where_chunks_end(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(text_files, "_CHUNK_BYTES", rng.randint(1, 9))
    lines = ["".join(rng.choices("Aé漢>", k=rng.randint(1, 12))) for _ in range(20)]
    text = "".join(line + rng.choice(["\n", "\r\n", "\r"]) for line in lines)
    assert lines_of(tmp_path, text.encode(rng.choice(["utf-8", "utf-16"]))) == list(enumerate(lines, 1))


def test_a_pipe_is_read():
    reading, writing = os.pipe()
    os.write(writing, gzip.compress(b">a\nMQIF\n"))
    os.close(writing)
    assert list(read_lines(Path(f"/dev/fd/{reading}"))) == [(1, ">a"), (2, "MQIF")]
    os.close(reading)


def tar_archive():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.fasta"))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(b"MQIF\n" * 1000)[:-12], "damaged or incomplete"),
        (lzma.compress(b"MQIF\n" * 1000)[:-12], "damaged or incomplete"),
        (b"\x1f\x8bnot gzip", "damaged or incomplete"),
        (b"PK\x03\x04rest", "Excel"),
        (b"{\\rtf1 >a", "RTF"),
        (random.Random(0).randbytes(5000), "binary"),
        (tar_archive(), "tar archive"),
    ],
    ids=["cut gzip", "cut xz", "false gzip", "xlsx", "rtf", "noise", "tar"],
)
def test_what_is_not_text_is_refused(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        lines_of(tmp_path, content)


def test_missing_file_and_folder_are_named(tmp_path):
    for path in (tmp_path / "absent", tmp_path):
        with pytest.raises(InputError, match=f"Cannot read {path}"):
            list(read_lines(path))


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_too_much_text_is_refused_before_the_first_line(tmp_path, monkeypatch, compress):
    monkeypatch.setattr(text_files, "MAX_TEXT_BYTES", 2**21)
    (tmp_path / "file").write_bytes(compress(b"MQIFVKTLTGKTITL\n" * 2**17 + b"\n"))
    with pytest.raises(InputError, match="GiB of text"):
        next(read_lines(tmp_path / "file"))


def test_an_endless_line_is_refused(tmp_path):
    with pytest.raises(InputError, match="a line of more than"):
        lines_of(tmp_path, b"A" * (text_files.MAX_LINE_CHARACTERS + 1))
