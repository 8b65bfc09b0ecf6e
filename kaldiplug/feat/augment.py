"""Waveform augmentation: random channel simulation and speed perturbation.

Every `Corruption` takes float32 `samples` (sample_count,), their `sample_rate` in Hz and a random
generator `rng`. It preserves length and timing, so existing lattices remain valid.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from kaldiplug.arrays import Floats
from kaldiplug.errors import InputError
from kaldiplug.io.audio import resample

type Corruption = Callable[[Floats, int, Generator], Floats]

_FILTER_SECONDS = 0.016


def reverberate(samples: Floats, sample_rate: int, rng: Generator) -> Floats:
    """Convolve `samples` with a synthetic room impulse response, preserving the RMS level.

    The RT60 is 0.1 to 0.7 s, and the direct-to-reverberant ratio 0 to 18 dB.
    """
    response_length = int(rng.uniform(0.1, 0.7) * sample_rate)
    response = rng.standard_normal(response_length) * _db_to_amplitude(
        np.linspace(0, -60, response_length)
    )
    response[: int(rng.uniform(0.002, 0.01) * sample_rate)] = 0
    response *= _db_to_amplitude(-rng.uniform(0, 18)) / np.linalg.norm(response)
    response[0] = 1
    return _scale_to_rms(_convolve(samples, response, delay=0), _compute_rms(samples))


def apply_random_equalizer(samples: Floats, sample_rate: int, rng: Generator) -> Floats:
    """Filter `samples` with a smooth random band-pass response, preserving the RMS level."""
    frequencies = _make_frequency_grid(sample_rate)
    low_cutoff, high_cutoff = rng.uniform(20, 400) / (sample_rate / 2), rng.uniform(0.7, 1.1)
    band_pass = (
        (1 + (low_cutoff / np.maximum(frequencies, 1e-6)) ** 4)
        * (1 + (frequencies / high_cutoff) ** 24)
    ) ** -0.5
    gains = band_pass * _db_to_amplitude(_draw_smooth_curve(frequencies, 4.0, rng))
    return _scale_to_rms(_apply_filter(samples, gains), _compute_rms(samples))


def add_noise(
    samples: Floats, sample_rate: int, rng: Generator, snr: tuple[float, float] = (8.0, 30.0)
) -> Floats:
    """Add nonstationary colored noise to `samples`, at an SNR drawn from the range `snr` (dB)."""
    frequencies = _make_frequency_grid(sample_rate)
    slope = rng.uniform(-6, 1) * np.log2(frequencies + 0.03)  # spectral tilt, -6 to 1 dB/octave
    white_noise = rng.random(len(samples), np.float32) - 0.5  # filtering makes it nearly Gaussian
    noise = _apply_filter(
        white_noise, _db_to_amplitude(slope + _draw_smooth_curve(frequencies, 4.0, rng))
    )

    step = int(rng.uniform(0.1, 1.0) * sample_rate)
    knots = _db_to_amplitude(rng.normal(0, rng.uniform(0, 5), (len(samples) // step + 2, 1)))
    knots, ramp = knots.astype(np.float32), np.arange(step, dtype=np.float32) / step
    noise *= (knots[:-1] + np.diff(knots, axis=0) * ramp).ravel()[: len(samples)]
    return samples + _scale_to_rms(
        noise, _compute_rms(samples) * _db_to_amplitude(-rng.uniform(*snr))
    )


def soft_clip(samples: Floats, sample_rate: int, rng: Generator) -> Floats:
    """Apply tanh saturation to `samples` at 1.5 to 8 times their RMS level, which is preserved."""
    rms = _compute_rms(samples)
    return _scale_to_rms(np.tanh(samples / (rms * rng.uniform(1.5, 8))), rms)


def quantize_mu_law(samples: Floats, sample_rate: int, rng: Generator) -> Floats:
    """Quantize `samples` to 5 to 8 bits on a μ-law scale whose full scale is their peak."""
    mu, max_code = 255.0, 2 ** int(rng.integers(4, 8)) - 1
    magnitude = abs(samples)
    unit, step = float(magnitude.max(initial=1e-10)) / mu, float(np.log1p(mu)) / max_code
    codes = np.rint(np.log(1 + magnitude / unit) / step)
    return np.copysign((np.exp(codes * step) - 1) * unit, samples)


# (corruption, probability), in signal path order: room, handset, transmission channel.
CHAIN: Sequence[tuple[Corruption, float]] = (
    (reverberate, 0.5),
    (add_noise, 0.8),
    (apply_random_equalizer, 1.0),
    (soft_clip, 0.3),
    (quantize_mu_law, 0.3),
)


def augment(
    samples: Floats,
    sample_rate: int,
    rng: Generator,
    chain: Sequence[tuple[Corruption, float]] = CHAIN,
) -> Floats:
    """Apply each (corruption, probability) of `chain` to `samples` with that probability."""
    for corrupt, probability in chain:
        if rng.random() < probability:
            samples = corrupt(samples, sample_rate, rng)
    return samples


def change_speed(samples: Floats, factor: float) -> Floats:
    """Resample `samples` to `factor` times the speed, which scales F0 and formants equally."""
    if not 0.25 <= factor <= 4:
        raise InputError(f"the speed factor is {factor}; it must be from 0.25 to 4")
    return resample(samples, factor, 1)


def _db_to_amplitude(decibels: Floats | float) -> Floats:
    return np.power(10, decibels / 20)


def _compute_rms(samples: Floats) -> float:
    """Return the RMS of `samples`, floored at 1e-10 so that it is a valid divisor."""
    return max(float(np.einsum("i,i", samples, samples) / max(len(samples), 1)) ** 0.5, 1e-10)


def _scale_to_rms(samples: Floats, rms: Floats | float) -> Floats:
    return samples * float(rms / _compute_rms(samples))


def _make_frequency_grid(sample_rate: int) -> Floats:
    """Return the filter design frequencies, normalized so that the Nyquist frequency is 1."""
    return np.linspace(0, 1, int(_FILTER_SECONDS * sample_rate) + 1)


def _draw_smooth_curve(frequencies: Floats, scale: float, rng: Generator) -> Floats:
    """Return a random low-order cosine series, with higher resolution at low `frequencies`."""
    orders = np.arange(1, 9)
    return np.cos(np.pi * np.outer(np.sqrt(frequencies), orders)) @ rng.normal(
        0, scale / orders**0.5
    )


def _apply_filter(samples: Floats, gains: Floats) -> Floats:
    """Apply a zero-phase FIR filter with linear `gains` at the `_make_frequency_grid` points."""
    response = np.fft.fftshift(np.fft.irfft(gains))
    response *= np.hanning(len(response) + 1)[:-1]
    return _convolve(samples, response, delay=len(response) // 2)


def _convolve(samples: Floats, response: Floats, delay: int) -> Floats:
    """Convolve by overlap-save, compensating `delay` samples. scipy.signal is slower."""
    from scipy import fft

    overlap = len(response) - 1
    fft_size = 1 << (3 * overlap).bit_length()
    padded = np.pad(samples, (overlap - delay, fft_size + delay))
    spectra = fft.rfft(
        np.lib.stride_tricks.sliding_window_view(padded, fft_size)[:: fft_size - overlap]
    )
    spectra *= fft.rfft(response.astype(np.float32), fft_size)
    return fft.irfft(spectra, overwrite_x=True)[:, overlap:].ravel()[: len(samples)]
