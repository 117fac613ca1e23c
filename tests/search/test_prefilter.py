import io
import random

import numpy as np
import pytest
from pyhmmer import easel, plan7

from parafold.search import prefilter
from parafold.search.prefilter import INSTRUCTION_SETS, Prefilter, Records, load_library, processor_instruction_sets
from tests.search.synthetic import mutant, need, protein

AMINO = easel.Alphabet.amino()
F1 = 5e-4


@pytest.fixture(params=INSTRUCTION_SETS)
def library(request):
    if request.param not in processor_instruction_sets():
        pytest.skip(f"this processor has no {request.param}")
    need("cc")
    built = load_library(request.param)
    assert built is not None
    return built


def profile(sequence):
    query = easel.TextSequence(name="query", sequence=sequence).digitize(AMINO)
    return plan7.Builder(AMINO).build(query, plan7.Background(AMINO))[0]


def fasta(sequences):
    return "".join(f">{number} text\n{sequence}\n" for number, sequence in enumerate(sequences)).encode()


def past_first_filter(hmm, text):
    """Counted by HMMER itself."""
    with easel.SequenceFile(io.BytesIO(text), "fasta", digital=True, alphabet=AMINO) as file:
        hits = plan7.Pipeline(AMINO, F1=F1, F2=1e-300, F3=1e-300).search_hmm(hmm, file.read_block())
    return hits.__getstate__()["pipeline"]["n_past_msv"]


@pytest.mark.parametrize("length", [1, 63, 64, 130, 200, 300])
def test_scores_are_the_best_ungapped_segments(library, length):
    rng, query = random.Random(length), protein("query", length)
    scores = Prefilter(profile(query), F1).scores
    sequences = [
        protein(n, rng.choice((1, 30, 700))) + mutant(query[rng.randrange(length) :][:12], n) for n in range(12)
    ]
    expected = []
    for sequence in sequences:
        running, best = np.zeros(length + 1, int), 0
        for letter in sequence:
            running[1:] = np.maximum(running[:-1] + scores[AMINO.symbols.index(letter), :length], 0)
            best = max(best, running.max())
        expected.append(best)
    assert Records(fasta(sequences), library).best_scores(scores).tolist() == expected


@pytest.mark.parametrize("length", [12, 150, 1200])
def test_no_record_that_passes_hmmers_first_filter_is_dropped(library, length):
    rng, query = random.Random(length), protein("query", length).replace("W", "X")
    sequences = []
    for n in range(1500):  # up to six weak pieces each, so that many pass by a hair, or only on several segments
        pieces = [mutant(query[rng.randrange(length) :][: rng.randrange(4, 16)], n, 0.4) for _ in range(n % 7)]
        sequences.append(protein(n, rng.choice((1, 10, 100, 900))) + rng.choice(("GS", "xbz", "U", "*")).join(pieces))
    hmm, text = profile(query), fasta(sequences)
    kept = Prefilter(hmm, F1).survivors(Records(text, library))
    assert 50 < past_first_filter(hmm, text) == past_first_filter(hmm, kept)
    assert kept.count(b">") < 1200


def test_records_are_split_as_hmmer_splits_them_and_odd_ones_are_left_to_it(library):
    text = b">wrapped > here\r\nAC d\r\n\r\nEF\n>empty\n>digit\nAC0\n>star\nAC*\n>last\nGG"
    records = Records(text, library)
    assert records.lengths.tolist() == [5, 0, 0, 3, 2]
    assert Prefilter(profile(protein(0)), F1).survivors(records) == b">empty\n>digit\nAC0\n"


def test_without_a_compiler_there_is_a_warning_and_no_prefilter(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("PARAFOLD_CACHE", str(tmp_path))
    monkeypatch.setenv("CC", str(tmp_path / "absent"))
    assert prefilter.load_library.__wrapped__("avx2") is None and "slower, with the same hits" in caplog.text
