import errno
import fcntl
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from parafold.errors import SearchError
from parafold.protein.alignment import Alignment
from parafold.search import fingerprint as fingerprints
from parafold.search.cache import Cache
from parafold.search.engine import Resources
from parafold.search.findings import Findings
from parafold.search.settings import Settings

QUERIES = [(letter * 5,) for letter in "ACDEFGHI"]


@dataclass(frozen=True)
class Diary:
    """A search that notes each query in a file."""

    path: Path
    name: str = "diary"
    fails_on: str = ""
    queries_at_once = 1

    @property
    def identity(self):
        return {"engine": self.name}

    def run(self, queries, resources):
        ((sequence,),) = queries
        if sequence == self.fails_on:
            raise SearchError("no luck")
        with self.path.open("a") as file:
            file.write(sequence + "\n")
        return [Alignment.of_query(sequence, [("a hit", "w" + "-" * 5)])]


def hold_first_query(root, search, holding):
    with Cache(root)._claim(search, QUERIES):
        holding.set()
        time.sleep(60)


def fill(root, search, barrier):
    barrier.wait()
    assert Cache(root).fill(search, QUERIES, Resources(1)) == {}
    assert Cache(root).lacking(search, QUERIES) == []


@pytest.fixture
def search(tmp_path):
    return Diary(tmp_path / "diary")


def test_racing_jobs_run_each_search_once(tmp_path, search):
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(3)
    jobs = [context.Process(target=fill, args=(tmp_path, search, barrier)) for _ in range(3)]
    for job in jobs:
        job.start()
    for job in jobs:
        job.join()
    assert [job.exitcode for job in jobs] == [0, 0, 0]
    assert sorted(search.path.read_text().split()) == [sequence for (sequence,) in QUERIES]


def test_a_job_waits_for_anothers_search_and_takes_over_when_that_one_is_killed(tmp_path, search):
    context = multiprocessing.get_context("spawn")
    holding = context.Event()
    other = context.Process(target=hold_first_query, args=(tmp_path, search, holding))
    other.start()
    cache = Cache(tmp_path)
    with ThreadPoolExecutor(1) as pool:
        try:
            assert holding.wait(60)
            filling = pool.submit(cache.fill, search, QUERIES, Resources(1))
            while cache.lacking(search, QUERIES[1:]):
                time.sleep(0.01)
            assert not filling.done() and cache.lacking(search, QUERIES) == QUERIES[:1]
        finally:
            os.kill(other.pid, signal.SIGKILL)
        assert filling.result(60) == {}
    assert cache.read(search, QUERIES[0]) == Alignment(("query", "a hit"), ("AAAAA", "w-----"))


def test_one_failed_query_leaves_the_others_done_and_is_not_cached(tmp_path):
    search, cache = Diary(tmp_path / "diary", fails_on="CCCCC"), Cache(tmp_path)
    assert list(cache.fill(search, QUERIES, Resources(1))) == cache.lacking(search, QUERIES) == [("CCCCC",)]


def test_a_damaged_entry_is_searched_again(tmp_path, search):
    Cache(tmp_path).fill(search, QUERIES[:1], Resources(1))
    (entry,) = tmp_path.rglob("*.a3m.gz")
    entry.write_bytes(entry.read_bytes()[:-5])
    Cache(tmp_path).fill(search, QUERIES[:1], Resources(1))
    assert search.path.read_text().split() == ["AAAAA"] * 2


def test_a_file_system_without_locks_works_with_a_warning(tmp_path, search, monkeypatch, caplog):
    def refuse(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "lockf", refuse)
    assert Cache(tmp_path).fill(search, QUERIES, Resources(1)) == {}
    assert caplog.text.count("has no locks") == 1


def test_a_cache_that_takes_no_files_names_the_flag(tmp_path, search):
    (tmp_path / "file").touch()
    with pytest.raises(SearchError, match="--search_cache_dir"):
        Cache(tmp_path / "file").fill(search, QUERIES, Resources(1))


def test_databases_are_searched_side_by_side_within_the_cores(tmp_path):
    two_at_once, busy, most = threading.Barrier(2, timeout=30), [], []

    class Busy(Diary):
        def run(self, queries, resources):
            with resources.cores(1):
                busy.append(self)
                two_at_once.wait()
                time.sleep(0.02)
                most.append(len(busy))
                busy.remove(self)
            return super().run(queries, resources)

    jobs = [(Busy(tmp_path / "diary", name), QUERIES[0]) for name in "abcd"]
    Findings(Settings(cpus=2, search_cache_dir=tmp_path)).search(jobs)
    assert len(most) == 4 and max(most) == 2


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no CPU affinity on this system")
def test_the_default_number_of_cores_is_the_jobs_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert Settings().cpus == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_a_large_database_is_known_by_its_size_time_and_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprints, "_READ_WHOLE_BYTES", 100_000)

    def mark(name, content, changed):
        (tmp_path / name).write_bytes(content)
        os.utime(tmp_path / name, (changed, changed))
        return fingerprints.fingerprint(tmp_path / name)

    text = b"A" * 200_000
    assert mark("one", text, 1) == mark("copy", text, 1)
    assert len({mark("a", text, 1), mark("a", text, 2), mark("a", text + b"A", 1), mark("a", text[:-1] + b"C", 1)}) == 4
