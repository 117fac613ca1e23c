"""The bait-by-candidate matrix of a screen, recognised by its targets' names: BAIT_and_CANDIDATE."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from parafold.report.drawing import GRID, Box, Plot, shades, text_width
from parafold.report.summary import Row

RAMP = ("#f4f8fd", "#a9cbea", "#3f83c6", "#0b2e6b")
_MAX_CELLS_PER_TARGET = 4  # sparser than this is a list of unrelated pairs
_MAX_SIDE, _CELL, _LABELLED_CELL, _MAX_LABEL = 8000, 44, 22, 30


@dataclass(frozen=True)
class Screen:
    baits: list[str]
    candidates: list[str]
    cells: list[list[int | None]]  # by bait and candidate, the index of the target's row


def find_screen(rows: Sequence[Row]) -> Screen | None:
    """Baits and candidates with the best ipTM come first."""
    pairs = {(parts[0], parts[1]): n for n, row in enumerate(rows) if len(parts := row.target.split("_and_")) == 2}
    by_score = sorted(pairs, key=lambda pair: -(rows[pairs[pair]].iptm or 0))
    baits, candidates = (list(dict.fromkeys(pair[side] for pair in by_score)) for side in (0, 1))
    if len(pairs) < 2 or len(baits) * len(candidates) > _MAX_CELLS_PER_TARGET * len(pairs):
        return None
    if set(baits) == set(candidates):  # all against all
        baits = candidates = list(dict.fromkeys(name for pair in by_score for name in pair))
    return Screen(baits, candidates, [[pairs.get((b, c), pairs.get((c, b))) for c in candidates] for b in baits])


def screen_plot(screen: Screen, rows: Sequence[Row]) -> bytes:
    """The ipTM of each pair; grey where there is none. An axis too crowded for names goes without them."""
    scores = np.array([[None if n is None else rows[n].iptm for n in cells] for cells in screen.cells], float)
    baits, candidates = (_labels(names) for names in (screen.baits, screen.candidates))
    left, top = (max(map(text_width, labels), default=0) + 20 for labels in (baits, candidates))
    box = Box(left, top, *(min(count * _CELL, _MAX_SIDE) for count in scores.shape[::-1]))
    bar = Box(box.right + 18, top, 18, 160)
    plot = Plot((box.right + 112, max(box.bottom, bar.bottom) + 20), box, RAMP)
    plot.fill(np.where(np.isnan(scores), np.uint8(GRID), shades(np.nan_to_num(scores))))
    for index, label in enumerate(baits):
        plot.text(left - 8, box.y((index + 0.5) / len(baits)), label, (1, 0.5))
    for index, label in enumerate(candidates):
        plot.text(box.x((index + 0.5) / len(candidates)), top - 8, label, (0.5, 1), turned=True)
    plot.frame()
    plot.colour_bar("ipTM", [(0, "0"), (0.5, "0.5"), (1, "1")], bar)
    return plot.png()


def _labels(names: Sequence[str]) -> list[str]:
    return [name[:_MAX_LABEL] for name in names] if len(names) * _LABELLED_CELL <= _MAX_SIDE else []
