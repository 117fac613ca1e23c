"""Times `parafold report` on a screen of copies of one finished target.

python benchmarks/report.py OUTPUT_DIR/TARGET [--targets 1000] [--cpus 2]
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BAITS = 4


def timed_report(folder: Path, cpus: int) -> str:
    def processor_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    started, used = time.monotonic(), processor_seconds()
    subprocess.run([sys.executable, "-m", "parafold", "report", str(folder), f"--cpus={cpus}"], check=True)
    return f"{time.monotonic() - started:.1f} s ({processor_seconds() - used:.1f} s of CPU)"


def megabytes(*paths: Path) -> str:
    return f"{sum(path.stat().st_size for path in paths if path.is_file()) / 1e6:.2f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", type=Path)
    parser.add_argument("--targets", type=int, default=1000)
    parser.add_argument("--cpus", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        original, folder = shutil.copytree(options.target, Path(scratch, "original")), Path(scratch, "screen")
        for number in range(options.targets):
            copy = folder / f"bait{number % BAITS}_and_candidate{number // BAITS}"
            shutil.copytree(original, copy, copy_function=lambda source, link: Path(link).hardlink_to(source))
        print("first build:", timed_report(folder, options.cpus))
        print("nothing changed:", timed_report(folder, options.cpus))
        page, parts = folder / "report.html", folder / "_report"
        first_target = (parts / "targets/bait0_and_candidate0").iterdir()
        print("report.html:", megabytes(page))
        print("with the viewer and one target:", megabytes(page, parts / "viewer.js", *first_target))
        print("all of _report:", megabytes(*parts.rglob("*")))


if __name__ == "__main__":
    main()
