"""Low-rank models of supervectors, trained by EM on per-Gaussian statistics.

`counts` is Σγ, (row_count, gaussian_count), and `sums` is Σγ(x − μ)/σ, (row_count, gaussian_count,
dim). A `basis` is (gaussian_count, dim, rank), in UBM standard deviations, and its factors have the
prior N(0, I).
"""

import numpy as np

from kaldiplug.arrays import Floats

ITERATIONS = 10


def compute_gram_matrices(basis: Floats) -> Floats:
    """Return BᵀB for each Gaussian's block B of `basis`, (gaussian_count, rank * rank)."""
    return (basis.transpose(0, 2, 1) @ basis).reshape(len(basis), -1)


def compute_posterior(basis: Floats, counts: Floats, sums: Floats) -> tuple[Floats, Floats, float]:
    """Compute the posterior of the factors of `basis` for each row of `counts` and `sums`.

    Return the means (row_count, rank), the covariances (row_count, rank, rank), and the total
    log-likelihood gain over the UBM.
    """
    rank = basis.shape[2]
    precisions = (counts @ compute_gram_matrices(basis)).reshape(-1, rank, rank) + np.eye(rank)
    projected = sums.reshape(len(sums), -1) @ basis.reshape(-1, rank)
    covariances = np.linalg.inv(precisions)
    means = np.einsum("nab,nb->na", covariances, projected)
    gain = (means * projected).sum() - np.linalg.slogdet(precisions)[1].sum()
    return means, covariances, gain / 2


def update_basis(basis: Floats, counts: Floats, sums: Floats) -> Floats:
    """Return `basis` after one EM iteration with minimum-divergence rescaling."""
    rank = basis.shape[2]
    means, covariances, _ = compute_posterior(basis, counts, sums)
    moments = covariances + means[:, :, None] * means[:, None, :]
    lhs = (counts.T @ moments.reshape(len(sums), -1)).reshape(-1, rank, rank)
    rhs = sums.reshape(len(sums), -1).T @ means.astype(sums.dtype)
    ridge = 1e-8 * np.eye(rank)  # a Gaussian with zero occupancy gets a zero block
    rescale = np.linalg.inv(lhs + ridge) @ np.linalg.cholesky(moments.mean(0))
    return (rhs.reshape(basis.shape) @ rescale).astype(sums.dtype)


def fit_subspace(counts: Floats, sums: Floats, rank: int, iterations: int = ITERATIONS) -> Floats:
    """Train a basis of `rank` columns on `counts` and `sums` by `iterations` EM iterations."""
    shape = (*sums.shape[1:], rank)
    basis = (0.01 * np.random.default_rng(0).standard_normal(shape)).astype(sums.dtype)
    for _ in range(iterations if rank else 0):
        basis = update_basis(basis, counts, sums)
    return basis
