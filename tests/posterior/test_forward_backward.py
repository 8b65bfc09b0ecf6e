"""The three forward-backward passes, against the enumeration of all paths."""

from itertools import combinations_with_replacement, product
from math import comb

import numpy as np
import pytest

from kaldiplug import InputError, Posteriors
from kaldiplug.posterior import word_aligner
from kaldiplug.posterior.arc_posteriors import ArcGraph
from kaldiplug.posterior.lexicon import Pronunciation
from kaldiplug.posterior.tokens import spread_tokens
from kaldiplug.posterior.word_aligner import WordAligner, WordSpans

PHONE_IDS = {"A": 1, "B": 2}
WORDS = [[Pronunciation(("A",), 0.3), Pronunciation(("B", "A"), 0.7)], [Pronunciation(("B",))], []]
ALIGNER = WordAligner.from_pronunciations(WORDS, PHONE_IDS, 3, PHONE_IDS, silence_column=0)


def to_dense(posteriors, state_count):
    return np.column_stack([posteriors.mass(state) for state in np.eye(state_count)])


@pytest.mark.parametrize("seed", range(8))
def test_arc_posteriors_equal_path_sums(seed):
    rng = np.random.default_rng(seed)
    extra_arcs = np.sort([rng.choice(7, 2, replace=False) for _ in range(10)])
    arcs = np.concatenate([[[0, 3], [3, 5]], extra_arcs])  # node 6 is past the end
    scores = rng.normal(size=len(arcs))

    def list_paths(node):
        if node == 5:
            return [[]]
        leaving = np.flatnonzero(arcs[:, 0] == node)
        return [[arc, *path] for arc in leaving for path in list_paths(arcs[arc, 1])]

    indicators = np.array([np.isin(np.arange(len(arcs)), path) for path in list_paths(0)])
    weights = np.exp(indicators @ scores)
    ids = rng.permutation(7)
    graph = ArcGraph(7, ids[arcs[:, 0]], ids[arcs[:, 1]], ids[0], ids[5])
    expected = weights @ indicators / weights.sum()
    np.testing.assert_allclose(graph.compute_posteriors(scores), expected, atol=1e-12)
    assert (graph.compute_posteriors(scores, one_best=True) == indicators[weights.argmax()]).all()


@pytest.mark.parametrize(
    ("destinations", "score", "message"),
    [([1, 0], 0, "cycle"), ([1, 2], -np.inf, "no path"), ([1, 2], np.nan, "NaN")],
)
def test_invalid_graphs_are_refused(destinations, score, message):
    graph = ArcGraph(3, np.array([0, 1]), np.array(destinations), 0, 2)
    with pytest.raises(InputError, match=message):
        graph.compute_posteriors(np.array([0.0, score]))


def align_naively(variants, log_likelihoods):
    frame_count = len(log_likelihoods)
    occupancies = np.zeros((frame_count, 9))
    for phones, probability in variants:
        states = [3 * PHONE_IDS[phone] + state for phone in phones for state in range(3)]
        for path in combinations_with_replacement(range(len(states) + 2), frame_count):
            if set(path) >= set(range(1, len(states) + 1)):
                ids = np.array([0, *states, 0])[list(path)]
                weight = np.exp(log_likelihoods[np.arange(frame_count), ids // 3].sum())
                weight *= probability / comb(frame_count - 1, len(states) - 1)
                occupancies[np.arange(frame_count), ids] += weight
    return occupancies / occupancies.sum(1, keepdims=True)


@pytest.mark.parametrize("batch_cells", [1, word_aligner.MAX_BATCH_CELLS])
def test_word_alignment_equals_path_sums(monkeypatch, batch_cells):
    monkeypatch.setattr(word_aligner, "MAX_BATCH_CELLS", batch_cells)
    log_likelihoods = np.random.default_rng(0).normal(size=(16, 3))
    rows = [(0, 7, 0, 0.6), (1, 6, 1, 0.3), (7, 15, 0, 0.5), (7, 10, 1, 0.5), (10, 15, 2, 0.5)]
    expected = np.zeros((16, 9))
    for start, end, word, weight in rows[:-1]:
        expected[start:end] += weight * align_naively(WORDS[word], log_likelihoods[start:end])
    expected[:, 0] += 1 - expected.sum(1)
    actual = ALIGNER.align(WordSpans(*map(np.array, zip(*rows, strict=True))), log_likelihoods)
    np.testing.assert_allclose(to_dense(actual, 9), expected, atol=1e-3)


def test_short_spans_and_overlaps_keep_unit_weight():
    spans = WordSpans(np.array([0, 1, 1, 3]), np.array([1, 3, 3, 3]), np.ones(4, int), np.ones(4))
    actual = to_dense(ALIGNER.align(spans, np.zeros((4, 3))), 9)
    np.testing.assert_allclose(actual, np.eye(9)[[7, 6, 8, 0]], atol=1e-6)


def test_excessive_overlap_is_refused():
    spans = WordSpans(*np.repeat([[0], [9], [0], [1]], 6000, 1))
    with pytest.raises(InputError, match="too many overlap"):
        ALIGNER.align(spans, np.zeros((9, 3)))


@pytest.mark.parametrize("max_distance", [1, 2, 9])
def test_token_durations_equal_path_sums(max_distance):
    probabilities = np.random.default_rng(1).dirichlet([4, 1, 1], 5)
    expected = np.zeros((5, 9))
    for path in product(range(3), repeat=5):
        for row in range(5):
            distance, nearest = min(
                ((abs(n - row), n) for n in np.flatnonzero(path)), default=(99, 0)
            )
            if distance <= max_distance:
                state = 3 * path[nearest] + 1 + np.sign(row - nearest)
                expected[row, state] += probabilities[np.arange(5), path].prod()
    rows, ids = np.nonzero(probabilities)
    tokens = Posteriors.from_entries(5, rows, ids, probabilities[rows, ids])
    actual = spread_tokens(tokens, np.array([True, False, False]), max_distance)
    np.testing.assert_allclose(to_dense(actual, 9), expected, atol=1e-6)
