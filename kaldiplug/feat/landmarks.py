"""Audio fingerprints: spectral peaks to index a recording, and a SimHash per frame to verify it."""

import hashlib
import itertools
from typing import NamedTuple

import numpy as np

from kaldiplug._core import spectrogram
from kaldiplug.arrays import Bools, Floats, Ints

# Trained systems store their prompts as Landmarks. Changing a constant in this block, or the
# spectrogram, makes stored prompts unmatchable and requires a new stored format version.
_MIN_BIN, _MAX_BIN = 20, 212  # 312 to 3312 Hz, inside the telephone band
_PEAK_FRAME_RADIUS = 3
_PEAK_BIN_RADIUS = 4
_LEVEL_FRAME_RADIUS = 16
_MIN_PEAK_RATIO = 10**-2.2  # of the highest power within _LEVEL_FRAME_RADIUS
_PRE_EMPHASIS = 0.5  # exponent of frequency in the weight of a bin's power
_DELTA_FRAME_RADIUS = 2
_ENVELOPE_BIN_RADIUS = 3
_PROJECTION_SEED = b"kaldiplug landmarks"
CODE_BITS = 32

# Hashes are derived from the peaks at search time and are never stored.
HASH_BITS = 24
_FAN_OUT = 4
_MAX_TRIPLET_FRAMES = 80
_TIME_STEP = 3  # frames

_BIN_WEIGHTS = ((np.arange(_MIN_BIN, _MAX_BIN) / _MAX_BIN) ** _PRE_EMPHASIS).astype(np.float32)


class Landmarks(NamedTuple):
    """The fingerprint of one recording. Frames are the spectrogram's 10 ms frames.

    Attributes:
        frames: The speech frames in increasing order, int32 (speech_frame_count,).
        codes: Each speech frame's SimHash, uint32 (speech_frame_count,).
        peak_frames: The frame of each spectral peak, sorted, int32 (peak_count,).
        peak_bins: The FFT bin of each spectral peak, uint8 (peak_count,).
    """

    frames: Ints
    codes: Ints
    peak_frames: Ints
    peak_bins: Ints


def _make_projection() -> Floats:
    """Return a (bin_count, CODE_BITS) matrix: bin weights, envelope removal, random projection."""
    bin_count = _MAX_BIN - _MIN_BIN
    # Unlike NumPy's generators, SHAKE gives the same stream in every version.
    random_bytes = hashlib.shake_128(_PROJECTION_SEED).digest(bin_count * CODE_BITS)
    projection = np.frombuffer(random_bytes, np.uint8).reshape(bin_count, CODE_BITS) - 127.5
    bins = np.arange(bin_count)
    is_neighbor = np.abs(bins[:, None] - bins) <= _ENVELOPE_BIN_RADIUS
    high_pass = np.eye(bin_count) - is_neighbor / is_neighbor.sum(axis=0)
    return (_BIN_WEIGHTS[:, None] * (high_pass @ projection)).astype(np.float32)


_PROJECTION = _make_projection()


def compute_landmarks(power: Floats, is_speech: Bools) -> Landmarks:
    """Return the fingerprint of the frames of `power` that `is_speech` keeps.

    `power` (frame_count, 257) is from `compute_power_spectrogram`, and `is_speech` has shape
    (frame_count,). The result keeps the frame numbers of `power` and does not depend on the gain.
    Frames of digital silence are left out.
    """
    is_speech = np.asarray(is_speech, bool)
    if power.ndim != 2 or power.shape[1] != 257 or is_speech.shape != power.shape[:1]:
        raise ValueError(
            "power and is_speech must have shapes (frame_count, 257) and (frame_count,), "
            f"got {power.shape} and {is_speech.shape}"
        )
    codes = spectrogram.compute_landmark_codes(
        power, is_speech, _MIN_BIN, _PROJECTION, _DELTA_FRAME_RADIUS
    )
    is_selected = codes != 0
    radii = _PEAK_FRAME_RADIUS, _PEAK_BIN_RADIUS, _LEVEL_FRAME_RADIUS
    peaks = spectrogram.find_spectral_peaks(
        power, is_selected, _MIN_BIN, _BIN_WEIGHTS, *radii, _MIN_PEAK_RATIO
    )
    peak_frames, columns = np.divmod(peaks, len(_BIN_WEIGHTS))
    frames = np.flatnonzero(is_selected)
    return concatenate_landmarks(
        [Landmarks(frames, codes[frames], peak_frames, _MIN_BIN + columns)]
    )


