"""The error rates of a system's cross-validated trials, from which a threshold is chosen."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kaldiplug.arrays import Bools, Floats
from kaldiplug.errors import InputError
from kaldiplug.io.store import serializable

MAX_POINT_COUNT = 256
MIN_FALSE_ACCEPT_COUNT = 10  # a rate that rests on fewer errors is uncertain by a factor of 2


class OperatingPoint(NamedTuple):
    """The error rates, as fractions, of accepting the scores at or above `threshold`."""

    threshold: float
    false_accept_rate: float
    miss_rate: float


@serializable("operating points")
@dataclass(frozen=True, eq=False)
class OperatingPoints:
    """Points of a DET curve, evenly spaced in the log of the false accept rate.

    Attributes:
        points: A row per `OperatingPoint`, by increasing false accept rate; (point_count, 3).
        nontarget_count: The number of non-target trials behind the rates.
    """

    points: Floats
    nontarget_count: int

    @classmethod
    def fit(cls, scores: Floats, labels: Bools) -> OperatingPoints:
        """Measure the trials with `scores` and target `labels`, both of shape (trial_count,)."""
        targets, nontargets = np.sort(scores[labels]), np.sort(scores[~labels])
        count = len(nontargets)
        ranks = np.geomspace(MIN_FALSE_ACCEPT_COUNT, count, MAX_POINT_COUNT).round().astype(int)
        ranks = np.unique(ranks[(ranks >= MIN_FALSE_ACCEPT_COUNT) & (ranks < count)])
        # The lowest threshold that rejects all but `rank` non-targets.
        thresholds = np.nextafter(nontargets[count - 1 - ranks].astype(np.float64), np.inf)
        miss_rates = targets.searchsorted(thresholds) / len(targets)
        return cls(np.column_stack([thresholds, ranks / count, miss_rates]), count)

    def find_point(self, max_false_accept_rate: float, trial_count: int = 1) -> OperatingPoint:
        """Return the point with the fewest misses that meets `max_false_accept_rate`.

        The rate is the probability that any of `trial_count` non-target trials is accepted, so
        each trial gets an equal share of it. Raises InputError if too few trials measured that.
        """
        if not 0 < max_false_accept_rate < 1:
            raise InputError(
                f"max_false_accept_rate must be between 0 and 1, got {max_false_accept_rate:g}"
            )
        trial_rate = max_false_accept_rate / trial_count
        if not (count := self.points[:, 1].searchsorted(trial_rate, "right")):
            share = f" over {trial_count:,} comparisons" if trial_count > 1 else ""
            raise InputError(
                f"max_false_accept_rate={max_false_accept_rate:g}{share} needs "
                f"{MIN_FALSE_ACCEPT_COUNT / trial_rate:,.0f} cross-validated non-target trials, "
                f"and the system has {self.nontarget_count:,}; allow a higher rate, decide by a "
                "prior, or train on more speakers"
            )
        return OperatingPoint(*self.points[count - 1].tolist())
