"""Scores to log-likelihood ratios, given how much speech each end of the trial had."""

from dataclasses import dataclass

import numpy as np

from kaldiplug.arrays import Bools, Floats
from kaldiplug.io.store import serializable
from kaldiplug.scoring.fusion import Fusion, fit_fusion
from kaldiplug.scoring.reliability import neutralize_short_trials

HALF_RELIABLE_FRAMES = 500
PRIOR = 0.2  # between Cllr's even odds and the rare targets of most applications


@serializable("calibration")
@dataclass(frozen=True, eq=False)
class Calibration:
    """Noise shrinks the gap between target and non-target scores by a quality q, from 0 to 1.

    For Gaussian scores, the ratio is then a weighted sum of q × score, q and q², so that it goes
    to zero with the speech. An end with `half_reliable_frames` frames of speech has q = 1/2.
    """

    fusion: Fusion
    half_reliable_frames: float = HALF_RELIABLE_FRAMES

    @classmethod
    def fit(
        cls, scores: Floats, frames: tuple[Floats, Floats], labels: Bools, weights: Floats
    ) -> Calibration:
        """Fit to trials: `scores`, both ends' `frames`, target `labels` and `weights`.

        Every array has shape (trial_count,).
        """
        terms = _compute_quality_terms(scores, frames, HALF_RELIABLE_FRAMES)
        return cls(fit_fusion(terms, labels, PRIOR, weights, offset=False))

    def __call__(self, scores: Floats, frames: tuple[Floats, Floats]) -> Floats:
        """Convert `scores` (trial_count,) to natural log ratios, given both ends' `frames`."""
        terms = _compute_quality_terms(scores, frames, self.half_reliable_frames)
        return neutralize_short_trials(self.fusion.apply(terms), 0.0, *frames)


def _compute_quality_terms(
    scores: Floats, frames: tuple[Floats, Floats], half_reliable_frames: float
) -> Floats:
    model, test = (count / (count + half_reliable_frames) for count in frames)
    quality = np.sqrt(model * test)
    return np.column_stack([quality * scores, quality, quality**2])
