"""Recordings from audio files or arrays, and the in-memory `Dataset` that holds them."""

import copy
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Self

import numpy as np

from kaldiplug._core import kaldi
from kaldiplug.arrays import Floats
from kaldiplug.asr.factory import open_posterior_source
from kaldiplug.asr.loop_source import PHONE_LOOP
from kaldiplug.asr.recogniser import Decoding, MissingDecodingError, Recogniser
from kaldiplug.data.datadir import GENDERS, DataDir, Segment
from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.datasets.keyed_memo import KeyedMemo
from kaldiplug.datasets.utterance_audio import make_utterance_reader
from kaldiplug.datasets.waveforms import extract_waveforms
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.execution.input_fingerprints import InputFingerprinter
from kaldiplug.feat.cepstra import Cepstra
from kaldiplug.feat.spectrogram import SAMPLE_RATE
from kaldiplug.inference.recording_labels import LabelledRecording, open_recording_labels
from kaldiplug.io.audio import count_channels, parse_channel, read_audio, resample_recording
from kaldiplug.io.output import PathLike
from kaldiplug.pipeline.trained import TrainedSystem
from kaldiplug.posterior.entries import InMemoryEntries
from kaldiplug.posterior.sources import PosteriorOptions, PosteriorSource

MAX_CACHED_CHANNELS = 2
_NO_LATTICES = (
    "this system needs the recording's lattices or labels; give them (--lattices, --words, --ctm "
    "and so on), or use the default system, which needs only audio"
)
_NO_LABELS = (
    "this system reads phone labels; give the recording's `decoding` (--words, --slf, --ctc, --ctm "
    "and so on)"
)


@dataclass(frozen=True, eq=False)
class Utterance:
    """A segment of a recording that the recogniser decoded.

    Attributes:
        lattice: The recogniser's lattice for the segment.
        features: Raw features (frame_count, dim), before CMVN, as in feats.scp.
        start: The start time in the recording, in seconds.
        end: The end time, in seconds; by default the end of the recording.
        key: Its key in the recording's `decoding`, if that is not keyed by the audio file's name.
    """

    lattice: kaldi.Lattice | None = None
    features: Floats | None = None
    start: float = 0.0
    end: float = math.inf
    key: str = ""


@dataclass(frozen=True, eq=False)
class Recording:
    """A call, or one speaker's side of it. Supply the inputs that the system reads.

    Attributes:
        audio: A file path, or samples (sample_count,) on the 16-bit scale with their rate in Hz.
            A UBM system needs nothing else.
        utterances: The decoded segments; by default one that spans the recording.
        cepstra: The recogniser's feature configuration, for utterances that have no features.
        channel: The channel of the file: 0, "A" or "left"; or 1, "B" or "right".
            Without one, each channel of a test recording is tried.
        gender: "m" or "f"; empty if unknown.
        acoustic_factor: Multiplies the lattices' acoustic scale. It is 10 for chain lattices that
            were stored without Kaldi's `--post-decode-acwt`.
        decoding: A recogniser's output in files, such as word times, instead of lattices. The
            recording's key there is the name of its audio file, without the suffix.
        party: The speaker of a mono call to use, 0 or 1, as `diarize` numbers them. Without one,
            each speaker of a test is tried, and a call of two is not enrolled.
        single_speaker: Whether the audio is known to hold one speaker, so that it is not diarized.
            A named `channel` implies it.
    """

    audio: PathLike | tuple[Floats, int] | None = None
    utterances: Sequence[Utterance] = (Utterance(),)
    cepstra: Cepstra | None = None
    channel: int | str | None = None
    gender: str = ""
    acoustic_factor: float = 1.0
    decoding: Decoding | None = None
    party: int | None = None
    single_speaker: bool = False

    @property
    def name(self) -> str:
        """The path of the audio file; empty if `audio` is not a path."""
        return "" if isinstance(self.audio, tuple | None) else os.fspath(self.audio)

    def read_samples(self, rate: int, channel: int | None) -> Floats:
        """Return the audio (sample_count,) at `rate` Hz. `channel` applies only to a file."""
        if self.audio is None:
            raise InputError("this system reads audio, and the recording has none")
        if isinstance(self.audio, tuple):
            samples = np.asarray(self.audio[0], np.float32)
            if samples.ndim != 1 or not np.isfinite(samples).all():
                raise InputError("the samples must be finite, and of one channel")
            if 0 < np.abs(samples).max(initial=0) <= 1:
                raise InputError("the samples lie within ±1; multiply them by 32768")
            return resample_recording(samples, self.audio[1], rate, "samples")
        return read_audio(self._require_file(), rate, channel)

    def count_distinct_channels(self) -> int:
        """Return the file's channel count, or 1 if all its channels hold the same signal."""
        if not self.name or count_channels(self._require_file()) == 1:
            return 1
        counts = [1]

        def record_count(samples: Floats, rate: int) -> int:
            counts.append(samples.shape[1])
            return 0

        read_audio(self.name, SAMPLE_RATE, None, record_count)  # called only if the channels differ
        return counts[-1]

    def _require_file(self) -> str:
        if self.name.rstrip().endswith("|") or not Path(self.name).is_file():
            raise InputError(f"{self.name}: there is no such audio file")
        return self.name


