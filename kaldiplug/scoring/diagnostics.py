"""Per-trial diagnostics of an evaluation: worst trials, speech, sessions and undecided trials."""

from collections.abc import Mapping
from collections.abc import Set as AbstractSet
from dataclasses import dataclass

import numpy as np

from kaldiplug.arrays import Bools, Floats
from kaldiplug.errors import InputError
from kaldiplug.scoring.measures import Measures, describe_unmeasurable, evaluate
from kaldiplug.scoring.trials import Trials

type SessionMap = Mapping[str, str | AbstractSet[str]]  # a set for a key with several sides

WORST_TRIAL_COUNT = 5  # per class
MAX_REVERSED_AUC = 0.4


@dataclass(frozen=True)
class ScoredTrial:
    """A trial's keys and score, with the seconds of speech of each key where they are known."""

    model: str
    test: str
    score: float
    model_seconds: float | None
    test_seconds: float | None


@dataclass(frozen=True)
class UndecidedTrial:
    """A trial with no decision: its keys, whether it is a target (if labelled), and the reason."""

    model: str
    test: str
    target: bool | None
    reason: str


@dataclass(frozen=True)
class SpeechSummary:
    """Seconds of speech per key, over the `key_count` trial keys whose duration is known."""

    key_count: int
    minimum: float
    median: float
    maximum: float


@dataclass(frozen=True)
class Diagnostics:
    """What a reader needs in order to interpret the measures of a trial list.

    Attributes:
        speech_seconds: None if no key's duration is known.
        worst_targets: The lowest-scoring decided target trials, worst first.
        worst_nontargets: The highest-scoring decided non-target trials, worst first.
        undecided: Every trial with no decision, in the order of the trial list.
        same_session_targets: Number of target trials whose keys share a session; None if no
            sessions were given.
        scores_reversed: Whether targets tend to score lower than non-targets.
        warnings: Sentences about the sign of the scores, which comes first, and about sessions.
    """

    speech_seconds: SpeechSummary | None
    worst_targets: tuple[ScoredTrial, ...]
    worst_nontargets: tuple[ScoredTrial, ...]
    undecided: tuple[UndecidedTrial, ...]
    same_session_targets: int | None
    scores_reversed: bool
    warnings: tuple[str, ...]


def diagnose_trials(
    trials: Trials,
    scores: Floats,
    measures: Measures | None,
    *,
    speech_seconds: Mapping[str, float] | None = None,
    key_to_session: SessionMap | None = None,
    undecided: Mapping[int, str] | None = None,
) -> Diagnostics:
    """Compute the diagnostics of a scored trial list.

    Args:
        trials: The trial list, with or without labels.
        scores: Shape (trial_count,).
        measures: The result of `evaluate` on `scores`; None if the labels allow no measures.
        speech_seconds: Seconds of speech by trial key.
        key_to_session: Session, or set of sessions, by trial key.
        undecided: The reason for each trial with no decision, by trial index.
    """
    speech_seconds, undecided = speech_seconds or {}, undecided or {}
    is_undecided = make_undecided_mask(undecided, len(trials))
    is_target = is_nontarget = np.zeros(len(trials), bool)
    if trials.labels is not None:
        is_target, is_nontarget = trials.labels, ~trials.labels
    auc = measures.auc if measures else None
    if is_undecided is not None:  # their scores are placeholders
        is_target, is_nontarget = is_target & ~is_undecided, is_nontarget & ~is_undecided
        labels = is_target[~is_undecided]
        auc = None if describe_unmeasurable(labels) else evaluate(scores[~is_undecided], labels).auc

    def describe_worst(losses: Floats, mask: Bools) -> tuple[ScoredTrial, ...]:
        indices = _find_largest(losses, mask)
        return tuple(_describe_trial(trials, scores, index, speech_seconds) for index in indices)

    sign_warnings = _check_sign(auc)
    same_session_count, session_warnings = _check_sessions(trials, key_to_session or {})
    return Diagnostics(
        speech_seconds=_summarize_speech(trials, speech_seconds),
        worst_targets=describe_worst(-scores, is_target),
        worst_nontargets=describe_worst(scores, is_nontarget),
        undecided=tuple(
            UndecidedTrial(
                *get_trial_keys(trials, index),
                None if trials.labels is None else bool(trials.labels[index]),
                reason,
            )
            for index, reason in sorted(undecided.items())
        ),
        same_session_targets=same_session_count,
        scores_reversed=bool(sign_warnings),
        warnings=(*sign_warnings, *session_warnings),
    )


