from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from miniature_corpora import mix_sides

from kaldiplug.diarization import frame_embedding, training
from kaldiplug.diarization.split import MIN_SEPARATION, propose_split
from kaldiplug.execution.executor import sum_statistics
from kaldiplug.scoring.reliability import MIN_SPEECH_FRAMES


def accumulate_file(path):
    samples = 32768 * soundfile.read(path, dtype="float32")[0]
    return training.accumulate_chunks(samples, np.ones(len(samples) // 80, bool))


@pytest.fixture(scope="module")
def statistics(demo_directory):
    paths = sorted(Path(demo_directory, "audio/background").glob("*.wav"))
    return sum_statistics(map(accumulate_file, paths[::2]))


@pytest.fixture(scope="module")
def embedding(statistics):
    return training.fit_frame_embedding(statistics)


def test_split_does_not_depend_on_gain_or_block_size(demo, embedding, monkeypatch):
    samples = (32768 * mix_sides("d00-1", "d03-1")).astype(np.float32)
    is_speech = np.ones(len(samples) // 80, bool)
    expected = propose_split(embedding, samples, is_speech)
    assert expected.separation > MIN_SEPARATION
    monkeypatch.setattr(frame_embedding, "_BLOCK_FRAMES", 77)
    actual = propose_split(embedding, samples * 2, is_speech)
    assert np.array_equal(actual.masks, expected.masks)
    assert actual.separation == pytest.approx(expected.separation, rel=1e-3)


def test_voice_far_below_the_other_is_echo(demo, embedding):
    first, second = (32768 * mix_sides(key, key).astype(np.float32) for key in ("d00-1", "d03-1"))
    separations = []
    for gain_db in (-12, -24):
        scale = 10 ** (gain_db / 20) * first.std() / second.std()
        samples = np.concatenate([first, scale * second])
        separations.append(
            propose_split(embedding, samples, np.ones(len(samples) // 80, bool)).separation
        )
    assert separations[0] > MIN_SEPARATION and separations[1] == 0


@given(st.integers(0, 80_000), st.sampled_from([0, 1, 3000]), st.floats(0, 1), st.integers(0, 9))
def test_any_split_partitions_speech(embedding, sample_count, level, speech_fraction, seed):
    rng = np.random.default_rng(seed)
    time = np.arange(sample_count)
    tone = np.sin(time * np.where(time % 32_000 < 16_000, 0.2, 0.9)) * (time % 2000 < 1500)
    samples = (level * (tone + 0.01 * rng.standard_normal(sample_count))).astype(np.float32)
    is_speech = rng.random(sample_count // 80) < 0.5 + speech_fraction
    if (split := propose_split(embedding, samples, is_speech)) is not None:
        assert np.array_equal(split.masks.sum(0), is_speech)
        assert split.masks.sum(1).min() >= MIN_SPEECH_FRAMES
        assert split.masks[0].argmax() < split.masks[1].argmax()
        assert np.isfinite(split.separation)


def test_statistics_match_naive_chunk_means(demo, embedding):
    samples = 32768 * soundfile.read("audio/dev/d00-1.wav", 40_000, dtype="float32")[0]
    is_speech = np.ones(500, bool)
    inputs = frame_embedding.make_inputs(*frame_embedding.compute_features(samples, is_speech))
    hidden = np.column_stack([inputs, np.ones(len(inputs))]) @ embedding.hidden_layer
    features = np.hstack([inputs, hidden.clip(0)])
    chunks = [features[end - 25 : end].mean(0) for end in range(25, len(features) + 1, 25)]
    expected = (
        [len(chunks), len(chunks) - 1],
        sum(chunks),
        sum(np.outer(chunk, chunk) for chunk in chunks),
        sum(np.outer(a - b, a - b) for a, b in pairwise(chunks)),
    )
    for pair in zip(training.accumulate_chunks(samples, is_speech), expected, strict=True):
        np.testing.assert_allclose(*pair, atol=1e-3)


def test_projection_has_leading_generalized_eigenvectors(statistics, embedding):
    (chunk_count, pair_count), chunk_sum, scatter, difference_scatter = statistics
    total = (scatter - np.outer(chunk_sum, chunk_sum) / chunk_count) / chunk_count
    within = difference_scatter / pair_count / 2
    within += (0.1 + 300 / pair_count) * np.diag(within).mean() * np.eye(len(within))
    eigenvalues = np.sort(np.linalg.eigvals(np.linalg.solve(within, total)).real)[-32:]
    projection = embedding.projection / training.OUTPUT_SCALE
    np.testing.assert_allclose(projection.T @ within @ projection, np.eye(32), atol=1e-3)
    np.testing.assert_allclose(projection.T @ total @ projection, np.diag(eigenvalues), atol=1e-3)


@pytest.mark.parametrize("frame_count", [0, 10, 500])
def test_silence_trains_no_embedding(frame_count):
    samples = np.zeros(80 * frame_count, np.float32)
    statistics = training.accumulate_chunks(samples, np.ones(frame_count, bool))
    assert training.fit_frame_embedding(statistics) is None
