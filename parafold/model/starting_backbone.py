"""Where a refining network starts: each chain's best template with its gaps bridged, and the chains set apart."""

import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from parafold.model.ideal_backbone import Transforms, atoms_of, frames_of, regular_chain
from parafold.protein.atoms import ATOM_COUNT, CA, CB, C

_CONFORMATIONS = ((-63.0, -43.0), (-75.0, 145.0), (-120.0, 130.0))  # phi and psi of helix, polyproline II and strand
_CLOSEST_CA = 5.0  # Å
_CLEARANCE = 14.0  # Å between the backbones of chains, so that no side chains touch
_COVERAGE_WORTH = 0.5  # of an aligned residue, beside 1 more for an identical one

TemplateArrays = tuple[Int[np.ndarray, "residues"], Float[np.ndarray, "residues 37 3"], Bool[np.ndarray, "residues 37"]]


def starting_backbone(
    aatype: Int[np.ndarray, "residues"], asym_id: Int[np.ndarray, "residues"], templates: Sequence[TemplateArrays]
) -> Float[np.ndarray, "residues 37 3"]:
    """N, CA, C and CB of every residue. A chain without a template is one helix."""
    members = [asym_id == chain for chain in np.unique(asym_id)]
    chains = [_chain(aatype[own], [(t[0][own], t[1][own], t[2][own]) for t in templates]) for own in members]
    chains = [chain - chain[:, CA].mean(0) for chain in chains]
    cell = np.max([2 * np.abs(chain).max((0, 1)) for chain in chains], axis=0) + _CLEARANCE
    side = next(side for side in itertools.count(1) if side**3 >= len(chains))
    positions = np.zeros((len(aatype), ATOM_COUNT, 3), np.float32)
    for own, chain, place in zip(members, chains, np.ndindex(side, side, side), strict=False):
        positions[own, : CB + 1] = chain + cell * place
    return positions


def _chain(aatype: Int[np.ndarray, "residues"], templates: list[TemplateArrays]) -> Float[np.ndarray, "residues 4 3"]:
    coverages = [mask[:, : C + 1].all(-1) for _, _, mask in templates]
    scores = [(own * (_COVERAGE_WORTH + (t[0] == aatype))).sum() for own, t in zip(coverages, templates, strict=True)]
    if not any(scores):
        return atoms_of(regular_chain(*_CONFORMATIONS[0], len(aatype)))
    best = int(np.argmax(scores))
    covered, frames = coverages[best], frames_of(templates[best][1])
    known = frames[covered, :3, 3]
    for start, stop in np.flatnonzero(np.diff(~covered, prepend=False, append=False)).reshape(-1, 2):
        before, after = frames[start - 1] if start else None, frames[stop] if stop < len(frames) else None
        frames[start:stop] = frames_of(_bridge(before, after, int(stop - start), known))
    return atoms_of(frames)


def _bridge(
    before: Transforms | None, after: Transforms | None, count: int, known: Float[np.ndarray, "covered 3"]
) -> Float[np.ndarray, "count 4 3"]:
    """Regular chains grow from both sides of a gap. The two that agree best and clash least are blended."""
    forwards, backwards = (
        [] if end is None else [atoms_of(end @ regular_chain(*angles, steps)) for angles in _CONFORMATIONS]
        for end, steps in ((before, count), (after, -count))
    )
    pairs = (
        list(itertools.product(forwards, backwards))
        if forwards and backwards
        else [(tail, tail) for tail in forwards or backwards]
    )
    share = (np.arange(1, count + 1) / (count + 1))[:, None, None]

    def cost(blend: np.ndarray, pair: tuple[np.ndarray, np.ndarray]) -> float:
        # The residues next to an anchor are 3.8 Å from it in every candidate, so that clash decides nothing.
        distances = np.linalg.norm(blend[:, None, CA] - known, axis=-1)
        return np.maximum(_CLOSEST_CA - distances, 0).sum().round() + np.linalg.norm(pair[0] - pair[1], axis=-1).mean()

    blends = [(1 - share) * forward + share * backward for forward, backward in pairs]
    return blends[int(np.argmin(list(map(cost, blends, pairs))))]
