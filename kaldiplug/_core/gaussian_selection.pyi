"""Scoring of mean-adapted GMMs with Gaussian selection. `width` is dim + 1, padded."""

from kaldiplug.arrays import Floats, Ints

def accumulate_adapted_stats(
    frames: Floats, ids: Ints, log_posteriors: Floats, score_weights: Floats
) -> tuple[Floats, Floats, float]:
    """Accumulate statistics with the posteriors γ of one adapted model.

    Args:
        frames: [x, 1] padded with zeros, (frame_count, width).
        ids: Selected Gaussian indices, (frame_count, top_count).
        log_posteriors: Their log posteriors under the UBM, (frame_count, top_count).
        score_weights: (gaussian_count, width). A row's product with [x, 1] is the change that
            adaptation makes to the Gaussian's log-likelihood.

    Returns:
        γ, (frame_count, padded top_count); Σγ[x, 1], (gaussian_count, width); and the
        log-likelihood ratio to the UBM, summed over frames.
    """

def score_models(
    frames: Floats, ids: Ints, log_posteriors: Floats, score_weights: Floats, model_indices: Ints
) -> Floats:
    """Return each selected model's log-likelihood ratio to the UBM, summed over frames.

    Args:
        frames: [x, 1] padded with zeros, (frame_count, width).
        ids: Selected Gaussian indices, (frame_count, top_count).
        log_posteriors: Their log posteriors under the UBM, (frame_count, top_count).
        score_weights: (model_count, gaussian_count, width), each matrix as in
            `accumulate_adapted_stats`.
        model_indices: Indices of the models to score. The float64 result has the same length.
    """
