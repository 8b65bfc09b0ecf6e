"""Training objectives of a channel map, as functions of the mapped sides' statistics.

First-order statistics and means are offsets from the UBM means, in UBM standard deviations. Each
objective returns its value Q, summed over the sides and to be maximized, and its gradient.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from kaldiplug._core import channel
from kaldiplug.adapt.channel.piecewise import compute_piece_weights
from kaldiplug.arrays import Bools, Floats, Ints
from kaldiplug.data.sides import Side
from kaldiplug.factor.map import RELEVANCE
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.memo import memoized_property

type StatsGradient = tuple[Floats, Floats]  # ∂Q/∂counts and ∂Q/∂sums


@dataclass(frozen=True, eq=False)
class SideStats:
    """Standardized statistics of sides, usable as tests and as MAP-adapted models.

    Attributes:
        sides: The sides; several may have the same speaker.
        counts: Occupancies in frames, (side_count, gaussian_count).
        sums: First-order statistics, (side_count, gaussian_count, dim).
        relevance: The MAP relevance factor, in frames.
    """

    sides: Sequence[Side]
    counts: Floats
    sums: Floats
    relevance: float = RELEVANCE

    def scores(self, tests: SideStats) -> Floats:
        """Return per-frame log-likelihood ratios of `tests`, (test_count, model_count)."""
        products = _flatten_rows(tests.sums) @ _flatten_rows(self.offsets).T
        return (products - tests.counts @ self._energies.T) / tests.lengths[:, None]

    def compute_test_gradient(self, tests: SideStats, score_gradient: Floats) -> StatsGradient:
        """Backpropagate `score_gradient` (test_count, model_count) to the statistics of `tests`."""
        weights = tests._divide_by_lengths(score_gradient)
        return -weights @ self._energies, (weights @ _flatten_rows(self.offsets)).reshape(
            tests.sums.shape
        )

    def compute_model_gradient(self, tests: SideStats, score_gradient: Floats) -> StatsGradient:
        """Backpropagate `score_gradient` (test_count, model_count) to the models' statistics."""
        weights = tests._divide_by_lengths(score_gradient).T
        sum_gradient = (weights @ _flatten_rows(tests.sums)).reshape(self.sums.shape)
        sum_gradient -= (weights @ tests.counts)[:, :, None] * self.offsets
        sum_gradient /= (self.counts + self.relevance)[:, :, None]
        return -np.einsum("mgd,mgd->mg", sum_gradient, self.offsets), sum_gradient

    def get_target_mask(self, tests: SideStats) -> Bools:
        """Return the target-trial mask for `tests`, (test_count, model_count)."""
        speakers = np.array([side.speaker for side in tests.sides])
        return speakers[:, None] == np.array([side.speaker for side in self.sides])

    def select(self, rows: Sequence[int]) -> SideStats:
        """Return the statistics of the sides at the indices `rows`."""
        sides = [self.sides[row] for row in rows]
        return SideStats(sides, self.counts[rows], self.sums[rows], self.relevance)

    @memoized_property
    def lengths(self) -> Floats:
        """The frame count of each side, shape (side_count,)."""
        return self.counts.sum(1)

    @memoized_property
    def offsets(self) -> Floats:
        """The MAP mean offsets in UBM standard deviations, (side_count, gaussian_count, dim)."""
        return self.sums / (self.counts + self.relevance)[:, :, None]

    @memoized_property
    def prior(self) -> tuple[Floats, Floats]:
        """The mean and the variance of `offsets` over the sides, each (gaussian_count, dim)."""
        return self.offsets.mean(0), self.offsets.var(0)

    @memoized_property
    def _energies(self) -> Floats:
        return np.einsum("mgd,mgd->mg", self.offsets, self.offsets) / 2

    def _divide_by_lengths(self, score_gradient: Floats) -> Floats:
        return (score_gradient / self.lengths[:, None]).astype(self.sums.dtype)


class Alignment:
    """A soft alignment of `frames` (frame_count, dim) to their `top` Gaussians in `ubm`.

    Side u has the frames `starts[u]:starts[u + 1]`.
    """

    def __init__(self, ubm: AcousticModel, frames: Floats, starts: Ints, top: int) -> None:
        self._arrays = (
            *compute_piece_weights(ubm, frames, top),
            starts,
            ubm.means,
            ubm.variances**-0.5,
        )

    def stats(self, sides: Sequence[Side], relevance: float = RELEVANCE) -> SideStats:
        """Accumulate the statistics of `sides`, whose models use the MAP factor `relevance`."""
        return SideStats(sides, *channel.accumulate_utterance_stats(*self._arrays), relevance)

    def compute_frame_gradient(self, stats_gradient: StatsGradient) -> Floats:
        """Backpropagate `stats_gradient` to the frames, (frame_count, dim)."""
        return channel.compute_frame_gradients(*self._arrays, *stats_gradient)


class Objective(Protocol):
    """An objective with one term for each role of the mapped sides: test and model."""

    def as_tests(self, reference: SideStats, mapped: SideStats) -> tuple[float, StatsGradient]:
        """Return Q and its gradient for `mapped` tests and `reference` models, as in the paper."""

    def as_models(self, reference: SideStats, mapped: SideStats) -> tuple[float, StatsGradient]:
        """Return the weighted Q and its gradient for `mapped` models and `reference` tests.

        A map that is trained without this term degrades enrolment sides.
        """


