"""Combine the VAD's cues into frame scores: how much each 20 ms frame behaves like speech."""

from dataclasses import dataclass

import numpy as np

from kaldiplug._core.spectrogram import apply_filter_bank
from kaldiplug.arrays import Bools, Floats
from kaldiplug.feat.sliding import average_windows, pad_edges, reduce_windows
from kaldiplug.feat.spectrogram import FFT_SIZE, convert_to_decibels
from kaldiplug.feat.vad_cues import HOP, compute_voice_cues, shift_frames
from kaldiplug.feat.vad_regions import select_long_runs

_BAND_CENTERS = [6, 20, 36, 54, 76, 102, 132, 168, 208, 248]  # bins; the outer two are edges
_IDLE_POWER = 4.0  # about the quantization noise of µ-law near zero
_ACTIVE_SNR = 6.0  # dB

# Lengths in 20 ms frames.
_NOISE_FLOOR_RADIUS = 75
_MODULATION_RADIUS = 20
_DRIFT_RADIUS = 30
_MAX_VOICED_RUN = 75


@dataclass(frozen=True)
class FrameScores:
    """One value per 20 ms frame in each field. The scores run from 0 to 1."""

    band_levels: Floats  # dB, shape (8, frame_count)
    is_active: Bools  # some band is above its local noise floor
    voicing: Floats  # a harmonic series with a continuous pitch
    articulation: Floats  # the spectral envelope changes
    support: Floats  # voiced, articulated and modulated, with no held partials
    weak_support: Floats  # at least `support`; also credits low voices with blurred harmonics
    held: Floats  # the partials hold their frequency, as in tones and notes
    percussive: Floats  # few harmonics and a decaying level, as in drums


def score_frames(samples: Floats, power: Floats, is_silent: Bools) -> FrameScores:
    """Score every `HOP`-th frame of `power` (frame_count, 257), the spectrogram of `samples`.

    `is_silent` (frame_count,) marks digital silence, which is left out of the noise floor.
    """
    cues = compute_voice_cues(samples, power)
    band_levels, band_snrs = _measure_bands(power, is_silent[::HOP])
    level, snr = band_levels.max(0), band_snrs.max(0)
    is_active = (snr > _ACTIVE_SNR) & ~is_silent[::HOP]
    band_weights = _ramp(band_snrs, 3, 9) * _ramp(band_levels - level, -32, -22)

    is_continuous = cues.pitch_step < 0.13
    periodic = _ramp(cues.periodicity, 0.4, 0.6) * is_continuous * (snr > 4)
    # Two tones often fit the first two harmonics of a high pitch, so that needs a third.
    voicing = periodic * _ramp(cues.harmonic_count - _ramp(cues.f0, 320, 380), 1.0, 2.2)
    held = reduce_windows(np.maximum, _ramp(cues.held_share, 0.2, 0.6), 1) * is_active

    # Band levels follow the envelope only where the pitch puts several harmonics in each band.
    band_change, _ = _measure_band_change(band_levels, band_weights, 1)
    formant_movement = _ramp(band_change, 0.7, 1.7) * _ramp(cues.f0, 280, 220)
    articulation = np.maximum(_ramp(cues.envelope_change, 0.3, 1.5), formant_movement)
    # Reverberation makes the harmonics of sirens and vibrato fluctuate. But their pitch is never
    # interrupted, or their envelope fluctuates around a fixed shape.
    articulation *= ~select_long_runs(is_continuous & (cues.periodicity > 0.8), _MAX_VOICED_RUN)
    articulation *= _ramp(_measure_envelope_drift(band_levels, band_weights, voicing), 1.8, 2.6)

    level_range = reduce_windows(np.maximum, level, _MODULATION_RADIUS)
    level_range -= reduce_windows(np.minimum, level, _MODULATION_RADIUS)
    intonation = _ramp(cues.pitch_slope, 0.001, 0.004)
    # A monotone voice counts for less, and needs deeper syllabic modulation.
    prosody = 0.6 * intonation * _ramp(level_range, 5, 10) + 0.4 * _ramp(level_range, 8, 15)
    prosody *= 1 - held
    support = voicing * articulation * prosody
    is_decaying = shift_frames(level, 1) - shift_frames(level, -1) < -0.5
    return FrameScores(
        band_levels=band_levels,
        is_active=is_active,
        voicing=voicing,
        articulation=articulation,
        support=support,
        weak_support=np.maximum(
            support, 0.6 * periodic * np.minimum(formant_movement, articulation) * prosody
        ),
        held=held,
        percussive=is_decaying * _ramp(cues.harmonic_count, 3.2, 2.4) * (voicing > 0.5),
    )


def _ramp(values: Floats, zero_at: float, one_at: float) -> Floats:
    """Map `values` linearly to 0 at `zero_at` and 1 at `one_at`, and clip to that range."""
    return ((values - zero_at) / (one_at - zero_at)).clip(0, 1)


def _make_band_filters() -> Floats:
    bins, peaks = np.arange(FFT_SIZE // 2 + 1), np.eye(len(_BAND_CENTERS))[1:-1]
    filters = np.array([np.interp(bins, _BAND_CENTERS, peak) for peak in peaks], np.float32)
    return filters / filters.sum(1, keepdims=True)


_BAND_FILTERS = _make_band_filters()


def _measure_bands(power: Floats, is_silent: Bools) -> tuple[Floats, Floats]:
    """Return the levels of 8 bands and their ratios to the local noise floor, both in dB."""
    bands = apply_filter_bank(power, np.arange(0, len(power), HOP), _BAND_FILTERS) + _IDLE_POWER
    smoothed = average_windows(bands, 2)
    np.copyto(smoothed, np.inf, where=reduce_windows(np.maximum, is_silent, 3))
    floor = reduce_windows(np.minimum, smoothed, _NOISE_FLOOR_RADIUS)
    floor[np.isinf(floor)] = _IDLE_POWER
    return convert_to_decibels(bands), convert_to_decibels(bands / floor)


def _measure_band_change(levels: Floats, weights: Floats, lag: int) -> tuple[Floats, Floats]:
    """Return the change of spectral shape in dB from frame -`lag` to +`lag`, and its total weight.

    The change is the weighted mean absolute deviation of the bands' changes, so gain cancels.
    """
    weights, levels = pad_edges(weights, lag), pad_edges(levels, lag)
    weights = np.minimum(weights[:, : -2 * lag], weights[:, 2 * lag :])
    change = levels[:, 2 * lag :] - levels[:, : -2 * lag]
    total = weights.sum(0) + 1e-3
    change -= (weights * change).sum(0) / total
    return (weights * np.abs(change)).sum(0) / total, total


def _measure_envelope_drift(levels: Floats, weights: Floats, voicing: Floats) -> Floats:
    """Return the mean change of spectral shape over 120 ms, in dB, of the nearby voiced frames.

    Where noise masks most bands, the result tends to 3.5 dB, which is typical of speech.
    """
    change, band_count = _measure_band_change(levels, weights, 3)
    reliability, prior_weight = voicing * _ramp(band_count, 3.5, 5.5), 0.03
    terms = np.array([reliability * np.minimum(change, 5), reliability])
    total, count = average_windows(terms, _DRIFT_RADIUS)
    return (total + 3.5 * prior_weight) / (count + prior_weight)
