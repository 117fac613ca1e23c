import re
import time
from pathlib import Path
from threading import Timer

import pytest

from parafold.errors import SearchError
from parafold.search.engine import Cancelled, Resources
from parafold.search.programs import find_program, run_program
from parafold.search.settings import Settings


def run(script, resources):
    with resources.scratch() as folder:
        run_program(["sh", "-c", script], folder, resources)


def test_a_failure_gives_the_status_the_output_the_command_and_a_log_that_stays(tmp_path):
    with pytest.raises(SearchError, match=r"sh ended with status 3\. It said: oh dear Command: sh -c") as failure:
        run("echo oh dear >&2; touch big; exit 3", Resources(1, tmp_path))
    log = Path(re.search(r"Log: (.*)", str(failure.value))[1])
    assert log.read_text() == "oh dear\n" and list(tmp_path.iterdir()) == [log]


def test_a_killed_program_suggests_memory(tmp_path):
    with pytest.raises(SearchError, match=r"signal 9.*out of memory.*printed nothing"):
        run("kill -9 $$", Resources(1, tmp_path))


def test_a_program_gets_no_input_and_leaves_nothing(tmp_path):
    run('test -z "$(cat)" && touch big', Resources(1, tmp_path))
    assert not list(tmp_path.iterdir())


def test_an_interrupted_run_ends_its_program(tmp_path):
    resources, started = Resources(1, tmp_path), time.monotonic()
    Timer(0.05, resources.cancel).start()
    with pytest.raises(Cancelled):
        run("exec sleep 100", resources)
    assert time.monotonic() - started < 50


def test_an_unusable_scratch_folder_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SearchError, match="--scratch_dir"):
        run("true", Resources(1, tmp_path / "file"))


def test_a_binary_path_that_is_no_program_is_refused(tmp_path):
    with pytest.raises(SearchError, match="--hhblits_binary_path"):
        find_program("hhblits", Settings(binary_paths={"hhblits": str(tmp_path / "absent")}))
