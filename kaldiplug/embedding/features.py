"""The log mel filter bank features that each framework's speaker embedding models expect."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kaldiplug.arrays import Bools, Floats
from kaldiplug.errors import InputError
from kaldiplug.feat.cepstra import Cepstra
from kaldiplug.feat.vad_regions import find_runs
from kaldiplug.io.store import serializable
from kaldiplug.memo import memoized_property

WESPEAKER, THREE_D_SPEAKER, NEMO = FRAMEWORKS = ("wespeaker", "3d-speaker", "nemo")
DEFAULT_SAMPLE_RATE = 16000
MAX_BLOCK_FRAMES = 3000  # computed at once, which bounds the size of temporary arrays
UNIT_SCALE = 2.0**-15  # maps 16-bit samples to [-1, 1)
NEMO_LOG_OFFSET = 2.0**-24
NEMO_STDDEV_OFFSET = 1e-5

_WINDOW_TYPES = {WESPEAKER: "hamming", THREE_D_SPEAKER: "povey", NEMO: "hanning"}
# The values of sherpa-onnx's metadata that agree with each framework's training.
_SUPPORTED_METADATA: Mapping[str, Mapping[str, tuple[str, ...]]] = {
    WESPEAKER: {"normalize_samples": ("0",), "feature_normalize_type": ("", "global-mean")},
    THREE_D_SPEAKER: {"normalize_samples": ("1",), "feature_normalize_type": ("global-mean",)},
    NEMO: {
        "feature_normalize_type": ("per_feature",),
        "window_type": ("hann",),
        "window_stride_ms": ("10",),
    },
}


@serializable("embedding features")
@dataclass(frozen=True, eq=False)
class EmbeddingFeatures:
    """The features of one model, as in the framework that trained it, without dither.

    Attributes:
        framework: One of `FRAMEWORKS`. NeMo has Slaney's mel filters and variance normalization.
        fbank: The framing and filter bank options.
        sample_scale: Multiplies the samples, which are on the 16-bit scale.
    """

    framework: str
    fbank: Cepstra
    sample_scale: float

    @classmethod
    def from_metadata(cls, framework: str, bin_count: int, metadata: Mapping[str, str]) -> Self:
        """Return the features of `framework` with `bin_count` mel bins.

        `metadata` is the ONNX model's. sherpa-onnx adds the sample rate and NeMo's window size.
        """
        if framework not in FRAMEWORKS:
            raise InputError(f"framework must be one of {', '.join(FRAMEWORKS)}, got '{framework}'")
        for key, supported in _SUPPORTED_METADATA[framework].items():
            if key in metadata and metadata[key] not in supported:
                raise InputError(
                    f"the metadata has {key}='{metadata[key]}', but only '{supported[-1]}' is "
                    f"supported for {framework} models"
                )
        fbank = Cepstra(
            "fbank",
            sample_frequency=_parse_integer(metadata, "sample_rate", DEFAULT_SAMPLE_RATE),
            frame_length=_parse_integer(metadata, "window_size_ms", 25),
            num_mel_bins=bin_count,
            window_type=_WINDOW_TYPES[framework],
        )
        return cls(framework, fbank, 1.0 if framework == WESPEAKER else UNIT_SCALE)

    @property
    def sample_rate(self) -> int:
        """The sample rate of the input audio, in Hz."""
        return int(self.fbank.sample_frequency)

    def compute_frames(self, samples: Floats, is_kept: Bools) -> Floats:
        """Return the log mel energies (kept_count, bin_count) of the frames that `is_kept` selects.

        `samples` (sample_count,) are on the 16-bit scale. `is_kept` has one value for each of their
        `fbank.count_frames` frames. No window spans a gap between kept frames.
        """
        compute = self._compute_nemo_frames if self.framework == NEMO else self.fbank.compute
        shift = self.fbank.shift_samples
        blocks: list[Floats] = [np.zeros((0, self.fbank.dim), np.float32)]
        for run_start, run_stop in find_runs(is_kept):
            for start in range(run_start, run_stop, MAX_BLOCK_FRAMES):
                last = min(start + MAX_BLOCK_FRAMES, run_stop) - 1
                block = samples[start * shift : last * shift + self._window_size]
                blocks.append(compute(block * np.float32(self.sample_scale)))
        return np.concatenate(blocks, dtype=np.float32)

    def normalize_frames(self, frames: Floats) -> Floats:
        """Subtract the mean of `frames` (frame_count, bin_count); for NeMo, apply CMVN."""
        centered = frames - frames.mean(0, np.float64)
        if self.framework == NEMO:
            centered /= centered.std(0, ddof=1) + NEMO_STDDEV_OFFSET
        return centered.astype(np.float32)

    @property
    def _window_size(self) -> int:
        return int(self.fbank.sample_frequency * 0.001 * self.fbank.frame_length)

    @property
    def _fft_size(self) -> int:
        return 1 << (self._window_size - 1).bit_length()

    def _compute_nemo_frames(self, samples: Floats) -> Floats:
        emphasized = samples - self.fbank.preemphasis_coefficient * np.pad(samples[:-1], (1, 0))
        frames = sliding_window_view(emphasized, self._window_size)[:: self.fbank.shift_samples]
        spectra = np.fft.rfft(frames * np.hanning(self._window_size), self._fft_size)
        return np.log(np.abs(spectra) ** 2 @ self._slaney_filters.T + NEMO_LOG_OFFSET)

    @memoized_property
    def _slaney_filters(self) -> Floats:
        """Unit-area triangles (bin_count, fft_size / 2 + 1), from 0 Hz to the Nyquist frequency."""
        # Slaney's scale is linear up to 15 mel at 1 kHz, and adds 27 mel per factor of 6.4 above.
        nyquist_khz = self.sample_rate / 2000
        max_mel = 15 * min(nyquist_khz, 1) + 27 * np.log(max(nyquist_khz, 1)) / np.log(6.4)
        mels = np.linspace(0, max_mel, self.fbank.dim + 2)
        edges = 1000 * np.where(mels < 15, mels / 15, 6.4 ** ((mels - 15) / 27))
        frequencies = np.fft.rfftfreq(self._fft_size, 1 / self.sample_rate)
        return np.array(
            [
                np.interp(frequencies, corners, [0, 2 / (corners[2] - corners[0]), 0])
                for corners in sliding_window_view(edges, 3)
            ]
        )


def _parse_integer(metadata: Mapping[str, str], key: str, default: int) -> float:
    if not (text := metadata.get(key, str(default))).isdecimal():
        raise InputError(f"the metadata has {key}='{text}', which is not a positive integer")
    return float(text)
