"""Gaussian selection: mean-adapted models are evaluated on each frame's top UBM Gaussians.

A model is represented by `shifts` (gaussian_count, dim): its means minus the UBM's.
"""

from dataclasses import dataclass

import numpy as np

from kaldiplug._core import gaussian_selection, get_padded_size
from kaldiplug.arrays import Floats, Ints
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.gmm.stats import GaussStats
from kaldiplug.io.store import serializable

TOP_GAUSSIANS = 20


def compute_score_weights(ubm: AcousticModel, shifts: Floats) -> Floats:
    """Return rows whose dot product with [x, 1] is each Gaussian's log-likelihood ratio to `ubm`.

    `shifts` is (gaussian_count, dim), in feature units. The result is (gaussian_count, padded_dim).
    """
    linear_terms = shifts / ubm.variances
    return _append_and_pad(linear_terms, -(linear_terms * (ubm.means + shifts / 2)).sum(1))


@serializable("shortlist")
@dataclass(frozen=True, eq=False)
class GaussianSelection:
    """The frames of a side, with the top UBM Gaussians of each.

    Attributes:
        frames: Rows [x, 1], zero-padded to the SIMD width, (frame_count, padded_dim).
        ids: The selected Gaussian indices, (frame_count, top).
        log_posteriors: UBM log posteriors, normalized over the selection, (frame_count, top).
    """

    frames: Floats
    ids: Ints
    log_posteriors: Floats

    @classmethod
    def from_features(
        cls, ubm: AcousticModel, features: Floats, top: int = TOP_GAUSSIANS
    ) -> GaussianSelection:
        """Select the `top` Gaussians of `ubm` for each row of `features` (frame_count, dim)."""
        ids, scores = ubm.best_gaussians(features, top)
        scores -= scores[:, :1]
        scores -= np.log(np.exp(scores).sum(1, keepdims=True))
        return cls(_append_and_pad(features, 1.0), ids, scores)

    def stats(self, ubm: AcousticModel, shifts: Floats) -> GaussStats:
        """Accumulate statistics under `ubm` plus `shifts`, with a log-likelihood ratio to `ubm`."""
        _, moments, log_likelihood_ratio = self._realign(ubm, shifts)
        return GaussStats(
            len(ubm), ubm.dim, False, np.arange(len(ubm)), moments, log_likelihood_ratio
        )

    def compute_expectation(self, ubm: AcousticModel, shifts: Floats, values: Floats) -> Floats:
        """Return the per-frame expectation of `values` (gaussian_count, dim), (frame_count, dim).

        The Gaussian posteriors are those of `ubm` with `shifts` added to its means.
        """
        from scipy.sparse import csr_array

        frame_count, top = self.ids.shape
        posteriors = self._realign(ubm, shifts)[0][:, :top]
        entries = (posteriors.ravel(), self.ids.ravel(), np.arange(frame_count + 1) * top)
        return csr_array(entries, (frame_count, len(ubm))) @ values.astype(np.float32)

    def scores(self, models: Floats, model_indices: Ints) -> Floats:
        """Return the mean log-likelihood ratio per frame for each of `models[model_indices]`.

        `models` stacks results of `compute_score_weights`.
        """
        totals = gaussian_selection.score_models(
            self.frames, self.ids, self.log_posteriors, models, model_indices
        )
        return totals / max(len(self.frames), 1)

    def _realign(self, ubm: AcousticModel, shifts: Floats) -> tuple[Floats, Floats, float]:
        return gaussian_selection.accumulate_adapted_stats(
            self.frames, self.ids, self.log_posteriors, compute_score_weights(ubm, shifts)
        )


def _append_and_pad(rows: Floats, last_column: Floats | float) -> Floats:
    row_count, dim = rows.shape
    result = np.zeros((row_count, get_padded_size(dim + 1)), np.float32)
    result[:, :dim], result[:, dim] = rows, last_column
    return result
