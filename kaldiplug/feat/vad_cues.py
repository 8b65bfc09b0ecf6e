"""Frame-level measurements that separate a voice from tones, music and noise."""

from dataclasses import dataclass

import numpy as np

from kaldiplug._core import signal, vad
from kaldiplug.arrays import Floats
from kaldiplug.feat.sliding import pad_edges
from kaldiplug.feat.spectrogram import FRAME_SHIFT, SAMPLE_RATE

HOP = 2  # spectrogram frames per cue frame: 20 ms


@dataclass(frozen=True)
class VoiceCues:
    """One value per 20 ms frame in each field, shape (frame_count,)."""

    periodicity: Floats  # normalized cross-correlation at the pitch lag, 0 to 1
    pitch_step: Floats  # largest |change of log F0| per 10 ms within 20 ms of the frame
    pitch_slope: Floats  # smaller |change of log F0| of the 20 ms before and after; 0 at a turn
    harmonic_count: Floats  # harmonics that stand above the valleys on both sides
    envelope_change: Floats  # dB: spread of the harmonics' level changes over 40 ms
    held_share: Floats  # weighted share of spectral peaks that hold their frequency for 60 ms
    f0: Floats  # Hz


def compute_voice_cues(samples: Floats, power: Floats) -> VoiceCues:
    """Measure every `HOP`-th frame of `power` (frame_count, 257), the spectrogram of `samples`."""
    log_f0, periodicity = _track_pitch(samples, len(power))
    padded = pad_edges(log_f0, 2)
    steps = np.abs(np.diff(padded))
    pitch_step = np.max([steps[offset:][: len(power) : HOP] for offset in range(4)], axis=0)
    before, after = (log_f0 - padded[:-4])[::HOP], (padded[4:] - log_f0)[::HOP]
    pitch_slope = np.minimum(np.abs(before), np.abs(after)) * (before * after > 0)
    f0 = np.exp(log_f0[::HOP])
    harmonic_count, envelope_change, held_share = vad.measure_spectral_cues(power, HOP, f0)
    return VoiceCues(
        periodicity[::HOP], pitch_step, pitch_slope, harmonic_count, envelope_change, held_share, f0
    )


def shift_frames(values: Floats, offset: int) -> Floats:
    """Return `values[t + offset]` for each frame `t`, with the first and last frames repeated."""
    return values.take(np.arange(offset, len(values) + offset), axis=0, mode="clip")


def _design_low_pass(hertz: float) -> Floats:
    taps = np.sinc(2 * hertz / SAMPLE_RATE * np.arange(-32, 33)) * np.hamming(65)
    return taps / taps.sum()


_PITCH_FILTER = (_design_low_pass(1400) - _design_low_pass(100)).astype(np.float32)


def _track_pitch(samples: Floats, frame_count: int) -> tuple[Floats, Floats]:
    """Return log F0 and periodicity. Unlike `track_pitch`, this assumes no single speaker."""
    track = signal.track_pitch(
        samples,
        first_center=FRAME_SHIFT // 2,
        shift=FRAME_SHIFT,
        frame_count=frame_count,
        taps=_PITCH_FILTER,
        window=200,
        min_lag=SAMPLE_RATE // 550,
        max_lag=SAMPLE_RATE // 55,
        lag_cost=0.08,
        jump_cost=1.0,
        range_cost=0.0,
        voicing_threshold=0.6,
    )
    return np.float32(np.log(SAMPLE_RATE)) - track[:, 0], track[:, 1]
