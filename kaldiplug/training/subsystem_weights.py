"""The weights of a joined system's subsystems, from their cosines on held-out trials."""

import numpy as np

from kaldiplug.arrays import Bools, Floats

PRIOR_SPEAKERS = 2  # the weight of the prior that the subsystems' errors are uncorrelated
MIN_RELATIVE_WEIGHT = 0.02  # of the most important subsystem, in standard deviations of the cosine
# Of the supervectors' score beside an embedding's, in non-target standard deviations. A background
# of one-day speakers understates it.
MIN_SUPERVECTOR_WEIGHT = 0.3


def fit_subsystem_weights(cosines: Floats, is_target: Bools, speaker_count: int) -> Floats:
    """Return nonnegative weights (subsystem_count,) with mean 1, by Fisher's linear discriminant.

    Unlike logistic regression, it stays stable where the trials are separable.

    Args:
        cosines: Each subsystem's score, shape (trial_count, subsystem_count).
        is_target: Shape (trial_count,), with both values.
        speaker_count: The number of speakers in the trials.
    """
    from scipy.optimize import nnls

    classes = cosines[is_target], cosines[~is_target]
    covariance = sum(np.atleast_2d(np.cov(each.T, bias=True)) for each in classes)
    stddevs = np.sqrt(np.diag(covariance)) + 1e-9
    shrinkage = PRIOR_SPEAKERS / (PRIOR_SPEAKERS + speaker_count)
    correlation = (1 - shrinkage) * covariance / np.outer(stddevs, stddevs)
    factor = np.linalg.cholesky(correlation + shrinkage * np.eye(len(stddevs)))
    separations = (classes[0].mean(0) - classes[1].mean(0)) / stddevs
    weights = nnls(factor.T, np.linalg.solve(factor, separations))[0]
    weights = np.maximum(weights / (weights.max() or 1), MIN_RELATIVE_WEIGHT) / stddevs
    return weights / weights.mean()


def fit_embedding_weights(
    scores: Floats, cosines: Floats, is_target: Bools, speaker_count: int
) -> Floats:
    """Return the factors (embedding_count,) by which `cosines` are added to `scores`.

    `scores` (trial_count,) are the supervectors', and `cosines` (trial_count, embedding_count) the
    embeddings'. The other parameters are those of `fit_subsystem_weights`.
    """
    columns = np.column_stack([scores, cosines])
    weights = fit_subsystem_weights(columns, is_target, speaker_count)
    stddevs = columns[~is_target].std(0) + 1e-9
    floor = MIN_SUPERVECTOR_WEIGHT * (weights * stddevs)[1:].max() / stddevs[0]
    return weights[1:] / max(weights[0], floor)
