"""Confidence intervals from a bootstrap over speakers."""

from typing import NamedTuple

import numpy as np

from kaldiplug._core import scoring
from kaldiplug.arrays import Bools, Floats, Ints
from kaldiplug.errors import InputError
from kaldiplug.scoring.measures import SRE06, Costs, validate_scores

MEASURES = ("eer", "min_dcf", "min_dcf_norm", "min_cllr")
ROUNDS = 1000
LEVEL = 0.95
# With two speakers every valid resample equals the original, so the interval has zero width.
MIN_SPEAKERS = 3


class Interval(NamedTuple):
    """The bounds of a confidence interval, in the unit of its measure."""

    low: float
    high: float


def intervals(
    scores: Floats,
    labels: Bools | None,
    speakers: Ints,
    costs: Costs = SRE06,
    *,
    rounds: int = ROUNDS,
    level: float = LEVEL,
    seed: int = 0,
) -> dict[str, Interval]:
    """Return a percentile bootstrap interval for each name in `MEASURES`.

    Args:
        scores: Shape (trial_count,).
        labels: Shape (trial_count,). True for target trials.
        speakers: Speaker indices from `trial_speakers`, shape (trial_count, 2).
        costs: The operating point of the DCF.
        rounds: Number of resamples.
        level: Confidence level, in (0, 1).
        seed: Seed of the random number generator.
    """
    return _compute_percentiles(resample(scores, labels, speakers, costs, rounds, seed), level)


def paired_intervals(
    first: Floats,
    second: Floats,
    labels: Bools | None,
    speakers: Ints,
    costs: Costs = SRE06,
    *,
    ratio: bool = False,
    rounds: int = ROUNDS,
    level: float = LEVEL,
    seed: int = 0,
) -> dict[str, Interval]:
    """Return intervals for the difference of two systems' `MEASURES` on the same resamples.

    `first` and `second` are the systems' scores, each of shape (trial_count,). The intervals bound
    first − second, or first / second if `ratio` is true. The other parameters are as in
    `intervals`.
    """
    a, b = (resample(scores, labels, speakers, costs, rounds, seed) for scores in (first, second))
    with np.errstate(divide="ignore", invalid="ignore"):
        return _compute_percentiles(np.where(a == b, 1, a / b) if ratio else a - b, level)


def resample(
    scores: Floats, labels: Bools | None, speakers: Ints, costs: Costs, rounds: int, seed: int
) -> Floats:
    """Return `MEASURES` for each resample that holds both classes, shape (at most rounds, 4).

    The parameters are as in `intervals`.
    """
    scores, labels = validate_scores(scores, labels)
    if speakers.shape != (len(scores), 2):
        raise InputError(f"{len(scores):,} trials, but speakers of shape {speakers.shape}")
    speaker_indices = np.flatnonzero(np.bincount(speakers.ravel()))
    if (count := len(speaker_indices)) < MIN_SPEAKERS:
        raise InputError(f"intervals need {MIN_SPEAKERS} speakers, but the trials have {count}")
    rng = np.random.default_rng(seed)
    multiplicities = np.zeros((rounds, speaker_indices[-1] + 1), np.uint8)
    for row in multiplicities:
        row[speaker_indices] = np.bincount(rng.integers(count, size=count), minlength=count)

    def sort_trials(mask: Bools) -> tuple[Floats, Ints]:
        order = np.flatnonzero(mask)[np.argsort(scores[mask])]
        return scores[order], speakers.take(order, axis=0)

    classes = *sort_trials(labels), *sort_trials(~labels)
    eer, min_dcf, min_cllr = np.transpose(
        scoring.compute_bootstrap_metrics(*classes, costs.weights, multiplicities)
    )
    return np.stack([100 * eer, min_dcf, min_dcf / costs.trivial_dcf, min_cllr], 1)[~np.isnan(eer)]


def _compute_percentiles(samples: Floats, level: float) -> dict[str, Interval]:
    if not len(samples):
        raise InputError("no resample held both kinds of trial; increase rounds")
    low, high = np.quantile(samples, [(1 - level) / 2, (1 + level) / 2], 0, method="nearest")
    return {name: Interval(float(low[i]), float(high[i])) for i, name in enumerate(MEASURES)}
