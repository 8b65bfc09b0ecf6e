"""The normal equations of MLLR and CMLLR."""

from dataclasses import dataclass

import numpy as np

from kaldiplug._core import regression
from kaldiplug.arrays import Floats
from kaldiplug.gmm.classes import Classes
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.io.store import serializable


@serializable("regression statistics")
@dataclass(frozen=True, eq=False)
class RegressionStats:
    """The statistics G_i and k_i of each class and transform row i, which is the last axis.

    Attributes:
        quadratic: Packed lower triangles of G, (class_count, (dim + 1) * (dim + 2) / 2, dim).
        linear: k, (class_count, dim + 1, dim). For MLLR it is relative to the identity transform.
        counts: Occupancies in frames, (class_count,).
    """

    quadratic: Floats
    linear: Floats
    counts: Floats

    def __add__(self, other: RegressionStats) -> RegressionStats:
        return RegressionStats(
            self.quadratic + other.quadratic, self.linear + other.linear, self.counts + other.counts
        )

    @property
    def matrices(self) -> Floats:
        """The unpacked G_i, (class_count, dim, dim + 1, dim + 1)."""
        size = self.linear.shape[1]
        rows, columns = np.indices((size, size))
        high, low = np.maximum(rows, columns), np.minimum(rows, columns)
        return self.quadratic.transpose(0, 2, 1)[:, :, high * (high + 1) // 2 + low]


def compute_model_stats(
    model: AcousticModel, classes: Classes, occupancy: Floats
) -> RegressionStats:
    """Return the MLLR statistics of `occupancy` (gaussian_count,) frames at the `model` means."""
    counts = occupancy.astype(np.float32)[:, None]
    moments = np.hstack([counts * model.means, counts], dtype=np.float32)
    all_gaussians = np.arange(len(model), dtype=np.int32)
    quadratic, linear, totals = regression.accumulate_mllr_stats(
        model.kernel, classes.gaussian_to_class, len(classes), all_gaussians, moments, False
    )
    return RegressionStats(quadratic, np.zeros_like(linear), totals)


def compute_prior_stats(
    model: AcousticModel, classes: Classes, occupancy: Floats, frames: float, constrained: bool
) -> RegressionStats:
    """Return the expected statistics of `frames` frames per class from the unadapted `model`.

    `occupancy` (gaussian_count,) distributes the frames within each of `classes`. `constrained`
    selects CMLLR instead of MLLR.
    """
    class_masks = [classes.gaussian_to_class == index for index in range(len(classes))]
    counts = np.zeros(len(model))
    for mask in class_masks:
        # A class with zero occupancy falls back to the mixture weights.
        weights = (occupancy if occupancy[mask].any() else model.weights)[mask].astype(float)
        counts[mask] = frames * weights / weights.sum()
    stats = compute_model_stats(model, classes, counts)

    rows = np.arange(model.dim)
    matrices = stats.matrices
    if constrained:
        stats.linear[:] = matrices[:, rows, rows].transpose(0, 2, 1)
    for index, mask in enumerate(class_masks):
        # With too few Gaussians, G is singular for any frame count; their variances regularize it.
        if constrained or not _has_full_rank(matrices[index, 0]):
            variances = model.variances[mask]
            stats.quadratic[index, rows * (rows + 3) // 2] += (
                variances.T * counts[mask].astype(np.float32) @ (1 / variances)
            )
    return stats


def _has_full_rank(matrix: Floats) -> bool:
    scatter = matrix[:-1, :-1] - np.outer(matrix[-1, :-1], matrix[-1, :-1]) / matrix[-1, -1]
    diagonal = np.diag(scatter)
    if (diagonal <= 1e-6 * np.diag(matrix)[:-1]).any():
        return False
    return bool(np.linalg.eigvalsh(scatter / np.sqrt(np.outer(diagonal, diagonal)))[0] > 1e-5)
