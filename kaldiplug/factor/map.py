"""MAP adaptation of a UBM's means."""

from dataclasses import replace

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.factor.gaussian_selection import GaussianSelection
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.gmm.stats import GaussStats

RELEVANCE = 10.0


def compute_map_means(
    ubm: AcousticModel, stats: GaussStats, relevance: float = RELEVANCE
) -> Floats:
    """Return the MAP means (gaussian_count, dim) for `stats`; `relevance` is in frames."""
    counts = stats.counts[:, None]
    shifts = (stats.sums - counts * ubm.means) / np.maximum(counts + relevance, 1e-10)
    return (ubm.means + shifts).astype(np.float32)


def map_adapt(
    ubm: AcousticModel, features: Floats, relevance: float = RELEVANCE, iterations: int = 1
) -> AcousticModel:
    """Return `ubm` with its means MAP-adapted to `features` (frame_count, dim).

    `relevance` is the relevance factor, in frames. Each of the `iterations` aligns the frames with
    the previous model, and the prior remains `ubm`. Multiple iterations reuse one Gaussian
    selection.
    """
    if iterations == 1:
        return replace(ubm, means=compute_map_means(ubm, ubm.stats(features), relevance))
    selection, means = GaussianSelection.from_features(ubm, features), ubm.means
    for _ in range(iterations):
        means = compute_map_means(ubm, selection.stats(ubm, means - ubm.means), relevance)
    return replace(ubm, means=means)
