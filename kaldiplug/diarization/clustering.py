"""Two-way clustering of frame embeddings, with HMM resegmentation. Frames are 20 ms apart."""

import numpy as np

from kaldiplug._core import phone_loop
from kaldiplug.arrays import Bools, Floats, Ints

INITIALIZATION_COUNT = 2  # one for each leading principal component
ITERATION_COUNT = 5
LIKELIHOOD_SCALE = 0.03  # compensates for the correlation between frames
SELF_LOOP_PROBABILITY = 0.995
PAUSE_WEIGHT = 6  # HMM steps per frame of pause, which makes a change more probable there
MAX_PAUSE_FRAMES = 25
_INITIALIZATION_WINDOW = 50
_SEPARATION_WINDOW = 10
_SEPARATION_PRIOR_FRAMES = 100


def cluster_frames(embeddings: Floats, indices: Ints) -> Bools:
    """Assign each of `embeddings` (frame_count, dim) to one of two clusters, (frame_count,).

    `indices` (frame_count,) are their ascending frame indices, whose gaps are pauses. EM fits a
    two-state HMM with unit-variance Gaussians; the fit with the most between-cluster scatter wins.
    """
    from scipy import ndimage

    centered = embeddings - embeddings.mean(0)
    pauses = np.minimum(np.diff(indices, prepend=indices[0] - 1) - 1, MAX_PAUSE_FRAMES)
    steps = np.cumsum(1 + PAUSE_WEIGHT * pauses) - 1
    smoothed = ndimage.uniform_filter1d(centered, _INITIALIZATION_WINDOW, axis=0)
    components = np.linalg.eigh(smoothed.T @ smoothed).eigenvectors[:, -INITIALIZATION_COUNT:]
    fits = [_fit_hmm(centered, steps, labels) for labels in (smoothed @ components > 0).T]
    return max(fits, key=lambda fit: fit[0])[1] > 0.5


def measure_separation(embeddings: Floats, labels: Bools) -> float:
    """Return how bimodal `embeddings` (frame_count, dim) are; both `labels` must occur.

    This is Fisher's ratio along the line between the cluster means: their squared distance over
    the within-cluster variance of 0.2 s means. It is discounted for short or unequal
    clusters, which one speaker also gives, and does not grow with the length of a call.
    """
    from scipy import ndimage

    values = embeddings @ (embeddings[labels].mean(0) - embeddings[~labels].mean(0))
    first, second = values[labels], values[~labels]
    residuals = np.concatenate(
        [
            ndimage.uniform_filter1d(cluster - cluster.mean(), _SEPARATION_WINDOW, mode="wrap")
            for cluster in (first, second)
        ]
    )
    ratio = (first.mean() - second.mean()) ** 2 / (residuals.var() + 1e-6)
    balance = 2 * labels.std()  # 1 for equal clusters
    return float(
        ratio * balance / (1 + _SEPARATION_PRIOR_FRAMES * (1 / len(first) + 1 / len(second)))
    )


def _fit_hmm(centered: Floats, steps: Ints, labels: Bools) -> tuple[float, Floats]:
    """Return the between-cluster scatter, and each frame's posterior of state 1.

    `steps` gives each frame's position in the HMM's sequence, whose other steps have no evidence.
    """
    posteriors = labels.astype(np.float32)
    log_likelihoods = np.zeros((steps[-1] + 1, 2), np.float32)
    for _ in range(ITERATION_COUNT):
        weights = np.array([1 - posteriors, posteriors])
        counts = weights.sum(1) + 1e-3
        means = weights @ centered / counts[:, None]
        difference = means[1] - means[0]
        log_likelihoods[steps, 1] = LIKELIHOOD_SCALE * (
            centered @ difference - means.mean(0) @ difference
        )
        posteriors = phone_loop.compute_posteriors(log_likelihoods, 1, SELF_LOOP_PROBABILITY)[
            steps, 1
        ]
    return float(difference @ difference * counts.prod()), posteriors
