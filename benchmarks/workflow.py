"""Times dry runs of the workflow against a bare Snakefile, and the input reader on deep alignments.

    python benchmarks/workflow.py [--targets 1000 10000] [--rows 20000 200000]

Prints one JSON object per line, and exits with status 1 if a dry run grows faster than the limits allow.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from parafold.protein.alphabet import RESIDUES
from parafold.workflow.config import EXAMPLE

SNAKEFILE = Path(__file__).resolve().parent.parent / "Snakefile"
MAX_GROWTH = 1.2  # times the growth in targets: 12 times as long for 10 times as many
MAX_OVER_BARE = 2.0
ALIGNMENT_COLUMNS = 300
BARE_SNAKEFILE = """
rule all:
    input: expand("bare/{target}/second", target=range(config["targets"]))

rule first:
    output: "bare/{target}/first"
    shell: "touch {output}"

rule second:
    input: "bare/{target}/first"
    output: "bare/{target}/second"
    shell: "touch {output}"
"""


def measure(folder: Path, *arguments: str) -> tuple[float, float]:
    """Seconds and peak memory in MB of `python -m ARGUMENTS`."""
    with (folder / "output.log").open("w") as log:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", *arguments], cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit((folder / "output.log").read_text())
    return round(seconds, 2), round(usage.ru_maxrss / 1000)


def protein(rng: random.Random, length: int) -> str:
    return "".join(rng.choices(RESIDUES, k=length))


def time_dry_runs(folder: Path, targets: int) -> dict[str, float]:
    """Every chain is distinct and has 50 to 1,000 residues; every fourth target is a heterodimer."""
    rng = random.Random(0)
    with (folder / "targets.fasta").open("w") as fasta:
        for number in range(targets):
            chains = [protein(rng, rng.randint(50, 1000)) for _ in range(1 if number % 4 else 2)]
            fasta.write(f">target_{number}\n{':'.join(chains)}\n")
    (folder / "bare.smk").write_text(BARE_SNAKEFILE)
    dry_run = ("snakemake", "--dry-run", "--cores", "1", "--snakefile")
    config = ("input=targets.fasta", f"data_dir={EXAMPLE / 'databases'}", "weights=synthetic")
    seconds, _ = measure(folder, *dry_run, str(SNAKEFILE), "--config", *config)
    bare_seconds, _ = measure(folder, *dry_run, "bare.smk", "--config", f"targets={targets}")
    return {"targets": targets, "seconds": seconds, "bare_seconds": bare_seconds}


def time_alignment(folder: Path, rows: int) -> dict[str, float]:
    rng = random.Random(0)
    with (folder / "deep.a3m").open("w") as a3m:
        a3m.write(f">query\n{protein(rng, ALIGNMENT_COLUMNS)}\n")
        for number in range(1, rows):
            row, cut = protein(rng, ALIGNMENT_COLUMNS - 20), rng.randrange(ALIGNMENT_COLUMNS - 20)
            a3m.write(f">hit_{number}\n{'-' * 20}{row[:cut]}{protein(rng, 5).lower()}{row[cut:]}\n")
    seconds, peak_mb = measure(folder, "parafold", "check", "deep.a3m")
    return {"rows": rows, "seconds": seconds, "peak_mb": peak_mb}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", type=int, nargs=2, default=[1000, 10_000], metavar=("FEW", "MANY"))
    parser.add_argument("--rows", type=int, nargs="*", default=[20_000, 200_000])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for rows in options.rows:
            print(json.dumps(time_alignment(Path(scratch), rows)), flush=True)
        few, many = (time_dry_runs(Path(scratch), targets) for targets in options.targets)
    growth, over_bare = many["seconds"] / few["seconds"], many["seconds"] / many["bare_seconds"]
    ok = growth <= MAX_GROWTH * many["targets"] / few["targets"] and over_bare <= MAX_OVER_BARE
    for result in (few, many, {"growth": round(growth, 2), "over_bare": round(over_bare, 2), "ok": ok}):
        print(json.dumps(result))
    return 0 if ok else 1


if __name__ == "__main__":
    sys.exit(main())