def concatenate_landmarks(parts: list[Landmarks]) -> Landmarks:
    """Join `parts`, whose frames must increase from each to the next. `[]` gives empty arrays."""
    return Landmarks._make(
        np.concatenate([np.empty(0, dtype), *(part[field] for part in parts)]).astype(dtype)
        for field, dtype in enumerate((np.int32, np.uint32, np.int32, np.uint8))
    )


def expand_ranges(starts: Ints, ends: Ints) -> Ints:
    """Return `arange(start, end)` for each of `starts` and `ends` (count,), concatenated."""
    lengths = ends - starts
    return np.arange(lengths.sum()) + np.repeat(ends - np.cumsum(lengths), lengths)


def merge_spans(spans: Ints) -> Ints:
    """Return the union of `spans` (count, 2; start and exclusive end frame), sorted and merged."""
    spans = np.asarray(spans, np.int64).reshape(-1, 2)
    spans = spans[spans[:, 0] < spans[:, 1]]
    starts, ends = np.sort(spans[:, 0]), np.sort(spans[:, 1])
    is_boundary = np.ones(len(spans) + 1, bool)
    is_boundary[1:-1] = starts[1:] > ends[:-1]
    return np.column_stack([starts[is_boundary[:-1]], ends[is_boundary[1:]]])


def select_spans(landmarks: Landmarks, spans: Ints) -> Landmarks:
    """Restrict `landmarks` to `spans` (count, 2; start and exclusive end frame).

    Frame numbers are unchanged. The result equals that of `compute_landmarks` with the mask
    restricted to `spans`, and the cost is proportional to its size.
    """
    bounds = merge_spans(spans).clip(0, np.iinfo(np.int32).max).astype(np.int32).T
    frame_indices = expand_ranges(*landmarks.frames.searchsorted(bounds))
    peak_indices = expand_ranges(*landmarks.peak_frames.searchsorted(bounds))
    return Landmarks(
        landmarks.frames[frame_indices],
        landmarks.codes[frame_indices],
        landmarks.peak_frames[peak_indices],
        landmarks.peak_bins[peak_indices],
    )


def compute_hashes(landmarks: Landmarks) -> tuple[Ints, Ints]:
    """Return the `HASH_BITS`-bit hash and the frame of each triplet of nearby peaks.

    Both arrays are int64 (triplet_count,). A triplet is a peak and two of the next `_FAN_OUT`.
    Its peaks are ordered by frequency, since their order in time changes with the sample offset.
    """
    peaks = landmarks.peak_bins.astype(np.int64) << 32 | landmarks.peak_frames
    padded = np.concatenate([peaks, np.full(_FAN_OUT, 0xFFFFFFFF)])
    shifted = [padded[shift : shift + len(peaks)] for shift in range(1, _FAN_OUT + 1)]
    second, third = map(np.stack, zip(*itertools.combinations(shifted, 2), strict=True))
    is_valid = (third & 0xFFFFFFFF) - landmarks.peak_frames <= _MAX_TRIPLET_FRAMES
    low = np.minimum(np.minimum(second, third), peaks)
    high = np.maximum(np.maximum(second, third), peaks)
    middle = second + third + peaks - low - high
    frames = low.astype(np.int32)
    hashes = (low >> 32).astype(np.uint32)
    for peak in (middle, high):
        time_delta = (peak.astype(np.int32) - frames + 1) // _TIME_STEP & 63
        hashes = hashes * np.uint32(13001) + ((peak >> 32 << 6) + time_delta).astype(np.uint32)
    hashes = hashes * np.uint32(0x9E3779B1) >> (32 - HASH_BITS)  # Fibonacci hashing
    return hashes[is_valid].astype(np.int64), frames[is_valid].astype(np.int64)
