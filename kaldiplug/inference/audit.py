"""Detection of speaker label errors in a dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kaldiplug.arrays import Bools, Floats, Ints
from kaldiplug.backend.nap import compute_group_means
from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import InputError
from kaldiplug.pipeline.screened_operand import ScreenedOperand
from kaldiplug.pipeline.trained import TrainedSystem
from kaldiplug.pipeline.trial_scoring import calibrate_scores, prepare_operands, report_skips

MAX_SIDES = 20_000  # the float32 score matrix then takes 1.6 GB
TRIALS_PER_BLOCK = 1 << 21
P_WRONG = 0.05


@dataclass(frozen=True)
class MislabeledSide:
    """A side whose speaker label is probably wrong.

    Attributes:
        side: The side's key.
        labelled: Its speaker label.
        sounds_like: The most likely speaker, or None if that is nobody in the dataset.
        probability: The posterior probability that the label is wrong.
    """

    side: str
    labelled: str
    sounds_like: str | None
    probability: float


@dataclass(frozen=True)
class DuplicateSpeakers:
    """Two speaker labels, and the posterior `probability` that they denote one person."""

    first: str
    second: str
    probability: float


@dataclass(frozen=True)
class Audit:
    """The label errors with a posterior above 0.5, in descending order. Fields are JSON keys.

    Attributes:
        strays: The mislabelled sides.
        twins: The pairs of duplicate speakers.
        skipped: The reason for each key that could not be used.
    """

    strays: Sequence[MislabeledSide]
    twins: Sequence[DuplicateSpeakers]
    skipped: Mapping[str, str] = field(default_factory=dict)


def audit(trained: TrainedSystem, dataset: CachedDataset, p_wrong: float = P_WRONG) -> Audit:
    """Find the speaker label errors in `dataset` with the calibrated system `trained`.

    `p_wrong` is the prior probability that a side is mislabelled, or that a speaker is duplicated.
    """
    trained.require_calibration()
    if not 0 < p_wrong < 1:
        raise InputError(f"p_wrong must be between 0 and 1, got {p_wrong}")
    sides = list(dataset.data.sides.values())
    if len(sides) > MAX_SIDES:
        raise InputError(
            f"{dataset.data.path}: has {len(sides):,} sides, and the limit is {MAX_SIDES:,}; "
            "audit it in parts, such as by gender"
        )
    # Gender labels follow the speaker labels under test, so genders are detected instead.
    unlabelled = [trained.with_gender(dataset, [replace(side, gender="")]) for side in sides]
    (operand,) = prepare_operands(
        trained, dataset, (list(dataset.data.sides), unlabelled, np.arange(len(sides)))
    )
    llrs = score_all_pairs(trained, operand, dataset.cache.executor.jobs)
    return replace(find_label_errors(llrs, sides, p_wrong), skipped=report_skips(operand).reasons)


def score_all_pairs(trained: TrainedSystem, operand: ScreenedOperand, jobs: int) -> Floats:
    """Return the symmetric LLR matrix of `operand`, (key_count, key_count), on `jobs` threads."""
    key_count = len(operand.keys)
    llrs = np.zeros((key_count, key_count), np.float32)
    genders = np.array([side.gender for side in operand.first_sides.values()])
    is_gender_dependent = trained.splits_genders
    for rows in np.array_split(np.arange(key_count), llrs.size // TRIALS_PER_BLOCK + 1):
        model, test = np.nonzero((genders[rows, None] == genders) | (not is_gender_dependent))
        models, tests = operand.select(rows[model]), replace(operand, trial_to_key=test)
        scores = trained.verifier.score_forward(models, tests, jobs)
        llrs[rows[model], test] = calibrate_scores(trained, scores, models, tests)
    llrs = (llrs + llrs.T) / 2
    if is_gender_dependent:  # cross-gender pairs have no comparable score, and are non-targets
        llrs[genders[:, None] != genders] = llrs.min()
    return llrs


def find_label_errors(llrs: Floats, sides: Sequence[Side], p_wrong: float = P_WRONG) -> Audit:
    """Find the label errors in `sides` from their `llrs`, shape (side_count, side_count).

    `p_wrong` is the prior probability of an error, as in `audit`.
    """
    speakers, labels = np.unique([side.speaker for side in sides], return_inverse=True)
    prior_log_odds, rows = np.log(p_wrong / (1 - p_wrong)), np.arange(len(sides))
    log_other_count = np.log(max(len(speakers) - 1, 1))
    is_inlier = np.ones(len(sides), bool)
    for _ in range(2):  # a mislabelled side biases its speaker's mean, so pass 2 excludes it
        speaker_llrs = _compute_speaker_llrs(llrs, labels, is_inlier)
        label_llrs = speaker_llrs[rows, labels]
        speaker_llrs[rows, labels] = -np.inf
        # A mislabelled side has equal priors of an in-set and an out-of-set speaker.
        in_set_llrs = np.logaddexp.reduce(speaker_llrs, 1) - log_other_count
        log_odds = prior_log_odds + np.logaddexp(in_set_llrs, 0) - np.log(2) - label_llrs
        is_inlier = (log_odds <= 0) | (np.bincount(labels, log_odds <= 0) == 0)[labels]
    best_speakers = np.where(in_set_llrs > 0, speakers[speaker_llrs.argmax(1)], None)
    mislabelled = [
        MislabeledSide(
            sides[row].key, sides[row].speaker, best_speakers[row], _to_probability(log_odds[row])
        )
        for row in np.argsort(-log_odds, kind="stable")[: (log_odds > 0).sum()]
    ]
    pair_llrs = compute_group_means(speaker_llrs[is_inlier], labels[is_inlier])[0]
    pair_log_odds = (pair_llrs + pair_llrs.T) / 2 + prior_log_odds - log_other_count
    duplicates = [
        DuplicateSpeakers(str(speakers[a]), str(speakers[b]), _to_probability(pair_log_odds[a, b]))
        for a, b in np.argwhere(np.triu(pair_log_odds > 0, 1))
    ]
    duplicate_labels = {frozenset((pair.first, pair.second)) for pair in duplicates}
    return Audit(
        [side for side in mislabelled if {side.labelled, side.sounds_like} not in duplicate_labels],
        sorted(duplicates, key=lambda pair: -pair.probability),
    )


def _compute_speaker_llrs(llrs: Floats, labels: Ints, is_inlier: Bools) -> Floats:
    """Return each side's mean LLR against each speaker's other inliers, or 0 if there are none.

    The shape is (side_count, speaker_count).
    """
    rows, inlier_counts = np.arange(len(labels)), np.bincount(labels, is_inlier)
    means = compute_group_means(llrs[is_inlier], labels[is_inlier])[0].T
    other_counts = inlier_counts[labels] - is_inlier
    sums = means[rows, labels] * inlier_counts[labels] - llrs.diagonal() * is_inlier
    means[rows, labels] = np.where(other_counts > 0, sums / np.maximum(other_counts, 1), 0)
    return means


def _to_probability(log_odds: float) -> float:
    return float(1 / (1 + np.exp(-log_odds)))
