from pathlib import Path

from parafold.workflow.command import read_outcome, run_parafold


def test_a_command_is_logged_and_its_error_is_each_targets_failure(capfd):
    log = Path("logs/job.log")
    outcome = run_parafold(["check", "$(touch hacked).fasta"], ["a", "b"], log, {})
    message = "Cannot read $(touch hacked).fasta: No such file or directory."
    assert outcome.failures == {"a": message, "b": message}
    assert not outcome.unclear
    assert message in log.read_text()
    assert message in capfd.readouterr().err


def test_an_ending_that_is_not_understood_passes_no_target():
    table = ["parafold: error: 2 of 3 targets failed:", "  a  predict   Not finite."]
    assert set(read_outcome(11, table, ["a", "b", "c"], Path("log")).failures) == {"a", "b", "c"}
    outcome = read_outcome(1, ["MemoryError"], ["a", "b"], Path("log"))
    assert outcome.unclear
    assert "MemoryError" in outcome.failures["b"]


def test_a_bad_node_is_worth_another_try_and_a_bad_target_is_not():
    assert read_outcome(8, ["parafold: error: The GPU cannot be used."], ["a"], Path("log")).may_pass
    assert not read_outcome(10, ["parafold: error: Not finite."], ["a"], Path("log")).may_pass
