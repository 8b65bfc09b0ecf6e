"""Scoring one party against many speakers: a first pass over all, and full trials for the best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from kaldiplug.arrays import Bools, Floats, Ints
from kaldiplug.pipeline.screened_operand import ScreenedOperand
from kaldiplug.pipeline.trained import TrainedSystem
from kaldiplug.pipeline.trial_scoring import TrialScores, score_operands, score_trials

MAX_EXHAUSTIVE_SPEAKERS = 64  # up to this count, every speaker gets a full trial
MIN_FULL_TRIALS = 5


class SpeakerSet(Protocol):
    """A fixed set of enrolled speakers. Speaker n is trial n of every operand."""

    @property
    def names(self) -> Sequence[str]:
        """The speakers' names."""

    @property
    def genders(self) -> Sequence[str]:
        """The gender of each speaker's model, which may be empty."""

    @property
    def rejections(self) -> Mapping[int, str]:
        """The reason for each speaker whose trials never have a decision, by index."""

    @property
    def is_first_pass_exact(self) -> bool:
        """Whether `score_first_pass` errs only where the two operands share audio."""

    def score_first_pass(
        self, tests: ScreenedOperand, best_count: int
    ) -> tuple[Floats, Mapping[int, str]]:
        """Return each speaker's score (speaker_count,), and any known reasons for no decision.

        The `best_count` highest scores are exact, apart from shared audio.
        """

    def load_operand(self, indices: Ints) -> ScreenedOperand:
        """Return the speakers at `indices`, with one trial for each."""


@dataclass(frozen=True)
class InMemorySpeakers:
    """The `SpeakerSet` of the keys of `operand`, which `trained` scores on `jobs` threads."""

    trained: TrainedSystem
    operand: ScreenedOperand
    rejections: Mapping[int, str]
    jobs: int = 1

    is_first_pass_exact = True

    @property
    def names(self) -> Sequence[str]:
        """The speakers' names."""
        return self.operand.keys

    @property
    def genders(self) -> Sequence[str]:
        """The gender of each speaker's model, which may be empty."""
        return [side.gender for side in self.operand.first_sides.values()]

    def score_first_pass(
        self, tests: ScreenedOperand, best_count: int
    ) -> tuple[Floats, Mapping[int, str]]:
        """Return each speaker's exact score against `tests`, and the reasons for no decision."""
        result = score_operands(self.trained, self.operand, tests, self.jobs)
        return result.scores, result.undecided

    def load_operand(self, indices: Ints) -> ScreenedOperand:
        """Return the speakers at `indices`, with one trial for each."""
        return self.operand.select(indices)


def pair_with_genders(test: ScreenedOperand, genders: Sequence[str]) -> ScreenedOperand:
    """Return the party `test` with one trial for each model of `genders`."""
    if len(test.keys) == 1:
        return replace(test, trial_to_key=np.zeros(len(genders), int))
    return replace(test, trial_to_key=np.array(list(map(test.keys.index, genders))))


class Search:
    """The scores of the party `test` against `speakers`, by `trained` on `jobs` threads.

    Attributes:
        scores: Each speaker's best known score, shape (speaker_count,).
        undecided: The known reasons for no decision, by speaker index.
        is_final: Whether each speaker has had a full trial, shape (speaker_count,).
        frames: The speech frames of both operands in the full trials, shape (2, speaker_count).
    """

    def __init__(
        self, trained: TrainedSystem, speakers: SpeakerSet, test: ScreenedOperand, jobs: int = 1
    ) -> None:
        self._trained, self._speakers, self._jobs = trained, speakers, jobs
        self._tests = pair_with_genders(test, speakers.genders)
        count = len(speakers.names)
        self.scores: Floats = np.zeros(count)
        self.undecided: dict[int, str] = {}
        self.is_final: Bools = np.zeros(count, bool)
        self.frames: Floats = np.zeros((2, count))

    def find_best(self, count: int = MIN_FULL_TRIALS) -> Search:
        """Run full trials until the `count` best speakers have had one, and return `self`.

        Shared audio inflates a first-pass score, so a full trial can admit another speaker.
        """
        if len(self.scores) <= max(count, MAX_EXHAUSTIVE_SPEAKERS):
            return self.run_trials(np.arange(len(self.scores)))
        self.scores, undecided = self._speakers.score_first_pass(self._tests, count)
        self.undecided = dict(undecided)
        self._apply_rejections()
        while not self.is_final[best := find_highest(self.scores, count)].all():
            self.run_trials(best)
        return self

    def run_trials(self, indices: Ints) -> Search:
        """Run the full trials that the speakers at `indices` still lack, and return `self`."""
        if len(indices := indices[~self.is_final[indices]]):
            models, tests = self._speakers.load_operand(indices), self._tests.select(indices)
            self._update(indices, score_trials(self._trained, models, tests, self._jobs))
        return self

    def _update(self, indices: Ints, result: TrialScores) -> None:
        self.scores[indices], self.frames[:, indices] = result.scores, result.frames
        self.is_final[indices] = True
        for trial, index in enumerate(indices.tolist()):
            self.undecided.pop(index, None)
            if trial in result.undecided:
                self.undecided[index] = result.undecided[trial]
        self._apply_rejections()

    def _apply_rejections(self) -> None:
        neutral_score = 0 if self._trained.calibration else self._trained.verifier.neutral_score
        self.scores[list(self._speakers.rejections)] = neutral_score
        self.undecided |= self._speakers.rejections


def find_highest(scores: Floats, count: int) -> Ints:
    """Return the indices of the `count` highest `scores`, from the top. Ties keep their order."""
    rank = max(len(scores) - count, 0)
    indices = np.flatnonzero(scores >= np.partition(scores, rank)[rank])
    return indices[np.argsort(-scores[indices], kind="stable")[:count]]
