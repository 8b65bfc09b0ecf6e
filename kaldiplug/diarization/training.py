"""Closed-form training of a `FrameEmbedding` on unlabeled recordings.

This is linear discriminant analysis (LDA) of the mean features of half-second chunks. Adjacent
chunks nearly always have one speaker, even in a two-party call, so their differences estimate the
within-class covariance without labels.
"""

from functools import cache

import numpy as np

from kaldiplug.arrays import Bools, Floats
from kaldiplug.diarization.frame_embedding import (
    INPUT_DIM,
    FrameEmbedding,
    compute_features,
    expand_inputs,
    make_inputs,
)
from kaldiplug.feat.spectrogram import FRAME_SHIFT

MAX_TRAINING_SIDES = 150
MAX_SIDE_FRAMES = 3000  # of 10 ms, including the pauses within speech regions
CHUNK_FRAMES = 25  # of 20 ms
HIDDEN_DIM = 256
EMBEDDING_DIM = 32
BIAS_SCALE = 0.5
# The ridge, relative to the mean within-class variance, is RIDGE + RIDGE_PAIRS / pair_count.
RIDGE = 0.1
RIDGE_PAIRS = 300
OUTPUT_SCALE = 0.45  # the within-class standard deviation of a chunk that the HMM is tuned for

# The number of chunks and of adjacent pairs (2,); the chunks' sum (dim,) and scatter (dim, dim);
# and the scatter of the pairs' differences (dim, dim). Those of several sides add up.
type ChunkStatistics = tuple[Floats, Floats, Floats, Floats]


def accumulate_chunks(samples: Floats, is_speech: Bools) -> ChunkStatistics:
    """Return the statistics of the first `MAX_SIDE_FRAMES` speech frames of one side.

    `samples` are at 8 kHz on the 16-bit scale, and `is_speech` has a value for each 10 ms.
    """
    frames = samples[: len(is_speech) * FRAME_SHIFT].reshape(-1, FRAME_SHIFT)
    speech = frames[np.flatnonzero(is_speech)[:MAX_SIDE_FRAMES]]
    inputs: Floats = np.zeros((0, INPUT_DIM), np.float32)
    if len(speech) >= 2 * CHUNK_FRAMES:
        inputs = make_inputs(*compute_features(speech.ravel(), np.ones(len(speech), bool)))
    expanded = expand_inputs(
        _draw_hidden_layer(), inputs[: len(inputs) // CHUNK_FRAMES * CHUNK_FRAMES]
    )
    chunks = expanded.reshape(-1, CHUNK_FRAMES, expanded.shape[1]).mean(1).astype(np.float64)
    differences = np.diff(chunks, axis=0)
    counts = np.array([len(chunks), len(differences)], np.float64)
    return counts, chunks.sum(0), chunks.T @ chunks, differences.T @ differences


def fit_frame_embedding(statistics: ChunkStatistics | None) -> FrameEmbedding | None:
    """Return the LDA of the summed `statistics`; None if no side has two distinct chunks."""
    from scipy import linalg

    if statistics is None or not statistics[3].any():
        return None
    (chunk_count, pair_count), chunk_sum, scatter, difference_scatter = statistics
    mean, dim = chunk_sum / chunk_count, len(chunk_sum)
    total = scatter / chunk_count - np.outer(mean, mean)
    within = difference_scatter / (2 * pair_count)
    within += (RIDGE + RIDGE_PAIRS / pair_count) * np.trace(within) / dim * np.eye(dim)
    _, directions = linalg.eigh(total, within, subset_by_index=(dim - EMBEDDING_DIM, dim - 1))
    return FrameEmbedding(_draw_hidden_layer(), (OUTPUT_SCALE * directions).astype(np.float32))


@cache
def _draw_hidden_layer() -> Floats:
    layer = np.random.default_rng(0).standard_normal((INPUT_DIM + 1, HIDDEN_DIM))
    layer[:-1] /= np.sqrt(INPUT_DIM)
    layer[-1] *= BIAS_SCALE
    return layer.astype(np.float32)
