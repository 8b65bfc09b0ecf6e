"""Time-aligned phone labels from CTM files and Praat TextGrids, segmented by utterance."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.errors import InputError, add_error_context, format_key_list
from kaldiplug.io.dialect import CTM_COMMENT
from kaldiplug.io.headers import Column
from kaldiplug.io.text import TextTable
from kaldiplug.log import log
from kaldiplug.posterior.entries import InMemoryEntries
from kaldiplug.posterior.keyed_files import list_visible_files
from kaldiplug.posterior.phone_names import is_silence, normalize_phone_name
from kaldiplug.posterior.textgrid import Interval, read_interval_tiers
from kaldiplug.posterior.words import WordTrack

MAX_OVERLAP_SECONDS = 0.025  # from rounding, or from an end frame that is counted twice
MIN_MEDIAN_PHONE_SECONDS = 0.035
# Words exceed the first of these, and one of the others.
MAX_MEDIAN_PHONE_SECONDS, MAX_PHONE_NAME_LENGTH, MAX_PHONE_SET_SIZE = 0.15, 3, 500
FRACTION = re.compile(r"\d*\.0*[1-9]\d*")  # a time, where a channel should be
CTM_COLUMNS = (
    Column.CTM_KEY,
    Column.CTM_CHANNEL,
    Column.START,
    Column.DURATION,
    f"{Column.PHONE}|{Column.WORD}",
)
MAX_CTM_FIELDS = 8  # NIST's Rich Transcription form adds a confidence, a token type and a speaker
CONFIDENCE = re.compile(r"(?i)[-+]?[\d.]+(e[-+]?\d+)?|<?n/?a>?|nan|null|-|")
NON_SPEECH_TOKEN_TYPES = ("non-lex", "misc", "noscore")
CHANNEL_INDICES = {"a": 0, "b": 1, "1": 0, "2": 1, "left": 0, "right": 1}
ZERO_BASED_CHANNEL_INDICES = {"0": 0, "1": 1}


class Track(NamedTuple):
    """One speaker's phones in time order; every array is (phone_count,).

    `starts` and `ends` are in seconds, and `labels` index `Labels.names`.
    """

    starts: Floats
    ends: Floats
    labels: Ints


class Span(NamedTuple):
    """An utterance's `start` and `end` in its `recording`, in seconds.

    `channels` are names of its channel, `speakers` the names of its side and person, and `file`
    the file that holds the recording as one of its channels.
    """

    recording: str
    start: float
    end: float
    channels: tuple[str, ...] = ()
    file: str = ""
    speakers: tuple[str, ...] = ()

    @property
    def channel_index(self) -> int | None:
        """The zero-based channel index, or None if no name is in `CHANNEL_INDICES`."""
        indices = (CHANNEL_INDICES.get(name.casefold()) for name in self.channels)
        return next((index for index in indices if index is not None), None)


@dataclass(frozen=True)
class Labels(InMemoryEntries[Track]):
    """A track for each utterance, timed from the utterance's start."""

    names: tuple[str, ...]

    def sum_label_seconds(self) -> dict[str, float]:
        """Return the total duration in seconds of each label that occurs."""
        totals = np.zeros(len(self.names))
        for track in self.by_key.values():
            totals += np.bincount(track.labels, track.ends - track.starts, len(totals))
        return {name: total for name, total in zip(self.names, totals, strict=True) if total > 0}


