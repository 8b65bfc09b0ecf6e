"""Scoring trials with a trained system: screening, shared audio, calibration and no decision."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.data.sides import Side
from kaldiplug.data.skips import NO_FRAMES, SkipLog
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.extraction.by_gender import TrialKeys, assign_enrolment_genders
from kaldiplug.pipeline.screened_operand import ScreenedOperand
from kaldiplug.pipeline.shared_audio import remove_shared_audio, restrict_stored_operand
from kaldiplug.pipeline.trained import TrainedSystem
from kaldiplug.scoring.domain import compute_confidence
from kaldiplug.scoring.reliability import FRAMES_PER_SECOND, MIN_SPEECH_FRAMES
from kaldiplug.scoring.trials import Trials
from kaldiplug.svm.models import LinearModels
from kaldiplug.verifiers.linear import LinearVerifier
from kaldiplug.verifiers.protocol import compute_raw_scores

MIN_SIDE_FRACTION = 0.1  # of a key's longest side; shorter sides may be dropped


class OperandQuality(Protocol):
    """What calibration reads of one operand of some trials."""

    @property
    def frames(self) -> Floats:
        """The speech frames, shape (trial_count,)."""

    @property
    def distances(self) -> Floats:
        """The distances from the background, shape (trial_count, condition_count)."""


@dataclass(frozen=True)
class TrialScores:
    """The outcome of some trials.

    Attributes:
        scores: Shape (trial_count,). An undecided trial has the system's neutral score.
        undecided: The reason for "no decision", by trial index.
        frames: The speech frame counts of the model and the test, shape (2, trial_count).
    """

    scores: Floats
    undecided: Mapping[int, str]
    frames: Floats


def prepare_trials(
    trained: TrainedSystem, trials: Trials, enroll: CachedDataset, test: CachedDataset
) -> Sequence[ScreenedOperand]:
    """Return the models and the tests of `trials`, whose keys name speech in the two datasets."""
    model_keys = _resolve_keys(enroll, trials.model_keys, trials.model)
    test_keys = label_test_genders(
        trained, model_keys, _resolve_keys(test, trials.test_keys, trials.test)
    )
    return _prepare_both(trained, enroll, model_keys, test, test_keys)


def label_test_genders(
    trained: TrainedSystem, model_keys: TrialKeys, test_keys: TrialKeys
) -> TrialKeys:
    """Return `test_keys`, with each trial's enrolment gender if the models depend on gender."""
    return assign_enrolment_genders(model_keys, test_keys) if trained.splits_genders else test_keys


def prepare_operands(
    trained: TrainedSystem, dataset: CachedDataset, *trial_keys: TrialKeys
) -> list[ScreenedOperand]:
    """Screen and represent the sides of `trial_keys` in `dataset`, each side once."""
    side_to_row: dict[Side, int] = {}
    rows = [
        [[side_to_row.setdefault(side, len(side_to_row)) for side in sides] for sides in key_sides]
        for _, key_sides, _ in trial_keys
    ]
    analyses = trained.screener.analyze(dataset, list(side_to_row))
    sides = [analysis.apply(side) for analysis, side in zip(analyses, side_to_row, strict=True)]
    representations = trained.verifier.represent_sides(dataset, sides)
    utterances = {key for side in sides for key in side.utterances}
    missing = {
        key: reason for key, reason in representations.skipped.items() if reason != NO_FRAMES
    }
    SkipLog(missing).check(len(utterances), dataset.data.path)
    model = trained.condition_model
    distances = np.array(
        [
            model.measure_distances(analysis.conditions, analysis.frame_count)
            for analysis in analyses
        ]
    )
    return [
        ScreenedOperand(
            representations,
            keys,
            [drop_short_sides(key_rows, representations.frames) for key_rows in operand_rows],
            trial_to_key,
            dataset,
            sides,
            analyses,
            distances,
        )
        for (keys, _, trial_to_key), operand_rows in zip(trial_keys, rows, strict=True)
    ]


def enroll_operand(
    trained: TrainedSystem, operand: ScreenedOperand, jobs: int = 1
) -> ScreenedOperand:
    """Return `operand` with its `models`, trained on `jobs` threads, if the verifier is linear.

    Two such operands are scored without training, by products of all their keys with each other.
    """
    if not isinstance(trained.verifier, LinearVerifier):
        return operand
    models = trained.verifier.enroll_operand(operand, jobs)
    return replace(operand, models=replace(models, weights=models.weights.astype(np.float32)))


def prepare_without_shared_audio(
    trained: TrainedSystem, models: ScreenedOperand, tests: ScreenedOperand
) -> tuple[Ints, Sequence[ScreenedOperand]]:
    """Return the trials whose operands share audio, and both operands of those without it."""
    trials, model_keys, test_keys = remove_shared_audio(models, tests)
    if not len(trials):
        return trials, ()
    if models.dataset is not None and tests.dataset is not None:
        return trials, _prepare_both(trained, models.dataset, model_keys, tests.dataset, test_keys)
    return trials, [
        restrict_stored_operand(operand, keys)
        if operand.dataset is None
        else prepare_operands(trained, operand.dataset, keys)[0]
        for operand, keys in ((models, model_keys), (tests, test_keys))
    ]


