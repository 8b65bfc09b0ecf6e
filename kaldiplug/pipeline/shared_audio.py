"""Removal of audio that occurs in both operands of a trial, such as an announcement."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kaldiplug.arrays import Bools, Ints
from kaldiplug.data.sides import Side
from kaldiplug.extraction.by_gender import TrialKeys
from kaldiplug.extraction.screening import SideAnalysis, exclude_spans
from kaldiplug.feat.landmarks import expand_ranges, select_spans
from kaldiplug.feat.recurring import find_shared_spans
from kaldiplug.pipeline.screened_operand import ScreenedOperand
from kaldiplug.scoring.reliability import MIN_SPEECH_FRAMES
from kaldiplug.supervector.vectors import Vectors

# Spans are widened to this grid, so that one side has few variants across its trials.
SPAN_GRID_FRAMES = 25
MIN_DUPLICATE_FRACTION = 0.8  # of a side's landmarks, in the shared spans

type SharedSpans = Mapping[tuple[int, int], tuple[Ints, Ints]]


def remove_shared_audio(
    models: ScreenedOperand, tests: ScreenedOperand
) -> tuple[Ints, TrialKeys, TrialKeys]:
    """Return the indices of the trials that share audio, and their operands without it."""
    pair_to_trial, pairs = _list_row_pairs(models, tests)
    landmarks = [
        [analysis.landmarks for analysis in operand.analyses] for operand in (models, tests)
    ]
    shared = find_shared_spans(landmarks[0], landmarks[1], pairs)
    if not shared:
        return np.zeros(0, int), _make_trial_keys([]), _make_trial_keys([])
    stride = len(tests.analyses)
    codes = [model * stride + test for model, test in shared]
    trials = np.unique(pair_to_trial[np.isin(pairs[:, 0] * stride + pairs[:, 1], codes)])
    variants = [_strip_trial(models, tests, trial, shared) for trial in trials.tolist()]
    model_variants, test_variants = ([pair[index] for pair in variants] for index in range(2))
    return trials, _make_trial_keys(model_variants), _make_trial_keys(test_variants)


def find_replayed_sides(
    first: Sequence[SideAnalysis], second: Sequence[SideAnalysis]
) -> tuple[Bools, Bools]:
    """Return, for each of `first` and of `second`, whether the other list holds its audio.

    That is, whether too little of its speech for a decision remains without the shared audio.
    """
    landmarks = [[analysis.landmarks for analysis in group] for group in (first, second)]
    pairs = np.indices((len(first), len(second))).reshape(2, -1).T
    shared = find_shared_spans(landmarks[0], landmarks[1], pairs)
    is_replayed = np.zeros(len(first), bool), np.zeros(len(second), bool)
    for operand in range(2):
        spans_by_row = defaultdict(list)
        for pair, spans in shared.items():
            spans_by_row[pair[operand]].append(spans[operand])
        for row, parts in spans_by_row.items():
            whole = landmarks[operand][row]
            shared_count = len(select_spans(whole, np.concatenate(parts)).frames)
            is_replayed[operand][row] = len(whole.frames) - shared_count < MIN_SPEECH_FRAMES
    return is_replayed


def restrict_stored_operand(operand: ScreenedOperand, stripped: TrialKeys) -> ScreenedOperand:
    """Return the keys `stripped`, from `remove_shared_audio`, of an `operand` without a dataset.

    A vector cannot be extracted again without the audio, so only its frame count is reduced. The
    shared audio is still removed from the other operand, and so cannot match.
    """
    keys, key_sides, trial_to_key = stripped
    sides = [side for group in key_sides for side in group]
    utterances_to_row = {side.utterances: row for row, side in enumerate(operand.sides)}
    rows = [utterances_to_row[side.utterances] for side in sides]
    kept_counts, counts = (
        np.array([side.get_joined_speech_mask().sum() for side in group])
        for group in (sides, [operand.sides[row] for row in rows])
    )
    vectors = operand.get_representations(Vectors).select(rows)
    new_rows = iter(range(len(rows)))
    return ScreenedOperand(
        replace(vectors, frames=vectors.frames * kept_counts / np.maximum(counts, 1)),
        keys,
        [[next(new_rows) for _ in group] for group in key_sides],
        trial_to_key,
        None,
        sides,
        [operand.analyses[row] for row in rows],
        operand.side_distances[rows],
    )


def _list_row_pairs(models: ScreenedOperand, tests: ScreenedOperand) -> tuple[Ints, Ints]:
    """Return the trial index of every (model row, test row) pair, and the pairs, (count, 2)."""
    pair_to_trial: Ints = np.arange(len(models.trial_to_key))
    columns: list[Ints] = []
    for operand in (models, tests):
        counts = np.array([len(rows) for rows in operand.rows])
        keys, stops = operand.trial_to_key[pair_to_trial], counts.cumsum()
        rows = np.concatenate(operand.rows)[expand_ranges((stops - counts)[keys], stops[keys])]
        columns = [*(np.repeat(column, counts[keys]) for column in columns), rows]
        pair_to_trial = np.repeat(pair_to_trial, counts[keys])
    return pair_to_trial, np.column_stack(columns)


def _strip_trial(
    models: ScreenedOperand, tests: ScreenedOperand, trial: int, shared: SharedSpans
) -> tuple[tuple[Side, ...], tuple[Side, ...]]:
    model_rows, test_rows = (
        operand.rows[operand.trial_to_key[trial]] for operand in (models, tests)
    )

    def is_duplicate(model: int, test: int) -> bool:
        analyses = models.analyses[model], tests.analyses[test]
        spans = shared.get((model, test))
        return spans is not None and all(map(_covers_side, analyses, spans, strict=True))

    # A test that is itself among several enrolment sides is compared with the others.
    distinct = [
        model for model in model_rows if not any(is_duplicate(model, test) for test in test_rows)
    ]
    model_rows = distinct or model_rows
    model_spans, test_spans = defaultdict(list), defaultdict(list)
    for model in model_rows:
        for test in test_rows:
            if spans := shared.get((model, test)):
                model_spans[model].append(spans[0])
                test_spans[test].append(spans[1])
    return (
        tuple(_strip_side(models, row, model_spans[row]) for row in model_rows),
        tuple(_strip_side(tests, row, test_spans[row]) for row in test_rows),
    )


def _covers_side(analysis: SideAnalysis, spans: Ints) -> bool:
    landmarks = analysis.landmarks
    return len(select_spans(landmarks, spans).frames) >= MIN_DUPLICATE_FRACTION * len(
        landmarks.frames
    )


def _strip_side(operand: ScreenedOperand, row: int, spans: Sequence[Ints]) -> Side:
    if not spans:
        return operand.sides[row]
    widened = (np.concatenate(spans) + np.array([0, SPAN_GRID_FRAMES - 1])) // SPAN_GRID_FRAMES
    return exclude_spans(operand.sides[row], widened * SPAN_GRID_FRAMES)


def _make_trial_keys(variants: Sequence[tuple[Side, ...]]) -> TrialKeys:
    variant_to_index = {sides: index for index, sides in enumerate(dict.fromkeys(variants))}
    keys = [f"{sides[0].key} ({index})" for sides, index in variant_to_index.items()]
    return (
        keys,
        list(variant_to_index),
        np.array([variant_to_index[sides] for sides in variants], int),
    )
