"""Time one pass of parafold and of ColabFold on the same card, and print one JSON line per comparison.

    python benchmarks/compare.py PEER_SCRIPT [--cases multimer:512 ...] [--peers fused plain]

PEER_SCRIPT is the reference data's `time_peer.py`, the peer's counterpart of `network.py`. Every figure gets a process,
so that its peak memory is its own. They run one after another: a process that only compiles still disturbs the others.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

CASES = ("multimer:256", "multimer:512", "multimer:1024", "monomer:256", "monomer:512")


def measure(script: Path, *arguments: str) -> dict[str, Any]:
    done = subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{script} {' '.join(arguments)} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer_script", type=Path)
    parser.add_argument("--cases", nargs="+", default=CASES, metavar="KIND:LENGTH")
    parser.add_argument("--peers", nargs="+", choices=("fused", "plain"), default=["fused"])
    options = parser.parse_args()
    for case in options.cases:
        kind, _, length = case.partition(":")
        peers = [measure(options.peer_script, kind, mode, length) for mode in options.peers]
        own = measure(Path(__file__).with_name("network.py"), kind, length)
        for peer in peers:
            row = {"case": case, "kernels": own["mode"], "peer": peer["mode"]}
            row |= {"pass_s": own["pass_s"], "peer_pass_s": peer["pass_s"]}
            row |= {"speed_up": round(peer["pass_s"] / own["pass_s"], 2)}
            print(json.dumps(row | {"peak_gib": own["peak_gib"], "peer_peak_gib": peer["peak_gib"]}), flush=True)


if __name__ == "__main__":
    main()
