"""The targets of the batch benchmark: seeded random families, written in ColabFold's a3m format."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

_LETTERS = np.array(list("ACDEFGHIKLMNPQRSTVWY"))
# Copies of each distinct chain.
_MONOMERS = ((1,),) * 7
_COMPLEXES = ((1, 1), (1, 1), (1, 1), (2,), (2, 1))
# Most natural proteins have deep alignments, so two thirds of these fill the network's 512 cluster rows.
_DEPTHS = (4, 30, 150, 400, 900, 1500, 2200, 3000, 4000, 5000, 6500, 8000)
_PAIRED_SHARE = 0.2


@dataclass(frozen=True)
class Target:
    name: str
    chain_lengths: tuple[int, ...]  # of the distinct chains
    copies: tuple[int, ...]
    depth: int  # rows in the file besides the queries

    @property
    def length(self) -> int:
        return int(np.dot(self.chain_lengths, self.copies))

    @property
    def family(self) -> str:
        return "multimer" if sum(self.copies) > 1 else "monomer"


TINY_TARGETS = (Target("t00", (20,), (1,), 6), Target("t01", (8, 11), (2, 1), 10))


def draw_targets(seed: int) -> tuple[Target, ...]:
    """One length from each equal slice of a family's range, so that no tool's padding has a say in it."""
    rng = np.random.default_rng(seed)
    depths = rng.permutation(_DEPTHS).tolist()
    targets: list[Target] = []
    for shapes, shortest, longest in ((_MONOMERS, 60, 600), (_COMPLEXES, 150, 600)):
        for copies, place in zip(shapes, rng.permutation(len(shapes)), strict=True):
            total = shortest + (longest - shortest) * (place + rng.random()) / len(shapes)
            shares = rng.uniform(1, 2, len(copies))
            lengths = tuple(round(share * total / np.dot(shares, copies)) for share in shares)
            targets.append(Target(f"t{len(targets):02}", lengths, copies, depths.pop()))
    return tuple(targets)


def write_alignments(targets: tuple[Target, ...], seed: int, folder: Path) -> None:
    """Write `folder/FAMILY/NAME.a3m`."""
    for index, target in enumerate(targets):
        path = folder / target.family / f"{target.name}.a3m"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(_a3m(target, np.random.default_rng([seed, index])))


def _a3m(target: Target, rng: np.random.Generator) -> str:
    queries = [rng.choice(_LETTERS, length) for length in target.chain_lengths]
    numbers = [str(101 + chain) for chain in range(len(queries))]
    paired = round(_PAIRED_SHARE * target.depth) if len(queries) > 1 else 0
    records = []
    if len(queries) > 1:
        records.append(("\t".join(numbers), "".join(np.concatenate(queries))))
        for row in range(paired):
            header = "\t".join(f"pair{row}_{number}" for number in numbers)
            records.append((header, "".join(_homologue(query, rng) for query in queries)))
    for chain, (number, query) in enumerate(zip(numbers, queries, strict=True)):
        before, after = "-" * sum(target.chain_lengths[:chain]), "-" * sum(target.chain_lengths[chain + 1 :])
        records.append((number, before + "".join(query) + after))
        for row in range((target.depth - paired) // len(queries)):
            records.append((f"hit{row}_{number}", before + _homologue(query, rng) + after))
    sizes = "\t".join(",".join(map(str, counts)) for counts in (target.chain_lengths, target.copies))
    return f"#{sizes}\n" + "".join(f">{header}\n{row}\n" for header, row in records)


def _homologue(query: np.ndarray, rng: np.random.Generator) -> str:
    """An a3m row with substitutions, gaps, unaligned ends and one insertion."""
    length = len(query)
    row = np.where(rng.random(length) < rng.uniform(0.2, 0.7), rng.choice(_LETTERS, length), query)
    row[rng.random(length) < 0.03] = "-"
    start, end = rng.integers(length // 5 + 1, size=2)
    row[:start] = row[length - end :] = "-"
    text, place = "".join(row.tolist()), rng.integers(start + 1, length - end)
    return text[:place] + "".join(rng.choice(_LETTERS, rng.integers(6))).lower() + text[place:]
