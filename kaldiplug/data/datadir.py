"""A Kaldi data directory, parsed into sides and speakers."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from kaldiplug.data.sides import Side
from kaldiplug.data.source_directories import (
    describe_side_like_keys,
    find_original_utterances,
    find_source_directory,
    remove_copy_affixes,
)
from kaldiplug.errors import InputError
from kaldiplug.io.audio import CHANNEL_NAMES, parse_channel
from kaldiplug.io.keys import find_key_alias, get_required, require_consistent_normalization
from kaldiplug.io.output import PathLike
from kaldiplug.io.text import TextTable, collect_lists, read_map

GENDERS = {"m": "m", "male": "m", "f": "f", "female": "f"}
SEGMENT_COLUMNS = ("utt|seg", "rec|file|wav", "start|begin", "end")


@dataclass(frozen=True)
class Segment:
    """A span of `recording` from `start` to `end` in seconds, on `channel` (from 0) if given."""

    recording: str
    start: float = 0.0
    end: float = math.inf
    channel: int | None = None


@dataclass(frozen=True)
class DataDir:
    """The sides and segments of a data directory, each by key.

    `original_utterances` and `original_sides` map the keys of augmented copies, such as
    `sp0.9-KEY`, to those of their originals. A copy has its original's speaker and session.
    `side2spk_path` is the table that named the speakers, if one did.
    """

    path: Path
    sides: Mapping[str, Side]
    segments: Mapping[str, Segment]
    has_side2spk: bool
    original_utterances: Mapping[str, str] = field(default_factory=dict)
    original_sides: Mapping[str, str] = field(default_factory=dict)
    side2spk_path: Path | None = None

    @classmethod
    def read(cls, path: PathLike, side2spk: PathLike | None = None) -> DataDir:
        """Read the directory `path`. With a side2spk, Kaldi's speakers are sides; else recordings.

        The table is the file `side2spk` if that is given, else the directory's own, else that of
        the directory that it was copied from (`train` for `train_sp_hires`).
        """
        path = Path(path)
        utt2spk = dict(sorted(read_map(path / "utt2spk").items()))
        if not utt2spk:
            raise InputError(f"{path / 'utt2spk'}: there are no utterances")
        segments = _read_segments(path / "segments", utt2spk)
        originals = find_original_utterances(path, utt2spk)
        source, source_sides = path, dict[str, str]()
        if side2spk is None and not (path / "side2spk").exists():
            source, source_sides = find_source_directory(path, utt2spk, originals) or (path, {})
        side2spk_path = Path(side2spk or source / "side2spk")
        has_side2spk = side2spk is not None or side2spk_path.exists()
        utterance_to_side = utt2spk if has_side2spk else _assign_recording_sides(utt2spk, segments)
        utterances: dict[str, list[str]] = defaultdict(list)
        for utterance, side in utterance_to_side.items():
            utterances[side].append(utterance)

        def get_original_key(name: str, side: str) -> str:
            utterance = utterances[side][0]
            return remove_copy_affixes(name, utterance, originals.get(utterance, utterance))

        def read_side_labels(table_path: Path) -> dict[str, str]:
            table = read_map(table_path)
            require_consistent_normalization(table_path, utterances, table, table.values())
            labels = {
                side: table.get(side) or table.get(source_sides.get(side, original_side))
                for side, original_side in original_sides.items()
            }
            return {side: label for side, label in labels.items() if label}

        def find_table(name: str) -> Path:
            return path / name if (path / name).exists() else source / name

        original_sides = {
            side: get_original_key(source_sides.get(side, side), side) for side in utterances
        }
        kaldi_speakers = {side: utt2spk[keys[0]] for side, keys in utterances.items()}
        speakers = read_side_labels(side2spk_path) if has_side2spk else kaldi_speakers
        get_required(speakers, utterances, side2spk_path, "side")
        speakers = {side: get_original_key(speaker, side) for side, speaker in speakers.items()}
        require_consistent_normalization(path, utt2spk, utterances, speakers.values())
        genders = _read_side_genders(
            find_table("spk2gender"),
            {
                side: (side, kaldi_speakers[side], original_sides[side], speakers[side])
                for side in utterances
            },
        )
        handsets, sessions = (
            read_side_labels(table) if table.exists() else {}
            for table in map(find_table, ("side2handset", "side2chapter"))
        )
        sides = {
            key: Side(
                key,
                tuple(utterances[key]),
                speakers[key],
                genders.get(key, ""),
                handsets.get(key, "").lower(),
                get_original_key(sessions.get(key, original_sides[key]), key),
            )
            for key in sorted(utterances)
        }
        return cls(
            path,
            sides,
            segments,
            has_side2spk,
            originals,
            {side: original for side, original in original_sides.items() if side != original},
            side2spk_path if has_side2spk else None,
        )

    def __str__(self) -> str:
        is_external = self.side2spk_path not in (None, self.path / "side2spk")
        table = self.side2spk_path if is_external else "side2spk"
        interpretation = (
            f"Kaldi's speakers are sides, and {table} names the person"
            if self.has_side2spk
            else "no side2spk, so each recording is a side, and utt2spk names the person"
        )
        return (
            f"{self.path}: {interpretation}: {len(self.speakers):,} speakers, "
            f"{len(self.sides):,} sides, {len(self.segments):,} utterances"
        )

    def to_original(self, side: Side) -> Side:
        """Return `side` with the side and utterance keys of the speech that it is a copy of."""
        return replace(
            side,
            key=self.original_sides.get(side.key)
            or self.original_utterances.get(side.key, side.key),
            utterances=tuple(self.original_utterances.get(key, key) for key in side.utterances),
        )

    def require_speaker_labels(self) -> None:
        """Raise InputError if there is no side2spk and utt2spk evidently does not name people."""
        if self.has_side2spk:
            return
        is_segmented = any(segment.recording != key for key, segment in self.segments.items())
        if is_segmented and len(self.speakers) < len({s.session for s in self.sides.values()}):
            return  # a speaker who occurs in several whole recordings is a person
        if description := describe_side_like_keys(self.speakers):
            raise InputError(
                f"{self.path}: the speakers in utt2spk are {description}, but NAP and impostor "
                "trials need people; add a table side2spk with rows `KALDI_SPEAKER PERSON` (the "
                "same key twice if it is a person), or give its path as `side2spk` (--side2spk)"
            )

    @cached_property
    def speakers(self) -> Mapping[str, list[Side]]:
        """The sides of each speaker, by speaker key."""
        sides = defaultdict(list)
        for side in self.sides.values():
            sides[side.speaker].append(side)
        return dict(sides)

    @cached_property
    def utterance_to_side(self) -> Mapping[str, Side]:
        """The side of each utterance, by utterance key."""
        return {key: side for side in self.sides.values() for key in side.utterances}

    def resolve(self, key: str) -> list[Side]:
        """Return the sides that the trial `key` names: a side, an utterance or a speaker.

        An utterance is returned as a side of its own. Raises InputError if `key` is unknown or
        ambiguous.
        """
        candidates = [[self.sides[key]]] if key in self.sides else []
        if key in self.utterance_to_side:
            candidates.append([replace(self.utterance_to_side[key], key=key, utterances=(key,))])
        if key in self.speakers:
            candidates.append(self.speakers[key])
        if not candidates:
            for keys in (self.sides, self.segments):
                if alias := find_key_alias(key, keys):
                    return self.resolve(alias)
            require_consistent_normalization(
                self.path, [key], self.sides, self.segments, self.speakers
            )
            raise InputError(f"{key} is not a side, an utterance or a speaker of {self.path}")
        if len({tuple(side.utterances for side in sides) for sides in candidates}) > 1:
            raise InputError(
                f"{key} names different speech as a side, an utterance or a speaker of "
                f"{self.path}; rename one of them"
            )
        return candidates[0]


def read_genders(path: PathLike) -> dict[str, str]:
    """Read the `key gender` rows of `path`, and normalize each gender to `m` or `f`."""
    genders = read_map(path)
    for key, gender in genders.items():
        if gender.lower() not in GENDERS:
            raise InputError(f"{path}: key {key}: the gender is '{gender}', not m or f")
    return {key: GENDERS[gender.lower()] for key, gender in genders.items()}


def _read_side_genders(path: Path, aliases: Mapping[str, tuple[str, ...]]) -> dict[str, str]:
    """Return each side's gender, under the first of its `aliases` that the table has."""
    if not path.exists():
        return {}
    table = read_genders(path)
    require_consistent_normalization(
        path, table, [name for names in aliases.values() for name in names]
    )
    genders = {
        side: table[name]
        for side, names in aliases.items()
        for name in names[::-1]
        if name in table
    }
    get_required(genders, aliases, path, "side")
    return genders