def read_labels(kind: str, path: str, spans: Mapping[str, Span] | None = None) -> Labels:
    """Read the labels at `path`: a file if `kind` is `ctm`, a directory if it is `textgrids`.

    `spans` locates each utterance; without it, every key is an utterance. An utterance is left out
    and reported if its file has labels only for another channel or speaker.
    """
    files = read_ctm(path) if kind == "ctm" else _read_textgrids(Path(path))
    label_ids: dict[str, int] = {}
    file_tracks = {}
    for file, channels in files.items():
        with add_error_context(f"{path}: key {file}"):
            file_tracks[file] = {
                name: _make_track(intervals, label_ids) for name, intervals in channels.items()
            }
    if spans is None:
        spans = {key: Span(key, 0, math.inf) for key in file_tracks}
    tracks = assign_tracks(file_tracks, spans, path, by_speaker=kind != "ctm")
    lengths = np.concatenate([[], *(track.ends - track.starts for track in tracks.values())])
    if len(lengths) and np.median(lengths) < MIN_MEDIAN_PHONE_SECONDS:
        log.warning(
            "%s: half the phones last under %.0f ms; a chain model's CTM needs "
            "ali-to-phones --frame-shift=0.03",
            path,
            1000 * MIN_MEDIAN_PHONE_SECONDS,
        )
    labels = Labels(path, tracks, tuple(label_ids))
    if len(lengths) and kind == "ctm":
        _require_phones(labels, float(np.median(lengths)))
    return labels


def _require_phones(labels: Labels, median_seconds: float) -> None:
    """Raise InputError if `labels`, of median duration `median_seconds`, are words."""
    names = [
        name
        for name in map(normalize_phone_name, labels.sum_label_seconds())
        if not is_silence(name)
    ]
    long_names = [name for name in names if len(name) > MAX_PHONE_NAME_LENGTH]
    is_vocabulary = 3 * len(long_names) > len(names) or len(names) > MAX_PHONE_SET_SIZE
    if is_vocabulary and median_seconds > MAX_MEDIAN_PHONE_SECONDS:
        raise InputError(
            f"{labels}: these are words ({format_key_list(long_names or names)}), not phones; "
            "give the file as words (--words, --eval-words and so on), with a lexicon (--lexicon)"
        )


def assign_tracks[T: (Track, WordTrack)](
    files: Mapping[str, Mapping[str, T]], spans: Mapping[str, Span], path: str, by_speaker: bool
) -> dict[str, T]:
    """Return the track of each utterance in `spans`, from the tracks of `files` in `path`.

    A file's tracks are named after its channels or, with `by_speaker`, its speakers.
    """
    file_channels = defaultdict(set)
    for span in spans.values():
        file_channels[span.file or span.recording].add(span.channel_index)
    tracks, unmatched = {}, []
    for key, span in spans.items():
        file = next((name for name in (key, span.recording, span.file) if name in files), None)
        if file is None:
            continue
        candidates = files[file]
        with add_error_context(f"{path}: utterance {key}"):
            track = _match_track(candidates, span)
        if track is None and len(candidates) == 1:
            ((name, only_track),) = candidates.items()
            if file != (span.file or span.recording):  # the key itself denotes one channel
                is_usable = True
            elif span.channel_index is None:
                is_usable = file == key or not (by_speaker and name)
            else:  # Kaldi writes channel 1 for whatever is keyed by utterance
                is_anonymous = not name or (name == "1" and file == key)
                is_usable = is_anonymous and len(file_channels[file]) == 1
            track = only_track if is_usable else None
        if track is None:
            unmatched.append(key)
        else:
            tracks[key] = track if file == key != span.recording else _slice_track(track, span)
    if unmatched:
        log.warning(
            "%s: skipping %d utterances whose file has no labels for their channel or speaker: %s",
            path,
            len(unmatched),
            format_key_list(unmatched),
        )
    return tracks


def _match_track[T](tracks: Mapping[str, T], span: Span) -> T | None:
    """Return the track that is named after the channel or the speaker of `span`, or None."""
    by_name = {name.casefold().removesuffix(".0"): track for name, track in tracks.items()}
    indices = ZERO_BASED_CHANNEL_INDICES if "0" in by_name else CHANNEL_INDICES
    if span.channel_index is not None and by_name.keys() <= indices.keys():
        return next((by_name[n] for n in by_name if indices[n] == span.channel_index), None)
    for name in map(str.casefold, (*span.channels, *span.speakers)):
        if name in by_name:
            return by_name[name]
    if len(tracks) > 1:
        raise InputError(
            f"its file has the channels or speakers {format_key_list(list(tracks))}; name the one "
            "that is meant in the data directory's reco2file_and_channel or utt2spk"
        )
    return None