class InMemoryDataset:
    """The `Dataset` of the `Recording`s in `speakers`; each one is a side of its speaker.

    `trained` selects the feature configuration. The fingerprints are constant, so this dataset must
    not be paired with a disk cache.
    """

    def __init__(self, speakers: Mapping[str, Sequence[Recording]], trained: TrainedSystem) -> None:
        self._recordings: dict[str, Recording] = {}
        self._utterances: dict[str, Utterance] = {}
        self._reads_labels = trained.recogniser is not None and not trained.recogniser.directory
        self._memo = KeyedMemo()
        # Screening and every subsystem read a recording in turn.
        self._read_recent = lru_cache(MAX_CACHED_CHANNELS)(partial(_read_samples, self._recordings))
        sides: dict[str, Side] = {}
        segments: dict[str, Segment] = {}
        for speaker, recordings in speakers.items():
            if not recordings:
                raise InputError(f"{speaker} has no recording")
            for recording in recordings:
                key = escape_path(recording.name) or speaker
                key = f"{key} ({len(sides) + 1})" if key in sides else key
                utterances = {
                    f"{key}[{index}]": utterance
                    for index, utterance in enumerate(recording.utterances)
                }
                gender = _parse_gender(recording.gender)
                sides[key] = Side(key, tuple(utterances), speaker, gender, session=key)
                channel = None if recording.channel is None else parse_channel(recording.channel)
                for utterance_key, utterance in utterances.items():
                    segments[utterance_key] = Segment(key, utterance.start, utterance.end, channel)
                with add_error_context(key):
                    cepstra = trained.choose_feature_config(recording.cepstra)
                self._recordings[key] = replace(recording, cepstra=cepstra)
                self._utterances |= utterances
        self.data = DataDir(Path("recordings"), sides, segments, True)

    def __exit__(self, error_type: object, *details: object) -> None:
        pass

    @property
    def has_features(self) -> bool:
        """Whether every utterance has features."""
        return all(utterance.features is not None for utterance in self._utterances.values())

    @property
    def lists_audio(self) -> bool:
        """Whether every recording has audio."""
        return all(recording.audio is not None for recording in self._recordings.values())

    def find_audio_failure(self) -> str:
        """Return "". Unreadable audio is an error when it is read, not a reason for a fallback."""
        return ""

    def with_sides(self, sides: Sequence[Side]) -> Self:
        """Return a view of `sides`, in their order."""
        view = copy.copy(self)
        view.data = replace(self.data, sides={side.key: side for side in sides})
        return view

    def order_utterances(self, side: Side, digests: Mapping[str, str]) -> list[str]:
        """Return the utterances of `side` by start time, and then in the caller's order."""
        return sorted(side.utterances, key=lambda key: self.data.segments[key].start)

    def has_recording(self, key: str) -> bool:
        """Return whether `key` is one of the recordings."""
        return key in self._recordings

    def read_recording(self, key: str, channel: int | None, rate: int) -> Floats:
        """Return `channel` of the recording `key`, (sample_count,), at `rate` Hz."""
        return self._read_recent(key, channel, rate)

    def read_stored_features(self, side: Side) -> dict[str, Floats]:
        """Return each utterance's features (frame_count, dim), computing any that are missing."""
        features = {
            key: _validate_features(key, matrix)
            for key in side.utterances
            if (matrix := self._utterances[key].features) is not None
        }
        if not (missing := tuple(key for key in side.utterances if key not in features)):
            return features
        if (cepstra := self._recordings[side.key].cepstra) is None:
            raise InputError(
                f"{side.key}: this system reads the recogniser's features; give --mfcc-config, "
                "such as conf/mfcc.conf, or Recording.cepstra, to compute them"
            )
        rate = int(cepstra.sample_frequency)
        waveforms = extract_waveforms(self, replace(side, utterances=missing), rate)
        return features | {key: cepstra.compute(samples) for key, samples in waveforms.items()}

    def read_vad(self, utterance: str) -> Floats | None:
        """Raise `InputError`: a `Recording` has no stored VAD decisions."""
        raise InputError(
            "this system reads vad.scp; name its speech by keys of a data directory (--data)"
        )

    def get_decoding(self, kind: str) -> Decoding | None:
        """Return a decoding that denotes the lattices or labels; None for a phone loop."""
        if kind == PHONE_LOOP:
            return None
        has_labels = any(recording.decoding for recording in self._recordings.values())
        if not has_labels and all(each.lattice is None for each in self._utterances.values()):
            message = _NO_LABELS if self._reads_labels else _NO_LATTICES
            raise MissingDecodingError(f"{next(iter(self._recordings), '')}: {message}")
        return Decoding("lattices", (), "lattices")

    def open_posteriors(
        self, kind: str, decoding: Decoding, recogniser: Recogniser, options: PosteriorOptions
    ) -> PosteriorSource:
        """Return the posteriors of the phone loop, the lattices, or else their best paths."""
        if kind == PHONE_LOOP:
            return self._memo.get_or_compute(
                options,
                lambda: open_posterior_source(
                    decoding,
                    recogniser,
                    options,
                    data=self.data,
                    read_features=self.read_stored_features,
                ),
            )
        if not recogniser.directory or any(each.decoding for each in self._recordings.values()):
            return self._memo.get_or_compute(
                (kind, options), partial(self._open_labels, recogniser, options, kind == "1best")
            )
        lattices = {key: utterance.lattice for key, utterance in self._utterances.items()}
        for key, lattice in lattices.items():
            if lattice is None:
                raise InputError(
                    f"{self.data.segments[key].recording}: the utterance {key} has no lattice, "
                    "but others do; give the lattices of all"
                )
        factors = {recording.acoustic_factor for recording in self._recordings.values()}
        if len(factors) > 1:
            raise InputError("the recordings' lattices were decoded at different acoustic scales")
        return open_posterior_source(
            replace(decoding, acoustic_factor=factors.pop()),
            recogniser,
            options,
            one_best=kind != "lattices",
            entries=InMemoryEntries(decoding.name, lattices),
        )

    def _open_labels(
        self, recogniser: Recogniser, options: PosteriorOptions, one_best: bool
    ) -> PosteriorSource:
        labelled = []
        for key, recording in self._recordings.items():
            if recording.decoding is None:
                raise InputError(f"{key}: {_NO_LABELS}")
            keys = {f"{key}[{n}]": each.key for n, each in enumerate(recording.utterances)}
            labelled.append(LabelledRecording(recording.decoding, recording.name, keys))
        return open_recording_labels(
            labelled, self.data.segments, recogniser, options, one_best, make_utterance_reader(self)
        )

    def fingerprint_table(self, name: str, fingerprinter: InputFingerprinter) -> str:
        """Return "": nothing is cached."""
        return ""

    def fingerprint_decoding(self, decoding: Decoding, fingerprinter: InputFingerprinter) -> str:
        """Return "": nothing is cached."""
        return ""


