"""Speech detection from energy and voicing."""

import numpy as np

from kaldiplug.arrays import Bools, Floats
from kaldiplug.feat.pitch import VOICING_THRESHOLD
from kaldiplug.feat.vad_regions import select_long_runs

_DB = np.log(10) / 10  # one decibel, in log energy
_DIGITAL_SILENCE = 1.0  # log energy of a frame with a few samples of 1 LSB
_MIN_SNR = 5 * _DB  # steady noise stays within this of the noise floor
_MAX_DYNAMIC_RANGE = 30 * _DB  # frames further below the speech level are echo or crosstalk
_MEDIAN_WINDOW = 5  # frames
_MIN_PAUSE_FRAMES = 15
_MAX_LOG_ENERGY = 30.0  # a frame of full-scale samples has about 28
_MAX_PLP_C0 = 10.0  # speech at the lowest usable level has a log energy above this
_KALDI_MEL_BINS = 23
_PLP_COMPRESSION = 1 / 3


def estimate_log_energy(features: Floats) -> Floats:
    """Return column 0 of a recipe's raw `features` (frame_count, dim) on the scale of log energy.

    With `--use-energy=false`, that column is C0, and its range identifies the feature type. MFCC
    C0 is the mean log mel energy times sqrt(bin count); PLP C0 is scaled by the compression factor.
    """
    column = features[:, 0]
    if column.max() > _MAX_LOG_ENERGY:
        return column / np.sqrt(max(features.shape[1], _KALDI_MEL_BINS))
    return column / _PLP_COMPRESSION if column.max() < _MAX_PLP_C0 else column


def detect_speech(log_energy: Floats, voicing: Floats | None = None) -> Bools:
    """Return the mask (frame_count,) of a side's voiced frames above an adaptive energy threshold.

    `log_energy` (frame_count,) is the natural log on the 16-bit scale. `voicing` (frame_count,) is
    from `track_pitch`; if it is None, unvoiced frames are also selected.
    """
    is_nonsilent = log_energy > _DIGITAL_SILENCE
    if not is_nonsilent.any():
        return is_nonsilent
    level = _apply_median_filter(log_energy)
    noise_floor = np.percentile(level[is_nonsilent], 5)
    active_levels = level[level > noise_floor + _MIN_SNR]
    if not len(active_levels):
        return np.zeros_like(is_nonsilent)
    # Using only frames above the noise makes this independent of the fraction of speech.
    speech_level = np.percentile(active_levels, 90)
    threshold = max(
        noise_floor + _MIN_SNR,
        noise_floor + 0.2 * (speech_level - noise_floor),
        speech_level - _MAX_DYNAMIC_RANGE,
    )
    is_active = is_nonsilent & (level > threshold)
    return (
        is_active
        if voicing is None
        else is_active & (_apply_median_filter(voicing) >= VOICING_THRESHOLD)
    )


def detect_pauses(log_energy: Floats) -> Bools:
    """Return the frames (frame_count,) in runs at the noise floor that outlast a stop closure."""
    level = _apply_median_filter(log_energy)
    return select_long_runs(level <= np.percentile(level, 5) + _MIN_SNR, _MIN_PAUSE_FRAMES)


def _apply_median_filter(values: Floats) -> Floats:
    """Median-filter `values`, which removes impulses and dropouts but preserves edges."""
    padded = np.pad(values, _MEDIAN_WINDOW // 2, mode="reflect")
    return np.sort(np.lib.stride_tricks.sliding_window_view(padded, _MEDIAN_WINDOW))[
        :, _MEDIAN_WINDOW // 2
    ]
