"""Feature warping (Pelecanos and Sridharan, 2001)."""

from functools import lru_cache
from statistics import NormalDist

import numpy as np

from kaldiplug._core import signal
from kaldiplug.arrays import Floats
from kaldiplug.errors import InputError


def warp(features: Floats, window: int = 301) -> Floats:
    """Warp each column of `features` (frame_count, dim) to a standard normal distribution.

    Each value maps to the quantile of its rank in a centered window of `window` frames. Ties get
    their mean rank. At the boundaries, the first or last complete window is used.
    """
    if window < 1:
        raise InputError(f"the warping window is {window} frames; it must be at least 1")
    if not len(features):
        return features.astype(np.float32)
    return signal.warp_features(features, _compute_quantiles(min(window, len(features))))


@lru_cache(maxsize=512)
def _compute_quantiles(window: int) -> Floats:
    """Return the normal quantile of each integer and half-integer rank, (2 * window - 1,)."""
    probabilities = np.arange(1, 2 * window) / (2 * window)
    return np.fromiter(map(NormalDist().inv_cdf, probabilities.tolist()), np.float32)
