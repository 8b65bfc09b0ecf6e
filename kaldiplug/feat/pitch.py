"""Pitch and voicing from the normalized cross-correlation function (NCCF)."""

import numpy as np

from kaldiplug._core import signal
from kaldiplug.arrays import Floats
from kaldiplug.errors import InputError
from kaldiplug.io.audio import resample

VOICING_THRESHOLD = 0.6  # voicing strength threshold, which noise rarely exceeds

_ANALYSIS_RATE = 8000
_WINDOW_SAMPLES = 200
_LAG_COST = 0.08
_JUMP_COST = 2.0
_MEDIAN_DEVIATION_COST = 0.15


def _design_low_pass(cutoff_hz: float, tap_count: int = 49) -> Floats:
    taps = np.sinc(
        2 * cutoff_hz / _ANALYSIS_RATE * (np.arange(tap_count) - tap_count // 2)
    ) * np.hamming(tap_count)
    return taps / taps.sum()


# Passes the low harmonics, which are the most periodic, and removes DC and low-frequency noise.
_BAND_PASS = (_design_low_pass(1200) - _design_low_pass(50)).astype(np.float32)


def track_pitch(
    samples: Floats,
    sample_rate: int,
    frame_count: int,
    min_f0: float = 60.0,
    max_f0: float = 450.0,
    shift_samples: int | None = None,
) -> Floats:
    """Return (frame_count, 2): log F0 and voicing strength (0 to 1) of `samples`.

    Frame centers start at 12.5 ms and are `shift_samples` apart. The default is Kaldi's shift: 10
    ms, rounded down to whole samples. `sample_rate`, `min_f0` and `max_f0` are in Hz.

    Deviation from the median F0 is penalized, so `samples` should hold one speaker, preferably a
    whole side. Log F0 is interpolated between voiced frames; with none, it is the midpoint of its
    range.
    """
    if not 20 <= min_f0 < max_f0 <= 1000:
        raise InputError(f"the pitch range {min_f0} to {max_f0} Hz must lie within 20 to 1000 Hz")
    # The tracker steps by exactly 10 ms, and each frame takes the nearest of its results.
    step = (shift_samples or sample_rate // 100) * 100 / sample_rate
    indices = np.rint(np.arange(frame_count) * step).astype(int)
    track = signal.track_pitch(
        resample(samples, sample_rate, _ANALYSIS_RATE),
        first_center=_ANALYSIS_RATE // 80,
        shift=_ANALYSIS_RATE // 100,
        frame_count=int(indices.max(initial=-1)) + 1,
        taps=_BAND_PASS,
        window=_WINDOW_SAMPLES,
        min_lag=int(_ANALYSIS_RATE / max_f0),
        max_lag=int(_ANALYSIS_RATE / min_f0) + 1,
        lag_cost=_LAG_COST,
        jump_cost=_JUMP_COST,
        range_cost=_MEDIAN_DEVIATION_COST,
        voicing_threshold=VOICING_THRESHOLD,
    )
    # Require 3 consecutive frames: noise and onsets can exceed the threshold for 1 or 2.
    is_above_threshold = track[:, 1] >= VOICING_THRESHOLD
    voiced = 1 + np.flatnonzero(
        is_above_threshold[:-2] & is_above_threshold[1:-1] & is_above_threshold[2:]
    )
    if len(voiced):
        track[:, 0] = np.log(_ANALYSIS_RATE) - np.interp(
            np.arange(len(track)), voiced, track[voiced, 0]
        )
    else:
        track[:, 0] = np.log(min_f0 * max_f0) / 2
    return track[indices]