def read_ctm(path: str, unit: str = "phone") -> Mapping[str, Mapping[str, list[Interval]]]:
    """Return the intervals of the CTM `path` by key and channel; `unit` names a label in errors."""
    files: dict[str, dict[str, list[Interval]]] = defaultdict(lambda: defaultdict(list))
    table = TextTable(path)
    columns = table.find_columns(CTM_COLUMNS)
    for line, record in table.iter_records():
        if record[0].startswith(CTM_COMMENT):
            continue
        fields = [record[column] for column in columns if column < len(record)] or record
        try:
            key, channel, start, duration, label, *extras = fields
            interval = (float(start), float(start) + float(duration), label)
            has_bad_extras = len(extras) > 1 and not CONFIDENCE.fullmatch(extras[0])
            is_misplaced = (
                has_bad_extras or any(fields[MAX_CTM_FIELDS:]) or FRACTION.fullmatch(channel)
            )
            is_valid = key and channel and label and 0 <= interval[0] <= interval[1] < math.inf
            if is_misplaced or not is_valid:
                raise ValueError
        except ValueError:
            raise table.error(
                line,
                "expected a key, a channel, a start and a duration in seconds such as 1.25, and a "
                f"{unit}, but found '{' '.join(fields)[:80]}'",
            ) from None
        intervals = files[key][channel]
        if len(extras) < 2 or extras[1].lower() not in NON_SPEECH_TOKEN_TYPES:
            intervals.append(interval)
    return files


def _read_textgrids(directory: Path) -> Mapping[str, Mapping[str, list[Interval]]]:
    paths: dict[str, Path] = {}
    for path in list_visible_files(directory, [".textgrid"]):
        if paths.setdefault(path.stem, path) != path:
            raise InputError(f"{paths[path.stem]} and {path} have one key; remove or rename one")
    if not paths:
        raise InputError(f"{directory}: not a directory with .TextGrid files")
    return {key: _read_phone_tiers(path) for key, path in paths.items()}


def _read_phone_tiers(path: Path) -> dict[str, list[Interval]]:
    """Return intervals by speaker, from the tiers named `phones` or `SPEAKER - phones`."""
    all_tiers, tiers = read_interval_tiers(path), dict[str, list[Interval]]()
    for name, intervals in all_tiers:
        speaker, _, kind = name.rpartition(" - ")
        if kind.lower() in ("phone", "phones"):
            if speaker in tiers:
                raise InputError(f"{path}: two tiers are named '{name}'; rename one")
            tiers[speaker] = [interval for interval in intervals if interval[2]]
    if all_tiers and not tiers:
        names = format_key_list([name for name, _ in all_tiers])
        raise InputError(f"{path}: no interval tier is named phones: {names}")
    return tiers or {"": []}


def _make_track(intervals: Iterable[Interval], label_ids: dict[str, int]) -> Track:
    ordered = sorted({interval for interval in intervals if interval[1] > interval[0]})
    starts, ends = np.array([interval[:2] for interval in ordered]).reshape(-1, 2).T
    if (overlaps := np.flatnonzero(ends[:-1] > starts[1:] + MAX_OVERLAP_SECONDS)).size:
        raise InputError(
            f"two phones overlap at {starts[overlaps[0] + 1]:g} s; are several alignments mixed, "
            "or end times given as durations?"
        )
    labels = [label_ids.setdefault(interval[2], len(label_ids)) for interval in ordered]
    return Track(starts, ends, np.array(labels, np.int32))


def _slice_track[T: (Track, WordTrack)](track: T, span: Span) -> T:
    """Return the phones that overlap `span`, with times relative to its start.

    Boundary phones are not clipped, so that their state boundaries do not move.
    """
    overlaps = (track.ends > span.start) & (track.starts < span.end)
    columns: list[Any] = [column[overlaps] for column in track]
    return type(track)(columns[0] - span.start, columns[1] - span.start, *columns[2:])
