"""MLLR in a learned basis, with one full covariance for all Gaussians."""

from dataclasses import dataclass

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.data.sides import SideFeatures
from kaldiplug.gmm.classes import Classes
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.gmm.stats import GaussStats
from kaldiplug.io.store import serializable

MAX_BASIS_RANK = 50
MIN_RELATIVE_EIGENVALUE = 1e-6


@serializable("basis MLLR")
@dataclass(frozen=True, eq=False)
class BasisMllr:
    """Regresses each class's whitened residuals on the principal components of its means.

    That is MLLR of reduced rank. Since the covariance is tied, all rows of a transform share one
    system of equations. The basis is orthonormal under the background's occupancy, so the squared
    distance of two supervectors is twice the KL divergence of the adapted models.

    Attributes:
        model: The speaker-independent Gaussians.
        classes: The regression classes.
        whitening: Gives the residuals of a Gaussian unit covariance, shape (dim, dim).
        basis: Each Gaussian's coordinates in its class, the constant first, (gaussian_count, rank).
        prior_frames: The weight of the identity prior, in frames of all classes together.
    """

    model: AcousticModel
    classes: Classes
    whitening: Floats
    basis: Floats
    prior_frames: float

    @classmethod
    def fit(
        cls,
        model: AcousticModel,
        classes: Classes,
        stats: GaussStats,
        scatter: Floats,
        prior_frames: float,
    ) -> BasisMllr:
        """Fit to the background's `stats` and its features' uncentered `scatter` (dim, dim)."""
        whitening = compute_residual_whitening(stats, scatter)
        occupancy = (stats.counts + 1e-3) / (stats.counts + 1e-3).sum()
        rank = min(MAX_BASIS_RANK, model.dim)
        basis = np.zeros((len(model), rank + 1), np.float32)
        for index in range(len(classes)):
            members = classes.gaussian_to_class == index
            means, weights = model.means[members] @ whitening, occupancy[members]
            directions, variances = compute_mean_directions(means, weights)
            is_spanned = variances[:rank] > MIN_RELATIVE_EIGENVALUE * variances[0]
            scales = is_spanned / np.sqrt(np.where(is_spanned, variances[:rank], 1))
            components = (means - np.average(means, 0, weights)) @ directions[:, :rank] * scales
            basis[members] = np.insert(components, 0, 1, axis=1) / np.sqrt(weights.sum())
        return cls(model, classes, whitening.astype(np.float32), basis, prior_frames)

    @property
    def class_names(self) -> tuple[str, ...]:
        """The names of the regression classes."""
        return self.classes.names

    @property
    def shape(self) -> tuple[int, int, int]:
        """The class count, row count and column count of the matrices in a supervector."""
        return len(self.classes), self.model.dim, self.basis.shape[1]

    def __call__(self, speech: SideFeatures) -> tuple[Floats, float]:
        """Return the supervector of `speech`, a flattened array of `shape`, and its frame count."""
        counts, sums = self._accumulate(speech)
        residuals = sums - counts[:, None] * self.model.means
        prior = max(self.prior_frames, 1e-3) * np.eye(self.basis.shape[1])
        transforms = np.empty(self.shape, np.float32)
        for index, transform in enumerate(transforms):
            rows = self.classes.gaussian_to_class == index
            basis = self.basis[rows]
            linear = basis.T @ residuals[rows] @ self.whitening
            transform[:] = np.linalg.solve(basis.T * counts[rows] @ basis + prior, linear).T
        return transforms.ravel(), float(counts[self.classes.gaussian_to_class >= 0].sum())

    def _accumulate(self, speech: SideFeatures) -> tuple[Floats, Floats]:
        """Return each Gaussian's count and sum. With one per pdf, that needs no likelihoods."""
        posteriors, size = speech.posteriors, len(self.model)
        if size > self.model.num_pdfs:
            stats = self.model.stats(
                speech.features, posteriors if self.model.num_pdfs > 1 else None
            )
            return stats.counts, stats.sums
        counts = np.bincount(posteriors.ids, posteriors.weights, size).astype(np.float32)
        return counts, posteriors.sum_by_state(speech.features, size)


def compute_residual_whitening(stats: GaussStats, scatter: Floats) -> Floats:
    """Return W (dim, dim) such that `residuals @ W` has unit covariance within the Gaussians.

    `scatter` (dim, dim) is the uncentered scatter of the frames that `stats` count.
    """
    sums, counts = stats.sums, stats.counts
    within = (scatter - sums.T @ (sums / np.maximum(counts, 1e-6)[:, None])) / counts.sum()
    scales = np.sqrt(np.maximum(np.diag(within), 1e-10))
    eigenvalues, eigenvectors = np.linalg.eigh(within / np.outer(scales, scales))
    return eigenvectors / np.sqrt(np.maximum(eigenvalues, 1e-4)) @ eigenvectors.T / scales[:, None]


def compute_mean_directions(means: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the principal directions of weighted `means` (count, dim), and their variances.

    The directions are the columns of a matrix (dim, dim), by descending variance.
    """
    centered = means - np.average(means, 0, weights)
    variances, directions = np.linalg.eigh(centered.T * (weights / weights.sum()) @ centered)
    # An eigenvector's sign is arbitrary; fixing it makes results equal across LAPACK builds.
    directions *= np.sign(directions[np.abs(directions).argmax(0), np.arange(len(directions))])
    return directions[:, ::-1], variances[::-1]
