"""Posteriors from timed words, by aligning their pronunciations with a phone model."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.posterior.label_sources import (
    FEATURE_RATE,
    MAX_OVERSHOOT_SECONDS,
    LabelOptions,
    count_states_per_phone,
    map_to_phone_ids,
)
from kaldiplug.posterior.lexicon import Pronunciation
from kaldiplug.posterior.phone_names import normalize_phone_name
from kaldiplug.posterior.posteriors import Posteriors
from kaldiplug.posterior.sources import PosteriorOptions, PosteriorSource
from kaldiplug.posterior.tokens import MAX_TOKEN_DISTANCE_FRAMES, find_row_step
from kaldiplug.posterior.transition_info import TransitionInfo
from kaldiplug.posterior.word_aligner import WordAligner, WordSpans
from kaldiplug.posterior.word_labels import WordLabels, WordUtterance

SILENCE_PHONE = "SIL"
MIN_LOG_LIKELIHOOD_RATIO = (
    -20.0
)  # of a phone against a frame's best, which bounds an outlier's cost
MAX_CACHED_ENTRIES = 1 << 25  # 8 bytes each; about 15 hours of speech


class PhoneScorer(NamedTuple):
    """The acoustic evidence for aligning words.

    Attributes:
        phones: The name of each column, in upper case and without stress; one is "SIL".
        compute_log_likelihoods: Maps an utterance's key to a matrix (frame_count, phone_count) at
            100 frames a second, or to None if the utterance has no audio.
    """

    phones: Sequence[str] = (SILENCE_PHONE,)
    compute_log_likelihoods: Callable[[str], Floats | None] = lambda key: None


def make_word_source(
    words: WordLabels,
    transition_info: TransitionInfo,
    labels: LabelOptions,
    options: PosteriorOptions,
    scorer: PhoneScorer = PhoneScorer(),  # noqa: B008
) -> PosteriorSource:
    """Return the posteriors of `words` over the phone states of `transition_info`.

    A phone that `scorer` lacks has the mean likelihood of its speech phones. Without audio, only
    durations count, and a word fills its span.
    """
    aligner = _make_aligner(words, transition_info, labels, scorer.phones)
    # Training reads each utterance in several passes.
    cache: dict[tuple[str, int], Posteriors] = {}
    cached_entry_count = 0

    def convert(utterance: WordUtterance, frame_count: int) -> Posteriors | None:
        nonlocal cached_entry_count
        if (posteriors := cache.get((utterance.key, frame_count))) is not None:
            return posteriors
        if not frame_count:
            return None
        spans = _find_frame_spans(utterance, frame_count, labels.frame_rate)
        matrix = scorer.compute_log_likelihoods(utterance.key) if len(spans.words) else None
        log_likelihoods = _fit_log_likelihoods(matrix, scorer.phones, frame_count)
        posteriors = aligner.align(spans, log_likelihoods).relabel(None, options.min_posterior)
        if cached_entry_count < MAX_CACHED_ENTRIES:
            cached_entry_count += len(posteriors.ids)
            cache[utterance.key, frame_count] = posteriors
        return posteriors

    return PosteriorSource(words, convert)


def _make_aligner(
    words: WordLabels, transition_info: TransitionInfo, labels: LabelOptions, columns: Sequence[str]
) -> WordAligner:
    counts = words.count_phones()
    with add_error_context(labels.lexicon or words):
        ids = map_to_phone_ids(
            list(counts), np.array(list(counts.values())), transition_info, labels
        )
    silence = {phone for phone in counts if labels.is_silence_label(phone)}
    column_indices = {name: index for index, name in enumerate(columns)}

    def drop_silence(variants: Sequence[Pronunciation] | None) -> list[Pronunciation]:
        """Every word may have pauses at its ends, so HTK's final `sp` must not force one."""
        return [
            Pronunciation(speech, probability)
            for phones, probability in variants or ()
            if (speech := tuple(phone for phone in phones if phone not in silence))
        ]

    return WordAligner.from_pronunciations(
        list(map(drop_silence, words.pronunciations)),
        dict(zip(counts, ids.tolist(), strict=True)),
        count_states_per_phone(transition_info),
        {p: column_indices.get(normalize_phone_name(p).upper(), len(columns)) for p in counts},
        column_indices[SILENCE_PHONE],
    )


def _find_frame_spans(utterance: WordUtterance, frame_count: int, frame_rate: float) -> WordSpans:
    starts, ends, words, weights = utterance.track
    if utterance.row_count:
        # A CTC model's words extend past their tokens, up to halfway to their neighbours'.
        step = find_row_step(utterance.row_count, frame_count, frame_rate)
        midpoints = (ends[:-1] + starts[1:]) * step / 2
        starts = np.maximum(starts * step - MAX_TOKEN_DISTANCE_FRAMES, np.append(0, midpoints))
        ends = np.minimum(ends * step + MAX_TOKEN_DISTANCE_FRAMES, np.append(midpoints, np.inf))
    else:
        seconds = frame_count / FEATURE_RATE
        if len(starts) and starts[-1] > seconds + MAX_OVERSHOOT_SECONDS:
            raise InputError(
                f"a word starts at {starts[-1]:g} s, but the features last {seconds:g} s; were "
                "they made from the same segments, and are the times in seconds?"
            )
        starts, ends = starts * FEATURE_RATE, ends * FEATURE_RATE
    first_frames, end_frames = np.rint([starts, ends]).clip(0, frame_count).astype(int)
    return WordSpans(first_frames, end_frames, words, weights)


def _fit_log_likelihoods(matrix: Floats | None, phones: Sequence[str], frame_count: int) -> Floats:
    """Return `matrix` with `frame_count` rows, and a last column for phones that it lacks."""
    is_silence = np.array([phone == SILENCE_PHONE for phone in phones])
    if matrix is None or not len(matrix):
        flat_row = np.append(np.where(is_silence, -np.inf, 0), 0)
        return np.broadcast_to(flat_row, (frame_count, len(flat_row)))
    rows = matrix[np.arange(frame_count) * len(matrix) // frame_count]
    ratios = np.maximum(rows - rows.max(1, keepdims=True), MIN_LOG_LIKELIHOOD_RATIO)
    return np.column_stack([ratios, np.log(np.exp(ratios[:, ~is_silence]).mean(1))])
