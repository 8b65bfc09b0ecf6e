"""The default system's back end, which prepares vectors for cosine scoring."""

from collections.abc import Sequence

import numpy as np

from kaldiplug.arrays import Bools, Floats
from kaldiplug.backend.chain import BackEnd, GenderProjection, RowTransform, Step
from kaldiplug.backend.nap import (
    Projection,
    compute_group_means,
    compute_principal_directions,
    make_nap,
)
from kaldiplug.backend.scaling import AffineScaling, LengthScaling, normalize_length
from kaldiplug.errors import InputError

MAX_NAP_RANK = 100
SIDES_PER_DIRECTION = 4  # of NAP; with fewer repeated sides, its rank is lowered
MAX_WHITENED_DIRECTIONS = 10
SPEAKERS_PER_DIRECTION = 3  # that is whitened; with fewer speakers, fewer are
MAX_ROW_COUNT = 60  # the row transforms keep the directions in which speakers differ most
SPEAKER_EMPHASIS = 0.15  # the power of between-speaker variance by which rows are weighted


def fit_cosine_chain(
    values: Floats,
    speakers: Sequence[str],
    genders: Sequence[str] = (),
    *,
    is_original: Bools | None = None,
    row_count: int | None = None,
    column_count: int | None = None,
    nap_rank: int | None = None,
    reused_steps: Sequence[Step] | None = None,
    jobs: int = 1,
) -> BackEnd:
    """Fit mean subtraction, NAP, row transforms, whitening and length normalization.

    With both genders, the direction between their means is projected out before the whitening.

    Args:
        values: One supervector per side, shape (side_count, dim).
        speakers: The speaker of each side.
        genders: `m`, `f` or an empty string for each side, or no entries.
        is_original: Which sides are not augmented, shape (side_count,); by default all.
        row_count: The number of rows of the transforms that a vector holds, if it holds any.
        column_count: The number of their columns; by default `row_count + 1`, as in [A b].
        nap_rank: The number of directions to remove; by default it follows the data.
        reused_steps: Steps from another background, which replace the row transforms.
        jobs: The thread count.
    """
    side_count, dim = values.shape
    shape = (row_count, column_count or row_count + 1) if row_count else None
    if shape and dim % (shape[0] * shape[1]):
        raise InputError(f"vectors of {dim} values hold no whole transforms of {row_count} rows")
    if is_original is None:
        is_original = np.ones(side_count, bool)
    mean = values[is_original].mean(0)
    normalized = normalize_length(values - mean)
    speaker_means, side_to_speaker = compute_group_means(normalized, speakers)
    within = normalized - speaker_means[side_to_speaker].astype(np.float32)
    speaker_count = len(set(side_to_speaker[is_original]))
    if nap_rank is None:
        max_rank = min(int(is_original.sum()) - speaker_count, dim) // SIDES_PER_DIRECTION
        nap_rank = min(MAX_NAP_RANK, max_rank)
    nap_basis = compute_principal_directions(within, nap_rank, jobs)[0]
    # Less speech leaves a transform nearer the identity, which moves it along the mean's direction.
    nap = make_nap(np.vstack([nap_basis, normalize_length(make_nap(nap_basis)(mean[None]))]))

    steps: list[Step] = [_make_mean_subtraction(mean), nap]
    if reused_steps is not None:
        steps += reused_steps
    elif shape:
        sizes = np.bincount(side_to_speaker)
        between = speaker_means[sizes >= np.median(sizes[side_to_speaker]) / 2].astype(np.float32)
        steps.append(_fit_row_transform(nap(within), nap(between), shape))
    compensation = BackEnd(dim, tuple(steps), single_precision=True)
    labels = np.array(genders or [""] * side_count)
    masks = [is_original & (labels == gender) for gender in "mf"]
    if all(mask.any() for mask in masks):
        gender_means = np.array([values[mask].mean(0) for mask in masks])
        male, female = compensation.transform(gender_means)
        steps[0] = _make_mean_subtraction(gender_means.mean(0))
        steps.append(GenderProjection(normalize_length(male - female)))
    compensated = BackEnd(dim, tuple(steps), single_precision=True).transform(
        values[is_original], jobs
    )
    count = min(MAX_WHITENED_DIRECTIONS, speaker_count // SPEAKERS_PER_DIRECTION)
    steps.append(_fit_whitening(normalize_length(compensated), count, jobs))
    return BackEnd(dim, (*steps, LengthScaling(np.zeros(1, np.float32))), single_precision=True)


def list_reusable_steps(back_end: BackEnd, keeps_nap: bool) -> list[Step]:
    """Return the steps of `back_end`, a result of `fit_cosine_chain`, that suit any background.

    Those are all but its mean, its length normalization and, unless `keeps_nap`, its NAP.
    """
    return list(back_end.steps[1 if keeps_nap else 2 : -1])


def _make_mean_subtraction(mean: Floats) -> AffineScaling:
    return AffineScaling(mean, np.ones(1, np.float32))


def _fit_whitening(values: Floats, count: int, jobs: int) -> Projection:
    """Scale the `count` leading principal components of `values` down to the next one.

    A few traits, such as pitch and vocal tract length, would otherwise dominate every cosine.
    """
    directions, eigenvalues = compute_principal_directions(values, count + 1, jobs)
    shares = 1 - np.sqrt(eigenvalues[-1:] / eigenvalues[:-1])
    return Projection(directions[:-1], shares.astype(np.float32))


def _fit_row_transform(within: Floats, between: Floats, shape: tuple[int, int]) -> RowTransform:
    """Whiten the rows' within-speaker covariance, which the KL kernel takes to be diagonal.

    A covariance over rows alone has few enough parameters to be estimated well.
    """
    matrices = []
    scatters = (_compute_row_scatters(values, shape) for values in (within, between))
    for within_scatter, between_scatter in zip(*scatters, strict=True):
        whitening = _compute_matrix_power(within_scatter, -0.5)
        speaker_scatter = whitening @ between_scatter @ whitening
        matrix = _compute_matrix_power(speaker_scatter, SPEAKER_EMPHASIS) @ whitening
        if shape[0] > MAX_ROW_COUNT:
            axes = np.linalg.eigh(speaker_scatter)[1][:, -MAX_ROW_COUNT:]
            matrix = (axes * np.sign(axes[0])).T @ matrix  # the signs are otherwise arbitrary
        matrices.append(matrix)
    return RowTransform(np.array(matrices, np.float32))


def _compute_row_scatters(values: Floats, shape: tuple[int, int]) -> list[Floats]:
    by_class = values.reshape(len(values), -1, *shape).transpose(1, 2, 0, 3)
    return [(rows := block.reshape(shape[0], -1)) @ rows.T for block in by_class]


def _compute_matrix_power(scatter: Floats, exponent: float) -> Floats:
    eigenvalues, eigenvectors = np.linalg.eigh(scatter.astype(np.float64))
    relative = np.maximum(eigenvalues / (eigenvalues.mean() or 1), 1e-3)
    return eigenvectors * relative**exponent @ eigenvectors.T
