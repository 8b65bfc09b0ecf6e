"""The covariance of a side's frames around their states' means, as a supervector."""

from dataclasses import dataclass, replace

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.data.sides import SideFeatures
from kaldiplug.gmm.classes import Classes
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.gmm.stats import GaussStats
from kaldiplug.io.store import serializable
from kaldiplug.supervector.basis import compute_mean_directions, compute_residual_whitening

MAX_COVARIANCE_DIM = 48


@serializable("residual covariances")
@dataclass(frozen=True, eq=False)
class ResidualCovariances:
    """The matrix logarithm of each class's residual covariance, relative to the background's.

    Half of it is the logarithm of the side's MLLR variance transform.

    Attributes:
        class_names: The regression classes.
        projection: To the directions in which the states differ most, (feature_dim, dim).
        pdf_table: Each pdf's projected mean, followed by its share in each class;
            shape (pdf_count, dim + class_count).
        prior_frames: The weight of the background's covariance, in frames per class.
        whitenings: Each whitens its class's background residuals, (class_count, dim, dim).
        scales: The weight of each class in the supervector, (class_count,).
    """

    class_names: tuple[str, ...]
    projection: Floats
    pdf_table: Floats
    prior_frames: float
    whitenings: Floats
    scales: Floats

    @classmethod
    def initialize(
        cls,
        model: AcousticModel,
        classes: Classes,
        stats: GaussStats,
        scatter: Floats,
        prior_frames: float,
    ) -> ResidualCovariances:
        """Return an instance that `normalize` completes. See `BasisMllr.fit` for the arguments."""
        whitening = compute_residual_whitening(stats, scatter)
        directions = compute_mean_directions(model.means @ whitening, stats.counts + 1e-3)[0]
        projection = whitening @ directions[:, :MAX_COVARIANCE_DIM]
        is_member = classes.gaussian_to_class[:, None] == np.arange(len(classes))
        columns = np.hstack([model.means @ projection, is_member])
        table = model.sum_by_pdf(model.weights[:, None] * columns).astype(np.float32)
        identities = np.tile(np.eye(projection.shape[1]), (len(classes), 1, 1))
        scales = np.ones(len(classes))
        return cls(
            classes.names, projection.astype(np.float32), table, prior_frames, identities, scales
        )

    @property
    def shape(self) -> tuple[int, int, int]:
        """The class count, row count and column count of the matrices in a supervector."""
        return len(self.class_names), self.projection.shape[1], self.projection.shape[1]

    def accumulate(self, speech: SideFeatures) -> tuple[Floats, Floats]:
        """Return each class's frame count (class_count,) and scatter (class_count, dim, dim)."""
        expected = speech.posteriors.compute_expectations(self.pdf_table)
        means, shares = np.hsplit(expected, [self.projection.shape[1]])
        residuals = speech.features @ self.projection - means
        return shares.sum(0), np.array([residuals.T * share @ residuals for share in shares.T])

    def normalize(self, counts: Floats, scatters: Floats) -> ResidualCovariances:
        """Return a copy for the background's sums `counts` and `scatters` of `accumulate`."""
        covariances = (scatters + np.eye(scatters.shape[1])) / (counts + 1)[:, None, None]
        whitenings = np.linalg.inv(np.linalg.cholesky(covariances)).astype(np.float32)
        return replace(self, whitenings=whitenings, scales=np.sqrt(counts / counts.mean()))

    def __call__(self, speech: SideFeatures) -> tuple[Floats, float]:
        """Return the supervector of `speech`, a flattened array of `shape`, and its frame count."""
        counts, scatters = self.accumulate(speech)
        variances, axes = np.linalg.eigh(self.whitenings @ scatters @ self.whitenings.mT)
        prior = max(self.prior_frames, 1e-3)
        ratios = (np.maximum(variances, 0) + prior) / (counts[:, None] + prior)
        logarithms = axes * (self.scales[:, None] * np.log(ratios))[:, None] @ axes.mT
        return logarithms.astype(np.float32).ravel(), float(counts.sum())
