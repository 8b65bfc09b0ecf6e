"""EER, detection costs, Cllr and the calibration verdict."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from kaldiplug._core import scoring
from kaldiplug.arrays import Bools, Floats
from kaldiplug.errors import InputError
from kaldiplug.scoring.trials import as_labels

type CalibrationVerdict = Literal[
    "good", "too_few_trials", "too_many_false_accepts", "too_many_misses", "high_cllr"
]

MIN_CALIBRATION_TRIALS = 30  # per class
MAX_CALIBRATION_LOSS = 0.1  # of the normalized DCF, and of Cllr in bits


@dataclass(frozen=True)
class Costs:
    """An operating point. The default is that of NIST SRE 2006.

    Attributes:
        p_target: Prior probability of a target trial, in (0, 1).
        c_miss: Cost of a miss; positive.
        c_fa: Cost of a false accept; positive.
    """

    p_target: float = 0.01
    c_miss: float = 10.0
    c_fa: float = 1.0

    def __post_init__(self) -> None:
        if not (0 < self.p_target < 1 and all(0 < cost < math.inf for cost in self.weights)):
            raise InputError(
                "the prior p_target must be in (0, 1), and c_miss and c_fa positive and finite; "
                f"got {self.p_target:g}, {self.c_miss:g} and {self.c_fa:g}"
            )

    def __str__(self) -> str:
        return f"Ptarget {self.p_target:g}, Cmiss {self.c_miss:g}, Cfa {self.c_fa:g}"

    @property
    def weights(self) -> tuple[float, float]:
        """The DCF's factors for the miss rate and the false-alarm rate."""
        return self.c_miss * self.p_target, self.c_fa * (1 - self.p_target)

    @property
    def trivial_dcf(self) -> float:
        """The cost of rejecting or accepting everything, whichever is less."""
        return min(self.weights)

    @property
    def effective_prior(self) -> float:
        """The target prior that leads to the same decisions with equal costs."""
        return self.weights[0] / sum(self.weights)

    @property
    def bayes_threshold(self) -> float:
        """The threshold on natural log-likelihood ratios that minimizes the expected cost."""
        return math.log(self.weights[1] / self.weights[0])


SRE06 = Costs()
PRESETS = {
    "sre05": SRE06,
    "sre06": SRE06,
    "sre08": SRE06,
    "sre10": Costs(0.001, 1, 1),
    "sre12-1": Costs(0.01, 1, 1),
    "sre12-2": Costs(0.001, 1, 1),
    "sre16-1": Costs(0.01, 1, 1),
    "sre16-2": Costs(0.005, 1, 1),
    "voxsrc": Costs(0.05, 1, 1),
}


@dataclass(frozen=True)
class Measures:
    """Detection performance on one trial list. Fields that need a threshold are None without one.

    Attributes:
        targets: Number of target trials.
        nontargets: Number of non-target trials.
        eer: Equal error rate on the ROC convex hull, in percent.
        min_dcf: Minimum of the detection cost function (DCF) over all thresholds.
        min_dcf_norm: `min_dcf` divided by `Costs.trivial_dcf`.
        min_cllr: Cllr after the optimal monotonic calibration, in bits.
        cllr: Log-likelihood-ratio cost, in bits.
        threshold: The lowest score that is accepted.
        act_dcf: DCF at `threshold`.
        act_dcf_norm: `act_dcf` divided by `Costs.trivial_dcf`.
        hter: Mean of `miss_rate` and `false_accept_rate`, in percent.
        miss_rate: Target trials that are not accepted at `threshold`, in percent.
        false_accept_rate: Non-target trials that are accepted at `threshold`, in percent.
        auc: Area under the ROC curve, in [0, 1]; ties count half.
        calibration: Verdict on the calibration, if the scores are log-likelihood ratios.
    """

    targets: int
    nontargets: int
    eer: float
    min_dcf: float
    min_dcf_norm: float
    min_cllr: float
    cllr: float
    threshold: float | None = None
    act_dcf: float | None = None
    act_dcf_norm: float | None = None
    hter: float | None = None
    miss_rate: float | None = None
    false_accept_rate: float | None = None
    auc: float | None = None
    calibration: CalibrationVerdict | None = None


