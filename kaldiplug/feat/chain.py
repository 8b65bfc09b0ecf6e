"""The feature pipeline of a Kaldi recipe: CMVN, deltas or splicing, and a linear transform."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from kaldiplug._core import context, get_padded_size
from kaldiplug.arrays import Floats, Ints
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.feat.cepstra import KALDI_BOOLEANS
from kaldiplug.io.objects import MATRIX, read_object
from kaldiplug.io.output import PathLike
from kaldiplug.io.store import serializable

# The files of an experiment directory that define the chain.
CHAIN_FILES = ("final.mat", "lda.mat", "cmvn_opts", "splice_opts", "delta_opts")


@serializable("feature chain")
@dataclass(frozen=True, eq=False)
class FeatureChain:
    """CMVN, followed by one affine transform of a context window of frames.

    Attributes:
        matrix: [A b], of shape (dim, (left + 1 + right) * input_dim + 1).
        left: Left context, in frames.
        right: Right context, in frames.
        norm_means: Whether CMVN subtracts the mean.
        norm_vars: Whether CMVN divides by the standard deviation.
        raw_columns: Number of trailing input columns, such as pitch, that CMVN skips.
    """

    matrix: Floats
    left: int = 0
    right: int = 0
    norm_means: bool = True
    norm_vars: bool = False
    raw_columns: int = 0

    @classmethod
    def spliced(cls, dim: int, left: int, right: int) -> FeatureChain:
        """Return the chain that splices `left` and `right` context frames of dimension `dim`."""
        spliced_dim = (left + 1 + right) * dim
        return cls(np.eye(spliced_dim, spliced_dim + 1), left, right)

    @classmethod
    def with_deltas(cls, dim: int, order: int = 2, window: int = 2) -> FeatureChain:
        """Return the chain of Kaldi's add-deltas for input dimension `dim`.

        `order` is the highest derivative, and `window` the regression half-width in frames.
        """
        lags = np.arange(-window, window + 1)
        slope = lags / max(int(lags @ lags), 1)
        filters = [np.ones(1)]
        for _ in range(order):
            filters.append(np.convolve(filters[-1], slope))
        context_frames = order * window
        taps = np.array([np.pad(taps, context_frames - len(taps) // 2) for taps in filters])
        return cls(
            np.pad(np.kron(taps, np.eye(dim)), ((0, 0), (0, 1))), context_frames, context_frames
        )

    @classmethod
    def with_temporal_dct(cls, dim: int, count: int, context: int) -> FeatureChain:
        """Return the chain of the first `count` DCT coefficients of each of `dim` trajectories.

        A trajectory spans `context` frames on either side, under a sine window.
        """
        width = 2 * context + 1
        taps = np.cos(np.pi / width * np.outer(np.arange(count), np.arange(width) + 0.5))
        taps *= np.sin(np.pi * np.arange(1, width + 1) / (width + 1))
        taps /= np.linalg.norm(taps, axis=1, keepdims=True)
        return cls(np.pad(np.kron(taps, np.eye(dim)), ((0, 0), (0, 1))), context, context)

    @classmethod
    def from_experiment(cls, directory: PathLike, dim: int) -> FeatureChain:
        """Return decode.sh's chain for the GMM in `directory` and `dim` stored columns.

        Without final.mat, the transform may be the Montreal Forced Aligner's lda.mat, whose width
        gives the splicing context.
        """
        directory = Path(directory)
        paths = [path for name in ("final.mat", "lda.mat") if (path := directory / name).exists()]
        if paths:
            lda = read_object(paths[0], MATRIX)
            width = 4 if paths[0].name == "final.mat" else max(lda.shape[1] // dim - 1, 0) // 2
            defaults = {"left-context": width, "right-context": width}
            splice = _read_options(directory / "splice_opts", defaults)
            with add_error_context(paths[0]):
                chain = cls.spliced(dim, *splice).then(lda)
        else:
            deltas = _read_options(directory / "delta_opts", {"delta-order": 2, "delta-window": 2})
            chain = cls.with_deltas(dim, *deltas)
        return chain._with_cmvn_options(directory)

    @classmethod
    def from_neural_experiment(cls, directory: Path, dim: int) -> FeatureChain:
        """Return the chain of nnet3/decode.sh for `dim` stored columns: CMVN and nothing else."""
        if (directory / "online_cmvn").exists():
            raise InputError(
                f"{directory / 'online_cmvn'}: online CMVN is not supported; use apply-cmvn-online"
            )
        return cls.spliced(dim, 0, 0)._with_cmvn_options(directory)

    def _with_cmvn_options(self, directory: Path) -> FeatureChain:
        defaults: dict[str, int] = {"norm-means": True, "norm-vars": False}
        means, variances = _read_options(directory / "cmvn_opts", defaults)
        return replace(self, norm_means=bool(means), norm_vars=bool(variances))

    @property
    def input_dim(self) -> int:
        """The feature dimension before the chain."""
        return (self.matrix.shape[1] - 1) // (self.left + 1 + self.right)

    @property
    def dim(self) -> int:
        """The feature dimension after the chain."""
        return len(self.matrix)

    def then(self, transform: Floats) -> FeatureChain:
        """Return this chain followed by `transform`, as transform-feats applies it.

        `transform` is linear, (output_dim, dim), or affine, (output_dim, dim + 1).
        """
        if transform.shape[1] not in (self.dim, self.dim + 1):
            raise InputError(
                f"the transform takes {transform.shape[1]} dimensions, but features of "
                f"{self.input_dim} give it {self.dim}; are these the recipe's raw features?"
            )
        matrix = transform[:, : self.dim] @ self.matrix
        matrix[:, -1] += transform[:, self.dim :].sum(1)
        return replace(self, matrix=matrix)

    def __call__(
        self,
        utterances: Sequence[Floats],
        cmvn_frames: Floats | None = None,
        cmvn_stats: Floats | None = None,
    ) -> list[Floats]:
        """Map one side's `utterances`, each (frame_count, input_dim), to (frame_count, dim).

        CMVN uses Kaldi's `cmvn_stats` (2, input_dim + 1) if given, else the rows of `cmvn_frames`,
        else all frames of `utterances`.
        """
        for features in utterances:
            if features.shape[1] != self.input_dim:
                raise InputError(
                    f"the features have {features.shape[1]} dimensions, not {self.input_dim}; "
                    "are these the recipe's raw features?"
                )
        weights = self._compute_cmvn_weights(
            utterances if cmvn_frames is None else [cmvn_frames], cmvn_stats
        )
        return [
            context.filter_context(features, self.left, self.right, weights, self.dim)
            for features in utterances
        ]

    def apply_at(self, frames: Floats, indices: Ints) -> Floats:
        """Return the rows `indices` of the output for `frames` (frame_count, input_dim).

        CMVN uses those frames alone.
        """
        weights = self._compute_cmvn_weights([frames[indices]], None)[:, : self.dim]
        padded = np.pad(frames, ((self.left, self.right), (0, 0)), "edge").ravel()
        windows = np.lib.stride_tricks.sliding_window_view(padded, len(weights) - 1)
        return windows[indices * self.input_dim] @ weights[:-1] + weights[-1]

    @cached_property
    def _weights(self) -> Floats:
        return np.pad(self.matrix.T, ((0, 0), (0, get_padded_size(self.dim) - self.dim)))

    def _compute_cmvn_weights(self, utterances: Sequence[Floats], stats: Floats | None) -> Floats:
        """Return `_weights` composed with CMVN, which avoids normalizing each frame."""
        weights, window = self._weights.astype(np.float64), self.left + 1 + self.right
        if utterances and (self.norm_means or self.norm_vars):
            mean, variance = self._compute_moments(utterances, stats)
            unnormalized = slice(self.input_dim - self.raw_columns, None)
            if self.norm_vars:
                scale = np.where(variance > 1e-10, np.maximum(variance, 1e-10) ** -0.5, 0)
                scale[unnormalized] = 1
                weights[:-1] *= np.tile(scale, window)[:, None]
            mean[unnormalized] = 0
            weights[-1] -= np.tile(mean, window) @ weights[:-1]
        return weights.astype(np.float32)

    def _compute_moments(
        self, utterances: Sequence[Floats], stats: Floats | None
    ) -> tuple[Floats, Floats]:
        """Return the mean and, if `norm_vars` needs it, the variance; each is (input_dim,)."""
        if stats is None:
            frames = np.concatenate(utterances, dtype=np.float64)
            weights = np.full(len(frames), 1 / max(len(frames), 1))
            mean = weights @ frames
            return mean, weights @ (frames - mean) ** 2 if self.norm_vars else np.ones_like(mean)
        if stats.shape != (2, self.input_dim + 1) or stats[0, -1] < 1:
            raise InputError(
                f"the CMVN statistics of shape {stats.shape} are empty or not those of "
                f"{self.input_dim}-dimensional features; run steps/compute_cmvn_stats.sh again"
            )
        mean, mean_square = stats[:, :-1].astype(np.float64) / stats[0, -1]
        return mean, mean_square - mean**2


def _read_options(path: Path, defaults: dict[str, int]) -> list[int]:
    """Return the value of each `--name=value` option in `defaults`; `path` may be absent."""
    values = dict(defaults)
    for token in path.read_text("utf-8-sig", "replace").split() if path.exists() else []:
        name, _, value = token.removeprefix("--").replace("_", "-").lower().partition("=")
        if isinstance(defaults.get(name), bool) and value in KALDI_BOOLEANS:
            values[name] = KALDI_BOOLEANS[value]
        elif name in defaults and value.isdecimal() and int(value) <= 20:
            values[name] = int(value)
        else:
            raise InputError(
                f"{path}: unsupported option '{token}'; expected --{', --'.join(defaults)}"
            )
    return list(values.values())
