"""Voice activity detection (VAD): the regions of a recording that hold a person's speech.

No threshold comes from the statistics of the whole recording. docs/vad.md describes the method.
"""

import numpy as np

from kaldiplug._core.spectrogram import find_frame_extremes
from kaldiplug._core.vad import compute_nearest_distances, decode_segments
from kaldiplug.arrays import Bools, Floats, Ints
from kaldiplug.feat.sliding import reduce_windows
from kaldiplug.feat.spectrogram import FRAME_SHIFT
from kaldiplug.feat.vad_cues import HOP, shift_frames
from kaldiplug.feat.vad_regions import (
    extend_regions,
    find_runs,
    select_long_runs,
    select_runs,
    sum_ranges,
)
from kaldiplug.feat.vad_scores import FrameScores, score_frames

# Lengths in 10 ms frames.
_PADDING = 25
_MIN_DIGITAL_SILENCE = 3
_MEDIAN_WINDOW = 21

# Lengths in 20 ms frames.
_CONTEXT = 50  # on each side of a segment that is being verified
_MAX_WEAK_DISTANCE = 750  # from a weak segment to a strong one
_CONSONANT_LENGTH = 8  # next to a segment, and so not counted as a rejected sound
_MAX_GROWTH = 25  # from a nucleus into unvoiced or creaky speech
_MAX_GROWTH_NEAR_INTERFERENCE = 12
_INTERFERENCE_RANGE = (40, 150)  # the distances from a nucleus at which a sound is interference
_MIN_INTERFERENCE = 8


