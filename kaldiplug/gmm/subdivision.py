"""Distribution of coarse-state posteriors over fine states, in proportion to likelihood."""

from collections.abc import Callable
from functools import cache

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.posterior.posteriors import Posteriors


class Subdivision:
    """Converts phone posteriors to pdf posteriors, or pdf posteriors to class posteriors.

    Args:
        model: The acoustic model.
        get_gaussians: Returns the Gaussian indices of a coarse state.
        labels: The fine state of each Gaussian, (gaussian_count,).
        priors: The prior probability of each Gaussian, (gaussian_count,).
        min_posterior: Fine posteriors at or below this value are pruned.
    """

    def __init__(
        self,
        model: AcousticModel,
        get_gaussians: Callable[[int], Ints],
        labels: Ints,
        priors: Floats,
        min_posterior: float = 0.0,
    ) -> None:
        @cache
        def get_mixtures(state: int) -> tuple[Ints, AcousticModel]:
            rows = get_gaussians(state)
            rows = rows[np.argsort(labels[rows], kind="stable")]
            fine_states, starts = np.unique(labels[rows], return_index=True)
            offsets = np.append(starts, len(rows)).astype(np.int32)
            weights = np.maximum(priors[rows], 1e-10)
            return fine_states, AcousticModel(
                offsets, weights, model.means[rows], model.variances[rows]
            )

        self._get_mixtures = get_mixtures
        self._min_posterior = min_posterior

    def __call__(self, features: Floats, coarse: Posteriors) -> Posteriors:
        """Return fine posteriors from `features` (frame_count, dim) and `coarse` posteriors."""
        if not len(coarse.ids):
            return coarse
        entry_frames, parts = coarse.entry_frames, []
        for state in np.unique(coarse.ids).tolist():
            entries = np.flatnonzero(coarse.ids == state)
            frames, (fine_states, mixtures) = entry_frames[entries], self._get_mixtures(state)
            log_likelihoods = mixtures.log_likelihoods(features[frames])
            fine_posteriors = np.exp(log_likelihoods - log_likelihoods.max(1, keepdims=True))
            fine_posteriors *= coarse.weights[entries, None] / fine_posteriors.sum(1, keepdims=True)
            rows, columns = np.nonzero(fine_posteriors > self._min_posterior)
            parts.append((frames[rows], fine_states[columns], fine_posteriors[rows, columns]))
        frames, ids, weights = map(np.concatenate, zip(*parts, strict=True))
        return Posteriors.from_entries(len(coarse), frames, ids, weights)
