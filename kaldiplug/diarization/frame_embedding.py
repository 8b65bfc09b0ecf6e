"""Frame-level speaker embeddings: a projection of spectral inputs and random ReLU features.

The mean embedding of half a second of speech identifies its side: the voice and its channel.
"""

from dataclasses import dataclass

import numpy as np

from kaldiplug.arrays import Bools, Floats, Ints
from kaldiplug.feat.cepstra import Cepstra
from kaldiplug.feat.spectrogram import SAMPLE_RATE
from kaldiplug.feat.speech import detect_speech
from kaldiplug.io.store import serializable

# The long window and narrow bands resolve the low harmonics, so no pitch tracker is needed.
FILTER_BANK = Cepstra(
    "fbank",
    SAMPLE_RATE,
    frame_length=40,
    frame_shift=20,
    num_mel_bins=64,
    low_freq=50,
    high_freq=3900,
    use_energy=True,
    window_type="hanning",
    snip_edges=False,
)
CONTEXT = np.arange(-1, 2)  # frame offsets of a frame's inputs
INPUT_DIM = 97
_PEAK_WINDOW_FRAMES = 51
_BANDS_PER_DELTA = 4
_BLOCK_FRAMES = 1024  # bounds the memory of the activations


@serializable("frame embedding")
@dataclass(frozen=True, eq=False)
class FrameEmbedding:
    """A map from 20 ms frames to vectors in which speakers differ.

    Attributes:
        hidden_layer: Random weights, with the bias as the last row, (INPUT_DIM + 1, hidden_dim).
        projection: The trained matrix, (INPUT_DIM + hidden_dim, dim).
    """

    hidden_layer: Floats
    projection: Floats

    def embed_frames(self, log_mel: Floats, relative_energy: Floats, indices: Ints) -> Floats:
        """Return the embeddings (len(indices), dim) for a result of `compute_features`."""
        embeddings = []
        for start in range(0, len(indices), _BLOCK_FRAMES):
            inputs = make_inputs(log_mel, relative_energy, indices[start : start + _BLOCK_FRAMES])
            embeddings.append(expand_inputs(self.hidden_layer, inputs) @ self.projection)
        return np.concatenate(embeddings)


def compute_features(samples: Floats, is_speech: Bools) -> tuple[Floats, Floats, Ints]:
    """Analyze `samples` (8 kHz, 16-bit scale) in 20 ms frames.

    Args:
        samples: Shape (sample_count,).
        is_speech: The VAD's decision for each 10 ms, with at least one true value at an even index.

    Returns:
        The log mel energies (frame_count, 64); each frame's log energy relative to the peak of the
        surrounding second, (frame_count,); and the indices of the speech frames without pauses.
    """
    from scipy import ndimage

    features = FILTER_BANK.compute(samples)
    energy = features[:, 0]
    indices = np.flatnonzero(is_speech[::2][: len(energy)])
    relative_energy = energy - ndimage.maximum_filter1d(energy, _PEAK_WINDOW_FRAMES)
    return features[:, 1:], relative_energy, indices[detect_speech(energy[indices])]


def make_inputs(log_mel: Floats, relative_energy: Floats, indices: Ints) -> Floats:
    """Return the inputs (len(indices), INPUT_DIM) for a result of `compute_features`.

    They are the spectral shape, its coarse deltas and the relative energy, which do not depend on
    the gain.
    """
    context = log_mel.take(indices[:, None] + CONTEXT, axis=0, mode="clip")
    center = context[:, 1]
    differences = (context[:, ::2] - center[:, None]).reshape(-1, _BANDS_PER_DELTA)
    deltas = differences @ np.full(_BANDS_PER_DELTA, 0.5 / _BANDS_PER_DELTA, np.float32)
    return np.column_stack(
        [
            (center - center.mean(1, keepdims=True)) / 2,
            deltas.reshape(-1, 2 * log_mel.shape[1] // _BANDS_PER_DELTA).clip(-3, 3),
            relative_energy[indices] / 2 + 1,
        ]
    )


def expand_inputs(hidden_layer: Floats, inputs: Floats) -> Floats:
    """Return `inputs` beside their ReLU features, (frame_count, INPUT_DIM + hidden_dim)."""
    return np.hstack([inputs, np.maximum(inputs @ hidden_layer[:-1] + hidden_layer[-1], 0)])
