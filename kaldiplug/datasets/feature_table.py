"""Single-pass reading of a feature table together with its posteriors, speaker by speaker."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.data import skips
from kaldiplug.datasets.join import join_posteriors
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.execution.executor import sum_statistics
from kaldiplug.execution.parallel import ordered_map
from kaldiplug.io.objects import MATRIX
from kaldiplug.io.table import Table
from kaldiplug.log import report_progress
from kaldiplug.posterior.posteriors import Posteriors
from kaldiplug.posterior.sources import PosteriorSource

CHUNK_FRAMES = 30_000  # the maximum per chunk, unless a single utterance is longer


@dataclass
class Chunk:
    """One thread's unit of work: consecutive utterances of the speaker or utterance `key`.

    Attributes:
        utterances: Each utterance's key, features (frame_count, dim) and posterior table entry.
        is_whole: Whether this is the only chunk of `key`.
    """

    key: str
    utterances: list[tuple[str, Floats, Any]] = field(default_factory=list)
    is_whole: bool = True


@dataclass
class FeatureTableReader:
    """Accumulates statistics over a feature table, per speaker or per utterance.

    Attributes:
        rspecifier: The feature table.
        source: The posteriors. With None, all frames are in one state, as for a UBM.
        speakers: The utterance keys of each speaker. With None, results are per utterance.
        max_skipped: The maximum fraction of unusable utterances; more is an error.
        skipped: The unusable utterances so far.
        utterances: The number of utterances read so far, including skipped ones.
        transform: Maps a key and its features to new features, before `refine`.
        refine: Maps features and phone posteriors to pdf posteriors.
    """

    rspecifier: str
    source: PosteriorSource | None = None
    speakers: Mapping[str, Sequence[str]] | None = None
    max_skipped: float = skips.MAX_SKIPPED_FRACTION
    skipped: skips.SkipLog = field(default_factory=skips.SkipLog)
    utterances: int = 0
    transform: Callable[[str, Floats], Floats] | None = None
    refine: Callable[[Floats, Posteriors], Posteriors] | None = None

    def map[S, R](
        self,
        accumulate: Callable[[str, Floats, Posteriors], S],
        finalize: Callable[[str, S], R],
        jobs: int = 1,
    ) -> Iterator[tuple[str, R]]:
        """Yield each key that has usable frames, with `finalize(key, statistics)`.

        The statistics are the sum of `accumulate(key, features, posteriors)` over the key's chunks.
        `jobs` is the thread count.
        """

        def process_chunk(chunk: Chunk) -> tuple[Chunk, Any]:
            if (joined := self._join_chunk(chunk)) is None:
                return chunk, None
            with add_error_context(f"{self.rspecifier}: key {chunk.key}"):
                features, posteriors = joined
                if self.transform:
                    features = self.transform(chunk.key, features)
                if self.refine:
                    posteriors = self.refine(features, posteriors)
                stats = accumulate(chunk.key, features, posteriors)
                return chunk, finalize(chunk.key, stats) if chunk.is_whole else stats

        with Table(self.rspecifier, MATRIX, single_pass=True) as features:
            results = ordered_map(process_chunk, self._iter_chunks(features), jobs)
            by_key = groupby(results, lambda pair: (pair[0].key, pair[0].is_whole))
            for (key, is_whole), parts in report_progress(by_key, "keys", len(self.speakers or ())):
                result = sum_statistics(part for _, part in parts if part is not None)
                if result is not None:
                    with add_error_context(f"{self.rspecifier}: key {key}"):
                        result = result if is_whole else finalize(key, result)
                    yield key, result
        if self.source:
            self.source.entries.finish()
        self.skipped.check(self.utterances, self.rspecifier, self.max_skipped)

    def _iter_chunks(self, features: Table[Floats]) -> Iterator[Chunk]:
        groups: Iterator[tuple[str, Any]]
        if self.speakers is None:
            groups = ((key, [(key, matrix)]) for key, matrix in features.items())
        else:
            groups = (
                (speaker, ((key, features.get(key)) for key in keys))
                for speaker, keys in self.speakers.items()
            )
        for key, utterances in groups:
            chunk, frame_count = Chunk(key), 0
            for utterance, matrix in utterances:
                self.utterances += 1
                entry = self.source.entries.get(utterance) if self.source else None
                if matrix is None or not len(matrix):
                    reason = skips.NO_FEATURES if matrix is None else skips.NO_FRAMES
                    self.skipped.add(utterance, reason)
                elif self.source and entry is None:  # record the skip now, to free the features
                    join_posteriors(self.source, utterance, entry, len(matrix), self.skipped)
                else:
                    if frame_count and frame_count + len(matrix) > CHUNK_FRAMES:
                        yield Chunk(key, chunk.utterances, is_whole=False)
                        chunk, frame_count = Chunk(key, is_whole=False), 0
                    chunk.utterances.append((utterance, matrix, entry))
                    frame_count += len(matrix)
            yield chunk

    def _join_chunk(self, chunk: Chunk) -> tuple[Floats, Posteriors] | None:
        """Return the concatenated features and posteriors; None if no utterance is usable."""
        matrices, parts = [], []
        for key, matrix, entry in chunk.utterances:
            if matrix.shape[1] != (dim := chunk.utterances[0][1].shape[1]):
                raise InputError(
                    f"{self.rspecifier}: key {key} has {matrix.shape[1]} dimensions, not {dim}"
                )
            posteriors = join_posteriors(self.source, key, entry, len(matrix), self.skipped)
            if posteriors is not None:
                matrices.append(matrix)
                parts.append(posteriors)
        if not matrices:
            return None
        return np.concatenate(matrices, dtype=np.float32), Posteriors.concatenate(parts)
