"""A `Dataset` paired with the `Cache` that stores the results computed from it."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Self

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.asr.loop_source import PHONE_LOOP, make_loop_decoding
from kaldiplug.asr.recogniser import Decoding, MissingDecodingError, Recogniser
from kaldiplug.data.datadir import DataDir
from kaldiplug.data.sides import Side
from kaldiplug.data.skips import SkipLog
from kaldiplug.datasets.join import join_posteriors
from kaldiplug.datasets.kaldi import KaldiDataset
from kaldiplug.datasets.keyed_memo import KeyedMemo
from kaldiplug.datasets.protocol import Dataset
from kaldiplug.datasets.waveforms import extract_waveforms
from kaldiplug.errors import InputError
from kaldiplug.execution.cache import Cache
from kaldiplug.execution.input_fingerprints import InputFingerprinter
from kaldiplug.io import store
from kaldiplug.log import log
from kaldiplug.posterior.posteriors import Posteriors
from kaldiplug.posterior.sources import PosteriorOptions, PosteriorSource
from kaldiplug.posterior.transition_info import TransitionInfo


class CachedDataset:
    """A `Dataset` with a `Cache`. Reading is thread-safe. As a context manager, it closes tables.

    The `kind` parameters take the values of a system's `posteriors` setting.

    Args:
        data: The dataset, or a data directory to open as a `KaldiDataset`.
        role: The name of the set in messages and options, such as "background" or "eval".
        recogniser: The recogniser whose states the posteriors refer to.
        decoding: The recogniser's output for a data directory; by default it is searched for.
        cache: Stores features, phone-loop posteriors and stage results, and has the executor.

    Attributes:
        decodings: The decodings located so far, by `kind`.
    """

    def __init__(
        self,
        data: DataDir | Dataset,
        role: str = "eval",
        recogniser: Recogniser | None = None,
        decoding: Decoding | None = None,
        cache: Cache = Cache(),  # noqa: B008
    ) -> None:
        self.dataset: Dataset = KaldiDataset(data, decoding) if isinstance(data, DataDir) else data
        self.role, self.recogniser, self.cache = role, recogniser, cache
        self.decodings: dict[str, Decoding] = {}
        self._fingerprinter = InputFingerprinter(cache.run_token)
        self._memo = KeyedMemo()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        self.dataset.__exit__(error_type, *details)

    @property
    def data(self) -> DataDir:
        """The sides, speakers and segments."""
        return self.dataset.data

    @property
    def has_features(self) -> bool:
        """Whether there are stored features."""
        return self.dataset.has_features

    @property
    def lists_audio(self) -> bool:
        """Whether audio is listed, readable or not."""
        return self.dataset.lists_audio

    @property
    def has_audio(self) -> bool:
        """Whether the audio is readable. Recipes often keep wav.scp after the audio is deleted."""
        return self.lists_audio and not self.find_audio_failure()

    def find_audio_failure(self) -> str:
        """Return the reason that the listed audio is unreadable, or "" if it is readable."""
        return self.dataset.find_audio_failure()

    def with_sides(self, sides: Sequence[Side]) -> Self:
        """Return a view of `sides`, in their order, that shares the open tables."""
        view = copy.copy(self)
        view.dataset = self.dataset.with_sides(sides)
        return view

    def without_storing_frames(self) -> Self:
        """Return a view that reads cached frames but adds none, for the last pass over them."""
        view = copy.copy(self)
        view.cache = replace(self.cache, stores_frames=False)
        return view

    def memoize[T](self, key: object, compute: Callable[[], T]) -> T:
        """Return `compute()`, which runs once per `key` across this dataset and its views."""
        return self._memo.get_or_compute(key, compute)

    def compute_fingerprint(self, tables: Iterable[str], kind: str = "") -> str:
        """Return a digest of the scripts `tables`, the files they list and any `kind` decoding."""
        dataset, fingerprinter = self.dataset, self._fingerprinter
        parts: list[object] = [
            self.memoize(("table", name), partial(dataset.fingerprint_table, name, fingerprinter))
            for name in tables
        ]
        if kind:
            decoding = self.find_decoding(kind)
            parts += [
                self._require_recogniser().subsampling,
                self.memoize(
                    decoding, partial(dataset.fingerprint_decoding, decoding, fingerprinter)
                ),
            ]
        return store.compute_fingerprint(parts)

    def find_decoding(self, kind: str) -> Decoding:
        """Locate the recogniser's output for `kind`. Alignments are the fallback for lattices."""

        def search_recogniser() -> Decoding:
            recogniser = self._require_recogniser()
            if kind == PHONE_LOOP:
                return make_loop_decoding(recogniser, self.data)
            kinds = ("alignments",) if kind == "alignments" else ("lattices", "alignments")
            return recogniser.find(kinds, self.data.segments, self.role, self.cache)

        def locate_decoding() -> Decoding:
            decoding = self.dataset.get_decoding(kind) or search_recogniser()
            if decoding.rspecifiers:
                log.info("%s: %s from %s", self.data.path, decoding.kind, decoding.name)
            return self.decodings.setdefault(kind, decoding)

        key = ("decoding", kind if kind in ("alignments", PHONE_LOOP) else "")
        return self.memoize(key, locate_decoding)

    def has_decoding(self, kind: str) -> bool:
        """Return whether there is recogniser output for `kind`. Faulty output is still an error."""

        def search() -> bool:
            try:
                self.find_decoding(kind)
            except MissingDecodingError:
                return False
            return True

        return self.recogniser is not None and self.memoize(("has decoding", kind), search)

    def open_posteriors(self, kind: str, options: PosteriorOptions) -> PosteriorSource:
        """Return the source of `kind` posteriors, converted with `options`."""
        decoding = self.find_decoding(kind)
        return self.dataset.open_posteriors(kind, decoding, self._require_recogniser(), options)

    def read_posteriors(
        self, kind: str, options: PosteriorOptions, frame_counts: Mapping[str, int]
    ) -> tuple[dict[str, Posteriors], dict[str, str]]:
        """Return the posteriors of the usable utterances, and the others' skip reasons, by key.

        `frame_counts` maps each utterance to read to its number of feature frames. With an empty
        `kind`, all frames are in one state, as for a UBM.
        """

        def join_utterances() -> tuple[dict[str, Posteriors], dict[str, str]]:
            source = self.open_posteriors(kind, options) if kind else None
            by_key, skip_log = {}, SkipLog()
            for key, frame_count in frame_counts.items():
                entry = source.entries.get(key) if source else None
                posteriors = join_posteriors(source, key, entry, frame_count, skip_log)
                if posteriors is not None:
                    by_key[key] = posteriors
            return by_key, skip_log.reasons

        if kind != PHONE_LOOP:
            return join_utterances()
        # The loop scores every pdf on every frame, which is too slow to repeat in each pass.
        fingerprint = self.compute_fingerprint([], PHONE_LOOP)
        sides = [self.data.utterance_to_side[key] for key in frame_counts]
        inputs = (fingerprint, self._require_recogniser().inventory, options, sides, frame_counts)
        return self.cache.load_frames("loop", inputs, join_utterances)

    def make_label_transition_info(self) -> TransitionInfo:
        """Return the states of a recogniser that is defined only by a data directory's labels."""
        if not isinstance(self.dataset, KaldiDataset):
            raise TypeError("only a KaldiDataset has phone labels")
        return self.dataset.make_label_transition_info(self.find_decoding(""))

    def read_stored_features(self, side: Side) -> dict[str, Floats]:
        """Return the raw features (frame_count, dim) of each utterance of `side` that has any."""
        return self.dataset.read_stored_features(side)

    def order_utterances(self, side: Side, digests: Mapping[str, str]) -> list[str]:
        """Return the utterance keys of `side` by start time. `digests`, by key, may break ties."""
        return self.dataset.order_utterances(side, digests)

    def concatenate_features(self, side: Side, parts: Sequence[Floats]) -> Floats:
        """Concatenate `parts`, stored features of `side`, after checking their dimensions."""
        if len(dims := sorted({part.shape[1] for part in parts})) > 1:
            raise InputError(
                f"{self.data.path}: side {side.key}: some features have {dims[0]} dimensions, and "
                f"others {dims[-1]}"
            )
        return np.concatenate(parts)

    def read_vad(self, utterance: str) -> Floats | None:
        """Return the stored VAD decisions (frame_count,) of `utterance`, or None if it has none."""
        return self.dataset.read_vad(utterance)

    def read_waveforms(
        self, side: Side, rate: int, channel: int | None = None
    ) -> dict[str, Floats]:
        """Return the samples, at `rate` Hz, of each utterance of `side` that has a recording.

        `channel` applies to the segments that specify none.
        """
        # A side's subsystems read its recording in turn, and so may the sides that follow it.
        add_lru = lru_cache(self.cache.executor.jobs + 1)
        read_recording = self.memoize("recordings", lambda: add_lru(self.dataset.read_recording))
        return extract_waveforms(self.dataset, side, rate, channel, read_recording)

    def _require_recogniser(self) -> Recogniser:
        if self.recogniser is None:
            raise InputError("this system needs a recogniser; give asr and lang (--asr and --lang)")
        return self.recogniser
