"""Training a joined system's verifier: the weights of its subsystems, and its impostors."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from kaldiplug.arrays import Bools, Floats, subsample
from kaldiplug.config.system import System
from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import InputError
from kaldiplug.execution.parallel import ordered_map
from kaldiplug.scoring.measures import evaluate
from kaldiplug.scoring.reliability import MIN_SPEECH_FRAMES
from kaldiplug.supervector.vectors import Vectors
from kaldiplug.svm.models import Impostors
from kaldiplug.training.calibration import FOLDS, Fold, score_held_out_trials
from kaldiplug.training.subsystem_weights import fit_embedding_weights, fit_subsystem_weights
from kaldiplug.training.subsystems import ExtractedSubsystem
from kaldiplug.verifiers.linear import (
    CosineFusion,
    LinearVerifier,
    Subsystem,
    concatenate_subsystems,
    list_embedding_weights,
)

MAX_IMPOSTORS = 800
MIN_GENDER_SPEAKERS = 3  # of each gender, for impostors to be chosen by gender


@dataclass(frozen=True)
class JoinedTraining:
    """A joined system's background vectors, from which each fold's verifier is quick to train.

    Attributes:
        system: The settings.
        background: The screened background.
        subsystems: The subsystems with their vectors; any embeddings come last.
        weights: The `Subsystem.weight` of each.
        uses_other_channels: Whether the back ends also compensate channels that the background
            lacks; see `ExtractedSubsystem.has_other_channels`.
    """

    system: System
    background: CachedDataset
    subsystems: Sequence[ExtractedSubsystem]
    weights: Sequence[float]
    uses_other_channels: bool = True

    @classmethod
    def from_subsystems(
        cls, system: System, background: CachedDataset, subsystems: Sequence[ExtractedSubsystem]
    ) -> JoinedTraining:
        """Start with default weights, or with those of the system that is being adapted."""
        return cls(
            system, background, subsystems, [each.plan.initial_weight for each in subsystems]
        )

    @cached_property
    def sides(self) -> list[Side]:
        """The original sides that every subsystem could use."""
        usable = set.intersection(*(set(each.training_sides) for each in self.subsystems))
        sides = self.subsystems[0].training_sides
        return [side for side in sides if side in usable and not side.augmentation]

    def tune(self, folds: Sequence[Fold]) -> JoinedTraining:
        """Return a copy with the choices that are best on the whole sides of `folds`."""
        # Every subsystem must have speech for a side, so that all score the same trials.
        folds = [Fold(sides) for fold in folds[:FOLDS] if (sides := self._select_scorable(fold))]
        labels = [fold.list_trials()[2] for fold in folds]
        is_target = np.concatenate([np.zeros(0, bool), *labels])
        if min(is_target.sum(), (~is_target).sum()) < 2:
            return self
        speaker_count = sum(len(fold.speakers) for fold in folds)
        count = sum(not each.plan.is_embedding for each in self.subsystems)
        tuned = self._select(slice(count))._choose_channels(folds, is_target)
        weights = fit_subsystem_weights(tuned._compute_cosines(folds), is_target, speaker_count)
        tuned = replace(tuned, weights=weights.tolist())
        if count < len(self.subsystems):
            scores = score_held_out_trials(tuned.train_without, folds, True, self._jobs)["score"]
            cosines = self._select(slice(count, None))._compute_cosines(folds)
            weights = np.append(
                weights, fit_embedding_weights(scores, cosines, is_target, speaker_count)
            )
        return replace(tuned, subsystems=self.subsystems, weights=weights.tolist())

    def train_verifier(self, held_out: Collection[str] = ()) -> LinearVerifier:
        """Fit the back ends and choose the impostors, without the speakers `held_out`."""
        sides = [side for side in self.sides if side.speaker not in held_out]
        sides = sides[subsample(len(sides), MAX_IMPOSTORS)]
        subsystems = self._fit_subsystems(held_out)
        extracted = [each.vectors.select_sides(sides) for each in self.subsystems]
        speaker_counts = Counter(dict.fromkeys((side.gender for side in self.sides), 0))
        speaker_counts.update({side.speaker: side.gender for side in sides}.values())
        pools_genders = min(speaker_counts.values()) < MIN_GENDER_SPEAKERS
        genders = () if pools_genders else tuple(side.gender for side in sides)
        values = concatenate_subsystems(subsystems, extracted, self._jobs).values
        values[:, values.shape[1] - len(list_embedding_weights(subsystems)) :] = 0
        cosine = CosineFusion(self.system.fusion_config.svm_weight)
        return LinearVerifier(subsystems, Impostors(values.astype(np.float16), genders), cosine)

    def train_without(self, fold: Fold) -> tuple[LinearVerifier, Vectors]:
        """Return the verifier without the speakers of `fold`, and its vectors of their sides."""
        verifier = self.train_verifier(fold.speakers)
        extracted = [each.vectors.select_sides(fold.sides) for each in self.subsystems]
        return verifier, concatenate_subsystems(verifier.subsystems, extracted, self._jobs)

    def describe_choices(self) -> str:
        """Return a line that gives the weights, and whether other channels are compensated."""
        pairs = zip(self.subsystems, self.weights, strict=True)
        weights = ", ".join(f"{each.plan.name} {weight:.2f}" for each, weight in pairs)
        is_used = self.uses_other_channels and any(s.has_other_channels for s in self.subsystems)
        channels = "other channels too" if is_used else "only the background's channels"
        return f"Stream weights: {weights}; the back ends compensate {channels}"

    @property
    def _jobs(self) -> int:
        return self.background.cache.executor.jobs

    def _select(self, indices: slice) -> JoinedTraining:
        return replace(self, subsystems=self.subsystems[indices], weights=self.weights[indices])

    def _select_scorable(self, fold: Fold) -> list[Side]:
        frames = [each.vectors.select_sides(fold.whole_sides).frames for each in self.subsystems]
        return list(compress(fold.whole_sides, np.min(frames, 0) >= MIN_SPEECH_FRAMES))

    def _choose_channels(self, folds: Sequence[Fold], is_target: Bools) -> JoinedTraining:
        """Decide `uses_other_channels` by the first subsystem that it affects.

        It helps where a speaker's calls differ in channel, and hurts where they do not. If the user
        set `augment`, it stays on.
        """
        indices = [index for index, each in enumerate(self.subsystems) if each.has_other_channels]
        if not indices or "augment" in self.system.explicit_settings:
            return self

        def measure_cost(candidate: JoinedTraining) -> float:
            cosines = candidate._select(slice(indices[0], indices[0] + 1))._compute_cosines(folds)
            return evaluate(cosines[:, 0], is_target).min_cllr

        return min(self, replace(self, uses_other_channels=False), key=measure_cost)

    def _fit_subsystems(self, held_out: Collection[str]) -> tuple[Subsystem, ...]:
        if len({side.speaker for side in self.sides}.difference(held_out)) < 2:
            raise InputError(
                f"{self.background.data.path}: too few speakers have enough speech to hold any out "
                "for calibration; add longer recordings, or use the setting calibrated=false "
                "(--set calibrated=false)"
            )

        def fit_subsystem(index: int) -> Subsystem:
            plan, weight = self.subsystems[index].plan, self.weights[index]
            back_end = self.subsystems[index].fit_back_end(held_out, self.uses_other_channels)
            return Subsystem(plan.name, plan.extractor, back_end, weight)

        return tuple(ordered_map(fit_subsystem, range(len(self.subsystems)), self._jobs))

    def _compute_cosines(self, folds: Sequence[Fold]) -> Floats:
        """Return the cosines of the trials of `folds`, shape (trial_count, subsystem_count)."""
        blocks = []
        for fold in folds:
            (first, second, _), columns = fold.list_trials(), []
            fitted = self._fit_subsystems(fold.speakers)
            for each, subsystem in zip(self.subsystems, fitted, strict=True):
                values = subsystem.back_end.transform(each.vectors.select_sides(fold.sides).values)
                columns.append((values @ values.T)[first, second])
            blocks.append(np.column_stack(columns))
        return np.concatenate(blocks)
