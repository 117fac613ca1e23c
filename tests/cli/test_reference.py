"""The reference and the migration page stay in step with the code."""

import inspect
import re

from docs.make_reference import PAGE, updated
from parafold import api
from parafold.cli import alphafold_flags, short_options
from parafold.cli.main import COMMANDS, command_flags

REFERENCE, MIGRATION = PAGE.read_text(), PAGE.with_name("migration.md").read_text()


def test_the_reference_is_what_the_flags_give():
    assert updated(REFERENCE) == REFERENCE, "Run `python docs/make_reference.py`."
    described = set(re.findall(r"^\| `--(\w+)` ", REFERENCE, re.M))
    assert described == {name for command in COMMANDS for name in command_flags(command)}


def test_the_reference_has_the_whole_api():
    for name in api.__all__:
        if inspect.isfunction(member := getattr(api, name)):
            (listed,) = re.findall(rf"^\| `{name}\((.*?)\)`", REFERENCE, re.M)
            assert re.findall(r"\w+", listed) == list(inspect.signature(member).parameters)
        else:
            assert f"`{name}`" in REFERENCE


def test_the_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # the test process keeps to the CPU
    (code,), names = re.findall(r"```python\n(.*?)```", REFERENCE, re.S), {}
    exec(code, names)
    assert names["alpha_carbons"].shape == (52, 3)


def test_the_migration_page_names_real_flags_and_every_short_option():
    ours = {name for name in re.findall(r"--(\w+)(?![\w-])", MIGRATION) if "_" in name}
    assert {name.removeprefix("no") for name in ours} <= set(command_flags("run"))
    assert set(alphafold_flags.DEFAULTS) <= ours
    assert set(re.findall(r"`(-\w)`", MIGRATION)) == {*short_options.OPTIONS, *short_options.WITHOUT_EFFECT}