@dataclass(frozen=True)
class PredictiveRatio:
    """Objective A: the per-frame log ratio of speaker likelihood to Bayesian predictive density.

    Attributes:
        prior_scale: Scales the prior moments of the speaker offsets; at 0 the denominator is the
            UBM.
        reverse_weight: The weight of the term in which the mapped sides are models.
    """

    prior_scale: float = 1.0
    reverse_weight: float = 2.0

    def as_tests(self, reference: SideStats, mapped: SideStats) -> tuple[float, StatsGradient]:
        """Return Q and its gradient for `mapped` tests and `reference` models."""
        targets = _normalize_rows(reference.get_target_mask(mapped))
        means, variances = (self.prior_scale * moment for moment in reference.prior)
        counts, lengths = mapped.counts[:, :, None], mapped.lengths[:, None, None]
        variance_inflation, residuals = 1 + counts * variances, mapped.sums - counts * means
        # The MAP offsets of an unknown speaker, given this side.
        posterior_means = means + residuals * variances / variance_inflation
        predictive = (
            mapped.sums * means + residuals * posterior_means - np.log(variance_inflation)
        ) / (2 * lengths)
        value = (targets * reference.scores(mapped)).sum() - predictive.sum(dtype=np.float64)
        count_gradient, sum_gradient = reference.compute_test_gradient(mapped, targets)
        count_gradient += (
            (posterior_means**2 + variances / variance_inflation) / (2 * lengths)
        ).sum(2)
        return float(value), (count_gradient, sum_gradient - posterior_means / lengths)

    def as_models(self, reference: SideStats, mapped: SideStats) -> tuple[float, StatsGradient]:
        """Return Q and its gradient for `mapped` models and `reference` tests.

        Each model contributes its mean target score minus `prior_scale` times its overall mean
        score.
        """
        targets = _normalize_rows(reference.get_target_mask(mapped)).T
        weights = self.reverse_weight * (targets - self.prior_scale / len(targets))
        value = (weights * mapped.scores(reference)).sum()
        return float(value), mapped.compute_model_gradient(reference, weights)


@dataclass(frozen=True)
class SpeakerPosterior:
    """Objective B: the log posterior of each target model against the impostor models.

    Attributes:
        sharpness: The paper's κ times the frame count. Q is divided by it, so for large values Q
            tends to the margin over the best impostor, where that is negative.
        pooled: Whether to average the impostor likelihood over the sides, which models a single
            decision threshold.
        reverse_weight: The weight of the term in which the mapped sides are models.
    """

    sharpness: float = 10.0
    pooled: bool = True
    reverse_weight: float = 0.5

    def as_tests(self, reference: SideStats, mapped: SideStats) -> tuple[float, StatsGradient]:
        """Return Q and its gradient for `mapped` tests and `reference` models."""
        value, score_gradient = self._compute_log_posterior(
            reference.scores(mapped), reference.get_target_mask(mapped)
        )
        return value, reference.compute_test_gradient(mapped, score_gradient)

    def as_models(self, reference: SideStats, mapped: SideStats) -> tuple[float, StatsGradient]:
        """Return the weighted Q and its gradient for `mapped` models and `reference` tests."""
        value, score_gradient = self._compute_log_posterior(
            mapped.scores(reference).T, reference.get_target_mask(mapped)
        )
        weight = self.reverse_weight
        return weight * value, mapped.compute_model_gradient(reference, weight * score_gradient.T)

    def _compute_log_posterior(self, scores: Floats, is_target: Bools) -> tuple[float, Floats]:
        """Return Q and ∂Q/∂scores for `scores` (mapped_count, reference_count)."""
        scores, axis = self.sharpness * scores.astype(np.float64), None if self.pooled else 1
        impostor_scores = np.where(is_target, -1e30, scores)
        impostor_logsumexp = np.logaddexp.reduce(impostor_scores, axis, keepdims=True)
        log_odds = scores - impostor_logsumexp + self.pooled * np.log(len(scores))
        log_posteriors, targets = -np.logaddexp(0, -log_odds), _normalize_rows(is_target)
        miss_probabilities = targets * -np.expm1(log_posteriors)
        score_gradient = miss_probabilities - miss_probabilities.sum(axis, keepdims=True) * np.exp(
            impostor_scores - impostor_logsumexp
        )
        return float((targets * log_posteriors).sum() / self.sharpness), score_gradient


OBJECTIVES: dict[str, Objective] = {
    "a": PredictiveRatio(),
    "b": SpeakerPosterior(),
    "b-unpooled": SpeakerPosterior(pooled=False),
    "ubm": PredictiveRatio(prior_scale=0.0, reverse_weight=0.25),
    "best-impostor": SpeakerPosterior(sharpness=1e4, pooled=False),
}


def _normalize_rows(mask: Bools) -> Floats:
    return mask / np.maximum(mask.sum(1, keepdims=True), 1)


def _flatten_rows(array: Floats) -> Floats:
    return array.reshape(len(array), -1)
