"""MFCC, PLP and log mel filter bank features, compatible with Kaldi's options and output."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from math import isfinite
from typing import Any, Literal, Self

import numpy as np

from kaldiplug._core import signal
from kaldiplug.arrays import Bools, Floats
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.feat.spectrogram import make_twiddles
from kaldiplug.io.output import PathLike
from kaldiplug.io.store import serializable
from kaldiplug.io.text import read_rows

Kind = Literal["mfcc", "plp", "fbank"]

MAX_FRAME_SAMPLES = 1 << 14
MAX_COEFFICIENTS = 512
KALDI_DITHER = 1.0  # standard deviation, on the 16-bit scale

# Each is a function of a phase that runs from 0 to 2π over the frame.
_WINDOWS: dict[str, Callable[[Floats], Floats]] = {
    "povey": lambda phase: (0.5 - 0.5 * np.cos(phase)) ** 0.85,
    "hamming": lambda phase: 0.54 - 0.46 * np.cos(phase),
    "hanning": lambda phase: 0.5 - 0.5 * np.cos(phase),
    "blackman": lambda phase: 0.42 - 0.5 * np.cos(phase) + 0.08 * np.cos(2 * phase),
    "sine": lambda phase: np.sin(phase / 2),
    "rectangular": np.ones_like,
}

# Kaldi options that have no effect here, and options of which only one value is supported.
_IGNORED_OPTIONS = {"allow_downsample", "allow_upsample", "debug_mel", "vtln_low", "vtln_high"}
_FIXED_OPTIONS = {
    "blackman_coeff": 0.42,
    "cepstral_scale": 1.0,
    "htk_compat": False,
    "subtract_mean": False,
    "use_log_fbank": True,
    "use_power": True,
    "vtln_warp": 1.0,
}
KALDI_BOOLEANS = dict.fromkeys(("true", "t", "1", ""), True) | dict.fromkeys(
    ("false", "f", "0"), False
)


@serializable("cepstra")
@dataclass(frozen=True)
class Cepstra:
    """The options of compute-mfcc-feats, compute-plp-feats or compute-fbank-feats.

    The defaults are Kaldi's, except that there is no dither. Lengths are in milliseconds.
    """

    kind: Kind = "mfcc"
    sample_frequency: float = 16000.0
    frame_length: float = 25.0
    frame_shift: float = 10.0
    num_mel_bins: int = 23
    low_freq: float = 20.0
    high_freq: float = 0.0  # if not positive, an offset from the Nyquist frequency
    num_ceps: int = 13  # including C0, or the log energy that replaces it
    lpc_order: int = 12
    use_energy: bool | None = None  # by default true, but false for fbank
    raw_energy: bool = True
    energy_floor: float = 0.0
    cepstral_lifter: float = 22.0
    compress_factor: float = 0.33333
    window_type: str = "povey"
    preemphasis_coefficient: float = 0.97
    remove_dc_offset: bool = True
    round_to_power_of_two: bool = True
    snip_edges: bool = True
    dither: float = 0.0

    def __post_init__(self) -> None:
        if self.use_energy is None:
            object.__setattr__(self, "use_energy", self.kind != "fbank")
        self._validate()

    @classmethod
    def from_kaldi_config(cls, kind: Kind, path: PathLike) -> Self:
        """Read the options of `kind` from `path`, a file of `--name=value` lines like mfcc.conf.

        Omitted options have Kaldi's defaults, including a dither of 1.0.
        """
        defaults = {field.name: field.default for field in fields(cls) if field.name != "kind"}
        defaults |= {"use_energy": True, **_FIXED_OPTIONS}
        options: dict[str, Any] = {"dither": KALDI_DITHER}
        for line_number, (line,) in read_rows(path, 0):
            flag, _, text = (part.strip() for part in line.partition("#")[0].partition("="))
            name = flag.removeprefix("--").replace("-", "_").lower()
            if not flag or name in _IGNORED_OPTIONS:
                continue
            with add_error_context(f"{path}:{line_number}: {flag}"):
                if not flag.startswith("--") or name not in defaults:
                    raise InputError("not a feature option; expected a line like --num-ceps=13")
                value = _parse_option_value(defaults[name], text)
                if name not in _FIXED_OPTIONS:
                    options[name] = value
                elif value != defaults[name]:
                    raise InputError(f"only {str(defaults[name]).lower()} is supported")
        with add_error_context(path):
            return cls(kind, **options)

    @property
    def dim(self) -> int:
        """The number of columns. With `use_energy`, the first is the log energy."""
        return self.num_mel_bins + bool(self.use_energy) if self.kind == "fbank" else self.num_ceps

    @property
    def shift_samples(self) -> int:
        """The frame shift in samples, rounded down as in Kaldi: 220 for 10 ms at 22,050 Hz."""
        return self._ms_to_samples(self.frame_shift)

    def compute(self, samples: Floats, align_to: float | None = None) -> Floats:
        """Return features (frame_count, dim) of `samples` (sample_count,) on the 16-bit scale.

        The dither is seeded by the samples, so the same audio gives the same features.
        With `align_to`, frames have the count and centers that an `align_to` ms window
        has with `snip_edges`, so that they align with a recogniser's frames.
        """
        window_size, shift = self._ms_to_samples(self.frame_length), self.shift_samples
        first_sample = self._get_first_center(align_to) - window_size // 2
        frame_count = self.count_frames(len(samples), align_to)
        if self.dither:
            seed = zlib.crc32(np.ascontiguousarray(samples, np.float32).data)
            noise = np.random.default_rng(seed).standard_normal(len(samples), np.float32)
            samples = samples + self.dither * noise
        return signal.compute_cepstra(
            samples, first_sample, shift, frame_count, **self._native_arguments
        )

    def count_frames(self, sample_count: int, align_to: float | None = None) -> int:
        """Return the number of rows that `compute` gives for `sample_count` samples."""
        shift = self.shift_samples
        if align_to is None and not self.snip_edges:
            return (sample_count + shift // 2) // shift
        return max(0, 1 + (sample_count - self._get_window_samples(align_to)) // shift)

    def cut_frames(self, samples: Floats, is_kept: Bools, align_to: float | None = None) -> Floats:
        """Return `samples` without the frames where `is_kept` (frame_count,) is false.

        One frame shift of samples is removed around each such frame's center, so `compute` gives
        one row for each kept frame. At least one frame must be kept.
        """
        shift = self.shift_samples
        margin = self._get_first_center(align_to) - shift // 2
        start, end = max(margin, 0), max(margin, 0) + len(is_kept) * shift
        is_cut = np.zeros(max(len(samples), end), bool)
        is_cut[start:end] = np.repeat(~is_kept, shift)
        # The margins at both ends are those next to the first and last kept frames.
        first, last = np.flatnonzero(is_kept)[[0, -1]] * shift
        is_cut[:first], is_cut[first : first + start] = True, False
        tail_length, tail_start = len(samples) - end, last + start + shift
        is_cut[tail_start:], is_cut[tail_start : tail_start + max(tail_length, 0)] = True, False
        return samples[~is_cut[: len(samples)]]

    def _get_window_samples(self, align_to: float | None) -> int:
        size = self._ms_to_samples(self.frame_length if align_to is None else align_to)
        if size < 1:
            raise InputError(f"cannot align frames to a window of {align_to} ms")
        return size

    def _get_first_center(self, align_to: float | None) -> int:
        if align_to is None and not self.snip_edges:
            return self.shift_samples // 2
        return self._get_window_samples(align_to) // 2

    def _ms_to_samples(self, milliseconds: float) -> int:
        return int(self.sample_frequency * 0.001 * milliseconds)

    @property
    def _fft_size(self) -> int:
        size = self._ms_to_samples(self.frame_length)
        return 1 << (size - 1).bit_length() if self.round_to_power_of_two else size

    @property
    def _high_cutoff(self) -> float:
        return self.high_freq if self.high_freq > 0 else self.sample_frequency / 2 + self.high_freq

    def _validate(self) -> None:
        def require(condition: bool, name: str, remedy: str) -> None:
            if not condition:
                raise InputError(f"{name.replace('_', '-')} is {getattr(self, name)}; {remedy}")

        for field in fields(self):
            value = getattr(self, field.name)
            require(
                not isinstance(value, float) or isfinite(value), field.name, "it must be finite"
            )
        require(self.kind in ("mfcc", "plp", "fbank"), "kind", "it may be mfcc, plp or fbank")
        require(self.window_type in _WINDOWS, "window_type", f"it may be {', '.join(_WINDOWS)}")
        require(self.sample_frequency > 0, "sample_frequency", "it must be positive")
        for name in ("frame_length", "frame_shift"):
            is_in_range = 2 <= self._ms_to_samples(getattr(self, name)) <= MAX_FRAME_SAMPLES
            require(
                is_in_range, name, f"give milliseconds that span 2 to {MAX_FRAME_SAMPLES} samples"
            )
        require(self._fft_size % 2 == 0, "round_to_power_of_two", "frames of odd size need it")
        nyquist = self.sample_frequency / 2
        require(
            0 < self._high_cutoff <= nyquist, "high_freq", f"the audio spans 0 to {nyquist:g} Hz"
        )
        require(
            0 <= self.low_freq < self._high_cutoff, "low_freq", "it must be from 0 to high-freq"
        )
        require(0 <= self.preemphasis_coefficient <= 1, "preemphasis_coefficient", "use 0 to 1")
        bin_count = self.num_mel_bins
        require(3 <= bin_count <= MAX_COEFFICIENTS, "num_mel_bins", f"use 3 to {MAX_COEFFICIENTS}")
        require(
            bool(self._compute_mel_filters()[0].any(1).all()),
            "num_mel_bins",
            "some are empty: use fewer",
        )
        if self.kind == "mfcc":
            require(
                1 <= self.num_ceps <= bin_count, "num_ceps", f"use 1 to num-mel-bins ({bin_count})"
            )
        if self.kind == "plp":
            require(
                1 <= self.lpc_order <= 2 * bin_count, "lpc_order", "use 1 to twice num-mel-bins"
            )
            require(1 <= self.num_ceps <= self.lpc_order + 1, "num_ceps", "use 1 to lpc-order + 1")
            require(0 < self.compress_factor <= 1, "compress_factor", "use more than 0, up to 1")

    def _compute_mel_filters(self) -> tuple[Floats, Floats]:
        """Return triangular filters (num_mel_bins, fft_size / 2) and their centers in Hz."""
        # The mel scale's constant factor cancels.
        low, high = np.log1p(np.array([self.low_freq, self._high_cutoff]) / 700)
        edges, step = np.linspace(low, high, self.num_mel_bins + 2, retstep=True)
        bins = np.log1p(np.fft.rfftfreq(self._fft_size, 1 / self.sample_frequency)[:-1] / 700)
        centers = edges[1:-1]
        return np.maximum(1 - abs(bins - centers[:, None]) / step, 0), 700 * np.expm1(centers)

    @cached_property
    def _native_arguments(self) -> dict[str, Any]:
        """The precomputed tables and options of `signal.compute_cepstra`."""
        filters, centers = self._compute_mel_filters()
        lifter = np.ones(self.dim)
        if self.kind != "fbank" and (width := self.cepstral_lifter):
            lifter += width / 2 * np.sin(np.pi * np.arange(self.dim) / width)
        if self.kind == "plp":
            filters *= _compute_equal_loudness(centers)[:, None]
            projection = _make_autocorrelation_basis(self.lpc_order + 1, self.num_mel_bins)
        elif self.kind == "mfcc":
            projection = _make_dct_matrix(self.num_ceps, self.num_mel_bins)
        else:
            projection = np.eye(self.dim, self.num_mel_bins, self.num_mel_bins - self.dim)
        phase = np.linspace(0, 2 * np.pi, self._ms_to_samples(self.frame_length))
        tables = {
            "window": _WINDOWS[self.window_type](phase),
            "twiddles": make_twiddles(self._fft_size),
            "filters": filters,
            "projection": projection,
            "lifter": lifter,
        }
        return {name: table.astype(np.float32) for name, table in tables.items()} | {
            "remove_dc_offset": self.remove_dc_offset,
            "preemphasis": self.preemphasis_coefficient,
            "compression": self.compress_factor if self.kind == "plp" else 0.0,
            "use_energy": self.use_energy,
            "raw_energy": self.raw_energy,
            "energy_floor": self.energy_floor,
        }


def _parse_option_value(default: Any, text: str) -> Any:
    try:
        return KALDI_BOOLEANS[text.lower()] if isinstance(default, bool) else type(default)(text)
    except KeyError, ValueError:
        raise InputError(f"expected a value like {str(default).lower()}, not '{text}'") from None


def _make_dct_matrix(row_count: int, size: int) -> Floats:
    """Return the first `row_count` rows of the orthonormal DCT-II of length `size`."""
    basis = np.cos(np.pi / size * np.outer(np.arange(row_count), np.arange(size) + 0.5))
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)


def _compute_equal_loudness(frequencies: Floats) -> Floats:
    """Return Hermansky's equal-loudness weight at each of `frequencies` (Hz)."""
    square = frequencies**2
    return (square / (square + 400**2)) ** 2 * (square + 1200**2) / (square + 3100**2)


def _make_autocorrelation_basis(lag_count: int, band_count: int) -> Floats:
    """Return the inverse DFT (lag_count, band_count) of an even spectrum.

    The first and last bands are duplicated at 0 Hz and at the Nyquist frequency.
    """
    cosines = np.cos(
        np.pi / (band_count + 1) * np.outer(np.arange(lag_count), np.arange(band_count + 2))
    )
    basis = cosines[:, 1:-1].copy()
    basis[:, [0, -1]] += cosines[:, [0, -1]] / 2
    return basis / (band_count + 1)