def make_undecided_mask(undecided: Mapping[int, str] | None, trial_count: int) -> Bools | None:
    """Return a mask (trial_count,) of the trial indices in `undecided`; None if it is empty."""
    if not undecided:
        return None
    for index in (min(undecided), max(undecided)):
        if not 0 <= index < trial_count:
            raise InputError(f"undecided has index {index}, outside [0, {trial_count})")
    mask = np.zeros(trial_count, bool)
    mask[list(undecided)] = True
    return mask


def get_trial_keys(trials: Trials, index: int) -> tuple[str, str]:
    """Return the model key and the test key of the trial at `index` in `trials`."""
    return trials.model_keys[trials.model[index]], trials.test_keys[trials.test[index]]


def _describe_trial(
    trials: Trials, scores: Floats, index: int, speech_seconds: Mapping[str, float]
) -> ScoredTrial:
    model, test = get_trial_keys(trials, index)
    score = float(scores[index])
    return ScoredTrial(model, test, score, speech_seconds.get(model), speech_seconds.get(test))


def _find_largest(values: Floats, mask: Bools) -> list[int]:
    """Return the indices of the largest `values` within `mask`; ties keep the list's order."""
    remaining = np.where(mask, values, -np.inf)
    indices = []
    for _ in range(min(WORST_TRIAL_COUNT, int(np.count_nonzero(mask)))):
        indices.append(int(remaining.argmax()))
        remaining[indices[-1]] = -np.inf
    return indices


def _summarize_speech(trials: Trials, speech_seconds: Mapping[str, float]) -> SpeechSummary | None:
    keys = speech_seconds.keys() & {*trials.model_keys, *trials.test_keys}
    if not keys:
        return None
    quantiles = np.quantile([speech_seconds[key] for key in keys], [0, 0.5, 1])
    return SpeechSummary(len(keys), *quantiles.tolist())


def _check_sign(auc: float | None) -> list[str]:
    if auc is None or auc >= MAX_REVERSED_AUC:
        return []
    return [
        f"The scores look reversed: targets score lower than non-targets in {1 - auc:.0%} of "
        'pairs. Higher must mean "same speaker"; negate distances, or check the labels.'
    ]


def _check_sessions(trials: Trials, key_to_session: SessionMap) -> tuple[int | None, list[str]]:
    """Return the number of same-session target trials, and the warnings about sessions."""
    consequence = "which makes the error rates optimistic"
    if trials.labels is None or not trials.labels.any():
        return None, []
    if not key_to_session:
        return None, [
            f"No sessions were given, so target trials may share a session, {consequence}."
        ]
    sessions = {
        key: {value} if isinstance(value, str) else value
        for key, value in key_to_session.items()
        if value
    }
    same_count = unknown_count = 0
    indices = np.flatnonzero(trials.labels).tolist()
    for index in indices:
        model, test = get_trial_keys(trials, index)
        if model not in sessions or test not in sessions:
            unknown_count += 1
        elif not sessions[model].isdisjoint(sessions[test]):
            same_count += 1
    warnings = []
    if same_count:
        warnings.append(
            f"{same_count:,} of {len(indices):,} target trials share a session, {consequence}."
        )
    if unknown_count:
        warnings.append(
            f"{unknown_count:,} of {len(indices):,} target trials may share a session, because "
            "one of their keys has none."
        )
    return same_count, warnings
