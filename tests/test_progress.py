import logging
import sys

from parafold import progress as progress_module
from parafold.progress import progress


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
