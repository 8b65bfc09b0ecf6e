"""Log-likelihood-ratio scoring and linear scoring of adapted GMMs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.factor.analysis import FactorModel, standardize_stats
from kaldiplug.factor.gaussian_selection import (
    TOP_GAUSSIANS,
    GaussianSelection,
    compute_score_weights,
)
from kaldiplug.io.store import serializable

# Enrolment time is cubic in the session count, so sides beyond this limit are concatenated.
MAX_SESSIONS = 16


@serializable("GMM scorer")
@dataclass(frozen=True, eq=False)
class Scorer:
    """Enrols speakers with a factor model, and scores test sides against them.

    Attributes:
        model: The MAP or JFA model.
        iterations: The number of adaptation iterations at enrolment.
        top: The number of Gaussians that are scored per frame.
        linear: Whether to use the linear approximation of the log-likelihood ratio.
    """

    model: FactorModel
    iterations: int = 1
    top: int = TOP_GAUSSIANS
    linear: bool = False

    def enroll(self, sides: Sequence[Floats]) -> Floats:
        """Return a speaker model, one row per Gaussian, from `sides`, each (frame_count, dim)."""
        ubm, session_count = self.model.ubm, min(len(sides), MAX_SESSIONS)
        sessions = [
            self._select_gaussians(np.concatenate(sides[n::session_count]))
            for n in range(session_count)
        ]
        shifts = self.model.adapt(sessions, self.iterations)[0]
        return (
            shifts / np.sqrt(ubm.variances) if self.linear else compute_score_weights(ubm, shifts)
        )

    def prepare(self, features: Floats) -> GaussianSelection | Floats:
        """Return the channel-compensated input of `score` for `features` (frame_count, dim)."""
        ubm = self.model.ubm
        if self.linear:
            counts, sums = standardize_stats(ubm, ubm.stats(features))
            channel = self.model.solve(counts[None], sums[None])[1][0]
            return (sums - counts[:, None] * channel) / max(len(features), 1)
        if self.model.channel_rank:
            features = self.model.without_channel(self._select_gaussians(features))
        return GaussianSelection.from_features(ubm, features, self.top)

    def score(
        self, test: GaussianSelection | Floats, models: Floats, model_indices: Ints
    ) -> Floats:
        """Return the per-frame score of `test` against each of `models[model_indices]`.

        `test` is a result of `prepare`, and `models` stacks results of `enroll`.
        """
        if isinstance(test, GaussianSelection):
            return test.scores(models, model_indices)
        return np.array([np.vdot(models[row], test) for row in model_indices], np.float64)

    def _select_gaussians(self, features: Floats) -> GaussianSelection:
        return GaussianSelection.from_features(
            self.model.ubm, features, max(self.top, TOP_GAUSSIANS)
        )
