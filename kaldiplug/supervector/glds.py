"""The GLDS kernel expansion: the mean of each monomial of a side's features."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.data.sides import SideFeatures
from kaldiplug.errors import InputError
from kaldiplug.io.store import serializable

MAX_DIM = 80  # which has 91,880 monomials
BLOCK_FRAMES = 1024


@serializable("monomial means")
@dataclass(frozen=True)
class MonomialMeans:
    """Monomials of orders 1 to 3, each scaled to unit variance within the side."""

    def __call__(self, speech: SideFeatures) -> tuple[Floats, float]:
        """Return the supervector of `speech` and its frame count."""
        return self.compute_vector(speech.features), float(len(speech.features))

    def compute_vector(self, features: Floats) -> Floats:
        """Return the scaled means (monomial_count,) of `features` (frame_count, dim).

        Constant monomials give 0.
        """
        means, mean_squares = compute_monomial_means(features), compute_monomial_means(features**2)
        variances = mean_squares - means**2
        has_variance = variances > 1e-5 * mean_squares
        scaled = np.where(has_variance, means / np.sqrt(np.where(has_variance, variances, 1)), 0)
        return scaled.astype(np.float32)


def compute_monomial_means(features: Floats) -> Floats:
    """Return the mean of ξ_i ξ_j ξ_k for each i ≤ j ≤ k except the constant term; ξ = [1, x].

    x is a row of `features` (frame_count, dim). For fixed i the sums are one matrix product, so the
    per-frame expansion is never stored.
    """
    frame_count, extended_dim = len(features), features.shape[1] + 1
    if extended_dim > MAX_DIM + 1:
        raise InputError(
            f"GLDS takes at most {MAX_DIM} dimensions, not {extended_dim - 1}; use fewer"
        )
    sums = np.zeros((extended_dim, extended_dim, extended_dim))
    for start in range(0, frame_count, BLOCK_FRAMES):
        block = features[start : start + BLOCK_FRAMES]
        extended = np.ones((extended_dim, len(block)), np.float32)
        extended[1:] = block.T
        for i in range(extended_dim):
            sums[i, i:, i:] += extended[i:] * extended[i] @ extended[i:].T
    return sums.take(_get_monomial_indices(extended_dim)) / max(frame_count, 1)


@cache
def _get_monomial_indices(size: int) -> Ints:
    i, j, k = np.ogrid[:size, :size, :size]
    return np.flatnonzero((i <= j) & (j <= k))[1:]
