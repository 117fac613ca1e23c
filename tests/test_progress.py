import logging
import sys

from parafold import progress as progress_module
from parafold.progress import progress, target_progress


def test_a_log_gets_one_plain_line_for_a_short_step(caplog, capsys):
    with caplog.at_level(logging.INFO), progress("weights", 5_300_000_000, done=300_000_000) as advance:
        for _ in range(5):
            advance(1_000_000_000)
    assert caplog.messages == ["weights: 5.3 GB of 5.3 GB (100%)"]
    assert "\r" not in capsys.readouterr().err


def test_a_long_step_says_how_long_is_left(caplog, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(progress_module.time, "monotonic", lambda: now[0])
    with caplog.at_level(logging.INFO), progress("index", 4000, unit="files") as advance:
        now[0] = 60.0
        advance(1000)
    assert caplog.messages[0] == "index: 1,000 files of 4,000 files (25%), 03:00 left"


def test_a_terminal_gets_a_bar(caplog, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with caplog.at_level(logging.INFO), progress("weights", 10) as advance:
        advance(10)
    assert "weights: 100%|" in capsys.readouterr().err
    assert not caplog.messages


def test_time_left_follows_the_cost_of_targets_that_took_work(monkeypatch, caplog):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    with caplog.at_level("INFO"), target_progress("predict", {"kept": 50, "short": 1, "long": 9}) as finish:
        finish("kept", False)
        now[0] = 60.0
        finish("short", True)
        finish("short", True)
    assert caplog.messages == ["predict: 2 of 3 targets, 09:00 left"]


def test_starting_up_is_not_charged_to_a_small_first_target(monkeypatch, caplog):
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    with caplog.at_level("INFO"), target_progress("predict", {"first": 1, "second": 2, "long": 20}) as finish:
        for name, seconds in (("first", 300.0), ("second", 30.0)):
            now[0] += seconds
            finish(name, True)
    assert caplog.messages == ["predict: 1 of 3 targets", "predict: 2 of 3 targets, 05:00 left"]


def test_a_terminal_gets_a_bar_of_targets(monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    with target_progress("relax", {"a": 1, "b": 1}) as finish:
        finish("a", True)
    last = capsys.readouterr().err.rpartition("\r")[2]
    assert "1 of 2 targets" in last
    assert "left" in last
