"""Nuisance attribute projection."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.errors import InputError
from kaldiplug.io.store import serializable
from kaldiplug.products import compute_gram_matrix

DEFAULT_RANK = 50
MAX_DENSE_EIGH_SIZE = 1200


@serializable("projection")
@dataclass(frozen=True, eq=False)
class Projection:
    """Removes `shares` (rank,) of the orthonormal `directions` (rank, dim). NAP removes all."""

    directions: Floats
    shares: Floats

    def __call__(self, values: Floats) -> Floats:
        """Apply the projection to `values` (count, dim)."""
        return values - (values @ self.directions.T * self.shares) @ self.directions


def require_repeated_speakers(speakers: Sequence[str]) -> None:
    """Raise InputError unless some speaker occurs twice in `speakers`, one entry per side."""
    if len(set(speakers)) == len(speakers):
        raise InputError(
            f"none of the {len(speakers):,} background speakers has two sides, so NAP has nothing "
            "to learn. If Kaldi's speakers are sides or chapters, add a file side2spk to the data "
            "directory, with each of them and the person on a line"
        )


def choose_rank(values: Floats, speakers: Sequence[str], rank: int | None) -> int:
    """Return `rank` after validating it against `values` (side_count, dim) and their `speakers`.

    The default is 50, or half the rank of the within-speaker scatter if that is less.
    """
    require_repeated_speakers(speakers)
    max_rank = min(len(speakers) - len(set(speakers)), values.shape[1] - 1)
    if rank is not None and rank > max_rank:
        raise InputError(
            f"a NAP rank of {rank} is more than the background supports, which is {max_rank}; "
            "lower it, or leave it out"
        )
    return min(DEFAULT_RANK, (max_rank + 1) // 2) if rank is None else rank


def fit_nap(
    values: Floats, speakers: Sequence[str], rank: int | None = None, jobs: int = 1
) -> Projection:
    """Fit NAP to `values` (side_count, dim) and their `speakers`, on `jobs` threads.

    It removes the `rank` leading eigenvectors of the within-speaker scatter matrix.
    """
    chosen_rank = choose_rank(values, speakers, rank)
    directions = compute_principal_directions(
        subtract_group_means(values, speakers), chosen_rank, jobs
    )[0]
    if rank is not None and len(directions) < rank:
        raise InputError(
            f"a NAP rank of {rank} is too high: sides differ in {len(directions)} ways"
        )
    return make_nap(directions)


def make_nap(directions: Floats) -> Projection:
    """Return the projection that removes all of the orthonormal rows of `directions`."""
    return Projection(directions, np.ones(len(directions), directions.dtype))


def compute_group_means(values: Floats, groups: Sequence[str] | Ints) -> tuple[Floats, Ints]:
    """Return the means (group_count, dim) of `values` by sorted `groups`, and each row's group."""
    _, row_to_group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    members = np.split(np.argsort(row_to_group, kind="stable"), np.cumsum(sizes)[:-1])
    return np.array([values[rows].mean(0, np.float64) for rows in members]), row_to_group


def subtract_group_means(values: Floats, groups: Sequence[str]) -> Floats:
    """Return `values` (count, dim) less the mean of each row's entry in `groups`."""
    means, row_to_group = compute_group_means(values, groups)
    result = means[row_to_group]
    return np.subtract(values, result, out=result)


def compute_principal_directions(rows: Floats, count: int, jobs: int = 1) -> tuple[Floats, Floats]:
    """Return up to `count` eigenvectors (count, dim) of rowsᵀ rows, with descending eigenvalues."""
    if count == 0:
        return rows[:0], np.zeros(0)
    is_wide = rows.shape[0] < rows.shape[1]
    scatter = compute_gram_matrix(rows if is_wide else rows.T, jobs)
    if len(scatter) <= max(MAX_DENSE_EIGH_SIZE, 10 * count):
        eigenvalues, eigenvectors = np.linalg.eigh(scatter)
    else:
        from scipy.sparse.linalg import eigsh

        start = np.random.default_rng(0).standard_normal(len(scatter))
        eigenvalues, eigenvectors = eigsh(scatter, count, which="LA", v0=start, tol=1e-9)
    eigenvalues, eigenvectors = eigenvalues[::-1][:count], eigenvectors[:, ::-1][:, :count]
    is_nonzero = eigenvalues > 1e-12 * eigenvalues[0]
    eigenvalues, eigenvectors = eigenvalues[is_nonzero], eigenvectors[:, is_nonzero].T
    return (
        eigenvectors @ rows / np.sqrt(eigenvalues)[:, None] if is_wide else eigenvectors.copy()
    ), eigenvalues
