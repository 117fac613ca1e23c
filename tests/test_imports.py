"""The import rules, as the table in docs/architecture.md states them."""

import ast
import re
import subprocess
import sys

import pytest

from tests.examples import ROOT

PACKAGES = sorted({path.relative_to(ROOT).parts[1].removesuffix(".py") for path in ROOT.glob("parafold/**/[!_]*.py")})
ROWS = re.findall(
    r"^\| `(\w+)` \|[^|]+\|([^|]*)\| (no|yes|in a child process) \|$", (ROOT / "docs/architecture.md").read_text(), re.M
)
RULES = {name: (PACKAGES if may.strip() == "all" else re.findall(r"\w+", may), jax) for name, may, jax in ROWS}


def imported_by(package):
    for path in [*ROOT.glob(f"parafold/{package}.py"), *ROOT.glob(f"parafold/{package}/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((prefix + alias.name).split(".") for alias in node.names)


def test_the_table_lists_every_package():
    assert sorted(RULES) == PACKAGES


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_imports_only_what_its_row_lists(package):
    allowed, jax = RULES[package]
    names = list(imported_by(package))
    own = {name[1] for name in names if name[0] == "parafold" and len(name) > 1}
    assert own <= {*allowed, package, "errors", "presets", "__version__"}
    assert any(name[0] in ("jax", "haiku") for name in names) == (jax != "no")


def test_no_command_imports_jax_to_start_and_the_cpu_stage_never_does(tmp_path):
    example = ROOT / "parafold" / "example"
    arguments = [
        "features",
        str(example / "targets.fasta"),
        f"--data_dir={example / 'databases'}",
        f"--output_dir={tmp_path}",
    ]
    code = f"""
import sys
from parafold.cli import main
for command in main.COMMANDS:
    main.command_flags(command)
assert main.run_command({arguments!r}) == 0
assert not {{"jax", "jaxlib", "haiku"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
    assert len(list(tmp_path.glob("*/features.npz"))) == 2
