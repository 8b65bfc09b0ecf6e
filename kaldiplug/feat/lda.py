"""LDA and MLLT on spliced frames, with states as the classes."""

import numpy as np

from kaldiplug.arrays import Floats

MLLT_ITERATIONS = 20


def estimate_lda(counts: Floats, sums: Floats, scatter: Floats, dim: int) -> Floats:
    """Return the LDA matrix (dim, input_dim), scaled to unit within-class variance.

    Args:
        counts: Occupancy of each class, (class_count,).
        sums: First-order statistics, (class_count, input_dim).
        scatter: Uncentered second-order statistics of all classes, (input_dim, input_dim).
        dim: Output dimension.
    """
    is_occupied = counts > 0
    mean = sums.sum(0) / counts.sum()
    total = scatter / counts.sum() - np.outer(mean, mean)
    between = sums[is_occupied].T @ (
        sums[is_occupied] / counts[is_occupied, None]
    ) / counts.sum() - np.outer(mean, mean)
    eigenvalues, eigenvectors = np.linalg.eigh(total - between)
    whitening = eigenvectors / np.sqrt(np.maximum(eigenvalues, 1e-9 * eigenvalues[-1]))
    directions = (
        whitening @ np.linalg.eigh(whitening.T @ between @ whitening)[1][:, ::-1][:, :dim]
    ).T
    # An eigenvector's sign is arbitrary; fixing it makes results equal across LAPACK builds.
    return directions * np.sign(directions[np.arange(dim), np.abs(directions).argmax(1)])[:, None]


def estimate_mllt(counts: Floats, covariances: Floats) -> Floats:
    """Return the MLLT matrix (dim, dim), which maximizes the diagonal-covariance likelihood.

    `counts` (class_count,) are the occupancies of `covariances` (class_count, dim, dim).
    """
    dim = covariances.shape[1]
    transform, priors = np.eye(dim), counts / counts.sum()
    for _ in range(MLLT_ITERATIONS):
        variances = np.einsum("ia,cai->ic", transform, covariances @ transform.T)
        weighted = np.tensordot(priors / variances, covariances, 1)
        for row in range(dim):
            cofactors = np.linalg.inv(transform)[:, row]
            direction = np.linalg.solve(weighted[row], cofactors)
            transform[row] = direction / np.sqrt(direction @ cofactors)
    return transform
