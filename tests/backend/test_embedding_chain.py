"""The embedding back end, against its formula and the centered cosine."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import assert_close

from kaldiplug.backend.chain import BackEnd
from kaldiplug.backend.embedding_chain import fit_embedding_chain
from kaldiplug.errors import InputError
from kaldiplug.io import store
from kaldiplug.scoring.measures import evaluate

DIM = 16


def make_embeddings(speaker_count, sides_per_speaker, seed=0):
    """Return embeddings with a common mean and two strong channel dimensions, and speakers."""
    rng = np.random.default_rng(seed)
    speakers = np.repeat(np.arange(speaker_count), sides_per_speaker)
    noise = rng.standard_normal((len(speakers), DIM)) * np.r_[2, 2, np.full(DIM - 2, 0.4)]
    values = 1 + rng.standard_normal((speaker_count, DIM))[speakers] + noise
    return values, list(map(str, speakers))


def normalize(values):
    return values / np.linalg.norm(values, axis=-1, keepdims=True)


@given(st.integers(2, 30), st.integers(1, 6))
def test_chain_matches_formula(speaker_count, sides_per_speaker):
    values, speakers = make_embeddings(speaker_count, sides_per_speaker)
    by_speaker = normalize(values).reshape(speaker_count, sides_per_speaker, DIM)
    direction = normalize(by_speaker.mean((0, 1)))
    matrix = np.eye(DIM) - np.outer(direction, direction)
    if sides_per_speaker > 1:
        within = (by_speaker - by_speaker.mean(1, keepdims=True)).reshape(-1, DIM) @ matrix
        scatter = within.T @ within
        strength = min((len(values) - speaker_count) / (4 * DIM), 1)
        covariance = np.eye(DIM) + strength * scatter * DIM / scatter.trace()
        eigenvalues, eigenvectors = np.linalg.eigh(covariance)
        matrix = matrix @ (eigenvectors / np.sqrt(eigenvalues)) @ eigenvectors.T
    tests = make_embeddings(5, 1, seed=1)[0]
    assert_close(fit_embedding_chain(values, speakers).transform(tests), normalize(tests @ matrix))


@pytest.mark.parametrize("speaker_count", [10, 100])
def test_chain_beats_centered_cosine(speaker_count):
    values, speakers = make_embeddings(speaker_count, 4)
    tests, test_speakers = make_embeddings(60, 4, seed=1)
    pairs = np.triu_indices(len(tests), 1)
    labels = np.equal.outer(test_speakers, test_speakers)[pairs]
    chain_eer, centered_eer = (
        evaluate((vectors @ vectors.T)[pairs], labels).eer
        for vectors in (
            fit_embedding_chain(values, speakers).transform(tests),
            normalize(tests - values.mean(0)),
        )
    )
    assert chain_eer < 0.8 * centered_eer


def test_zero_rows_are_ignored_and_stay_zero_after_reload(tmp_path):
    values, speakers = make_embeddings(5, 3)
    padded = np.vstack([values, np.zeros((2, DIM))])
    store.save(tmp_path / "chain.npz", fit_embedding_chain(padded, [*speakers, "0", "new"]))
    actual = store.load(tmp_path / "chain.npz", BackEnd).transform(padded)
    assert_close(actual[:-2], fit_embedding_chain(values, speakers).transform(values))
    assert not actual[-2:].any()


@pytest.mark.parametrize(
    ("speakers", "prior", "message"),
    [
        ("aaa", 4, "at least 2 speakers with speech, got 1"),
        ("ab", 4, "values has 3 rows, but speakers has 2"),
        ("abc", 0, "prior_sides_per_dimension must be positive"),
    ],
)
def test_invalid_arguments_are_refused(speakers, prior, message):
    with pytest.raises(InputError, match=message):
        fit_embedding_chain(np.eye(3), list(speakers), prior_sides_per_dimension=prior)
