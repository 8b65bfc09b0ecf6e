"""Diagonal-covariance GMMs: one per pdf of an HMM, or a single one for a UBM."""

from dataclasses import dataclass

import numpy as np

from kaldiplug._core import gmm
from kaldiplug.arrays import Floats, Ints
from kaldiplug.gmm.stats import GaussStats
from kaldiplug.io.store import serializable
from kaldiplug.memo import memoized_property
from kaldiplug.posterior.posteriors import Posteriors


@serializable("acoustic model")
@dataclass(frozen=True, eq=False)
class AcousticModel:
    """A set of diagonal-covariance GMMs, one per pdf. Its length is the Gaussian count.

    Attributes:
        offsets: (pdf_count + 1,); pdf p has the Gaussians `offsets[p]:offsets[p + 1]`.
        weights: Mixture weights, (gaussian_count,).
        means: (gaussian_count, dim).
        variances: (gaussian_count, dim).
    """

    offsets: Ints
    weights: Floats
    means: Floats
    variances: Floats

    @classmethod
    def ubm(cls, weights: Floats, means: Floats, variances: Floats) -> AcousticModel:
        """Return a single-pdf model; the shapes are those of the attributes."""
        return cls(np.array([0, len(weights)], np.int32), weights, means, variances)

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def dim(self) -> int:
        """The feature dimension."""
        return self.means.shape[1]

    @property
    def num_pdfs(self) -> int:
        """The number of pdfs; 1 for a UBM."""
        return len(self.offsets) - 1

    @memoized_property
    def gaussian_to_pdf(self) -> Ints:
        """The pdf index of each Gaussian, shape (gaussian_count,)."""
        return np.repeat(np.arange(self.num_pdfs), np.diff(self.offsets))

    @memoized_property
    def kernel(self) -> gmm.DiagGmmSet:
        """The C++ evaluator of these mixtures."""
        return gmm.DiagGmmSet(self.offsets, self.weights, self.means, self.variances)

    def sum_by_pdf(self, values: Floats) -> Floats:
        """Sum `values` (gaussian_count, ...) within each pdf, giving (pdf_count, ...)."""
        return np.add.reduceat(values, self.offsets[:-1])

    def stats(
        self,
        features: Floats,
        posteriors: Posteriors | None = None,
        *,
        pdf_weights: Floats | None = None,
        second_order: bool = False,
        summed: Floats | None = None,
    ) -> GaussStats:
        """Accumulate per-Gaussian sufficient statistics.

        Args:
            features: The frames that determine the Gaussian posteriors, (frame_count, dim).
            posteriors: Per-frame pdf posteriors; optional for a UBM.
            pdf_weights: Scale factors for `posteriors`, (pdf_count,).
            second_order: Whether to accumulate second-order statistics too.
            summed: Frames to accumulate instead of `features`, (frame_count, any dimension).
        """
        features = np.ascontiguousarray(features, np.float32)
        summed = features if summed is None else summed
        if posteriors is None:
            posteriors = Posteriors.single_state(len(features))
        if pdf_weights is None:
            pdf_weights = np.ones(self.num_pdfs, np.float32)
        moments = self.kernel.accumulate_moments(
            features, posteriors.arrays, pdf_weights, summed, second_order
        )
        return GaussStats(len(self), summed.shape[1], second_order, *moments)

    def best_gaussians(self, features: Floats, count: int) -> tuple[Ints, Floats]:
        """Select the top `count` UBM Gaussians for each row of `features` (frame_count, dim).

        Return their indices and log(weight × density) in descending order of the latter, both
        (frame_count, min(count, gaussian_count)).
        """
        return self.kernel.select_gaussians(features, min(count, len(self)))

    def log_likelihoods(self, features: Floats) -> Floats:
        """Return log-likelihoods (frame_count, pdf_count) of `features` (frame_count, dim)."""
        return self.kernel.compute_log_likelihoods(features).T
