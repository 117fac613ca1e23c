"""Time one pass of the network, without recycling, and print one JSON line per length.

    python benchmarks/network.py {multimer,monomer} LENGTH [LENGTH ...] [--kernels auto] [--precision auto]

Weights are random and inputs are full depth, with 4 templates: multimer v3 with 508 + 2,048 rows drawn from 4,096,
and model_1_ptm with 508 + 5,120. A pass includes MSA sampling, the templates and the confidence heads. The figures are
the seconds to compile with no cache, the median of 3 warm passes, and the peak device memory so far.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from parafold.artifacts.features import Features
from parafold.hardware.gate import pass_gate
from parafold.inference.environment import configure_memory
from parafold.inference.jobs import Job, Settings
from parafold.presets import CHECKPOINTS, Family, Sizes
from parafold.weights.sources import SyntheticWeights

MODELS = {"multimer": "model_1_multimer_v3", "monomer": "model_1_ptm"}
DEPTHS = {"multimer": 4096, "monomer": 508 + 5120}


def random_features(family: Family, length: int, depth: int, templates: int = 4) -> Features:
    generator = np.random.default_rng(0)
    second_start = length // 2 if family == "multimer" else length
    chain = 1 + (np.arange(length) >= second_start)
    return Features(
        family=family,
        aatype=generator.integers(0, 20, length),
        residue_index=np.arange(length) - (chain - 1) * second_start,
        asym_id=chain,
        entity_id=chain,
        sym_id=np.ones(length),
        chain_order=np.arange(chain[-1]),
        msa=generator.integers(0, 22, (depth, length)),
        deletions=generator.poisson(0.05, (depth, length)),
        template_aatype=generator.integers(0, 20, (templates, length)),
        template_positions=generator.normal(0, 10, (templates, length, 37, 3)),
        template_mask=np.ones((templates, length, 37)),
    )


def print_profile(run_pass: Callable[[], Any]) -> None:
    """The device's time in one pass, by kernel."""
    import jax

    milliseconds: Counter[str] = Counter()
    calls: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            run_pass()
        profile = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    for line in (line for plane in profile.planes if "GPU" in plane.name for line in plane.lines):
        for event in line.events if "Stream" in line.name else ():
            name = event.name.replace("parafold::", "").replace("(anonymous namespace)::", "").partition("(")[0]
            name = f"{dict(event.stats).get('hlo_module', '')} {name}"
            milliseconds[name] += event.duration_ns / 1e6
            calls[name] += 1
    for name, total in milliseconds.most_common():
        print(f"{total:9.2f} ms {calls[name]:5d}  {name[:130]}")
    print(f"{milliseconds.total():9.2f} ms {calls.total():5d}  in all", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=MODELS)
    parser.add_argument("lengths", type=int, nargs="+")
    parser.add_argument("--kernels", default="auto")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--profile", action="store_true", help="also list the time of each GPU kernel")
    parser.add_argument("--once", action="store_true", help="time only the first pass, for very long targets")
    options = parser.parse_args()
    hardware = pass_gate("auto")
    configure_memory(hardware, unified_memory=False)

    import jax

    from parafold.inference.predictor import Predictor
    from parafold.inference.session import Session

    name = MODELS[options.kind]
    settings = Settings(SyntheticWeights(Sizes()), precision=options.precision, kernels=options.kernels)
    job = Job(name, replace(CHECKPOINTS[name], recycles=0), seed=0, weights_checksum="", fingerprint="")
    with closing(Session(settings, hardware)) as session:
        device = session.devices()[0]
        session.weights(job.checkpoint).result()
        with closing(Predictor(session, device, keeps_programs=False)) as predictor:
            for length in options.lengths:
                subject = predictor.pad(name, random_features(options.kind, length, DEPTHS[options.kind]))

                def run_pass(subject: Any = subject) -> float:
                    start = time.perf_counter()
                    jax.block_until_ready(predictor.start(subject, job, session.selection))
                    return time.perf_counter() - start

                start = time.perf_counter()
                predictor.prepare(subject, job)
                predictor.wait_until_compiled()
                compile_seconds = time.perf_counter() - start
                passes = [run_pass()] if options.once else [run_pass() for _ in range(4)][1:]
                peak = (device.memory_stats() or {}).get("peak_bytes_in_use", 0)
                row = {
                    "peer": "parafold",
                    "kind": options.kind,
                    "mode": session.selection.backends[0],
                    "length": length,
                }
                row |= {"compile_s": round(compile_seconds, 1), "pass_s": round(statistics.median(passes), 4)}
                print(json.dumps(row | {"peak_gib": round(peak / 2**30, 2)}), flush=True)
                if options.profile:
                    print_profile(run_pass)


if __name__ == "__main__":
    main()
