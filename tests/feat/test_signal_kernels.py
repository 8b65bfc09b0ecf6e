"""The C++ frame loops of screening and pitch tracking, against naive formulas."""

import numpy as np
import pytest
from scipy import ndimage

from kaldiplug._core import signal, spectrogram, vad
from kaldiplug.errors import InputError
from kaldiplug.feat import landmarks
from kaldiplug.feat.sliding import average_windows, reduce_windows
from kaldiplug.feat.spectrogram import compute_power_spectrogram


def generate_voice(sample_count, seed=0):
    """A gliding harmonic series, with a steady tone in the middle, over noise."""
    times = np.arange(sample_count) / 8000
    phase = 2 * np.pi * np.cumsum(150 + 30 * np.sin(9 * times)) / 8000
    voice = sum(np.sin(k * phase) * (1.2 + np.sin(k * times * 3)) for k in range(1, 12))
    tone = np.sin(2 * np.pi * 2530 * times) * (abs(times - 1.5) < 0.3)
    noise = np.random.default_rng(seed).normal(0, 0.2, sample_count)
    return (500 * (voice + tone + noise)).astype(np.float32)


def to_decibels(power):
    return 10 * np.log10(power.astype(float) + 0.3)


@pytest.mark.parametrize("sample_count", [1, 80, 81, 700, 45_001])
def test_spectrogram_equals_fft_of_padded_frames(sample_count):
    samples, window = generate_voice(sample_count), np.hanning(513)[:-1]
    padded = np.pad(samples.astype(float), (216, 512))
    frames = np.array([padded[start : start + 512] for start in range(0, sample_count, 80)])
    expected = abs(np.fft.rfft(frames * window)) / np.linalg.norm(window)
    actual = np.sqrt(compute_power_spectrogram(samples))
    np.testing.assert_allclose(actual, expected, atol=1e-6 * expected.max())


@pytest.mark.parametrize("count", [0, 1, 17, 50])
def test_filter_bank_equals_matrix_product(count):
    rng = np.random.default_rng(count)
    power, frames = rng.random((30, 257)), rng.integers(30, size=count)
    filters = rng.random((5, 257)) * (abs(np.arange(257) - rng.integers(257, size=(5, 1))) < 40)
    actual = spectrogram.apply_filter_bank(power, frames, filters)
    np.testing.assert_allclose(actual, filters @ power[frames].T, rtol=1e-5)


@pytest.mark.parametrize("sample_count", [1, 80, 83, 420])
def test_frame_extremes_equal_minimum_and_maximum(sample_count):
    samples = generate_voice(sample_count)
    frames = np.split(samples, range(80, sample_count, 80))
    expected = [[frame.min(), frame.max()] for frame in frames]
    assert spectrogram.find_frame_extremes(samples, 80).T.tolist() == expected


@pytest.mark.parametrize("seed", range(3))
def test_landmarks_equal_dense_filters(seed):
    power = compute_power_spectrogram(generate_voice(24_000, seed))
    is_speech = np.random.default_rng(seed).random(30).repeat(10) > 0.3 * seed
    actual = landmarks.compute_landmarks(power, is_speech)

    projected = np.pad(power[:, 20:212].astype(float) @ landmarks._PROJECTION, ((2, 2), (0, 0)))
    expected_bits = (projected[4:] > projected[:-4])[is_speech]
    assert actual.frames.tolist() == np.flatnonzero(is_speech).tolist()
    assert (np.unpackbits(actual.codes.view(np.uint8)) != expected_bits.ravel()).sum() <= 1

    weighted = power[:, 20:212] * landmarks._BIN_WEIGHTS
    floor = 10**-2.2 * ndimage.maximum_filter1d(weighted.max(1), 33)
    is_peak = (weighted == ndimage.maximum_filter(weighted, (7, 9))) & (weighted > floor[:, None])
    rows, columns = np.nonzero(is_peak[:, 1:] & is_speech[:, None])
    assert len(rows) > 20
    assert actual.peak_frames.tolist() == rows.tolist()
    assert actual.peak_bins.tolist() == (21 + columns).tolist()


