"""A target's three plots. `lengths` are those of its chains."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from jaxtyping import Float

from parafold.artifacts.coverage import UNCOVERED, Coverage
from parafold.artifacts.predictions import MAX_ALIGNED_ERROR
from parafold.protein.structure import chain_name
from parafold.report.drawing import FAINT, FIRST_COLOUR, INK, PAPER, Box, Plot, round_ticks, shades

_WIDE, _WIDE_BOX = (1000, 400), Box(96, 34, 790, 300)
_PLDDT_EDGES = (0, 50, 70, 90, 100)
_PLDDT_BANDS = ("#ffe5da", "#fff8d0", "#e0f5fd", "#ccddf7")  # the AlphaFold database's four colours, paled
_PLDDT_LABELS = ("very low", "low", "confident", "very high")
_PAE_RAMP = ("#00441b", "#238b45", "#74c476", "#c7e9c0", "#ffffff")
_IDENTITY_RAMP = ("#d7524b", "#f6a85f", "#f3e79b", "#8fcfae", "#4a9fd0", "#3b4fb4")
_NAMED_CHAIN_SHARE = 0.025  # a chain that is a smaller part of the target has no room for its name


def plddt_plot(plddts: Sequence[Float[np.ndarray, "residues"]], lengths: Sequence[int]) -> bytes:
    """The first prediction is drawn dark, over the others."""
    plot = Plot(_WIDE, _WIDE_BOX, colours=_PLDDT_BANDS)
    box = plot.box
    for band, label in enumerate(_PLDDT_LABELS):
        top, bottom = (box.y(1 - edge / 100) for edge in (_PLDDT_EDGES[band + 1], _PLDDT_EDGES[band]))
        plot.draw.rectangle((box.left, top, box.right, bottom), FIRST_COLOUR + band)
        plot.text(box.right + 10, (top + bottom) // 2, label, (0, 0.5))
    for other in plddts[1:]:
        plot.curve(other / 100, FAINT, 2)
    plot.curve(plddts[0] / 100, INK, 3)
    plot.y_axis("pLDDT", [(1 - edge / 100, str(edge)) for edge in _PLDDT_EDGES])
    return _with_residues(plot, "Residue", lengths)


def aligned_error_plot(error: Float[np.ndarray, "residues residues"], lengths: Sequence[int]) -> bytes:
    plot = Plot((780, 690), Box(92, 34, 590, 590), _PAE_RAMP)
    box = plot.box
    plot.fill(shades(error / MAX_ALIGNED_ERROR))
    for end in accumulate(lengths[:-1]):
        plot.draw.line((box.left, box.y(end / len(error)), box.right, box.y(end / len(error))), INK, 2)
    plot.y_axis("Aligned residue", _residue_ticks(len(error)))
    plot.colour_bar("Expected position error (angstrom)", [(e / MAX_ALIGNED_ERROR, str(e)) for e in (0, 10, 20, 30)])
    return _with_residues(plot, "Scored residue", lengths)


def coverage_plot(coverage: Coverage, lengths: Sequence[int]) -> bytes:
    plot = Plot(_WIDE, _WIDE_BOX, _IDENTITY_RAMP)
    plot.fill(np.where(coverage.identity == UNCOVERED, np.uint8(PAPER), shades(coverage.identity / 100)))
    plot.curve(coverage.depth / coverage.rows, INK, 3)
    plot.y_axis("Sequences", [(1 - rows / coverage.rows, str(rows)) for rows in round_ticks(coverage.rows, 5)])
    plot.colour_bar("Identity to the query (%)", [(percent / 100, str(percent)) for percent in (0, 50, 100)])
    return _with_residues(plot, "Residue", lengths)


def _residue_ticks(count: int) -> list[tuple[float, str]]:
    return [((number - 0.5) / count, str(number)) for number in {max(tick, 1) for tick in round_ticks(count, 7)}]


def _with_residues(plot: Plot, title: str, lengths: Sequence[int]) -> bytes:
    """Finish a plot whose columns are residues, with the chains' borders and names."""
    box, count = plot.box, sum(lengths)
    for index, (length, end) in enumerate(zip(lengths, accumulate(lengths), strict=True)):
        if end < count:
            plot.draw.line((box.x(end / count), box.top, box.x(end / count), box.bottom), INK, 2)
        if _NAMED_CHAIN_SHARE <= length / count < 1:
            plot.text(box.x((end - length / 2) / count), box.top - 3, chain_name(index), (0.5, 1))
    plot.x_axis(title, _residue_ticks(count))
    plot.frame()
    return plot.png()
