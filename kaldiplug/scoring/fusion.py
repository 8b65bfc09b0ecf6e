"""Fusion and calibration, by prior-weighted logistic regression."""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from kaldiplug.arrays import Bools, Floats, Ints
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.io.store import serializable
from kaldiplug.scoring.measures import SRE06, validate_scores

FOLDS = 5
RIDGE = 0.01  # in trials of the minority class, on the weights of standardised scores
MAX_ITERATIONS = 100
FIXED_INTERCEPT_RIDGE = 1e9  # a ridge that holds the intercept at its initial value


@serializable("fusion")
@dataclass(frozen=True, eq=False)
class Fusion:
    """An affine map from the scores of one or more systems to a log-likelihood ratio.

    Attributes:
        weights: Shape (system_count,).
        offset: Added to the weighted sum, in nats.
    """

    weights: Floats
    offset: float

    def apply(self, scores: Floats) -> Floats:
        """Map `scores` (trial_count, system_count) to natural LLRs, shape (trial_count,)."""
        scores = _to_columns(scores)
        if scores.shape[1] != len(self.weights):
            raise InputError(
                f"this fusion takes the scores of {len(self.weights)} system(s), "
                f"not of {scores.shape[1]}"
            )
        return scores @ self.weights + self.offset


@serializable("trained-fusion")
@dataclass(frozen=True)
class TrainedFusion:
    """A `fusion` with the keys of its training trials, which must not be used to test it."""

    fusion: Fusion
    training_keys: tuple[str, ...]


def fit_fusion(
    scores: Floats,
    labels: Bools | None,
    prior: float = SRE06.effective_prior,
    weights: Floats | None = None,
    offset: bool = True,
) -> Fusion:
    """Fit a `Fusion` by minimizing the prior-weighted cross-entropy.

    Args:
        scores: Shape (trial_count, system_count), or (trial_count,) for one system.
        labels: Shape (trial_count,). True for target trials.
        prior: Total weight of the target trials, in (0, 1).
        weights: Relative weight of each trial within its class, shape (trial_count,).
        offset: Whether to fit an offset. If false, scores of 0 map to a ratio of 0.
    """
    scores, labels = validate_scores(_to_columns(scores), labels)
    if not 0 < prior < 1:
        raise InputError(f"prior must be in (0, 1), got {prior}")
    trial_weights = _normalize_weights(labels, prior, weights)
    mean = trial_weights @ scores * offset
    stddev = np.sqrt(trial_weights @ (scores - mean) ** 2)
    stddev[stddev <= 1e-12 * np.abs(mean)] = np.inf  # a constant system gets no weight
    inputs = np.column_stack([(scores - mean) / stddev, np.ones(len(scores))])
    minority_count = min(
        np.count_nonzero(trial_weights[labels]), np.count_nonzero(trial_weights[~labels])
    )
    ridge = np.append(
        np.full(len(mean), RIDGE * min(prior, 1 - prior) / minority_count),
        0 if offset else FIXED_INTERCEPT_RIDGE,
    )
    prior_odds = math.log(prior / (1 - prior))
    solution = _minimize_logistic_loss(
        inputs * np.where(labels, 1, -1)[:, None], trial_weights, ridge, prior_odds
    )
    slopes = solution[:-1] / stddev
    return Fusion(slopes, float(solution[-1] - slopes @ mean - prior_odds))


def cross_validate(
    scores: Floats,
    labels: Bools | None,
    speakers: Ints,
    prior: float = SRE06.effective_prior,
    folds: int = FOLDS,
    seed: int = 0,
) -> Floats:
    """Return each trial's LLR, shape (trial_count,), from a fusion fitted without its speakers.

    Args:
        scores: Shape (trial_count, system_count), or (trial_count,) for one system.
        labels: Shape (trial_count,). True for target trials.
        speakers: Speaker indices from `trial_speakers`, shape (trial_count, 2).
        prior: Total weight of the target trials, in (0, 1).
        folds: Number of speaker folds; at least 3.
        seed: Seed that breaks ties in the assignment of speakers to folds.
    """
    scores, labels = validate_scores(_to_columns(scores), labels)
    if folds < 3:
        raise InputError(f"cross-validation needs at least 3 folds, got folds={folds}")
    # Round-robin assignment in order of target count balances the targets across folds.
    target_counts = np.bincount(speakers[labels, 0], minlength=speakers.max() + 1)
    order = np.lexsort((np.random.default_rng(seed).random(len(target_counts)), target_counts))
    low, high = np.sort((np.argsort(order) % folds)[speakers], axis=1).T
    fused = np.empty(len(scores))
    for a, b in combinations_with_replacement(np.unique([low, high]), 2):
        held_out = (low == a) & (high == b)
        if held_out.any():
            train = (low != a) & (low != b) & (high != a) & (high != b)
            with add_error_context(
                f"too few speakers ({len(target_counts)}) to cross-validate; in one fold"
            ):
                fusion = fit_fusion(scores[train], labels[train], prior)
            fused[held_out] = fusion.apply(scores[held_out])
    return fused


def _to_columns(scores: Floats) -> Floats:
    scores = np.asarray(scores, np.float64)
    return scores[:, None] if scores.ndim == 1 else scores


def _normalize_weights(labels: Bools, prior: float, weights: Floats | None) -> Floats:
    """Trial weights that sum to `prior` over the targets, and to 1 over all."""
    weights = np.ones(len(labels)) if weights is None else np.asarray(weights, np.float64)
    if weights.shape != labels.shape or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("weights must hold one finite, non-negative value per trial")
    if not (weights[labels].any() and weights[~labels].any()):
        raise InputError("weights must have a positive sum over targets and over non-targets")
    totals = weights[labels].sum(), weights[~labels].sum()
    return weights * np.where(labels, prior / totals[0], (1 - prior) / totals[1])


def _minimize_logistic_loss(
    signed: Floats, trial_weights: Floats, ridge: Floats, intercept: float
) -> Floats:
    """Minimize `trial_weights · softplus(−signed w) + ridge · w² / 2` by damped Newton steps."""

    def compute_loss(point: Floats) -> tuple[float, Floats]:
        margins = signed @ point
        losses = np.maximum(-margins, 0) + np.log1p(np.exp(-np.abs(margins)))
        return trial_weights @ losses + ridge @ (point - start) ** 2 / 2, -np.expm1(-losses)

    point = start = np.append(np.zeros(len(ridge) - 1), intercept)
    loss, errors = compute_loss(point)
    for _ in range(MAX_ITERATIONS):
        gradient = ridge * (point - start) - (trial_weights * errors) @ signed
        hessian = (signed.T * (trial_weights * errors * (1 - errors))) @ signed + np.diag(ridge)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-10 * loss:
            return point - step
        while (candidate := compute_loss(point - step))[0] > loss:
            step /= 2
        point, (loss, errors) = point - step, candidate
    return point
