"""Building the CUDA library, with stand-in compilers and, in the slow test, the one that pip supplies."""

import ctypes
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from parafold.cli.main import run_command
from parafold.errors import KernelError, UsageError
from parafold.kernels.cuda import build, compiler, library
from parafold.kernels.plan import Machine
from tests.examples import ROOT

WRITES_ITS_OUTPUT = 'echo "$@" >> "$0.log"; for last; do :; done; echo code > "$last"'


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def nvcc(tmp_path, monkeypatch):
    monkeypatch.setenv("PARAFOLD_NVCC", str(tmp_path / "nvcc"))
    monkeypatch.delenv("PARAFOLD_KERNELS", raising=False)
    return lambda body: script(tmp_path / "nvcc", body)


@pytest.mark.parametrize(
    ("output", "cause", "quoted"),
    [
        (
            "In file included from /x/attention.cu:6:\n/x/panel.cuh:8:10: fatal error: numbers.cuh: No such file or "
            "directory\ncompilation terminated.",
            "a header is missing",
            "said: panel.cuh:8:10: fatal error: numbers.cuh",
        ),
        ("nvcc fatal   : Unsupported gpu architecture 'compute_90a'", "unsupported architecture", "compute_90a"),
        (
            "gcc: No such file or directory\nnvcc fatal   : Failed to preprocess host compiler properties.",
            "g++",
            "gcc:",
        ),
        ("a.cu(3): warning: unused\na.cu(9): error: first\na.cu(12): error: second", "compiler failed", "error: first"),
        ("", "compiler failed", "status 1 and no message"),
    ],
)
def test_a_failed_build_names_the_cause_and_the_first_error(nvcc, tmp_path, capsys, output, cause, quoted):
    nvcc(f"cat >&2 <<'END'\n{output}\nEND\nexit 1")
    assert run_command(["build-kernels", "--arch=90a", f"--output_dir={tmp_path / 'out'}"]) == KernelError.exit_code
    message = capsys.readouterr().err.splitlines()[-1]
    assert cause in message
    assert quoted in message
    assert not list((tmp_path / "out").rglob("*.so"))


def test_no_compiler_says_how_to_get_one(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "find_compilers", list)
    with pytest.raises(KernelError, match=r"no compiler.*pip install nvidia-cuda-nvcc"):
        build.build_library("80", tmp_path)


def test_a_stale_compiler_gives_way_to_the_next(tmp_path, monkeypatch):
    stale = script(tmp_path / "stale" / "bin" / "nvcc", "echo Unsupported gpu architecture; exit 1")
    good = script(tmp_path / "good" / "bin" / "nvcc", WRITES_ITS_OUTPUT)
    monkeypatch.setattr(compiler, "pip_cuda_roots", list)
    monkeypatch.setattr(os, "environ", {"PATH": str(stale.parent), "CUDA_HOME": str(tmp_path / "good")})
    assert compiler.find_compilers()[:2] == [stale, good]
    assert build.build_library("90a", tmp_path).read_text() == "code\n"


def test_jobs_that_race_build_once_and_for_their_own_gpu_alone(nvcc, tmp_path):
    log = Path(f"{nvcc(WRITES_ITS_OUTPUT)}.log")
    with ThreadPoolExecutor(4) as pool:
        assert (
            len(set(pool.map(lambda _: build.build_library(build.architecture_for((8, 9)), tmp_path), range(4)))) == 1
        )
    calls = log.read_text().splitlines()
    assert len(calls) == len(list(build.SOURCES.glob("*.cu"))) + 1
    assert all(call.count("-gencode") == 1 and "code=sm_80" in call for call in calls)


def test_a_prebuilt_library_is_used_without_a_compiler_and_a_damaged_one_is_named(nvcc, tmp_path, monkeypatch, capsys):
    nvcc(WRITES_ITS_OUTPUT)
    assert run_command(["build-kernels", "--arch=80,8.6,sm_90", f"--output_dir={tmp_path / 'built'}"]) == 0
    assert [line.split("\t")[:2] for line in capsys.readouterr().out.splitlines()] == [
        ["sm_80", "0.0 MB"],
        ["sm_90a", "0.0 MB"],
    ]
    nvcc("exit 1")
    monkeypatch.setenv("PARAFOLD_KERNELS", str(tmp_path / "built"))
    with pytest.raises(KernelError, match=r"cannot load the library.*built/parafold_sm90a"):
        library.prepare(Machine((9, 0), tmp_path / "cache"))


@pytest.mark.parametrize("text", ["75", "hopper", ""])
def test_an_architecture_without_the_kernels_is_refused(text):
    with pytest.raises(UsageError, match="Unsupported architecture"):
        build.parse_architecture(text)


@pytest.mark.slow
def test_the_installed_wheel_builds_for_ampere_and_hopper(tmp_path):
    if not compiler.find_compilers():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("nvcc is not installed")
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "results", "tests")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path / "site", source], check=True
    )
    command = [sys.executable, "-m", "parafold", "build-kernels", "--arch=80,90a", f"--output_dir={tmp_path}"]
    done = subprocess.run(command, cwd=tmp_path / "site", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    built = [Path(line.split("\t")[2]) for line in done.stdout.splitlines()]
    assert [path.name for path in built] == [build.library_name(name) for name in ("80", "90a")]
    for path in built:
        assert ctypes.CDLL(str(path)).parafold_kernel
        assert path.stat().st_size < 5e6
