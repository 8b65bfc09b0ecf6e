"""Calibration by cross-validation over the background's speakers."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kaldiplug.arrays import Bools, Floats, Ints, subsample
from kaldiplug.backend.nap import require_repeated_speakers
from kaldiplug.data.datadir import DataDir
from kaldiplug.data.sides import Side
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.extraction.screening import exclude_spans
from kaldiplug.log import log
from kaldiplug.scoring.calibration import Calibration
from kaldiplug.scoring.measures import evaluate
from kaldiplug.scoring.operating_points import OperatingPoints
from kaldiplug.scoring.reliability import MIN_SPEECH_FRAMES
from kaldiplug.verifiers.protocol import (
    SideRepresentations,
    TrialOperand,
    Verifier,
    compute_raw_scores,
)

FOLDS = 4
MAX_SPEAKERS = 120
MAX_SIDES = 12  # of one speaker
MIN_SPEAKERS = 4
WHOLE_TRIAL_WEIGHT = 3  # for each trial of two whole sides, there are three with an excerpt
MIN_EXCERPT_FRAMES, MAX_EXCERPT_FRAMES = 350, 1500
# A small background has few pairs of speakers in one partition, and its back end trains quickly.
SMALL_BACKGROUND_SIDES, SMALL_BACKGROUND_REPEATS = 300, 3


@dataclass(frozen=True)
class Fold:
    """The sides of some held-out speakers: `whole_sides`, and `excerpts` of them."""

    whole_sides: Sequence[Side]
    excerpts: Sequence[Side] = ()

    @property
    def sides(self) -> list[Side]:
        """The whole sides, followed by the excerpts."""
        return [*self.whole_sides, *self.excerpts]

    @property
    def speakers(self) -> set[str]:
        """The held-out speakers."""
        return {side.speaker for side in self.whole_sides}

    def list_trials(self, frames: Floats | None = None) -> tuple[Ints, Ints, Bools]:
        """Return both indices into `sides`, and the label, of each trial within one gender.

        With the sides' speech `frames` (side_count,), trials with too few are left out.
        """
        speaker, session, key, gender = (
            np.array([getattr(side, label) for side in self.sides])
            for label in ("speaker", "session", "key", "gender")
        )
        if len(set(zip(speaker, session, strict=True))) == len(set(speaker)):
            session = key
        first, second = np.triu_indices(len(speaker), 1)
        is_target = speaker[first] == speaker[second]
        # Two parts of one recording share its channel, which no real target trial does.
        is_valid = ~(is_target & (session[first] == session[second]))
        is_valid &= gender[first] == gender[second]
        if frames is not None:
            is_valid &= np.minimum(frames[first], frames[second]) >= MIN_SPEECH_FRAMES
        return first[is_valid], second[is_valid], is_target[is_valid]


# Columns of shape (trial_count,), by name.
type HeldOutTrials = dict[str, Floats]
# A verifier trained without a fold's speakers, and its representations of the fold's sides.
type HeldOut = Callable[[Fold], tuple[Verifier, SideRepresentations]]


def score_held_out_trials(
    held_out: HeldOut, folds: Sequence[Fold], is_symmetric: bool, jobs: int
) -> HeldOutTrials:
    """Columns that describe trials among held-out speakers, whole sides and short pieces alike."""
    columns = []
    for fold in folds:
        verifier, representations = held_out(fold)
        frames, speakers = representations.frames, np.array([side.speaker for side in fold.sides])
        first, second, is_target = fold.list_trials(frames)
        if not len(first):
            continue
        keys, rows = list(map(str, range(len(frames)))), [[row] for row in range(len(frames))]
        models, tests = (TrialOperand(representations, keys, rows, end) for end in (first, second))
        scores = compute_raw_scores(verifier, is_symmetric, models, tests, jobs)
        is_whole = second < len(fold.whole_sides)
        columns.append(
            (scores, frames[first], frames[second], is_target, is_whole, speakers[first])
        )
    names = ("score", "model_frames", "test_frames", "target", "whole", "speaker")
    return dict(zip(names, map(np.concatenate, zip(*columns, strict=True)), strict=False))


def fit_calibration(trials: HeldOutTrials, data_directory: object) -> Calibration:
    """Fit a calibration to the columns `trials` that `score_held_out_trials` returned."""
    labels = trials.get("target", np.zeros(0)).astype(bool)
    if labels.all() or not labels.any():
        raise _make_too_few_error(data_directory)
    # A speaker's trials are far from independent, so many of them count for less each.
    groups = list(zip(trials["speaker"].tolist(), labels.tolist(), strict=True))
    sizes = Counter(groups)
    weights = np.array([sizes[group] ** -0.5 for group in groups])
    is_whole = trials["whole"].astype(bool)
    weights[is_whole] *= WHOLE_TRIAL_WEIGHT
    if labels[is_whole].any() and not labels[is_whole].all():
        measures = evaluate(trials["score"][is_whole], labels[is_whole])
        log.info(
            "Cross-validated on %d background speakers: EER %.2f %%, minDCF %.4f",
            len(set(trials["speaker"])),
            measures.eer,
            measures.min_dcf,
        )
    frames = trials["model_frames"], trials["test_frames"]
    return Calibration.fit(trials["score"], frames, labels, weights)


def fit_operating_points(trials: HeldOutTrials, calibration: Calibration) -> OperatingPoints:
    """Measure the error rates of the held-out `trials`, with their scores under `calibration`."""
    llrs = calibration(trials["score"], (trials["model_frames"], trials["test_frames"]))
    return OperatingPoints.fit(llrs, trials["target"].astype(bool))


def make_calibration_folds(
    data: DataDir, repeat_count: int = 1, has_excerpts: bool = True
) -> list[Fold]:
    """Partition the speakers with several recordings into folds, `repeat_count` different ways.

    Each fold has pairs of speakers of one gender, and no speaker is twice in one partition.
    With `has_excerpts`, each side that is long enough also gives an excerpt.
    """
    speakers = [key for key, sides in data.speakers.items() if len({s.session for s in sides}) > 1]
    if len(speakers) < MIN_SPEAKERS:
        speakers = [key for key, sides in data.speakers.items() if len(sides) > 1]
    if not speakers:
        with add_error_context(data.path):
            require_repeated_speakers(list(data.speakers))
    if len(speakers) < MIN_SPEAKERS:
        raise _make_too_few_error(data.path)
    speakers = speakers[subsample(len(speakers), MAX_SPEAKERS)]
    folds = []
    for repeat in range(repeat_count):
        order = np.random.default_rng(repeat).permutation(len(speakers))
        shuffled = sorted((speakers[i] for i in order), key=lambda k: data.speakers[k][0].gender)
        pairs = [shuffled[first : first + 2] for first in range(0, len(shuffled), 2)]
        folds += [[key for pair in pairs[fold::FOLDS] for key in pair] for fold in range(FOLDS)]
    groups = [
        [side for key in keys for side in _subsample_sides(data.speakers[key])] for keys in folds
    ]
    return [
        Fold(sides, list(filter(None, map(cut_excerpt, sides))) if has_excerpts else ())
        for sides in groups
        if sides
    ]


def _subsample_sides(sides: Sequence[Side]) -> Sequence[Side]:
    return sides[subsample(len(sides), MAX_SIDES)]


def cut_excerpt(side: Side) -> Side | None:
    """Return a short run of the screened `side`'s speech; None if the side is itself short.

    Excerpts teach the calibration how scores change with duration. Their length and position
    follow from the side's content alone.
    """
    frames = np.flatnonzero(side.get_joined_speech_mask())
    max_length = min(len(frames) * 2 // 3, MAX_EXCERPT_FRAMES)
    if max_length < MIN_EXCERPT_FRAMES:
        return None
    rng = np.random.default_rng(len(frames))
    length = rng.integers(MIN_EXCERPT_FRAMES, max_length + 1)
    start = rng.integers(len(frames) - length + 1)
    outside = np.array([[0, frames[start]], [frames[start + length - 1] + 1, frames[-1] + 1]])
    excerpt = exclude_spans(side, outside)
    return replace(excerpt, utterances=tuple(filter(excerpt.has_speech, side.utterances)))


def _make_too_few_error(data_directory: object) -> InputError:
    return InputError(
        f"{data_directory}: calibration needs at least {MIN_SPEAKERS} background speakers with two "
        f"recordings each, of {MIN_SPEECH_FRAMES} frames of speech or more; add some, or "
        "go without it by the setting calibrated=false (--set calibrated=false)"
    )
