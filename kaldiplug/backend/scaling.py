"""Scalings of each value of a supervector, learned from the background."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.io.store import serializable


@serializable("affine scaling", {"center": "centre"})
@dataclass(frozen=True, eq=False)
class AffineScaling:
    """Subtracts `center` (dim,) and multiplies by `scale`, of shape (dim,) or (1,)."""

    center: Floats
    scale: Floats

    def __call__(self, values: Floats) -> Floats:
        """Scale `values` (count, dim)."""
        return (values - self.center) * self.scale


def fit_min_max(values: Floats) -> AffineScaling:
    """Map the range of each column of `values` (side_count, dim) to ±1/√dim."""
    low, high = values.min(0).astype(np.float64), values.max(0).astype(np.float64)
    return _make_affine_scaling((low + high) / 2, (high - low) / 2)


def fit_mean_variance(values: Floats) -> AffineScaling:
    """Map each column of `values` (side_count, dim) to a mean of 0 and a variance of 1/dim."""
    return _make_affine_scaling(values.mean(0, np.float64), values.std(0, np.float64))


@serializable("rank scaling")
@dataclass(frozen=True, eq=False)
class RankScaling:
    """Each value's rank in the background, spread over ±1/√M. Ties share their mean rank."""

    ordered: Floats  # a row for each of the M values

    @classmethod
    def fit(cls, values: Floats) -> RankScaling:
        """Keep the sorted columns of the background's `values` (side_count, dim)."""
        return cls(np.sort(np.ascontiguousarray(values.T, np.float32)))

    def __call__(self, values: Floats) -> Floats:
        """Scale `values` (count, dim)."""
        dim, count = self.ordered.shape
        columns = np.array(values.T, np.float32, order="C")
        for column, background_values in zip(columns, self.ordered, strict=True):
            column[:] = background_values.searchsorted(column) + background_values.searchsorted(
                column, "right"
            )
        return (columns.T / count - 1) * dim**-0.5


def fit_mean_subtraction(values: Floats) -> AffineScaling:
    """Return the subtraction of the mean of `values` (side_count, dim)."""
    return AffineScaling(values.mean(0, np.float64), np.ones(1))


def normalize_length(values: Floats) -> Floats:
    """Scale `values` to unit length along the last axis. A zero vector stays zero."""
    lengths = np.sqrt(np.einsum("...i,...i", values, values))[..., None]
    return values / np.maximum(lengths, 1e-20)


@serializable("length scaling", {"center": "centre"})
@dataclass(frozen=True, eq=False)
class LengthScaling:
    """Subtracts `center` (dim,), then applies length normalization."""

    center: Floats

    def __call__(self, values: Floats) -> Floats:
        """Scale `values` (count, dim)."""
        return normalize_length(values - self.center)


def _make_affine_scaling(center: Floats, stddev: Floats) -> AffineScaling:
    is_variable = stddev > 1e-7 * stddev.max()  # a block transform has constant zeros
    scale = np.divide(len(stddev) ** -0.5, stddev, out=np.zeros_like(stddev), where=is_variable)
    return AffineScaling(center, scale)


# The KL kernel needs the model, so it is applied where the vectors are made; only centring is left.
SCALINGS: Mapping[str, Callable[[Floats], Callable[[Floats], Floats]]] = {
    "minmax": fit_min_max,
    "rank": RankScaling.fit,
    "meanvar": fit_mean_variance,
    "length": lambda values: LengthScaling(values.mean(0, np.float64)),
    "kl": fit_mean_subtraction,
    "none": fit_mean_subtraction,
}
