"""Times the CPU stage on generated databases, against AlphaFold's way of searching. Prints one JSON object.

    python benchmarks/features.py [screen] [mmseqs2] [memory] [a3m] [--megabytes 200] [--candidates 20] [--cpus N]

screen   One bait against the candidates: `parafold features` from an empty cache, and the jackhmmer program once per
         chain of each pair and per database. The latter is timed without AlphaFold's parsing and pairing.
mmseqs2  The same screen with `--msa_mode mmseqs2`: from FASTA, and from databases that were indexed beforehand.
memory   The peak memory of one pair, with these databases and with ten copies of each.
a3m      Features from a user's a3m of 20,000 and of 200,000 rows.
"""

import argparse
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from parafold.artifacts.features import FEATURES_FILE, read_provenance
from parafold.cores import usable_cpus
from parafold.protein.alphabet import RESIDUES
from parafold.search.databases import LAYOUTS
from parafold.search.sources import MAX_ROWS

SHARES = {"uniref90": 0.25, "mgnify": 0.35, "small_bfd": 0.1, "uniprot": 0.3}  # of the megabytes
HOMOLOGUES = 250  # of each chain, in each database
JACKHMMER = "-o /dev/null --noali --F1 0.0005 --F2 5e-05 --F3 5e-07 --incE 0.0001 -E 0.0001 -N 1"
# Per cent of each residue in proteins, in the order of RESIDUES.
COMPOSITION = (8, 5, 4, 5, 2, 4, 7, 7, 2, 6, 10, 6, 2, 4, 5, 7, 5, 1, 3, 7)
LETTERS = np.repeat(np.frombuffer(RESIDUES.encode(), np.uint8), COMPOSITION)


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def measure(*commands: list[Any]) -> Cost:
    """Of the commands, one after another. The peak is that of the largest process."""
    started, cpu_seconds, peak = time.perf_counter(), 0.0, 0
    for command in commands:
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                output.seek(0)
                sys.exit(f"{command} failed:\n{output.read().decode()}")
        cpu_seconds, peak = cpu_seconds + usage.ru_utime + usage.ru_stime, max(peak, usage.ru_maxrss)
    return Cost(round(time.perf_counter() - started, 2), round(cpu_seconds, 2), round(peak / 1024))


def random_protein(rng: np.random.Generator, length: int) -> np.ndarray:
    return LETTERS[rng.integers(len(LETTERS), size=length, dtype=np.uint8)]


def substituted(rng: np.random.Generator, chain: np.ndarray) -> np.ndarray:
    """With 25% to 95% of the residues kept."""
    return np.where(rng.random(len(chain)) < rng.uniform(0.25, 0.95), chain, random_protein(rng, len(chain)))


def homologue(rng: np.random.Generator, chain: np.ndarray) -> bytes:
    """With an insertion, a deletion and unrelated ends."""
    text = substituted(rng, chain).tobytes()
    first, second = sorted(rng.integers(len(text), size=2))
    start, inserted, end = (random_protein(rng, rng.integers(most)).tobytes() for most in (30, 6, 30))
    return start + text[:first] + inserted + text[first:second] + text[second + rng.integers(6) :] + end


def generate_databases(folder: Path, megabytes: int, chains: list[np.ndarray], rng: np.random.Generator) -> None:
    for name, share in SHARES.items():
        path, size = folder / LAYOUTS[name].path, int(megabytes * share * 1e6)
        path.parent.mkdir(parents=True)
        planted = [chain for chain in chains for _ in range(HOMOLOGUES)]
        rng.shuffle(planted)
        total, number = len(planted), 0
        with path.open("wb") as file:
            while planted or file.tell() < size:
                if planted and file.tell() >= size * (1 - len(planted) / total):
                    text = homologue(rng, planted.pop())
                else:
                    text = random_protein(rng, 30 + int(rng.gamma(2, 140))).tobytes()
                number += 1
                header = b">tr|A%07d|A%07d_S%d Generated protein\n" % (number, number, rng.integers(400))
                file.write(header + text + b"\n")


