"""The narrowband spectrogram that the VAD, audio fingerprinting and condition features share."""

import numpy as np

from kaldiplug._core import spectrogram
from kaldiplug.arrays import Floats

SAMPLE_RATE = 8000
FRAME_SHIFT = 80  # samples: 10 ms
FFT_SIZE = 512  # samples: 64 ms, which resolves the harmonics of a 60 Hz voice

_WINDOW = np.hanning(FFT_SIZE + 1)[:-1].astype(np.float32)
_WINDOW /= np.sqrt(np.square(_WINDOW).sum())


def make_twiddles(fft_size: int) -> Floats:
    """Return the real and imaginary parts of exp(-2πik / `fft_size`), float32 (2 * fft_size,)."""
    return np.exp(-2j * np.pi * np.arange(fft_size) / fft_size).view(float).astype(np.float32)


_TWIDDLES = make_twiddles(FFT_SIZE)


def compute_power_spectrogram(samples: Floats) -> Floats:
    """Return the power spectrum of `samples` (8 kHz, 16-bit scale), shape (frame_count, 257).

    Frame `t` is centered on the middle of samples `80 t` to `80 (t + 1)`, and `frame_count` is
    `ceil(len(samples) / 80)`. White noise of variance v has the expected power v in every bin.
    """
    frame_count, first_sample = -(-len(samples) // FRAME_SHIFT), (FRAME_SHIFT - FFT_SIZE) // 2
    return spectrogram.compute_power(
        samples, first_sample, FRAME_SHIFT, frame_count, _WINDOW, _TWIDDLES
    )


def convert_to_decibels(power: Floats) -> Floats:
    """Return 10 log10(`power`), through `log`, which NumPy vectorizes on more CPUs."""
    return np.log(power) * np.float32(10 / np.log(10))
