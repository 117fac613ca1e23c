"""Which residues of two sequences correspond."""

from Bio.Align import PairwiseAligner, substitution_matrices

_MIN_IDENTITY = 0.9
_MARGIN = 30  # residues
_AS_SCORED = str.maketrans("UOJ", "CXX")  # BLOSUM62 has no rows for these
_ALIGNER = PairwiseAligner(
    mode="global",
    substitution_matrix=substitution_matrices.load("BLOSUM62"),
    open_gap_score=-11,
    extend_gap_score=-1,
    end_gap_score=0,
)


def places_in_row(row: str) -> dict[int, int]:
    """For each column in which an a3m row has a residue, that residue's place among all the row's residues."""
    places = {}
    column = place = 0
    for letter in row:
        if letter.isupper():
            places[column] = place
        column += not letter.islower()
        place += letter != "-"
    return places


def _align(first: str, second: str) -> dict[int, int]:
    blocks = _ALIGNER.align(first.translate(_AS_SCORED), second.translate(_AS_SCORED))[0].aligned
    return {
        start + step: other_start + step
        for (start, stop), (other_start, _) in zip(*blocks.tolist(), strict=True)
        for step in range(stop - start)
    }


def extend_match(first: str, second: str, places: dict[int, int]) -> dict[int, int]:
    """A local match, aligned again from end to end with a margin. The margin is too short to take in another domain."""
    (start, stop), (other_start, other_stop) = (
        (max(min(own) - _MARGIN, 0), max(own) + 1 + _MARGIN) for own in (list(places), list(places.values()))
    )
    extended = _align(first[start:stop], second[other_start:other_stop])
    return {start + i: other_start + j for i, j in extended.items()} if len(extended) >= len(places) else places


def align_close_sequences(first: str, second: str) -> dict[int, int] | None:
    """Places in `second` by places in `first`, if nine tenths of the shorter one's known residues are identical."""
    places = _align(first, second)
    identical = sum(first[i] == second[j] != "X" for i, j in places.items())
    known = min(len(sequence) - sequence.count("X") for sequence in (first, second))
    return places if identical and identical >= _MIN_IDENTITY * known else None