def test_harmonic_cues_equal_formulas():
    power = compute_power_spectrogram(generate_voice(24_000))
    f0 = (150 + 30 * np.sin(9 * (np.arange(150) * 0.02 + 0.005))).astype(np.float32)
    spectra = power[::2]

    def sample_levels(multiples):
        bins = np.minimum(f0[:, None] / 15.625 * multiples + 0.5, 230).astype(int)
        return to_decibels(sum(np.take_along_axis(spectra, bins + k, 1) for k in (-1, 0, 1)))

    def get_neighbors(values):
        padded = np.pad(values, ((1, 1), (0, 0)), "edge")
        return padded[:-2], padded[2:]

    orders = np.arange(1, 17)
    levels = sample_levels(orders)
    contrast = levels - np.maximum(sample_levels(orders - 0.5), sample_levels(orders + 0.5))
    weights = np.clip(1.5 * contrast / np.clip(f0 / 20, 4, 9)[:, None] - 0.5, 0, 1)
    weights *= levels > to_decibels(spectra[:, 5:].max(1, keepdims=True)) - 33
    pair_weights = np.minimum(*get_neighbors(weights))
    uncertainty = np.maximum(*get_neighbors(6 * 10 ** (-np.maximum(contrast, 0) / 20)))
    change, precision = -np.subtract(*get_neighbors(levels)), pair_weights / (0.5 + uncertainty)
    change -= (precision * change).sum(1, keepdims=True) / (precision.sum(1, keepdims=True) + 1e-3)
    excess = np.clip(abs(change) - uncertainty, 0, 8)

    counts, changes, _ = vad.measure_spectral_cues(power, 2, f0)
    assert counts.mean() > 8 and changes.mean() > 0.3
    np.testing.assert_allclose(counts, np.minimum(weights, pair_weights).sum(1), atol=1e-3)
    expected = (pair_weights * excess).sum(1) / (pair_weights.sum(1) + 1e-3)
    np.testing.assert_allclose(changes, expected, atol=1e-3)


def test_held_share_equals_formula():
    power = compute_power_spectrogram(generate_voice(24_000))
    levels = to_decibels(power[::2])

    def find_offset(frame, index):
        left, middle, right = levels[frame, index - 1 : index + 2]
        return 0.5 * (right - left) / max(2 * middle - left - right, 1e-3)

    expected = []
    for frame in range(1, 148):
        row, held, total = levels[frame], 0, 1e-3
        floor = row[8:230].max() - 35
        for index in 8 + np.flatnonzero((row[8:230] > row[7:229]) & (row[8:230] >= row[9:231])):
            if row[index] > floor and row[index] > (row[index - 3] + row[index + 3]) / 2 + 12:
                offsets = [find_offset(frame + lag, index) for lag in (-1, 0, 1, 2)]
                others = levels[np.clip(frame + np.array([-45, -20, 20, 45]), 0, 149), index]
                is_held = np.ptp(offsets) < 0.05 + 0.0015 * index and min(others) <= row[index] - 5
                held, total = held + is_held * (row[index] - floor), total + row[index] - floor
        expected.append(held / total)
    assert max(expected) > 0.05
    actual = vad.measure_spectral_cues(power, 2, np.full(150, 100))[2]
    np.testing.assert_allclose(actual[1:148], expected, atol=1e-4)


def test_nearest_distances_equal_exhaustive_search():
    rng = np.random.default_rng(0)
    levels, is_reference = rng.normal(50, 10, (8, 90)), rng.random(90) < 0.5
    queries = np.column_stack([rng.integers(90, size=60), np.sort(rng.integers(91, size=(60, 2)))])
    distances = np.sqrt(np.square(levels[:, :, None] - levels[:, None]).mean(0))
    distances[:, ~is_reference] = np.inf
    expected = [distances[frame, start:stop].min(initial=np.inf) for frame, start, stop in queries]
    actual = vad.compute_nearest_distances(levels, is_reference, queries)
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize("shift", [80, 50, 240])
def test_pitch_of_frame_is_independent_of_shared_sums(shift):
    """With no transition costs, each frame's result equals that of tracking it alone."""
    samples, taps = generate_voice(30_000), np.hanning(9) / 4

    def track(first_center, frame_count):
        options = 200, 17, 134, 0.08, 0, 0, 0.6
        return signal.track_pitch(samples, first_center, shift, frame_count, taps, *options)

    expected = np.vstack([track(center, 1) for center in range(0, len(samples), shift)])
    np.testing.assert_allclose(track(0, len(expected)), expected, atol=1e-5)
    assert np.median(8000 / np.exp(expected[:, 0])) == pytest.approx(150, abs=10)


@pytest.mark.parametrize(("length", "radius"), [(1, 3), (5, 30), (100, 1), (100, 20)])
def test_sliding_windows_equal_scipy(length, radius):
    values, size = np.random.default_rng(length).normal(size=(3, length)), 2 * radius + 1
    maxima = reduce_windows(np.maximum, values, radius)
    np.testing.assert_array_equal(maxima, ndimage.maximum_filter1d(values, size))
    means = average_windows(values, radius)
    np.testing.assert_allclose(means, ndimage.uniform_filter1d(values, size), atol=1e-12)


def test_indices_outside_arrays_are_refused():
    power = np.ones((4, 257))
    with pytest.raises(InputError, match="frames must index its rows"):
        spectrogram.apply_filter_bank(power, np.array([4]), power)
    with pytest.raises(InputError, match="row 0 of queries"):
        vad.compute_nearest_distances(power, np.ones(257, bool), np.array([[0, 0, 258]]))
    with pytest.raises(InputError, match="f0 a value for every"):
        vad.measure_spectral_cues(power, 2, np.ones(3))
