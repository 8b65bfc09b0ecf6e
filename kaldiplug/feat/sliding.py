"""Sliding windows along the last axis of an array, whose length must be positive."""

import numpy as np
from numpy.typing import NDArray

from kaldiplug.arrays import Floats


def pad_edges[T: np.generic](values: NDArray[T], radius: int) -> NDArray[T]:
    """Return `values` with its first and last element each repeated `radius` more times."""
    first, last = values[..., :1].repeat(radius, -1), values[..., -1:].repeat(radius, -1)
    return np.concatenate([first, values, last], -1)


def reduce_windows[T: np.generic](reduce: np.ufunc, values: NDArray[T], radius: int) -> NDArray[T]:
    """Apply `reduce`, `np.maximum` or `np.minimum`, to the `values` within `radius` of each."""
    values, width = pad_edges(values, radius), 1
    while width <= 2 * radius:
        step = min(width, 2 * radius + 1 - width)
        values = reduce(values[..., :-step], values[..., step:])
        width += step
    return values


def average_windows(values: Floats, radius: int) -> Floats:
    """Return the mean within `radius` of each of `values` (row_count, length), with reflection."""
    kernel = np.full(2 * radius + 1, 1 / (2 * radius + 1), values.dtype)
    padded = np.pad(values, ((0, 0), (radius, radius)), "symmetric")
    return np.array([np.convolve(row, kernel, "valid") for row in padded])
