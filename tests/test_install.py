"""The package as users get it: built from what git holds, and run far from any checkout."""

import os
import re
import shutil
import sys
import sysconfig
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.examples import ROOT
from tests.processes import call
from tests.requirements import require_that

PIP = [sys.executable, "-m", "pip"]


def test_every_requirement_is_pinned_within_its_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = dict(re.findall(r"^([\w.-]+)==(\S+)$", (ROOT / "constraints.txt").read_text(), re.M))
    extras = [line for lines in project["optional-dependencies"].values() for line in lines]
    for requirement in map(Requirement, [*project["dependencies"], *extras]):
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier


@pytest.fixture(scope="module")
def tracked():
    require_that(shutil.which("git") and (ROOT / ".git").exists(), "needs a git checkout")
    return [name for name in call(["git", "ls-files", "-z"], cwd=ROOT).split("\0") if os.path.lexists(ROOT / name)][:-1]


def install(source, tracked, folder):
    """The programs and the package of a new environment, which borrows the dependencies of this one."""
    clone = folder / "clone"
    for name in tracked:
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / name, clone / name, follow_symlinks=False)
    if source == "wheel":
        call([*PIP, "wheel", "--no-deps", "--wheel-dir", folder, clone])
        [package] = folder.glob("parafold-*-py3-none-any.whl")
    else:
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
        for command in (["init"], ["add", "."], ["commit", "--message=test"]):
            call([*git, *command], cwd=clone)
        package = f"git+{clone.as_uri()}"
    call([sys.executable, "-m", "venv", "--without-pip", folder / "venv"])
    call([*PIP, "--python", folder / "venv/bin/python", "install", "--no-deps", package])
    shutil.rmtree(clone)
    [site] = folder.glob("venv/lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "venv/bin", site / "parafold"


@pytest.fixture(scope="module")
def from_wheel(tracked, tmp_path_factory):
    return install("wheel", tracked, tmp_path_factory.mktemp("wheel"))


def installed_files(programs, package):
    """The mode and the content of the command and of each file, less the path of the environment."""
    environment = programs.parent
    paths = [programs / "parafold", *package.rglob("*")]
    return {
        path.relative_to(environment): (path.stat().st_mode, path.read_bytes().replace(bytes(environment), b""))
        for path in paths
        if path.is_file() and path.suffix != ".pyc"
    }


@pytest.mark.slow
def test_installing_from_git_gives_the_files_of_the_wheel(from_wheel, tracked, tmp_path):
    assert installed_files(*install("git", tracked, tmp_path)) == installed_files(*from_wheel)


@pytest.mark.slow
def test_the_installed_package_runs_the_example_both_ways(from_wheel, tracked, tmp_path):
    programs, package = from_wheel
    wanted = [name.replace("workflows/", "parafold/workflow/files/", 1) for name in tracked if "/." not in name]
    assert not [name for name in wanted if name.startswith("parafold/") and not (package.parent / name).exists()]
    assert os.access(package / "workflow/files/profiles/generic/cancel.sh", os.X_OK)
    assert len(list(package.parent.glob("parafold-*.dist-info/licenses/*"))) == 2

    output = call([programs / "parafold", "workflow", "--cores", "2"], cwd=tmp_path)
    assert str(package / "workflow/files/Snakefile") in output
    example = package / "example"
    settings = yaml.safe_load((example / "settings.yaml").read_text())
    flags = [f"--{key}={','.join(value) if isinstance(value, list) else value}" for key, value in settings.items()]
    paths = [example / "targets.fasta", f"--data_dir={example / 'databases'}", "--output_dir=direct"]
    call([programs / "parafold", "run", *paths, *flags], cwd=tmp_path)
    for best in ("cytochrome_c/ranked_0.pdb", "hemoglobin/ranked_0.pdb"):
        assert "ATOM" in (tmp_path / "results" / best).read_text()
        assert (tmp_path / "results" / best).read_bytes() == (tmp_path / "direct" / best).read_bytes()
