"""The `Dataset` of a Kaldi data directory."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from kaldiplug.arrays import Floats, subsample
from kaldiplug.asr.factory import (
    make_label_transition_info,
    open_posterior_source,
    read_timed_labels,
)
from kaldiplug.asr.loop_source import PHONE_LOOP
from kaldiplug.asr.recogniser import Decoding, Recogniser
from kaldiplug.data.datadir import DataDir
from kaldiplug.data.sides import Side
from kaldiplug.data.skips import NO_FEATURES, NO_POSTERIORS, SkipLog
from kaldiplug.datasets.keyed_memo import KeyedMemo
from kaldiplug.datasets.recipe_channels import RecipeChannels
from kaldiplug.datasets.utterance_audio import make_utterance_reader
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.execution.cache import stat_files
from kaldiplug.execution.input_fingerprints import InputFingerprinter
from kaldiplug.io import store
from kaldiplug.io.audio import read_audio, read_duration
from kaldiplug.io.objects import MATRIX, VECTOR, Kind
from kaldiplug.io.table import Table
from kaldiplug.io.text import read_script
from kaldiplug.log import log
from kaldiplug.posterior.keyed_files import LABEL_FILE_SUFFIXES, list_visible_files
from kaldiplug.posterior.label_sources import LABEL_KINDS, TIMED_KINDS, WORD_KINDS
from kaldiplug.posterior.labels import Labels
from kaldiplug.posterior.numpy_entries import is_numpy_location
from kaldiplug.posterior.sources import PosteriorOptions, PosteriorSource
from kaldiplug.posterior.transition_info import TransitionInfo
from kaldiplug.posterior.word_labels import WordLabels

AUDIO_CHECK_COUNT = 3  # recordings that `find_audio_failure` tries


class KaldiDataset:
    """The `Dataset` of the data directory `data`. Each table is opened once, on first use.

    `decoding` is the recogniser's output for `data`, if the user specified it.
    """

    def __init__(self, data: DataDir, decoding: Decoding | None = None) -> None:
        self.data = data
        self._decoding = decoding
        self._channels = RecipeChannels(data)
        self._memo = KeyedMemo()
        self._resources = ExitStack()

    def __exit__(self, error_type: Any, *details: Any) -> None:
        self._resources.__exit__(error_type, *details)

    @property
    def has_features(self) -> bool:
        """Whether there is a feats.scp."""
        return (self.data.path / "feats.scp").exists()

    @property
    def lists_audio(self) -> bool:
        """Whether there is a wav.scp."""
        return (self.data.path / "wav.scp").exists()

    def find_audio_failure(self) -> str:
        """Return the last error if none of a sample of the recordings is readable, or else ""."""

        def find_failure() -> str:
            entries, failure = list(self._wav_scp.values()), "it is empty"
            for entry in entries[subsample(len(entries), AUDIO_CHECK_COUNT)]:
                try:
                    read_duration(entry)
                except (InputError, OSError) as error:
                    failure = str(error)
                else:
                    return ""
            log.warning("%s: its audio cannot be read: %s", self.data.path, failure)
            return failure

        return self._memo.get_or_compute("audio failure", find_failure)

    def with_sides(self, sides: Sequence[Side]) -> Self:
        """Return a view of `sides`, in their order, that shares the open tables."""
        view = copy.copy(self)
        view.data = replace(self.data, sides={side.key: side for side in sides})
        return view

    def order_utterances(self, side: Side, digests: Mapping[str, str]) -> list[str]:
        """Return the utterances of `side` by start time, then by `digests`, and never by key."""
        segments = self.data.segments
        return sorted(side.utterances, key=lambda key: (segments[key].start, digests.get(key, "")))

    def has_recording(self, key: str) -> bool:
        """Return whether wav.scp lists `key`."""
        return key in self._wav_scp

    def read_recording(self, key: str, channel: int | None, rate: int) -> Floats:
        """Decode the wav.scp entry `key` at `rate` Hz. With `channel` None, infer the channel."""
        with add_error_context(f"{self.data.path / 'wav.scp'}: key {key}"):
            infer_channel = partial(self._channels.infer_channel, key)
            samples = read_audio(self._wav_scp[key], rate, channel, infer_channel)
        return samples.astype(np.float32, copy=False)

    def read_stored_features(self, side: Side) -> dict[str, Floats]:
        """Return the features (frame_count, dim) of each utterance of `side` in feats.scp."""
        table = self._open_table("feats.scp", MATRIX)
        return {key: matrix for key in side.utterances if (matrix := table.get(key)) is not None}

    def read_vad(self, utterance: str) -> Floats | None:
        """Return the vad.scp entry (frame_count,) of `utterance`, or None if there is none."""
        return self._open_table("vad.scp", VECTOR).get(utterance)

    def get_decoding(self, kind: str) -> Decoding | None:
        """Return the decoding that the user specified, which is an error for a phone loop."""
        if self._decoding and kind == PHONE_LOOP:
            raise InputError(f"{self._decoding.name}: a phone loop has no use for these")
        return self._decoding

    def open_posteriors(
        self, kind: str, decoding: Decoding, recogniser: Recogniser, options: PosteriorOptions
    ) -> PosteriorSource:
        """Open `decoding` once per `kind` and `options`; fail if it lacks too many utterances."""

        def open_source() -> PosteriorSource:
            if decoding.kind != PHONE_LOOP:
                decoding.require_states(recogniser)
            source = open_posterior_source(
                decoding,
                recogniser,
                options,
                one_best=kind == "1best",
                data=self.data,
                read_features=self.read_stored_features,
                timed_labels=self._read_labels(decoding, options, kind == "1best"),
                read_samples=make_utterance_reader(self),
            )
            self._resources.enter_context(source)
            self._check_coverage(source.entries.keys(), NO_POSTERIORS, decoding.name)
            return source

        return self._memo.get_or_compute((kind, options), open_source)

    def make_label_transition_info(self, decoding: Decoding) -> TransitionInfo:
        """Return the states of a recogniser that is defined only by the labels of `decoding`."""
        return make_label_transition_info(decoding, self._read_labels(decoding))

    def fingerprint_table(self, name: str, fingerprinter: InputFingerprinter) -> str:
        """Return a digest of the script `name`, the files that it lists and the segments file."""
        return store.compute_fingerprint(
            stat_files([self.data.path / "segments"]),
            fingerprinter.fingerprint_tables([f"scp:{self.data.path / name}"]),
        )

    def fingerprint_decoding(self, decoding: Decoding, fingerprinter: InputFingerprinter) -> str:
        """Return a digest of the files and settings of `decoding`."""
        kind, labels = decoding.kind, decoding.labels
        paths: list[str | Path] = [labels.phones, labels.lexicon, labels.tokens]
        is_path = kind in (*TIMED_KINDS, *WORD_KINDS, "k2")
        if is_path or (kind in LABEL_KINDS and is_numpy_location(decoding.name)):
            paths.append(self.data.path / "reco2file_and_channel")
            paths += list_visible_files(Path(decoding.name), LABEL_FILE_SUFFIXES)
            digest = fingerprinter.fingerprint_entries([decoding.name])
        else:
            digest = fingerprinter.fingerprint_tables(decoding.rspecifiers)
        if self.lists_audio and (kind in WORD_KINDS or labels.lexicon):  # words are aligned to it
            digest += self.fingerprint_table("wav.scp", fingerprinter)
        settings = (decoding.labels, decoding.acoustic_factor)
        return store.compute_fingerprint(settings, stat_files(paths), digest)

    @cached_property
    def _wav_scp(self) -> Mapping[str, str]:
        return read_script(self.data.path / "wav.scp")

    def _read_labels(
        self,
        decoding: Decoding,
        options: PosteriorOptions = PosteriorOptions(),  # noqa: B008
        one_best: bool = False,
    ) -> Labels | WordLabels | None:
        return self._memo.get_or_compute(
            ("labels", decoding, options.acoustic_scale, options.lm_scale, one_best),
            partial(read_timed_labels, decoding, self.data, options, one_best),
        )

    def _open_table(self, name: str, kind: Kind[Floats]) -> Table[Floats]:
        def open_table() -> Table[Floats]:
            table = self._resources.enter_context(Table(f"scp:{self.data.path / name}", kind))
            self._check_coverage(table.keys(), NO_FEATURES, self.data.path / name)
            return table

        return self._memo.get_or_compute(name, open_table)

    def _check_coverage(self, keys: Sequence[str], reason: str, location: object) -> None:
        missing = self.data.segments.keys() - set(keys)
        SkipLog(dict.fromkeys(missing, reason)).check(len(self.data.segments), location)