def detect_speech_regions(samples: Floats, power: Floats) -> Bools:
    """Return whether each 10 ms frame is speech or a pause next to it, shape (frame_count,).

    `samples` are 8 kHz audio on the 16-bit scale, and `power` (frame_count, 257) is
    `compute_power_spectrogram(samples)`. Regions include up to 0.25 s of pause on each side; this
    padding stops at digital silence and at any other sound.
    """
    if len(power) != -(-len(samples) // FRAME_SHIFT):
        raise ValueError(f"power has {len(power)} frames, but samples has length {len(samples)}")
    if not len(power):
        return np.zeros(0, bool)
    is_silent = _detect_digital_silence(samples)
    scores = score_frames(samples, power, is_silent)
    speech = _grow_nuclei(_select_nuclei(scores), scores)
    speech, is_active = (np.repeat(mask, HOP)[: len(power)] for mask in (speech, scores.is_active))
    return extend_regions(speech & ~is_silent, ~is_active & ~is_silent, _PADDING)


def detect_speech_regions_in_features(features: Floats) -> Bools:
    """Return whether each row of `features` is speech or a pause next to it, shape (frame_count,).

    `features` (frame_count, dim) are raw MFCCs or PLPs at 10 ms, with log energy or C0 in column
    0. This rejects what is stationary (digital silence, idle lines, steady tones); it cannot tell
    music or fluctuating noise from speech.
    """
    from scipy import ndimage

    if not len(features):
        return np.zeros(0, bool)

    def measure_change(values: Floats, before: int, after: int) -> Floats:
        return np.linalg.norm(shift_frames(values, after) - shift_frames(values, -before), axis=1)

    def compute_median(values: Floats) -> Floats:
        return ndimage.median_filter(values, _MEDIAN_WINDOW, mode="reflect")

    # The scale of the cepstra is unknown, so the change over 60 ms is measured relative to the
    # change between frames. Medians ignore the steps at which a tone starts and stops.
    cepstra = np.asarray(features[:, :7], np.float32)
    smoothed = ndimage.convolve1d(cepstra, np.full(3, 1 / 3), axis=0, mode="nearest")
    magnitude = np.linalg.norm(cepstra[:, 1:], axis=1)
    jitter = measure_change(cepstra, 0, 1)
    scale = compute_median(jitter + 0.05 * magnitude) + 1e-6
    movement = compute_median(measure_change(smoothed, 3, 3)) / scale
    is_steady = measure_change(smoothed, 2, 2) < 0.1 * magnitude
    # On every scale, column 0 is near 0 for samples near 1, so a share of it is scale-free too.
    energy = smoothed[:, :1]
    peak_energy = ndimage.maximum_filter1d(np.abs(energy[:, 0]), 2 * _MEDIAN_WINDOW)
    is_modulated = compute_median(measure_change(energy, 2, 2)) > 0.011 * peak_energy
    # A tone with a fast cadence steps between two spectra, and changes little between the steps.
    shape = smoothed[:, 1:]
    shape_range = ndimage.morphological_gradient(shape, (2 * _MEDIAN_WINDOW, 1))
    is_gradual = compute_median(measure_change(shape, 1, 1)) > 0.1 * np.linalg.norm(
        shape_range, axis=1
    )
    evidence = np.clip(movement - 1.1, -0.3, np.where(is_modulated & is_gradual, 0.7, -0.1))
    nuclei = decode_segments(evidence, 2.5)

    is_constant = select_long_runs(jitter <= 1e-4 * magnitude + 1e-6, _MIN_DIGITAL_SILENCE)
    is_constant[1:] |= is_constant[:-1].copy()
    is_tone = select_long_runs(is_steady, 15)
    is_allowed = ~is_constant & ~is_tone & ~_detect_dithered_silence(features[:, 0], nuclei)
    return extend_regions(nuclei & is_allowed, is_allowed, _PADDING)


def _detect_dithered_silence(energy: Floats, nuclei: Bools) -> Bools:
    """Return the frames whose `energy` (any log scale) is far below that of the nearby `nuclei`.

    The unit is the nearby nuclei's own range, from their quietest frame to their loudest.
    """
    is_silent = np.zeros(len(energy), bool)
    for start, stop in find_runs(nuclei):
        margin = min(8, (stop - start) // 4)  # a nucleus can overlap the step into silence
        lowest, highest = np.percentile(energy[start + margin : stop - margin], [5, 100])
        region = slice(max(start - 2 * _PADDING, 0), stop + 2 * _PADDING)
        is_silent[region] |= energy[region] < lowest - 0.7 * (highest - lowest)
    return select_long_runs(is_silent, _PADDING)


def _detect_digital_silence(samples: Floats) -> Bools:
    """Return the 10 ms frames in runs of a constant sample value: zeros, idle codes or DC."""
    minima, maxima = find_frame_extremes(samples, FRAME_SHIFT)
    return select_long_runs(minima == maxima, _MIN_DIGITAL_SILENCE)


def _select_nuclei(scores: FrameScores) -> Bools:
    """Return the 20 ms frames of the voiced segments that are verified as speech.

    A strong segment has enough evidence by itself. A weak one needs a strong one within 15 s.
    Music has occasional frames of support, but they are a small share of its pitched frames.
    """
    penalty = (
        0.5 * scores.held
        + 0.15 * scores.voicing * (1 - scores.articulation)
        + np.where(scores.is_active, 0.02, 0.05)
    )
    segments = decode_segments(scores.weak_support * (1 - 0.6 * scores.percussive) - penalty, 0.45)
    runs = find_runs(segments)
    starts, stops = runs.T
    before, after = np.maximum(starts - _CONTEXT, 0), np.minimum(stops + _CONTEXT, len(segments))
    # The rows are each segment alone, with its context, and with either half of its context.
    ranges = np.array([starts, before, before, starts]), np.array([stops, after, stops, after])
    segment, context, halves = 0, 1, slice(2, 4)
    pitched = sum_ranges(scores.voicing + scores.held, *ranges) + 1e-3
    support, weak_support, percussive = (
        sum_ranges(values, *ranges) / pitched
        for values in (scores.support, scores.weak_support, scores.percussive)
    )
    evidence = sum_ranges(scores.support - penalty, starts, stops)
    is_strong = (percussive[context] < 0.55) & (
        (evidence > 2) & (support[context] > 0.33)
        | (evidence > 1.5) & (support[context] > 0.55)
        | (evidence > 7) & (support[segment] > 0.45)
    )
    is_weak = (weak_support[segment] > 0.3) & np.any(
        (weak_support[halves] > 0.3) & (percussive[halves] < 0.55), axis=0
    )
    strong, weak = (select_runs(segments, runs, mask) for mask in (is_strong, is_weak & ~is_strong))
    return strong | _verify_weak_segments(weak, strong, scores)


def _verify_weak_segments(is_weak: Bools, is_strong: Bools, scores: FrameScores) -> Bools:
    """Keep the weak segments that resemble the nearby strong ones more than the rejected sounds."""
    is_near_segment = reduce_windows(np.maximum, is_weak | is_strong, _CONSONANT_LENGTH)
    is_rejected = scores.is_active & ~is_near_segment
    runs = find_runs(is_weak)
    starts = runs[:, 0]
    windows = np.add.outer(starts, [-_MAX_WEAK_DISTANCE, _MAX_WEAK_DISTANCE]).clip(0, len(is_weak))
    # Each segment is represented by its first frames that have support.
    frames = np.flatnonzero(is_weak & (scores.weak_support > 0))
    frame_to_run = starts.searchsorted(frames, "right") - 1
    is_query = np.arange(len(frames)) - frames.searchsorted(starts)[frame_to_run] < _CONTEXT
    query_to_run = frame_to_run[is_query]
    queries = np.column_stack([frames[is_query], windows[query_to_run]])

    def sum_distances(is_reference: Bools) -> Floats:
        distances = compute_nearest_distances(scores.band_levels, is_reference, queries)
        return np.bincount(query_to_run, distances, len(runs))

    is_verified = (sum_ranges(is_strong, *windows.T) > 0) & (
        (sum_ranges(is_rejected, *windows.T) < _MIN_INTERFERENCE)
        | (sum_distances(is_rejected) > 0.9 * sum_distances(is_strong))
    )
    return select_runs(is_weak, runs, is_verified)


def _grow_nuclei(nuclei: Bools, scores: FrameScores) -> Bools:
    """Add to `nuclei` the short gaps between them and the unvoiced speech next to them.

    Growth stops at a tone, at a sound louder than the speech, and at a frame whose spectrum
    resembles the interference: the sounds that continue too far from any nucleus to be speech.
    """
    min_distance, max_distance = _INTERFERENCE_RANGE
    level = scores.band_levels.max(0)
    speech_level = reduce_windows(np.maximum, np.where(nuclei, level, -np.inf), max_distance)
    is_barrier = (scores.held > 0.9) | (level > speech_level + 3)
    is_interference = scores.is_active & (level > speech_level - 30)
    is_interference &= ~reduce_windows(np.maximum, nuclei, min_distance)

    def list_growth(windows: Ints, direction: int) -> Ints:
        """Return the speech frames at the start (`direction` 1) or end (-1) of `windows`."""
        starts, stops = windows[:, :1], windows[:, 1:]
        steps = np.arange(_MAX_GROWTH)
        frames = (starts + steps if direction > 0 else stops - 1 - steps).clip(starts, stops - 1)
        has_interference = sum_ranges(is_interference, starts, stops) >= _MIN_INTERFERENCE
        is_blocked = is_barrier[frames] | (steps >= stops - starts)
        is_blocked |= has_interference & (steps >= _MAX_GROWTH_NEAR_INTERFERENCE)
        is_active = scores.is_active[frames]
        rows, columns = np.nonzero(has_interference & is_active & ~is_blocked)
        queries = np.column_stack([frames[rows, columns], windows[rows]])
        distances = compute_nearest_distances(scores.band_levels, is_interference, queries)
        is_blocked[rows, columns] = distances < 5
        is_sound = is_active & ~np.logical_or.accumulate(is_blocked, 1)
        return frames[np.logical_or.accumulate(is_sound[:, ::-1], 1)[:, ::-1]]

    gaps = find_runs(~nuclei)
    starts, stops = gaps.T
    has_previous, has_next = starts > 0, stops < len(nuclei)
    is_bridged = has_previous & has_next & (stops - starts <= _MAX_GROWTH)
    is_bridged &= sum_ranges(is_barrier, starts, stops) < 4
    speech = nuclei | select_runs(~nuclei, gaps, is_bridged)
    heads = np.column_stack([starts, np.minimum(stops, starts + max_distance)])
    tails = np.column_stack([np.maximum(starts, stops - max_distance), stops])
    speech[list_growth(heads[has_previous & ~is_bridged], 1)] = True
    speech[list_growth(tails[has_next & ~is_bridged], -1)] = True
    return speech
