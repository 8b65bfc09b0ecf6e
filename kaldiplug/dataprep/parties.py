"""Sides that are one party of a two-speaker recording, found by diarization.

There is no trained system yet, so the frame embedding is fitted to the recordings themselves.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kaldiplug.arrays import Bools, Floats, subsample
from kaldiplug.dataprep.calls import Call
from kaldiplug.diarization.frame_embedding import FrameEmbedding
from kaldiplug.diarization.split import (
    CERTAIN_SEPARATION,
    MIN_SEPARATION,
    list_turns,
    propose_split,
)
from kaldiplug.diarization.training import (
    MAX_TRAINING_SIDES,
    ChunkStatistics,
    accumulate_chunks,
    fit_frame_embedding,
)
from kaldiplug.errors import InputError, format_key_list
from kaldiplug.execution.executor import sum_statistics
from kaldiplug.execution.parallel import ordered_map
from kaldiplug.feat.spectrogram import FRAME_SHIFT, SAMPLE_RATE, compute_power_spectrogram
from kaldiplug.feat.vad import detect_speech_regions
from kaldiplug.io.audio import read_audio
from kaldiplug.log import log, report_progress

ORDINAL_PARTIES = ("first", "second")  # in the order of first speech
PARTIES = ("auto", *ORDINAL_PARTIES, "only")
MIN_SPAN_SECONDS = 0.3
# If this fraction of a set's recordings appears to have two speakers, nearly all of them do, and
# weaker evidence suffices. Otherwise nearly all have one, and a split must be certain.
MIN_SUMMED_FRACTION = 0.5
SUMMED_SET_SEPARATION = MIN_SEPARATION / 2
MAX_REFERENCE_CALLS = 50  # of one speaker, which keeps the time linear
MIN_TRAINING_CALLS = 8  # with fewer, the frame embedding is unreliable


@dataclass(frozen=True, eq=False)
class _Parties:
    """A `Split` without its masks: each party's `spans` in seconds, and `centroids` (2, dim)."""

    spans: Sequence[tuple[tuple[float, float], ...]]
    centroids: Floats
    separation: float

    @property
    def seconds(self) -> Floats:
        return np.array([np.diff(spans).sum() for spans in self.spans])


def select_parties(calls: Sequence[Call], jobs: int = 1) -> list[Call]:
    """Return `calls`, each reduced to the turns of its `party` if its recording has two speakers.

    With the party "auto", a call that names no channel is checked for a second speaker. The party
    that is kept is the nearest to the speaker's other calls, or if there are none, the one with
    more speech. Audio is read on `jobs` threads.

    Raises InputError if a call of the "first" or "second" party cannot be read or split.
    """
    selected = [
        call
        for call in calls
        if call.party in ORDINAL_PARTIES or (call.party == "auto" and call.channel is None)
    ]
    splits = _split_calls(selected, jobs)
    separations = [splits[call].separation for call in splits if call.party == "auto"]
    summed_count = sum(separation >= MIN_SEPARATION for separation in separations)
    is_summed_set = summed_count > MIN_SUMMED_FRACTION * len(separations)
    threshold = SUMMED_SET_SEPARATION if is_summed_set else CERTAIN_SEPARATION
    voices = {call: _list_voices(call, parties, threshold) for call, parties in splits.items()}
    speaker_calls = defaultdict(list)
    for call in splits:
        speaker_calls[call.side.speaker].append(call)

    spans, inferred_keys = {}, []
    for call, parties in splits.items():
        if call.party in ORDINAL_PARTIES:
            spans[call] = parties.spans[ORDINAL_PARTIES.index(call.party)]
        elif len(voices[call]) > 1:
            references = speaker_calls[call.side.speaker][:MAX_REFERENCE_CALLS]
            party = _infer_party(parties, [voices[other] for other in references if other != call])
            spans[call] = parties.spans[party]
            inferred_keys.append(call.side.key)
    if spans and len({call.path for call in selected}) < MIN_TRAINING_CALLS:
        log.warning(
            "Diarization was trained on fewer than %d recordings, so check the segments of %s",
            MIN_TRAINING_CALLS,
            format_key_list([call.side.key for call in spans]),
        )
    if inferred_keys:
        log.warning(
            "Two speakers in %s: keeping the voice nearest to the speaker's other calls, or else "
            "the one with more speech; a party column (first, second or only) avoids this guess",
            format_key_list(inferred_keys),
        )
    return [replace(call, spans=spans.get(call, ())) for call in calls]


