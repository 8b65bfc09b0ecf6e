"""Timed word hypotheses: the common form of word lattices, word CTMs and transcripts."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.errors import InputError

MAX_TIME_SECONDS = 1e7


class Word(NamedTuple):
    """A word's `text`, and its `phones` if the recogniser gave them."""

    text: str
    phones: tuple[str, ...] = ()


class Hypothesis(NamedTuple):
    """A `word` from `start` to `end`, in seconds, with the posterior probability `weight`."""

    start: float
    end: float
    word: Word
    weight: float = 1.0


class WordTrack(NamedTuple):
    """One speaker's hypotheses by start time, which may overlap; arrays are (hypothesis_count,).

    `starts` and `ends` are in seconds, `weights` are posteriors, and `labels` are word ids.
    """

    starts: Floats
    ends: Floats
    labels: Ints
    weights: Floats


def make_word_track(
    hypotheses: Iterable[Hypothesis], word_ids: dict[Word, int], min_weight: float = 0.0
) -> WordTrack:
    """Return the track of `hypotheses`, and add their new words to `word_ids`.

    The weights of equal hypotheses are summed, up to 1. Those with no duration, or with no more
    than `min_weight`, are dropped.
    """
    weights: dict[tuple[float, float, Word], float] = defaultdict(float)
    for start, end, word, weight in hypotheses:
        if not 0 <= start <= end < MAX_TIME_SECONDS:
            raise InputError(f"the word '{word.text[:40]}' runs from {start:g} to {end:g} s")
        weights[start, end, word] += weight
    rows = [
        (start, end, word_ids.setdefault(word, len(word_ids)), min(weight, 1))
        for (start, end, word), weight in sorted(weights.items())
        if end > start and weight > min_weight
    ]
    starts, ends, labels, track_weights = np.array(rows, np.float64).reshape(-1, 4).T
    return WordTrack(starts, ends, labels.astype(np.int32), track_weights)
