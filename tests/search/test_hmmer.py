"""The embedded engine, in small chunks, against the real programs on the whole file."""

import gzip
import random
import subprocess

import pytest

from parafold.errors import SearchError
from parafold.protein.a3m import read_alignment
from parafold.protein.alignment import Alignment
from parafold.search import hmmer
from parafold.search.databases import Database
from parafold.search.engine import Resources
from parafold.search.hmmer import HmmerSearch
from tests.search.synthetic import A, B, mutant, need, protein, write_fasta

LONG = protein("long", 700)  # its close relatives' P-values underflow
JACKHMMER = "-o /dev/null --noali --F1 0.0005 --F2 5e-05 --F3 5e-07 --incE 0.0001 -E 0.0001 -N 1"
HMMSEARCH = "-o /dev/null --noali --F1 0.1 --F2 0.1 --F3 0.1 --incE 100 -E 100 --domE 100 --incdomE 100"


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """Relatives from close to undetectable, with second domains on both sides of the threshold, ties and indels."""
    rng = random.Random(0)
    sequences = [protein(f"decoy {n}", 100) for n in range(1500)] + [mutant(LONG, n, 0.02 * n) for n in range(4)]
    for n in range(120):
        relative = mutant(A, n, rng.uniform(0.05, 0.75))
        cut = rng.randrange(10, 50)
        relative = relative[:cut] + protein(n, rng.randrange(8)) + relative[cut + rng.randrange(4) :]
        second = protein(n, 20) + mutant(A[rng.randrange(30) :], -n, rng.uniform(0.3, 0.7)) if n % 3 == 0 else ""
        sequences += [relative + second] * (1 + (n % 10 == 0))
    sequences.append(A[:20] + "BZUOJX" + A[26:])
    rng.shuffle(sequences)
    records = [(f"{n:04}_A mol:protein length:{len(text)}", text) for n, text in enumerate(sequences)]
    return Database("test", write_fasta(tmp_path_factory.mktemp("hmmer") / "db.fasta", records), "")


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(hmmer, "_CHUNK_BYTES", (20_000, 20_000))


def jackhmmer(sequence, database, folder):
    query = write_fasta(folder / "query.fasta", [("query", sequence)])
    subprocess.run([need("jackhmmer"), *JACKHMMER.split(), "-A", folder / "out.sto", query, database.path], check=True)
    return read_alignment(folder / "out.sto")


def named_rows(alignment):
    return [(header.split()[0], row) for header, row in alignment.hits]


@pytest.fixture(params=["streamed", "prefiltered"])
def reading(request, monkeypatch):
    """The prefilter is used if this machine can have one; test_prefilter.py sees to it that CI does."""
    if request.param == "prefiltered":
        monkeypatch.setattr(hmmer, "_PREFILTER_FROM_BYTES", 0)
    return request.param


@pytest.mark.parametrize("reading", ["streamed", "parsed once", "prefiltered"], indirect=True)
def test_chunked_search_equals_jackhmmer(database, tmp_path, reading):
    queries = [(A,), (LONG,)] + [(B,)] * 4 * (reading == "parsed once")
    found = HmmerSearch(database).run(queries, Resources(2))
    assert 80 < len(found[0]) < 170 and len(found[1]) == 5
    for (sequence,), alignment in zip(queries[:2], found, strict=False):
        assert named_rows(alignment) == named_rows(jackhmmer(sequence, database, tmp_path))


@pytest.mark.parametrize("max_rows", [5, 30])
def test_a_cap_keeps_the_first_rows_of_the_whole_search(database, max_rows):
    (whole,) = HmmerSearch(database).run([(A,)], Resources(2))
    assert HmmerSearch(database, max_rows).run([(A,)], Resources(2)) == [whole.head(max_rows)]


def test_template_search_equals_hmmbuild_and_hmmsearch(database, tmp_path):
    rows = jackhmmer(A, database, tmp_path).rows
    subprocess.run([need("hmmbuild"), "--hand", "--amino", "out.hmm", "out.sto"], cwd=tmp_path, check=True)
    command = [need("hmmsearch"), *HMMSEARCH.split(), "-A", "hits.sto", "out.hmm", database.path]
    subprocess.run(command, cwd=tmp_path, check=True)
    lines = [line.split() for line in (tmp_path / "hits.sto").read_text().splitlines() if line[:1].isdigit()]
    (found,) = HmmerSearch(database, for_templates=True).run([rows], Resources(2))
    assert named_rows(found) == [(name, row.replace(".", "")) for name, row in lines]


def test_gzip_and_windows_line_ends_change_nothing(database, tmp_path, reading):
    (tmp_path / "db.gz").write_bytes(gzip.compress(database.path.read_bytes().replace(b"\n", b"\r\n")))
    packed = HmmerSearch(Database("test", tmp_path / "db.gz", "")).run([(A,)], Resources(2))
    assert packed == HmmerSearch(database).run([(A,)], Resources(2))


@pytest.mark.parametrize("for_templates", [False, True])
@pytest.mark.parametrize("sequence", ["W", "XXXXXXXX"])
def test_a_degenerate_query_is_searched_like_any_other(database, sequence, for_templates, reading):
    (found,) = HmmerSearch(database, for_templates=for_templates).run([(sequence,)], Resources(1))
    assert found.head(1) == Alignment.of_query(sequence)


@pytest.mark.parametrize(
    ("content", "message"), [(f">good\n{A}\n>odd one\nAC0GT\n", "record odd holds '0'"), ("<html>", "is not FASTA")]
)
def test_a_bad_database_is_named_with_its_fault(tmp_path, content, message, reading):
    (tmp_path / "db").write_text(content)
    with pytest.raises(SearchError, match=message):
        HmmerSearch(Database("test", tmp_path / "db", "")).run([(A,)], Resources(1))