def split_summed_calls(calls: Sequence[Call], jobs: int = 1) -> dict[str, list[Call]]:
    """Return both parties of each of `calls`, which are known to have two, by side key.

    Their keys and speakers end in -first and -second. A call in which one party has under 2 s of
    speech is returned whole. Audio is read on `jobs` threads.
    """
    results = ordered_map(partial(_split_call, _train_embedding(calls, jobs)), calls, jobs)
    parties_by_key = {}
    for call, parties in zip(calls, report_progress(results, "diarizing", len(calls)), strict=True):
        keys = [f"{call.side.key}-{party}" for party in ORDINAL_PARTIES]
        parties_by_key[call.side.key] = [
            replace(call, side=replace(call.side, key=key, speaker=key), spans=spans)
            for key, spans in zip(keys, parties.spans if parties else (), strict=False)
        ] or [call]
    if whole_keys := [key for key, parties in parties_by_key.items() if len(parties) == 1]:
        log.warning("No second speaker in %s, so each is one side", format_key_list(whole_keys))
    return parties_by_key


def _split_calls(calls: Sequence[Call], jobs: int) -> dict[Call, _Parties]:
    """Return the parties of those `calls` that can be split, and report the unreadable ones."""
    embedding = _train_embedding(calls, jobs)

    def try_split(call: Call) -> _Parties | InputError | None:
        try:
            return _split_call(embedding, call)
        except InputError as error:
            return error

    results = report_progress(ordered_map(try_split, calls, jobs), "diarizing", len(calls))
    splits, errors = {}, []
    for call, result in zip(calls, results, strict=True):
        if isinstance(result, _Parties):
            splits[call] = result
        elif call.party in ORDINAL_PARTIES:
            raise result or InputError(
                f"{call.path}: the party is {call.party}, but there are not two speakers with 2 s "
                "of speech each; give the party 'only', or remove the row"
            )
        elif result:
            errors.append(result)
    if errors:  # such as stereo files, whose channel a later setting may select
        log.warning(
            "%d recordings were not checked for a second speaker; the first: %s",
            len(errors),
            errors[0],
        )
    return splits


def _train_embedding(calls: Sequence[Call], jobs: int) -> FrameEmbedding | None:
    """Train on at most `MAX_TRAINING_SIDES` of `calls`; None if none of those has speech."""

    def accumulate(call: Call) -> ChunkStatistics | None:
        try:
            return accumulate_chunks(*_read_call(call))
        except InputError:  # reported when the call is split
            return None

    results = ordered_map(accumulate, calls[subsample(len(calls), MAX_TRAINING_SIDES)], jobs)
    return fit_frame_embedding(sum_statistics(filter(None, results)))


def _read_call(call: Call) -> tuple[Floats, Bools]:
    """Return the samples of `call` at 8 kHz, and the speech mask of their 10 ms frames."""
    entry, channel = call.locate_audio()
    samples = read_audio(entry, SAMPLE_RATE, channel)
    samples = samples[: len(samples) // FRAME_SHIFT * FRAME_SHIFT]
    return samples, detect_speech_regions(samples, compute_power_spectrogram(samples))


def _split_call(embedding: FrameEmbedding | None, call: Call) -> _Parties | None:
    samples, is_speech = _read_call(call)
    if embedding is None or (split := propose_split(embedding, samples, is_speech)) is None:
        return None
    turns = [turn for turn in list_turns(split.masks) if turn.end - turn.start >= MIN_SPAN_SECONDS]
    spans = [tuple((t.start, t.end) for t in turns if t.party == party) for party in range(2)]
    return _Parties(spans, split.centroids, split.separation) if all(spans) else None


def _list_voices(call: Call, parties: _Parties, min_separation: float) -> Floats:
    """Return the embeddings (1 or 2, dim) of the voices in `call` that may be its speaker's."""
    if call.party in ORDINAL_PARTIES:
        return parties.centroids[[ORDINAL_PARTIES.index(call.party)]]
    if parties.separation >= min_separation:
        return parties.centroids
    return np.average(parties.centroids, 0, parties.seconds, keepdims=True)


def _infer_party(parties: _Parties, other_calls: Sequence[Floats]) -> int:
    """Return the party that is nearest to a voice of each of `other_calls`, on average."""
    if not other_calls:
        return int(parties.seconds.argmax())
    distances = [
        np.linalg.norm(parties.centroids[:, None] - voices, axis=2).min(1) for voices in other_calls
    ]
    return int(np.sum(distances, 0).argmin())
