"""Discriminant NAP, kernel NAP and WCCN."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kaldiplug.arrays import Floats, subsample
from kaldiplug.backend.nap import (
    Projection,
    choose_rank,
    compute_group_means,
    compute_principal_directions,
    make_nap,
    require_repeated_speakers,
    subtract_group_means,
)
from kaldiplug.errors import InputError
from kaldiplug.io.store import serializable

SPEAKER_WEIGHT = 0.25
MAX_LANDMARKS = 2000
LANDMARKS_PER_AXIS = 4  # weaker axes describe single landmarks, and no new vector


def fit_discriminant_nap(
    values: Floats,
    speakers: Sequence[str],
    rank: int | None = None,
    speaker_weight: float = SPEAKER_WEIGHT,
    jobs: int = 1,
) -> Projection:
    """Fit discriminant NAP to `values` (side_count, dim) and their `speakers`.

    It removes the `rank` leading eigenvectors of the within-speaker scatter less `speaker_weight`
    times the between-speaker scatter.
    """
    chosen_rank = choose_rank(values, speakers, rank)
    means, side_to_speaker = compute_group_means(values, speakers)
    between = (means - values.mean(0, np.float64)) * np.sqrt(np.bincount(side_to_speaker))[:, None]
    rows = np.vstack([subtract_group_means(values, speakers), between])
    # Both scatters lie in the span of these rows, so the problem is solved there.
    basis = compute_principal_directions(rows, len(rows), jobs)[0]
    within_rows, between_rows = np.vsplit(rows @ basis.T, [len(values)])
    eigenvalues, eigenvectors = np.linalg.eigh(
        within_rows.T @ within_rows - speaker_weight * between_rows.T @ between_rows
    )
    positive_count = int((eigenvalues > 1e-9 * np.abs(eigenvalues).max(initial=0)).sum())
    if rank is not None and positive_count < rank:
        raise InputError(
            f"sessions outweigh speakers in only {positive_count} directions, not {rank}; "
            "lower the NAP rank or the speaker weight"
        )
    directions = eigenvectors[:, ::-1][:, : min(chosen_rank, positive_count)].T @ basis
    return make_nap(directions)


def fit_wccn(
    values: Floats, speakers: Sequence[str], rank: int | None = None, jobs: int = 1
) -> Projection:
    """Fit WCCN to `values` (side_count, dim) and their `speakers`, in `rank` directions.

    The map is (I + W/λ)^−½, for the within-speaker scatter W and its mean eigenvalue λ. W has a far
    lower rank than a supervector has values; the identity term keeps the rest of the space.
    """
    require_repeated_speakers(speakers)
    count = len(values) if rank is None else choose_rank(values, speakers, rank)
    directions, eigenvalues = compute_principal_directions(
        subtract_group_means(values, speakers), len(values), jobs
    )
    shares = 1 - (1 + eigenvalues * len(eigenvalues) / (eigenvalues.sum() or 1)) ** -0.5
    return Projection(directions[:count], shares[:count])


@serializable("kernel expansion")
@dataclass(frozen=True, eq=False)
class KernelExpansion:
    """Follows each vector with its coordinates under a Gaussian kernel; NAP on that is kernel NAP.

    The coordinates are those on the leading axes that the background's landmarks span. They are
    scaled to the vectors' own spread, so that the two kernels weigh alike.
    """

    landmarks: Floats
    width: float  # the mean squared distance between landmarks
    axes: Floats

    @classmethod
    def fit(cls, values: Floats) -> KernelExpansion:
        """Choose landmarks and axes from the background's `values` (side_count, dim)."""
        landmarks = values[subsample(len(values), MAX_LANDMARKS)]
        width = float(2 * landmarks.var(0, np.float64).sum()) or 1.0
        eigenvalues, eigenvectors = np.linalg.eigh(
            _compute_gaussian_kernel(landmarks, landmarks, width)
        )
        is_kept = eigenvalues > 1e-9 * eigenvalues[-1]
        is_kept[: -max(len(landmarks) // LANDMARKS_PER_AXIS, 1)] = False
        return cls(
            landmarks, width, eigenvectors[:, is_kept] * np.sqrt(width / 2 / eigenvalues[is_kept])
        )

    def __call__(self, values: Floats) -> Floats:
        """Append the kernel coordinates to `values` (count, dim)."""
        return np.hstack(
            [values, _compute_gaussian_kernel(values, self.landmarks, self.width) @ self.axes]
        )


def _compute_gaussian_kernel(rows: Floats, columns: Floats, width: float) -> Floats:
    a, b = np.asarray(rows, np.float64), np.asarray(columns, np.float64)
    return np.exp((2 * a @ b.T - (a**2).sum(1)[:, None] - (b**2).sum(1)) / width)