def evaluate(
    scores: Floats,
    labels: Bools | None,
    costs: Costs = SRE06,
    threshold: float | None = None,
    calibrated: bool = False,
    *,
    is_undecided: Bools | None = None,
) -> Measures:
    """Compute the detection measures of `scores`.

    Args:
        scores: Shape (trial_count,). Higher means "same speaker".
        labels: Shape (trial_count,). True for target trials; both classes must occur.
        costs: The operating point of the DCF.
        threshold: The lowest score that is accepted.
        calibrated: Whether the scores are natural log-likelihood ratios. If so, `threshold`
            defaults to the Bayes threshold and the calibration is assessed.
        is_undecided: Shape (trial_count,). True for trials with no decision, which are never
            accepted at `threshold`.
    """
    scores, labels = validate_scores(np.ravel(scores), labels)
    targets, nontargets = _split_and_sort(scores, labels)
    eer, min_dcf, min_cllr = scoring.compute_metrics(targets, nontargets, costs.weights)
    measures = Measures(
        targets=len(targets),
        nontargets=len(nontargets),
        eer=100 * eer,
        min_dcf=min_dcf,
        min_dcf_norm=min_dcf / costs.trivial_dcf,
        min_cllr=min_cllr,
        cllr=(_compute_mean_softplus(-targets) + _compute_mean_softplus(nontargets)) / math.log(4),
        auc=_compute_auc(targets, nontargets),
    )
    if calibrated:
        verdict = _assess_calibration(targets, nontargets, costs, measures)
        measures = replace(measures, calibration=verdict)
        threshold = costs.bayes_threshold if threshold is None else threshold
    if threshold is None:
        return measures
    if not math.isfinite(threshold):
        raise InputError(f"threshold must be a finite number, got {threshold}")
    if is_undecided is not None:
        targets, nontargets = _split_and_sort(np.where(is_undecided, -np.inf, scores), labels)
    miss_rate, false_accept_rate = map(float, compute_error_rates(targets, nontargets, threshold))
    dcf = costs.weights[0] * miss_rate + costs.weights[1] * false_accept_rate
    return replace(
        measures,
        threshold=float(threshold),
        act_dcf=dcf,
        act_dcf_norm=dcf / costs.trivial_dcf,
        hter=50 * (miss_rate + false_accept_rate),
        miss_rate=100 * miss_rate,
        false_accept_rate=100 * false_accept_rate,
    )


def describe_unmeasurable(labels: Bools | None) -> str | None:
    """Return why `labels` (trial_count,) allow no measures, or None if both classes occur."""
    if labels is None:
        return "the trials have no target and nontarget labels"
    if not labels.any():
        return "there are no target trials"
    return "there are no non-target trials" if labels.all() else None


def validate_scores(scores: Floats, labels: Bools | None) -> tuple[Floats, Bools]:
    """Return `scores` (trial_count, ...) as float64 and `labels` (trial_count,) as booleans.

    Raises:
        InputError: If a score is not finite, the lengths differ, or a class has no trials.
    """
    labels = None if labels is None else as_labels(labels)
    if (reason := describe_unmeasurable(labels)) or labels is None:
        raise InputError(f"{reason}; both kinds of trial are needed")
    scores = np.asarray(scores, np.float64)
    if scores.shape[:1] != labels.shape:
        raise InputError(f"{len(labels):,} labels, but scores of shape {scores.shape}")
    if not np.isfinite(scores).all():
        raise InputError(f"score {np.argwhere(~np.isfinite(scores))[0, 0]} is not finite")
    return scores, labels


def sort_by_class(scores: Floats, labels: Bools | None) -> tuple[Floats, Floats]:
    """Split `scores` (trial_count,) by `labels` into ascending target and non-target scores."""
    return _split_and_sort(*validate_scores(np.ravel(scores), labels))


def compute_error_rates(
    targets: Floats, nontargets: Floats, thresholds: Floats | float
) -> tuple[Floats, Floats]:
    """Return the miss and false accept rates, in [0, 1], each in the shape of `thresholds`.

    `targets` and `nontargets` are the scores of each class, in ascending order.
    """
    misses = np.searchsorted(targets, thresholds)
    false_accepts = len(nontargets) - np.searchsorted(nontargets, thresholds)
    return np.asarray(misses / len(targets)), np.asarray(false_accepts / len(nontargets))


def _split_and_sort(scores: Floats, labels: Bools) -> tuple[Floats, Floats]:
    targets, nontargets = scores[labels], scores[~labels]
    targets.sort()
    nontargets.sort()
    return targets, nontargets


def _assess_calibration(
    targets: Floats, nontargets: Floats, costs: Costs, measures: Measures
) -> CalibrationVerdict:
    """Compare the DCF at the Bayes threshold, and then Cllr, with their minima."""
    if min(len(targets), len(nontargets)) < MIN_CALIBRATION_TRIALS:
        return "too_few_trials"
    thresholds = np.r_[costs.bayes_threshold, targets, np.inf]
    dcfs = np.dot(costs.weights, compute_error_rates(targets, nontargets, thresholds))
    if dcfs[0] - measures.min_dcf > MAX_CALIBRATION_LOSS * costs.trivial_dcf:
        is_too_low = costs.bayes_threshold < thresholds[dcfs.argmin()]
        return "too_many_false_accepts" if is_too_low else "too_many_misses"
    return "high_cllr" if measures.cllr - measures.min_cllr > MAX_CALIBRATION_LOSS else "good"


def _compute_auc(targets: Floats, nontargets: Floats) -> float:
    ranks = np.searchsorted(nontargets, targets) + np.searchsorted(nontargets, targets, "right")
    return float(ranks.mean()) / (2 * len(nontargets))


def _compute_mean_softplus(values: Floats) -> float:
    # Blocks stay in the CPU cache, and these ufuncs are vectorized where logaddexp is not.
    blocks = np.array_split(values, len(values) // 16384 + 1)
    total = sum((np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))).sum() for x in blocks)
    return float(total) / len(values)
