"""Time `parafold predict` and `colabfold_batch` on one batch, from alignments to files, and print JSON lines.

    python benchmarks/batch.py REFERENCE_DIR WORK_DIR [--tools colabfold parafold] [--caches cold warm] [--models 2]

REFERENCE_DIR holds `make_weights.py`, which writes the seeded test weights. The batch is 7 monomers and 5 complexes of
60 to 600 residues, with 4 to 8,000 alignment rows. Both tools run the same models and seed with 3 recycles and
ColabFold's default numbers of MSA rows, without early stop, templates or relaxation. A time is that of whole processes.
A cold run starts with no compiled program or kernel, and a warm run with what the cold run left.

WORK_DIR keeps the weights (3.7 GB), caches, logs and results, so the runs may be made by separate invocations.
The peer must be importable: colabfold 1.6.3, alphafold-colabfold 2.3.28, colabfold-kernels 0.11.1 and orjson.
"""

import argparse
import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

import numpy as np
from batch_targets import TINY_TARGETS, Target, draw_targets, write_alignments
from batch_tools import MODEL_SUFFIXES, RECYCLES, Colabfold, Parafold, Result, Workload, best_padding, model_name

TOOLS = ("colabfold", "parafold")
CACHES = ("cold", "warm")
# ColabFold gives every model the MSA rows that AlphaFold gives to models 1 and 3, so those come first.
_MODEL_ORDER = (3, 1, 4, 2, 5)
_MAX_MSA = {"monomer": "512:5120", "multimer": "508:2048"}
_TINY_MAX_MSA = dict.fromkeys(_MAX_MSA, "8:16")
# Without these beside the weights, ColabFold downloads the official ones.
_DOWNLOAD_MARKERS = ("download_finished.txt", "download_complexes_multimer_v3_finished.txt")
# Inherited settings that would bring a cache with them or limit a tool's memory.
_DROPPED_VARIABLES = (
    *("PARAFOLD_CACHE", "PARAFOLD_KERNELS", "JAX_COMPILATION_CACHE", "JAX_ENABLE_COMPILATION_CACHE"),
    *("TF_FORCE_UNIFIED_MEMORY", "XLA_PYTHON_CLIENT_", "XLA_CLIENT_"),
)


def write_weights(reference: Path, folder: Path) -> None:
    """All ten checkpoints, since ColabFold reads a family's five however few it runs."""
    make_weights = runpy.run_path(str(reference / "make_weights.py"))["make_weights"]
    params = folder / "params"
    params.mkdir(parents=True, exist_ok=True)

    def write(name: str) -> None:
        if not (path := params / f"params_{name}.npz").exists():
            np.savez(partial := params / f"partial_{name}.npz", **make_weights(name))
            partial.replace(path)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(write, [model_name(family, model) for family in MODEL_SUFFIXES for model in _MODEL_ORDER]))
    for marker in _DOWNLOAD_MARKERS:
        (params / marker).touch()


def empty_folder(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)


def run_process(command: list[str], environment: dict[str, str], log: IO[str], limit: float) -> str | None:
    """What went wrong, if anything."""
    print("$", *command, file=log, flush=True)
    with subprocess.Popen(command, env=environment, stdout=log, stderr=log, process_group=0) as process:
        try:
            status = process.wait(limit)
        except subprocess.TimeoutExpired:
            return "stopped at the time limit"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    return f"exit status {status}" if status else None


def import_once(tool: Colabfold | Parafold) -> None:
    """Finds a missing package before anything is timed, and writes the bytecode, which is a part of installing."""
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}  # ColabFold's import alone asks for unified memory
    if subprocess.run([sys.executable, "-c", f"import {tool.modules}"], env=environment).returncode:
        sys.exit(f"Cannot import {tool.modules}.")


def fault(result: Result | None, target: Target, work: Workload) -> str | None:
    """How a prediction differs from what was asked for."""
    if result is None or not result.structure.is_file():
        return "no structure"
    atoms = [line for line in result.structure.read_text().splitlines() if line.startswith("ATOM")]
    if (residues := sum(line[12:16] == " CA " for line in atoms)) != target.length:
        return f"{residues} of {target.length} residues"
    if any("nan" in line or "inf" in line for line in atoms):
        return "numbers that are not finite"
    if result.passes != RECYCLES + 1:
        return f"{result.passes} passes"
    if result.max_msa != work.max_msa[target.family]:
        return f"MSA rows {result.max_msa}"
    return None


