"""The back end of pretrained speaker embeddings, which prepares them for cosine scoring."""

from collections.abc import Sequence

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.backend.chain import BackEnd, Step
from kaldiplug.backend.nap import (
    Projection,
    compute_group_means,
    compute_principal_directions,
    make_nap,
    subtract_group_means,
)
from kaldiplug.backend.scaling import LengthScaling, normalize_length
from kaldiplug.errors import InputError

PRIOR_SIDES_PER_DIMENSION = 4.0
MAX_WCCN_STRENGTH = 1.0  # the sample covariance never outweighs its isotropic prior


def fit_embedding_chain(
    values: Floats,
    speakers: Sequence[str],
    *,
    prior_sides_per_dimension: float = PRIOR_SIDES_PER_DIMENSION,
    jobs: int = 1,
) -> BackEnd:
    """Fit length normalization, removal of the mean's direction, shrunk WCCN and length norm again.

    A network's training already makes the within-speaker covariance W nearly isotropic, so WCCN is
    (I + k W / λ)^−½, with λ the mean eigenvalue of W. The strength k is the ratio of W's degrees of
    freedom to the prior's, and 0 if no speaker has two sides. A zero vector stays zero.

    Args:
        values: One embedding per side, shape (side_count, dim). Zero rows are ignored.
        speakers: The speaker of each side.
        prior_sides_per_dimension: The degrees of freedom of the isotropic prior, divided by dim.
        jobs: The thread count.
    """
    if not prior_sides_per_dimension > 0:
        raise InputError(
            f"prior_sides_per_dimension must be positive, got {prior_sides_per_dimension}"
        )
    if len(speakers) != len(values):
        raise InputError(f"values has {len(values)} rows, but speakers has {len(speakers)} entries")
    dim, rows = values.shape[1], np.flatnonzero(values.any(1))
    speakers = [speakers[row] for row in rows.tolist()]
    if (speaker_count := len(set(speakers))) < 2:
        raise InputError(
            f"an embedding back end needs at least 2 speakers with speech, got {speaker_count}"
        )
    normalized = normalize_length(values[rows].astype(np.float64))
    # Each speaker counts once. Unlike subtraction, projection also removes the mean from a side
    # that holds more or less of it than the background does.
    mean = compute_group_means(normalized, speakers)[0].mean(0)
    mean_projection = make_nap(normalize_length(mean[None]))
    length_normalization = LengthScaling(np.zeros(1))
    steps: list[Step] = [length_normalization, mean_projection]

    within = subtract_group_means(mean_projection(normalized), speakers)
    if within.any():
        strength = (len(rows) - speaker_count) / (prior_sides_per_dimension * dim)
        directions, eigenvalues = compute_principal_directions(within, dim, jobs)
        relative_variances = eigenvalues * dim / eigenvalues.sum()
        gains = (1 + min(strength, MAX_WCCN_STRENGTH) * relative_variances) ** -0.5
        steps.append(Projection(directions, 1 - gains))
    return BackEnd(dim, (*steps, length_normalization))