class Recordings(CachedDataset):
    """The `InMemoryDataset` of `speakers`, with the recogniser of `trained` and no disk cache."""

    def __init__(self, speakers: Mapping[str, Sequence[Recording]], trained: TrainedSystem) -> None:
        super().__init__(InMemoryDataset(speakers, trained), "test", trained.recogniser)
        self._arguments = speakers, trained

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self._arguments

    @property
    def has_lattices(self) -> bool:
        """Whether any utterance has a lattice, which cannot be pickled."""
        recordings = (recording for group in self._arguments[0].values() for recording in group)
        return any(each.lattice for recording in recordings for each in recording.utterances)


@dataclass(frozen=True)
class SpeakerSides:
    """The `sides` of `dataset` that belong to each name. Each side is taken as one speaker's."""

    dataset: CachedDataset
    sides: Mapping[str, Sequence[Side]]

    @classmethod
    def from_recordings(
        cls, trained: TrainedSystem, recordings: Mapping[str, Recording | Sequence[Recording]]
    ) -> SpeakerSides:
        """Build an in-memory dataset for `trained` from the `recordings` of each name."""
        recording_lists = {
            name: [value] if isinstance(value, Recording) else list(value)
            for name, value in recordings.items()
        }
        dataset = Recordings(recording_lists, trained)
        return cls(dataset, dataset.data.speakers)

    def list_sides(self) -> list[Side]:
        """Return the sides of all names."""
        return [side for sides in self.sides.values() for side in sides]


def escape_path(path: str) -> str:
    """Return `path` as text that can be printed and stored, even if its bytes are not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _read_samples(
    recordings: Mapping[str, Recording], key: str, channel: int | None, rate: int
) -> Floats:
    recording = recordings[key]
    if recording.name:  # the errors already name the file
        return recording.read_samples(rate, channel)
    with add_error_context(key):
        return recording.read_samples(rate, channel)


def _parse_gender(gender: str) -> str:
    if gender and gender.lower() not in GENDERS:
        raise InputError(f"the gender is '{gender}', not m or f")
    return GENDERS.get(gender.lower(), "")


def _validate_features(key: str, features: Floats) -> Floats:
    features = np.asarray(features, np.float32)
    if features.ndim != 2 or not np.isfinite(features).all():
        raise InputError(f"{key}: the features must be a matrix of finite numbers")
    return features
