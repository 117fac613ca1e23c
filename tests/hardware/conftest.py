import json
import os
import shutil
from unittest import mock

import pytest

from parafold.hardware import devices, gate, proof, toolkit
from tests.hardware.stand_ins import H800, printing, write_program, write_toolkit

STAND_IN_PROBE = """
import json, os, sys, time
folder = os.path.dirname(__file__)
with open(folder + "/runs", "a") as runs:
    print(json.dumps(dict(os.environ)), file=runs)
plan = json.load(open(folder + "/plan.json"))
if plan["unless_root"] and plan["unless_root"] == os.environ.get("CUDA_ROOT"):
    plan["fails_at"] = None
def say(**message):
    print(json.dumps({"probe": message}), flush=True)
print("a library's chatter")
say(versions=plan["versions"])
for step in ("jax", "prng", "matmul", "attention"):
    if step == plan["fails_at"]:
        print(plan["log"], file=sys.stderr, flush=True)
        exec(plan["ending"])
        break
    say(passed={step: "fine"})
"""


class Node:
    """A made-up machine: only the programs, packages and variables that a test gives it."""

    def __init__(self, root):
        self.root = root
        self.site = root / "site-packages"
        self.probe()

    def smi(self, *lines, status=0):
        write_program(self.root / "bin" / "nvidia-smi", printing(*lines, status=status))

    def install(self, cuda=13, plugin="0.10.2", ptxas="13.0.88"):
        """JAX with the plugin for that CUDA, and NVIDIA's compiler package. None leaves either out."""
        shutil.rmtree(self.site, ignore_errors=True)
        names = ["jax-0.10.2", "jaxlib-0.10.2"]
        names += [f"jax_cuda{cuda}_{part}-{plugin}" for part in ("plugin", "pjrt") if cuda]
        for name in names:
            (self.site / f"{name}.dist-info").mkdir(parents=True)
        if ptxas:
            return write_toolkit(self.site / "nvidia" / ("cu13" if ptxas.startswith("13") else "cuda_nvcc"), ptxas)

    def probe(self, fails_at=None, error="RuntimeError: failed", log="", ending=None, unless_root=None, **versions):
        plan = {
            "fails_at": fails_at,
            "log": log,
            "ending": ending or f"say(error={error!r})",
            "unless_root": unless_root and str(unless_root),
            "versions": {"jax": "0.10.2", "jaxlib": "0.10.2", "cuda_runtime": "13.0", "cudnn": "9.12.0"} | versions,
        }
        (self.root / "plan.json").write_text(json.dumps(plan))

    @property
    def probe_runs(self):
        """The environment of each run of the probe."""
        runs = self.root / "runs"
        return [json.loads(line) for line in runs.read_text().splitlines()] if runs.exists() else []

    def checks(self, device="auto"):
        return {check.name: check for check in gate.inspect_hardware(device).checks}


@pytest.fixture
def node(tmp_path, monkeypatch):
    """A healthy node with an H800, to be broken by the test."""
    node = Node(tmp_path)
    (tmp_path / "probe.py").write_text(STAND_IN_PROBE)
    (tmp_path / "driver_query.py").write_text("raise SystemExit(1)")
    node.smi(H800)
    node.install()
    python = mock.Mock(path=[str(node.site)], prefix=str(tmp_path / "prefix"))
    monkeypatch.setattr("parafold.hardware.packages.sys", python)
    monkeypatch.setattr(toolkit, "sys", python)
    monkeypatch.setattr(toolkit, "_SYSTEM_ROOTS", (tmp_path / "usr-local-cuda",))
    monkeypatch.setattr(proof, "_PROBE", tmp_path / "probe.py")
    monkeypatch.setattr(devices, "_DRIVER_QUERY", tmp_path / "driver_query.py")
    monkeypatch.setattr(devices, "_PCI_DEVICES", tmp_path / "pci")
    settings = {"PATH": str(tmp_path / "bin"), "PARAFOLD_CACHE": str(tmp_path / "cache")}
    settings |= {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}  # Python may need it
    with mock.patch.dict(os.environ, settings, clear=True):
        yield node
