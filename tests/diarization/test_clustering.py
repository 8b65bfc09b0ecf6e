import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiplug.diarization.clustering import cluster_frames, measure_separation
from kaldiplug.diarization.split import MIN_SEPARATION, Turn, list_turns
from kaldiplug.scoring.parties import combine_party_scores


def draw_embeddings(labels, distance, seed):
    rng = np.random.default_rng(seed)
    direction = rng.standard_normal(8)
    offsets = np.outer(labels, distance * direction / np.linalg.norm(direction))
    return (3 * rng.standard_normal((len(labels), 8)) + offsets + 20).astype(np.float32)


@given(st.lists(st.integers(80, 300), min_size=2, max_size=8), st.integers(0, 99))
def test_clustering_recovers_alternating_turns(lengths, seed):
    turn_indices = np.repeat(np.arange(len(lengths)), lengths)
    expected = turn_indices % 2 == 1
    indices = np.arange(len(expected)) + 10 * turn_indices
    actual = cluster_frames(draw_embeddings(expected, 5, seed), indices)
    assert max(np.mean(actual == expected), np.mean(actual != expected)) > 0.98


def test_separation_matches_naive_formula():
    labels = np.arange(500) % 250 < 100
    embeddings = draw_embeddings(labels, 4, 0).astype(float)
    difference = embeddings[labels].mean(0) - embeddings[~labels].mean(0)
    residuals = []
    for cluster in (embeddings[labels], embeddings[~labels]):
        values = (cluster - cluster.mean(0)) @ difference / np.linalg.norm(difference)
        residuals += [np.roll(values, shift)[:10].mean() for shift in range(len(values))]
    fisher_ratio = difference @ difference / np.var(residuals)
    expected = fisher_ratio * 2 * np.sqrt(0.4 * 0.6) / (1 + 100 / 200 + 100 / 300)
    assert measure_separation(embeddings, labels) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("frame_count", [2_000, 50_000])
def test_length_does_not_make_small_offset_a_second_speaker(frame_count):
    labels = np.arange(frame_count) % 400 < 200
    assert measure_separation(draw_embeddings(labels, 1.5, 0), labels) < MIN_SEPARATION
    assert measure_separation(draw_embeddings(labels, 4, 0), labels) > MIN_SEPARATION


def test_turns_bridge_only_short_pauses_of_one_party():
    labels = np.repeat([0, -1, 0, -1, 0, 1, 0], [50, 29, 21, 30, 20, 10, 40])
    assert list_turns([labels == 0, labels == 1], 2.0) == [
        Turn(2.0, 3.0, 0),
        Turn(3.3, 3.5, 0),
        Turn(3.5, 3.6, 1),
        Turn(3.6, 4.0, 0),
    ]


@given(st.lists(st.floats(-30, 30), min_size=1, max_size=3))
def test_party_scores_combine_to_mean_likelihood_ratio(llrs):
    expected = np.log(np.mean(np.exp(llrs)))
    assert combine_party_scores(np.array(llrs)) == pytest.approx(expected, abs=1e-9)
