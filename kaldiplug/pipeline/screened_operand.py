"""One end of some trials, together with what screening found in its sides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.extraction.screening import SideAnalysis
from kaldiplug.svm.models import LinearModels
from kaldiplug.verifiers.protocol import TrialOperand


@dataclass(frozen=True)
class ScreenedOperand(TrialOperand):
    """An operand whose sides can be represented again without some of their audio.

    Attributes:
        dataset: Where the sides are; None if only their vectors and landmarks were kept.
        sides: The screened side of each row.
        analyses: The analysis of each row.
        side_distances: Each row's distances from the background, (row_count, condition_count).
        models: The model of each key, if they were trained ahead of scoring.
    """

    dataset: CachedDataset | None
    sides: Sequence[Side]
    analyses: Sequence[SideAnalysis]
    side_distances: Floats
    models: LinearModels | None = None

    @cached_property
    def frames(self) -> Floats:
        """The speech frames of each trial's key, shape (trial_count,)."""
        return super().frames

    @cached_property
    def distances(self) -> Floats:
        """Each trial's distances, averaged over its speech: (trial_count, condition_count)."""
        weights = self.representations.frames + 1e-6
        by_key = [
            weights[rows] @ self.side_distances[rows] / weights[rows].sum()
            for rows in map(list, self.rows)
        ]
        return np.array(by_key, np.float32)[self.trial_to_key]

    def select(self, trials: Ints) -> Self:
        """Return the trials with the indices `trials`, and only the keys and models they use."""
        selected, used = super().select(trials), np.unique(self.trial_to_key[trials])
        if self.models is None or len(used) == len(self.keys):
            return selected
        weights, vectors = self.models.weights[used], self.models.vectors[used]
        return replace(selected, models=LinearModels(tuple(selected.keys), weights, vectors))
