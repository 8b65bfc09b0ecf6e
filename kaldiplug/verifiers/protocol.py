"""The interface of every verifier, and scoring trials through it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.extraction.front_end import FrontEnd

type FrontEndMap = Callable[[FrontEnd], FrontEnd]


class SideRepresentations(Protocol):
    """Sides in the form in which one verifier compares them, such as supervectors."""

    @property
    def sides(self) -> Sequence[Side]:
        """The side of each row."""

    @property
    def frames(self) -> Floats:
        """The speech frames of each row, shape (row_count,)."""

    @property
    def skipped(self) -> Mapping[str, str]:
        """The reason why an utterance was not used, by its key."""


@dataclass(frozen=True)
class TrialOperand:
    """The models, or the tests, of some trials.

    Attributes:
        representations: The sides that the keys name.
        keys: The distinct model or test keys.
        rows: For each key, its rows in `representations`.
        trial_to_key: Each trial's index into `keys`, shape (trial_count,).
    """

    representations: SideRepresentations
    keys: Sequence[str]
    rows: Sequence[Sequence[int]]
    trial_to_key: Ints

    @property
    def frames(self) -> Floats:
        """The speech frames of each trial's key, shape (trial_count,)."""
        frames = self.representations.frames
        return np.array([frames[list(rows)].sum() for rows in self.rows])[self.trial_to_key]

    @property
    def first_sides(self) -> dict[str, Side]:
        """The first side of each key, which carries its labels."""
        sides = self.representations.sides
        return {key: sides[rows[0]] for key, rows in zip(self.keys, self.rows, strict=True)}

    def get_representations[R](self, expected: type[R]) -> R:
        """Return `representations`, which must be of the calling verifier's type `expected`."""
        if not isinstance(self.representations, expected):
            raise TypeError(
                f"expected {expected.__name__}, got {type(self.representations).__name__}"
            )
        return self.representations

    def select(self, trials: Ints) -> Self:
        """Return the trials with the indices `trials`, and only the keys that they use."""
        used, trial_to_key = np.unique(self.trial_to_key[trials], return_inverse=True)
        indices = used.tolist()
        keys, rows = [self.keys[i] for i in indices], [self.rows[i] for i in indices]
        return replace(self, keys=keys, rows=rows, trial_to_key=trial_to_key)


class Verifier(Protocol):
    """Turns sides into representations, and scores pairs of them. Immutable and thread-safe."""

    @property
    def neutral_score(self) -> float:
        """The score of a trial that has no evidence."""

    def represent_sides(self, dataset: CachedDataset, sides: Sequence[Side]) -> SideRepresentations:
        """Return one row for each of `sides` in `dataset`."""

    def represent_cohort(
        self, dataset: CachedDataset, sides: Sequence[Side], as_models: bool, as_tests: bool
    ) -> SideRepresentations:
        """Return serializable rows that can serve as models, as tests or as both."""

    def score_forward(self, models: TrialOperand, tests: TrialOperand, jobs: int) -> Floats:
        """Enrol `models` and score each trial on `jobs` threads. A test's sides are averaged."""

    def map_front_ends(self, convert: FrontEndMap) -> Verifier:
        """Return a verifier with `convert` applied to each front end, sharing everything else."""


def list_front_ends(verifier: Verifier) -> dict[str, FrontEnd]:
    """Return the distinct front ends of `verifier`, by fingerprint."""
    front_ends: dict[str, FrontEnd] = {}
    verifier.map_front_ends(lambda each: front_ends.setdefault(each.digest, each))
    return front_ends


def compute_raw_scores(
    verifier: Verifier, is_symmetric: bool, models: TrialOperand, tests: TrialOperand, jobs: int
) -> Floats:
    """Return each trial's forward score, or if `is_symmetric` its mean with the backward score."""
    scores = verifier.score_forward(models, tests, jobs)
    if is_symmetric:
        scores = (scores + verifier.score_forward(tests, models, jobs)) / 2
    return scores
