from parafold.protein.pairwise import extend_match
from tests.search.synthetic import A, B, C, mutant


def test_a_match_grows_to_the_ends_that_correspond():
    core = {place: place + 5 for place in range(12, len(A) - 12)}
    assert extend_match(A, C[:5] + mutant(A, "far", 0.3), core) == {place: place + 5 for place in range(len(A))}


def test_a_match_does_not_grow_through_a_neighbouring_domain():
    extended = extend_match(A + B + B, A + C + C, {place: place for place in range(len(A))})
    assert max(extended) < len(A) + 30