class Bench:
    def __init__(self, folder: Path, megabytes: int, candidates: int, cpus: int) -> None:
        self.folder, self.megabytes, self.cpus = folder, megabytes, cpus
        self.rng = np.random.default_rng(0)
        self.proteins = [random_protein(self.rng, 250)]
        self.proteins += [random_protein(self.rng, self.rng.integers(100, 400)) for _ in range(candidates)]
        bait, *others = (protein.tobytes().decode() for protein in self.proteins)
        self.pairs = [(bait, candidate) for candidate in others]

    @property
    def data_dir(self) -> Path:
        if not (self.folder / "db").exists():
            generate_databases(self.folder / "db", self.megabytes, self.proteins, self.rng)
        return self.folder / "db"

    def features(self, label: str, pairs: list[tuple[str, str]], *flags: str) -> dict[str, Any]:
        """Runs `parafold features` with an empty cache. Depths are means over the chains of all pairs."""
        out = self.folder / label
        out.mkdir()
        (out / "in.fasta").write_text("".join(f">pair{i}\n{':'.join(pair)}\n" for i, pair in enumerate(pairs)))
        flags += (f"--output_dir={out}", f"--search_cache_dir={out}/cache", f"--cpus={self.cpus}")
        cost = measure([sys.executable, "-m", "parafold", "features", out / "in.fasta", *flags])
        chains = [chain for path in out.glob(f"*/{FEATURES_FILE}") for chain in read_provenance(path)["chains"]]
        depths = {key: round(np.mean([chain[key] for chain in chains])) for key in ("paired_rows", "unpaired_rows")}
        rows = [gzip.decompress(path.read_bytes()).count(b"\n") // 2 for path in out.rglob("*.a3m.gz")]
        return {**asdict(cost), **depths, "searches": len(rows), "rows_found": sum(rows)}

    def screen(self) -> dict[str, Any]:
        ours = self.features("local", self.pairs, f"--data_dir={self.data_dir}")
        commands, outputs = [], {}
        for chain in (chain for pair in self.pairs for chain in pair):
            query = self.folder / f"query{len(commands)}.fasta"
            query.write_text(f">query\n{chain}\n")
            for name in SHARES:
                output = outputs[chain, name] = query.with_suffix(f".{name}.sto")
                database = self.data_dir / LAYOUTS[name].path
                commands.append(["jackhmmer", *JACKHMMER.split(), "--cpu", self.cpus, "-A", output, query, database])
        cost = measure(*commands)
        rows = sum(min(_count_rows(path), MAX_ROWS.get(name, sys.maxsize)) for (_, name), path in outputs.items())
        theirs = {**asdict(cost), "searches": len(commands), "rows_found": rows}
        return {"parafold": ours, "jackhmmer": theirs, "time_ratio": round(ours["seconds"] / cost.seconds, 3)}

    def mmseqs2(self) -> dict[str, Any]:
        from_fasta = self.features("from_fasta", self.pairs, f"--data_dir={self.data_dir}", "--msa_mode=mmseqs2")
        commands, flags = [], []
        for name in SHARES:
            database = self.folder / f"indexed_{name}"
            commands.append(["mmseqs", "createdb", self.data_dir / LAYOUTS[name].path, database])
            commands.append(["mmseqs", "createindex", database, self.folder / "work", "--threads", self.cpus])
            flags.append(f"--{LAYOUTS[name].flag}={database}")
        indexing = asdict(measure(*commands))
        indexing["megabytes"] = round(sum(path.stat().st_size for path in self.folder.glob("indexed_*")) / 1e6)
        indexed = self.features("indexed", self.pairs, *flags, "--msa_mode=mmseqs2", "--template_search=none")
        return {"from_fasta": from_fasta, "indexing_once": indexing, "indexed": indexed}

    def memory(self) -> dict[str, Any]:
        tenfold = self.folder / "tenfold"
        for name in SHARES:
            path = tenfold / LAYOUTS[name].path
            path.parent.mkdir(parents=True)
            with path.open("wb") as file:
                for _ in range(10):
                    with (self.data_dir / LAYOUTS[name].path).open("rb") as source:
                        shutil.copyfileobj(source, file)
        sizes = {self.megabytes: self.data_dir, 10 * self.megabytes: tenfold}
        return {f"{n} MB": self.features(f"memory{n}", self.pairs[:1], f"--data_dir={db}") for n, db in sizes.items()}

    def a3m(self) -> dict[str, Any]:
        costs = {}
        for rows in (20_000, 200_000):
            path, query = self.folder / f"rows{rows}.a3m", self.proteins[0]
            with path.open("wb") as file:
                file.write(b">query\n" + query.tobytes() + b"\n")
                for number in range(1, rows):
                    row, cut = substituted(self.rng, query).tobytes(), self.rng.integers(len(query))
                    file.write(b">hit%d\n%sgs%s\n" % (number, row[:cut], row[cut:]))
            command = [sys.executable, "-m", "parafold", "features", path, f"--output_dir={self.folder}/a3m"]
            costs[f"{rows} rows"] = asdict(measure(command))
        return costs


def _count_rows(stockholm: Path) -> int:
    lines = stockholm.read_text().splitlines()
    return len({line.split()[0] for line in lines if line and not line.startswith(("#", "//"))})


def main() -> None:
    parts = ("screen", "mmseqs2", "memory", "a3m")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--candidates", type=int, default=20)
    parser.add_argument("--cpus", type=int, default=usable_cpus())
    options = parser.parse_args()
    if not set(options.parts) <= set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    for part, program in (("screen", "jackhmmer"), ("mmseqs2", "mmseqs")):
        if part in options.parts and not shutil.which(program):
            parser.error(f"{part} needs the program {program}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.megabytes, options.candidates, options.cpus)
        results = {part: getattr(bench, part)() for part in options.parts}
    if "screen" in results and "mmseqs2" in results:
        for run in (results["mmseqs2"]["from_fasta"], results["mmseqs2"]["indexed"]):
            run["time_ratio"] = round(run["seconds"] / results["screen"]["jackhmmer"]["seconds"], 3)
    print(json.dumps({"megabytes": options.megabytes, "cpus": options.cpus, **results}, indent=2))


if __name__ == "__main__":
    main()
