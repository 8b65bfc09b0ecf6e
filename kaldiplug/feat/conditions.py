"""Condition features: what a recording's channel is like, whoever speaks in it."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from kaldiplug._core.spectrogram import apply_filter_bank, find_frame_extremes
from kaldiplug.arrays import Bools, Floats, subsample
from kaldiplug.feat.spectrogram import FFT_SIZE, FRAME_SHIFT, convert_to_decibels

# One vector for each named condition.
type Conditions = Mapping[str, Floats]

# FFT bins. The bands are narrow where telephone channels roll off: under 400 and over 3,300 Hz.
_BAND_EDGES = np.array(
    [3, 6, 10, 14, 18, 24, 32, 42, 54, 68, 86, 106, 130, 158, 190, 212, 222, 232, 242, 250, 257]
)
_VOICE_BANDS = slice(5, 14)  # 375 to 2,970 Hz, which every channel passes
_OCTAVE_EDGES = [0, 2, 6, 9, 12, 15, 20]  # indices of bands: 47, 156, 500 ... 3,313, 4,000 Hz
_FINE_STRUCTURE_BINS = slice(16, 208)
_TONE_LAG_FRAMES = 8  # the smallest lag at which two windows share no sample, plus one
_PAUSE_CONTEXT_FRAMES = 50
_MAX_PAUSE_FRAMES = 300
_CENTERING = np.eye(16, dtype=np.float32) - 1 / 16
_MAX_CEPSTRA = 13
_NOISE_WEIGHT = 20  # gives a log dynamic range about the spread of a level in dB


def _make_filters() -> Floats:
    """Return a rectangular filter for each band, and last for `_FINE_STRUCTURE_BINS`."""
    bands = [*(slice(*edges) for edges in pairwise(_BAND_EDGES)), _FINE_STRUCTURE_BINS]
    filters = np.zeros((len(bands), FFT_SIZE // 2 + 1), np.float32)
    for weights, bins in zip(filters, bands, strict=True):
        weights[bins] = 1
    return filters


_FILTERS = _make_filters()


def compute_audio_conditions(samples: Floats, power: Floats, is_speech: Bools) -> Conditions:
    """Return the conditions of the speech in one recording.

    Args:
        samples: 8 kHz audio on the 16-bit scale.
        power: Its spectrogram, shape (frame_count, 257).
        is_speech: The VAD's decisions, shape (frame_count,), with at least 100 true.
    """
    frames = np.flatnonzero(is_speech)
    energies = apply_filter_bank(power, np.arange(len(power)), _FILTERS)
    bands = energies[:-1].take(frames, 1)
    levels = _to_decibels(bands / np.diff(_BAND_EDGES).astype(np.float32)[:, None])
    energy = _to_decibels(bands[2:16].sum(0))
    is_loud = energy >= _compute_percentiles(energy, 50)[0]
    spectrum = levels.compress(is_loud, 1).mean(1)
    spectrum -= spectrum[_VOICE_BANDS].mean()
    peaks = np.abs(find_frame_extremes(samples, FRAME_SHIFT)).max(0)[frames[is_loud]]
    octaves = np.array([bands[start:stop].sum(0) for start, stop in pairwise(_OCTAVE_EDGES)])
    noise = _measure_dynamic_range(_to_decibels(octaves))
    return {
        "spectrum": spectrum,
        "noise": noise,
        "channel": np.concatenate([spectrum, _NOISE_WEIGHT * noise]),
        "clipping": np.array([np.mean(peaks >= 0.95 * _compute_percentiles(peaks, 99)[0])]),
        "tempo": _measure_tempo(levels[3:15], is_loud),
        "tones": _measure_background_tones(power, energies[-1], is_speech),
    }


def compute_feature_conditions(features: Floats) -> Conditions:
    """Return the conditions that raw cepstra of speech, shape (frame_count, dim), can show."""
    loud = features[features[:, 0] >= np.median(features[:, 0]), 1:_MAX_CEPSTRA]
    conditions = {"energy": _measure_dynamic_range(features[:, :1].T)}
    if loud.size:
        conditions["cepstra"] = loud.mean(0) / (loud.std(0).mean() + 1e-6)
    return conditions


def _to_decibels(power: Floats) -> Floats:
    return convert_to_decibels(power + 1e-2)


def _compute_percentiles(values: Floats, *percents: float) -> Floats:
    """Return `np.percentile` along the last axis. A vectorized sort is faster than that call."""
    ordered = np.sort(values)
    fractions, indices = np.modf(np.array(percents) / 100 * (values.shape[-1] - 1))
    low, high = (ordered.take(indices.astype(int) + step, -1, mode="clip") for step in (0, 1))
    return (low + fractions * (high - low)).T


def _measure_dynamic_range(levels: Floats) -> Floats:
    """Return the log of the range from the 10th to the 90th percentile of each row."""
    low, high = _compute_percentiles(levels, 10, 90)
    return np.log(np.maximum(high - low, 0.1))


def _measure_tempo(levels: Floats, is_loud: Bools) -> Floats:
    """Return the log ratio of spectral change in 30 ms to that in 300 ms, shape (1,)."""
    shapes = levels - levels.mean(0)
    fast, slow = (
        np.square(shapes[:, lag:] - shapes[:, :-lag]).mean(0)
        @ (both := is_loud[lag:] & is_loud[:-lag])
        / max(both.sum(), 1)
        for lag in (3, 30)
    )
    return np.log([(fast + 1e-3) / (slow + 1e-3)])


def _measure_background_tones(power: Floats, energy: Floats, is_speech: Bools) -> Floats:
    """Return how well spectral fine structure persists in the pauses of speech, shape (1,).

    It is near 0 for noise, and near 1 for music or a tone under the speech. `energy`
    (frame_count,) is the sum of `power` over `_FINE_STRUCTURE_BINS`.
    """
    counts = np.pad(is_speech.cumsum(), _PAUSE_CONTEXT_FRAMES, "edge")
    is_near_speech = counts[2 * _PAUSE_CONTEXT_FRAMES :] > counts[: -2 * _PAUSE_CONTEXT_FRAMES]
    frames = np.flatnonzero(is_near_speech[:-_TONE_LAG_FRAMES])
    pair_energy = np.maximum(energy[frames], energy[frames + _TONE_LAG_FRAMES])
    pauses = frames[pair_energy <= _compute_percentiles(pair_energy, 20)[0]]
    pauses = pauses[subsample(len(pauses), _MAX_PAUSE_FRAMES)]
    spectra = _to_decibels(power[[pauses, pauses + _TONE_LAG_FRAMES], _FINE_STRUCTURE_BINS])
    # Subtracting the mean of each 250 Hz step removes the envelope.
    first, second = (spectra.reshape(-1, 16) @ _CENTERING).reshape(2, len(pauses), -1)
    norms = np.sqrt(np.vecdot(first, first) * np.vecdot(second, second))
    return _compute_percentiles(np.vecdot(first, second) / (norms + 1.0), 50)
