"""Data-driven clustering of HMM states or Gaussians into regression classes."""

import numpy as np

from kaldiplug.arrays import Bools, Floats, Ints
from kaldiplug.errors import InputError
from kaldiplug.gmm.model import AcousticModel

MAX_ITERATIONS = 50


def cluster_model(model: AcousticModel, cluster_count: int, pdf_mask: Bools | None = None) -> Ints:
    """Return cluster indices (gaussian_count,), with -1 outside `pdf_mask` (pdf_count,).

    The Gaussians of one HMM state share a cluster. Means are scaled by the model's average standard
    deviation. The result is deterministic, so all commands derive the same clusters from `model`.
    """
    weights: Floats = np.maximum(model.weights, 1e-10, dtype=np.float64)
    points = model.means / np.sqrt(np.average(model.variances, 0, weights))
    gaussian_to_point: Ints = np.arange(len(model))
    is_selected = np.ones(len(model), bool)
    if model.num_pdfs > 1:
        sums, weights = model.sum_by_pdf(points * weights[:, None]), model.sum_by_pdf(weights)
        points, gaussian_to_point = sums / weights[:, None], model.gaussian_to_pdf
        is_selected = np.ones(model.num_pdfs, bool) if pdf_mask is None else pdf_mask
    clusters = np.full(len(points), -1, np.int32)
    clusters[is_selected] = cluster_points(points[is_selected], weights[is_selected], cluster_count)
    return clusters[gaussian_to_point]


def cluster_points(points: Floats, weights: Floats, cluster_count: int) -> Ints:
    """Cluster `points` (point_count, dim) by k-means with `weights` (point_count,).

    Initialization repeatedly bisects the cluster with the largest scatter along its principal axis.
    Return the labels, (point_count,).
    """
    distinct_count = len(np.unique(points, axis=0))
    if not 1 <= cluster_count <= distinct_count:
        raise InputError(f"the model allows 1 to {distinct_count} clusters, not {cluster_count}")
    labels = np.zeros(len(points), np.int32)
    for new_label in range(1, cluster_count):
        residuals = points - _compute_centroids(points, weights, labels)[labels]
        max_scatter_label = np.bincount(labels, weights * (residuals**2).sum(1)).argmax()
        members = np.flatnonzero(labels == max_scatter_label)
        member_residuals = residuals[members]
        principal_axis = np.linalg.eigh(member_residuals.T * weights[members] @ member_residuals)[
            1
        ][:, -1]
        principal_axis *= np.sign(
            principal_axis[np.abs(principal_axis).argmax()]
        )  # LAPACK may return either sign
        labels[members[member_residuals @ principal_axis > 0]] = new_label
    for _ in range(MAX_ITERATIONS):
        centroids = _compute_centroids(points, weights, labels)
        nearest = ((centroids**2).sum(1) - 2 * points @ centroids.T).argmin(1).astype(np.int32)
        if (nearest == labels).all() or len(np.unique(nearest)) < cluster_count:
            break
        labels = nearest
    return labels


def _compute_centroids(points: Floats, weights: Floats, labels: Ints) -> Floats:
    sums = np.column_stack([np.bincount(labels, weights * column) for column in points.T])
    return sums / np.bincount(labels, weights)[:, None]
