"""A recogniser's timed words by utterance, with their pronunciations."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.errors import InputError, add_error_context, format_key_list
from kaldiplug.execution.cache import stat_files
from kaldiplug.log import log
from kaldiplug.posterior.entries import InMemoryEntries
from kaldiplug.posterior.keyed_files import (
    JSON_SUFFIXES,
    WORD_SUFFIXES,
    get_suffix,
    list_keyed_files,
)
from kaldiplug.posterior.label_sources import TOKEN_KINDS, LabelOptions
from kaldiplug.posterior.labels import Span, assign_tracks, read_ctm
from kaldiplug.posterior.lexicon import Lexicon, Pronunciation
from kaldiplug.posterior.slf import iter_slf_hypotheses
from kaldiplug.posterior.sources import PosteriorOptions
from kaldiplug.posterior.token_source import compute_token_posteriors, open_token_entries
from kaldiplug.posterior.tokens import Vocabulary, decode_words
from kaldiplug.posterior.word_json import read_word_json
from kaldiplug.posterior.words import Hypothesis, Word, WordTrack, make_word_track

MIN_WORD_POSTERIOR = 1e-3
MAX_MISSING_FRACTION = 2 / 3
MIN_CHECKED_WORDS = 20  # a few words may all be names or numbers


class WordUtterance(NamedTuple):
    """The words `track` of the utterance `key`.

    If `row_count` is not 0, the times count rows of a CTC model's output, which has that many.
    """

    key: str
    track: WordTrack
    row_count: int = 0


@dataclass(frozen=True)
class WordLabels(InMemoryEntries[WordUtterance]):
    """The words of each utterance, timed from its start.

    `pronunciations` is indexed by the tracks' labels. It is empty for non-speech, and None for a
    word that the lexicon lacks.
    """

    pronunciations: Sequence[Sequence[Pronunciation] | None]
    word_counts: Floats

    def count_phones(self) -> dict[str, float]:
        """Return the expected count of each phone that occurs."""
        counts: dict[str, float] = defaultdict(float)
        for variants, count in zip(self.pronunciations, self.word_counts.tolist(), strict=True):
            for pronunciation in variants or ():
                for phone in pronunciation.phones:
                    counts[phone] += count / len(variants or ())
        return counts


def read_word_labels(
    kind: str,
    location: str,
    labels: LabelOptions,
    spans: Mapping[str, Span] | None = None,
    options: PosteriorOptions = PosteriorOptions(),  # noqa: B008
    one_best: bool = False,
) -> WordLabels:
    """Read the words at `location`, and report those that `labels.lexicon` lacks.

    Args:
        kind: "slf", "words" (a CTM or JSON), or one of `TOKEN_KINDS`, whose tokens spell words.
        location: A file, a directory, or for CTC logits an rspecifier.
        labels: Names the lexicon and the vocabulary.
        spans: Locates each utterance in its recording. Without it, every key is an utterance.
        options: The scales of SLF lattices.
        one_best: Whether to reduce each lattice to its best path.
    """
    word_ids: dict[Word, int] = {}
    if kind in TOKEN_KINDS:
        utterances = _decode_utterances(kind, location, labels, spans, word_ids, one_best)
    else:
        files: dict[str, dict[str, WordTrack]] = defaultdict(dict)
        keys = {n for key, span in (spans or {}).items() for n in (key, span.recording, span.file)}
        for key, channel, hypotheses in _iter_channels(kind, location, options, one_best, keys):
            with add_error_context(f"{location}: key {key}"):
                if channel in files[key]:
                    raise InputError("it occurs twice; remove one")
                files[key][channel] = make_word_track(hypotheses, word_ids, MIN_WORD_POSTERIOR)
        spans = {key: Span(key, 0, math.inf) for key in files} if spans is None else spans
        tracks = assign_tracks(files, spans, location, by_speaker=False)
        utterances = {key: WordUtterance(key, track) for key, track in tracks.items()}
    all_tracks = [utterance.track for utterance in utterances.values()]
    counts = np.bincount(
        np.concatenate([np.zeros(0, int), *(track.labels for track in all_tracks)]),
        np.concatenate([np.zeros(0), *(track.weights for track in all_tracks)]),
        len(word_ids),
    ).astype(np.float64)
    pronunciations = _find_pronunciations(list(word_ids), counts, location, labels.lexicon)
    return WordLabels(location, utterances, pronunciations, counts)


def _iter_channels(
    kind: str, location: str, options: PosteriorOptions, one_best: bool, needed_keys: set[str]
) -> Iterator[tuple[str, str, list[Hypothesis]]]:
    """Yield the key, the channel name and the words of each channel at `location`."""
    if kind == "slf":
        for key, hypotheses in iter_slf_hypotheses(location, options, one_best, needed_keys):
            yield key, "", hypotheses
        return
    untimed_count = 0
    for key, path in list_keyed_files(location, WORD_SUFFIXES, needed_keys).items():
        if get_suffix(path) in JSON_SUFFIXES:
            channels, count = read_word_json(path)
            untimed_count += count
            for channel, words in channels.items():
                untimed_count += sum(word.start == word.end for word in words)
                yield key, channel, words
            continue
        for ctm_key, ctm_channels in read_ctm(str(path), "word").items():
            for channel, rows in ctm_channels.items():
                untimed_count += sum(start == end for start, end, _ in rows)
                yield ctm_key, channel, [Hypothesis(*row[:2], Word(row[2])) for row in rows]
    if untimed_count:
        log.warning(
            "%s: skipping %d words that have no times or no duration", location, untimed_count
        )


def _decode_utterances(
    kind: str,
    location: str,
    labels: LabelOptions,
    spans: Mapping[str, Span] | None,
    word_ids: dict[Word, int],
    one_best: bool,
) -> dict[str, WordUtterance]:
    vocabulary, utterances = Vocabulary.read(labels.tokens), {}
    with ExitStack() as stack:
        entries = open_token_entries(kind, location)
        stack.push(entries.__exit__)
        for key in entries.keys():  # noqa: SIM118
            if spans is None or key in spans:
                entry = entries.get(key)
                with add_error_context(f"{location}: key {key}"):
                    tokens = compute_token_posteriors(entry, vocabulary, one_best)
                track = make_word_track(decode_words(tokens, vocabulary), word_ids)
                utterances[key] = WordUtterance(key, track, len(tokens))
    return utterances


@lru_cache(1)
def _read_lexicon(path: str, file_stats: object) -> Lexicon:
    """Read `path` once for all sets and recordings, unless its `file_stats` change."""
    return Lexicon.read(path)


def _find_pronunciations(
    words: Sequence[Word], counts: Floats, location: str, lexicon_path: str
) -> list[list[Pronunciation] | None]:
    """Return the pronunciations of `words`, whose expected counts are `counts`."""
    file_stats = tuple(stat_files([lexicon_path]))
    lexicon = _read_lexicon(lexicon_path, file_stats) if lexicon_path else Lexicon({})
    pronunciations: list[list[Pronunciation] | None] = []
    missing: dict[str, float] = defaultdict(float)
    speech_count = 0.0
    for word, count in zip(words, counts.tolist(), strict=True):
        if not count:  # it is outside the utterances
            pronunciations.append([])
            continue
        variants = (
            [Pronunciation(word.phones)] if word.phones else lexicon.find_pronunciations(word.text)
        )
        pronunciations.append(variants)
        speech_count += count * (variants != [])
        if variants is None:
            missing[word.text] += count
    if not missing:
        return pronunciations
    examples = format_key_list(
        [text[:40] for text in sorted(missing, key=lambda t: -missing[t])], 8
    )
    if not lexicon_path:
        raise InputError(
            f"{location}: these are words ({examples}), so a lexicon must give their phones "
            "(--lexicon)"
        )
    missing_count = sum(missing.values())
    summary = (
        f"{location}: {missing_count:,.0f} of {speech_count:,.0f} words "
        f"({missing_count / speech_count:.1%}) are not in {lexicon_path}: {examples}"
    )
    if speech_count >= MIN_CHECKED_WORDS and missing_count > MAX_MISSING_FRACTION * speech_count:
        raise InputError(f"{summary}; are they ids, or of another language?")
    log.warning("%s. Their frames are left out.", summary)
    return pronunciations
