import os
import subprocess
import sys
import time

from parafold.artifacts import activity
from parafold.artifacts.activity import announce, forget_dead_processes, running_stages


def test_targets_run_until_the_block_ends(tmp_path):
    with announce(tmp_path, "search", ["a", "b"]):
        assert running_stages(tmp_path) == {"a": "search", "b": "search"}
    assert running_stages(tmp_path) == {}


def test_a_killed_process_runs_nothing(tmp_path):
    script = (
        "import os, pathlib, sys; from parafold.artifacts.activity import announce\n"
        "with announce(pathlib.Path(sys.argv[1]), 'predict', ['a']): os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path], check=False).returncode == -9
    assert list(tmp_path.glob("*/*.json"))
    assert running_stages(tmp_path) == {}
    forget_dead_processes(tmp_path)
    assert not list(tmp_path.glob("*/*.json"))


def test_a_silent_process_is_dead_until_its_next_heartbeat(tmp_path, monkeypatch):
    for interval, expected in ((3600, {}), (0.01, {"a": "predict"})):
        monkeypatch.setattr(activity, "HEARTBEAT_SECONDS", interval)
        with announce(tmp_path, "predict", ["a"]):
            (path,) = tmp_path.glob("*/*.json")
            os.utime(path, (0, 0))
            deadline = time.monotonic() + 10
            while expected and not running_stages(tmp_path) and time.monotonic() < deadline:
                time.sleep(0.01)
            assert running_stages(tmp_path) == expected