def read_segments(path: PathLike) -> dict[str, Segment]:
    """Read rows `utterance recording start end [channel]`, with times in seconds."""
    table = TextTable(path)
    rows = collect_lists(table, _find_segment_columns(table))
    return {key: _parse_segment(Path(path), key, fields) for key, fields in rows.items()}


def _find_segment_columns(table: TextTable) -> list[int]:
    """Return column indices by header name. A fifth column of channels may have any name."""
    if columns := table.find_columns((*SEGMENT_COLUMNS, "ch|side|track")):
        return columns
    columns, channel_index = table.find_columns(SEGMENT_COLUMNS), len(SEGMENT_COLUMNS)
    is_channel = all(
        cell.isdecimal() or cell.lower() in CHANNEL_NAMES
        for row in table.sample
        for cell in row[channel_index : channel_index + 1]
    )
    return (
        [*columns, channel_index]
        if columns and channel_index not in columns and is_channel
        else columns
    )


def _read_segments(path: Path, utt2spk: Mapping[str, str]) -> dict[str, Segment]:
    if not path.exists():
        return {key: Segment(key) for key in utt2spk}
    return dict(
        zip(utt2spk, get_required(read_segments(path), utt2spk, path, "utterance"), strict=True)
    )


def _parse_segment(path: Path, key: str, fields: list[str]) -> Segment:
    try:
        recording, start, end, *channel = fields
        segment = Segment(
            recording,
            float(start),
            math.inf if float(end) == -1 else float(end),
            *map(parse_channel, channel),
        )
    except ValueError, TypeError:
        raise InputError(
            f"{path}: key {key}: expected a recording, a start and an end in seconds such as 1.25, "
            f"and optionally a channel, but found '{' '.join(fields)}'"
        ) from None
    if not 0 <= segment.start <= segment.end or math.isinf(segment.start):
        raise InputError(f"{path}: key {key}: the segment runs from {start} to {end}")
    return segment


def _assign_recording_sides(
    utt2spk: Mapping[str, str], segments: Mapping[str, Segment]
) -> dict[str, str]:
    recording_speakers = defaultdict(set)
    for key, speaker in utt2spk.items():
        recording_speakers[segments[key].recording].add(speaker)
    recordings = {key: segments[key].recording for key in utt2spk}
    return {
        key: recording if len(recording_speakers[recording]) == 1 else f"{recording}-{utt2spk[key]}"
        for key, recording in recordings.items()
    }