def measure(tool: Colabfold | Parafold, cache: Path, output: Path, log_path: Path, limit: float) -> dict[str, Any]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_DROPPED_VARIABLES)}
    environment |= tool.environment(cache) | {"CUDA_CACHE_PATH": str(cache / "driver"), "PYTHONUNBUFFERED": "1"}
    empty_folder(output)
    programs_before = len(list(cache.glob(tool.compiled)))
    seconds: list[float] = []
    failure = None
    with log_path.open("w") as log:
        for command in tool.commands(output):
            if not failure:
                start = time.perf_counter()
                failure = run_process(command, environment, log, limit - sum(seconds))
                seconds.append(time.perf_counter() - start)

    work = tool.work
    results = {(target, model): tool.result(output, target, model) for target in work.targets for model in work.models}
    problems = [failure] if failure else []
    for (target, model), result in results.items():
        if found := fault(result, target, work):
            problems.append(f"{target.name} model {model}: {found}")
    written = [result for result in results.values() if result]
    return {
        "seconds": round(sum(seconds), 1),
        "process_seconds": [round(part, 1) for part in seconds],
        "structures": len(written),
        "passes": sum(result.passes for result in written),
        "kernels": sorted({kernel for result in written for kernel in result.kernels}),
        "compilations": len(list(cache.glob(tool.compiled))) - programs_before,
        "problems": problems,
    }


def print_ratios(folder: Path) -> None:
    """ColabFold's time over parafold's, wherever the latest run of both did all the work."""
    for state in CACHES:
        paths = [folder / f"{name}_{state}.json" for name in TOOLS]
        if all(path.exists() for path in paths):
            peer, own = (json.loads(path.read_text()) for path in paths)
            if not peer["problems"] and not own["problems"]:
                row = {"cache": state, "colabfold_s": peer["seconds"], "parafold_s": own["seconds"]}
                print(json.dumps(row | {"ratio": round(peer["seconds"] / own["seconds"], 2)}))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reference", type=Path)
    parser.add_argument("work_dir", type=Path)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument("--caches", nargs="+", choices=CACHES, default=CACHES)
    parser.add_argument("--models", type=int, choices=range(1, 6), default=2, help="models per target")
    parser.add_argument("--seed", type=int, default=0, help="of the targets and the predictions")
    parser.add_argument("--limit", type=float, default=3600, help="seconds after which a run is stopped")
    parser.add_argument("--device", choices=("gpu", "cpu"), default="gpu")
    parser.add_argument("--tiny", action="store_true", help="two very small targets, for a trial on a CPU")
    parser.add_argument("--peer-padding", type=int, help="its default is 10; without this, the best for the batch")
    parser.add_argument("--peer-compile-mode", choices=("fast", "tuned", "full"), default="tuned")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the running tool is stopped too
    root = options.work_dir.resolve()
    folder = root / f"{'tiny' if options.tiny else 'full'}_{options.device}_seed{options.seed}_models{options.models}"
    targets = TINY_TARGETS if options.tiny else draw_targets(options.seed)
    models = tuple(sorted(_MODEL_ORDER[: options.models]))
    max_msa = _TINY_MAX_MSA if options.tiny else _MAX_MSA
    work = Workload(targets, models, max_msa, options.seed, options.device, folder / "inputs", root / "weights")
    padding = best_padding(targets, len(models)) if options.peer_padding is None else options.peer_padding
    tools = {"colabfold": Colabfold(work, padding, options.peer_compile_mode), "parafold": Parafold(work)}
    for name in options.tools:
        import_once(tools[name])
    write_weights(options.reference, work.weights)
    write_alignments(targets, options.seed, work.inputs)
    sizes = {family: sorted((t.length, t.depth) for t in targets if t.family == family) for family in max_msa}
    peer = {"peer_padding": padding, "peer_compile_mode": options.peer_compile_mode}
    print(json.dumps({"folder": str(folder), "models": models, "lengths_and_depths": sizes} | peer), flush=True)

    has_failed = False
    for name in options.tools:
        cache = folder / f"{name}_cache"
        for state in (state for state in CACHES if state in options.caches):
            output, log, stored = (folder / f"{name}_{state}{suffix}" for suffix in ("", ".log", ".json"))
            stored.unlink(missing_ok=True)
            if state == "cold":
                empty_folder(cache)
            elif not (folder / f"{name}_cold.json").exists():
                sys.exit(f"A warm run of {name} needs its cold run in {folder} first.")
            row = {"tool": name, "cache": state} | measure(tools[name], cache, output, log, options.limit)
            if state == "warm" and row["compilations"]:
                row["problems"].append("the cache was not warm")
            stored.write_text(json.dumps(row))
            print(json.dumps(row), flush=True)
            if row["problems"]:
                has_failed = True
                print(f"{log} ends:", *log.read_text().splitlines()[-15:], sep="\n", file=sys.stderr, flush=True)
    print_ratios(folder)
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
