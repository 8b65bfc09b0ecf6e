"""Sides, their features, and map and reduce passes over sets of sides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from kaldiplug.arrays import Bools, Floats, Ints, subsample
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.execution.executor import Executor
from kaldiplug.io.store import serializable
from kaldiplug.io.table import Table
from kaldiplug.posterior.posteriors import Posteriors

# For each utterance, its key and the lengths of alternating runs of frames: dropped, kept, ...
type SpeechRuns = tuple[tuple[str, tuple[int, ...]], ...]


@serializable("side", {"augmentation": "copy"})
@dataclass(frozen=True)
class Side:
    """One speaker's utterances in one call, or a subset of them. Unknown labels are empty."""

    key: str
    utterances: tuple[str, ...] = ()
    speaker: str = ""
    gender: str = ""
    handset: str = ""
    session: str = ""  # shared by sides that were cut from one original recording
    augmentation: str = ""  # the augmentation, for training only; see feat/augmentations.py
    speech_runs: SpeechRuns = ()  # from screening; every frame of an unlisted utterance is kept

    def get_speech_mask(self, utterance: str, frame_count: int) -> Bools:
        """Return which frames of `utterance` are kept, when it is cut into `frame_count` frames."""
        if not (runs := self._runs_by_utterance.get(utterance)):
            return np.ones(frame_count, bool)
        mask = _decode_runs(runs)
        if len(mask) == frame_count or not len(mask):
            return np.resize(mask, frame_count)
        # Windows of 25 ms start 1.25 frames before their centers, and leave 2 frames uncovered.
        centers = (np.arange(frame_count) + 1.25) * len(mask) / (frame_count + 2)
        return mask[centers.astype(int)]

    def get_joined_speech_mask(self) -> Bools:
        """Return the masks of all utterances in `speech_runs`, concatenated."""
        return np.concatenate([_decode_runs(runs) for _, runs in self.speech_runs])

    def has_speech(self, utterance: str) -> bool:
        """Return false if screening dropped all of `utterance`."""
        return len(self._runs_by_utterance.get(utterance, ())) != 1

    @cached_property
    def _runs_by_utterance(self) -> dict[str, tuple[int, ...]]:
        return dict(self.speech_runs)


def classify_gender(gender_score: float) -> str:
    """Return "m" if `gender_score`, the evidence for a male voice, is positive, else "f"."""
    return "m" if gender_score > 0 else "f"


def encode_speech_runs(frame_counts: Mapping[str, int], is_speech: Bools) -> SpeechRuns:
    """Cut the mask `is_speech` into utterances of `frame_counts` frames, and encode each."""
    ends = np.cumsum(list(frame_counts.values()), dtype=int)
    encoded = []
    for key, mask in zip(frame_counts, np.split(is_speech, ends)[:-1], strict=True):
        changes = np.flatnonzero(np.diff(mask, prepend=False))
        encoded.append((key, tuple(np.diff(changes, prepend=0, append=len(mask)).tolist())))
    return tuple(encoded)


def _decode_runs(runs: Sequence[int]) -> Bools:
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs)


@serializable("speech")
@dataclass(frozen=True, eq=False)
class SideFeatures:
    """A side's `features` (frame_count, dim), with state `posteriors` for each frame."""

    side: Side
    features: Floats
    posteriors: Posteriors
    skipped: Mapping[str, str] = field(default_factory=dict)  # skip reason by utterance key

    def with_features(self, features: Floats) -> SideFeatures:
        """Return a copy with `features` (frame_count, dim) and the same posteriors."""
        return replace(self, features=features)

    def select(self, frame_indices: Ints) -> SideFeatures:
        """Return the features and posteriors of the frames `frame_indices`."""
        return replace(
            self,
            features=self.features[frame_indices],
            posteriors=self.posteriors.select(frame_indices),
        )

    def drop_states(self) -> SideFeatures:
        """Return a copy with every frame assigned to a single state, as for a UBM."""
        return replace(self, posteriors=Posteriors.single_state(len(self.features)))


@dataclass(frozen=True)
class SideFeatureSet:
    """A set of `sides` whose features are read on demand by `load`, which bounds memory use.

    `executor` runs the passes. Their results must be serializable, since cluster jobs exchange them
    through files.
    """

    sides: Sequence[Side]
    load: Callable[[Side], SideFeatures]
    executor: Executor = Executor()  # noqa: RUF009

    @classmethod
    def from_table(
        cls, table: Table[Floats], sides: Sequence[Side], dim: int, jobs: int = 1
    ) -> SideFeatureSet:
        """Return `sides` with all their frames in `table`, and single-state posteriors.

        `table` holds a (frame_count, `dim`) matrix per utterance. `jobs` is the thread count.
        """

        def load(side: Side) -> SideFeatures:
            parts: list[Floats] = [np.zeros((0, dim), np.float32)]
            for key in side.utterances:
                if (frames := table.get(key)) is not None and len(frames):
                    if frames.shape[1] != dim:
                        raise InputError(
                            f"{table}: key {key} has {frames.shape[1]} dimensions, not {dim}"
                        )
                    parts.append(frames)
            features = np.concatenate(parts, dtype=np.float32)
            return SideFeatures(side, features, Posteriors.single_state(len(features)))

        return cls(sides, load, Executor(jobs))

    def __len__(self) -> int:
        return len(self.sides)

    def collect[T](self, function: Callable[[SideFeatures], T], label: str) -> list[T]:
        """Return `function` of each side's features, in order. `label` names the pass in logs."""
        return list(
            self.executor.run(self._make_side_task(function), self.sides, label, summed=False)
        )

    def sum[T](self, function: Callable[[SideFeatures], T], label: str) -> T:
        """Return the sum of `function` over all sides. `label` names the pass in logs."""
        return self.executor.run(self._make_side_task(function), self.sides, label, summed=True)

    def filter_sides(self, predicate: Callable[[Side], bool]) -> SideFeatureSet:
        """Return the subset of the sides for which `predicate` is true."""
        return replace(self, sides=[side for side in self.sides if predicate(side)])

    def subsample(self, count: int) -> SideFeatureSet:
        """Return a subset of at most `count` evenly spaced sides."""
        return replace(self, sides=self.sides[subsample(len(self), count)])

    def map_features(self, transform: Callable[[SideFeatures], SideFeatures]) -> SideFeatureSet:
        """Return a set that applies `transform` to each side's features as they are loaded."""
        return replace(self, load=lambda side: transform(self.load(side)))

    def _make_side_task[T](self, function: Callable[[SideFeatures], T]) -> Callable[[Side], T]:
        def run_task(side: Side) -> T:
            side_features = self.load(side)
            with add_error_context(f"side {side.key}"):
                return function(side_features)

        return run_task