def score_trials(
    trained: TrainedSystem, models: ScreenedOperand, tests: ScreenedOperand, jobs: int = 1
) -> TrialScores:
    """Score each trial of `models` against `tests`, on `jobs` threads."""
    result = score_operands(trained, models, tests, jobs)
    trials, operands = prepare_without_shared_audio(trained, models, tests)
    if not operands:
        return result
    rescored = score_operands(
        trained, operands[0], operands[1], jobs, " apart from audio that both ends share"
    )
    result.scores[trials], result.frames[:, trials] = rescored.scores, rescored.frames
    replaced = set(trials.tolist())
    undecided = {
        trial: reason for trial, reason in result.undecided.items() if trial not in replaced
    }
    undecided |= {int(trials[index]): reason for index, reason in rescored.undecided.items()}
    return replace(result, undecided=dict(sorted(undecided.items())))


def calibrate_scores(
    trained: TrainedSystem, scores: Floats, models: OperandQuality, tests: OperandQuality
) -> Floats:
    """Convert the verifier's `scores` (trial_count,) to the system's. It is affine in them."""
    confidence = _compute_trial_confidence(models, tests)
    if trained.calibration:
        return trained.calibration(scores, (models.frames, tests.frames)) * confidence + 0.0
    return np.where(confidence > 0, scores, trained.verifier.neutral_score)


def report_skips(*operands: ScreenedOperand, earlier: Mapping[str, str] | None = None) -> SkipLog:
    """Log and return the skipped keys of `operands`, together with the `earlier` skips."""
    skips = SkipLog(earlier)
    reason = f"under {MIN_SPEECH_FRAMES} frames of speech, which is too little for a decision"
    for representations in (operand.representations for operand in operands):
        skips.reasons.update(representations.skipped)
        for row in np.flatnonzero(representations.frames < MIN_SPEECH_FRAMES).tolist():
            skips.reasons[representations.sides[row].key] = reason
    skips.report()
    return skips


def _prepare_both(
    trained: TrainedSystem,
    enroll: CachedDataset,
    model_keys: TrialKeys,
    test: CachedDataset,
    test_keys: TrialKeys,
) -> list[ScreenedOperand]:
    """Return the models and the tests. In one dataset, a side of both is represented once."""
    if enroll is test:
        return prepare_operands(trained, enroll, model_keys, test_keys)
    models = prepare_operands(trained, enroll, model_keys)
    return models + prepare_operands(trained, test, test_keys)


def score_enrolled(trained: TrainedSystem, models: LinearModels, tests: LinearModels) -> Floats:
    """Return the raw scores of all `models` against all `tests`; (model_count, test_count)."""
    scores = models.score(tests.vectors)
    return (scores + tests.score(models.vectors).T) / 2 if is_symmetric(trained) else scores


def is_symmetric(trained: TrainedSystem) -> bool:
    """Return whether `trained` averages the forward and the backward score."""
    return trained.system.scoring_config.scoring == "fb"


def score_operands(
    trained: TrainedSystem,
    models: ScreenedOperand,
    tests: ScreenedOperand,
    jobs: int = 1,
    qualifier: str = "",
) -> TrialScores:
    """As `score_trials`, without the search for shared audio.

    `qualifier` follows "too little speech" in a reason.
    """
    if models.models is None or tests.models is None:
        scores = compute_raw_scores(trained.verifier, is_symmetric(trained), models, tests, jobs)
    else:
        matrix = score_enrolled(trained, models.models, tests.models)
        scores = matrix[models.trial_to_key, tests.trial_to_key].astype(np.float64)
    operands = [(operand, operand.frames, operand.distances) for operand in (models, tests)]
    undecided = {}
    for trial in np.flatnonzero(_compute_trial_confidence(models, tests) == 0).tolist():
        operand, frames, _ = min(operands, key=lambda entry: entry[1][trial])
        if frames[trial] < MIN_SPEECH_FRAMES:
            problem = (
                f"has too little speech{qualifier}: {frames[trial] / FRAMES_PER_SECOND:.1f} s, and "
                f"a decision needs {MIN_SPEECH_FRAMES / FRAMES_PER_SECOND:g} s"
            )
        else:
            operand, _, distances = max(operands, key=lambda entry: entry[2][trial].max())
            problem = f"is {trained.condition_model.describe_mismatch(distances[trial])}"
        undecided[trial] = (
            f"{operand.sides[operand.rows[operand.trial_to_key[trial]][0]].key} {problem}"
        )
    scores = calibrate_scores(trained, scores, models, tests)
    return TrialScores(scores, undecided, np.array([frames for _, frames, _ in operands]))


def _compute_trial_confidence(models: OperandQuality, tests: OperandQuality) -> Floats:
    has_speech = np.minimum(models.frames, tests.frames) >= MIN_SPEECH_FRAMES
    return has_speech * compute_confidence(models.distances, tests.distances)


def drop_short_sides(rows: list[int], frames: Floats) -> list[int]:
    """Drop the `rows` with almost no speech, whose vectors would add noise to the mean."""
    if len(rows) == 1:
        return rows
    min_frames = min(MIN_SPEECH_FRAMES, MIN_SIDE_FRACTION * frames[rows].max())
    return [row for row in rows if frames[row] >= min_frames]


def _resolve_keys(dataset: CachedDataset, keys: Sequence[str], trial_to_key: Ints) -> TrialKeys:
    return keys, [dataset.data.resolve(key) for key in keys], trial_to_key
