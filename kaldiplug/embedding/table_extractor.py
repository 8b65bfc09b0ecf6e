"""The user's own speaker embeddings, such as x-vectors, from a Kaldi table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import isfinite
from pathlib import PurePath

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.datasets.kaldi import KaldiDataset
from kaldiplug.embedding.base import (
    STAGE_NAME,
    EmbeddingExtractor,
    SideEmbedding,
    collect_embeddings,
)
from kaldiplug.errors import InputError, format_key_list
from kaldiplug.io.keys import require_consistent_normalization
from kaldiplug.io.store import serializable
from kaldiplug.scoring.reliability import MIN_SPEECH_FRAMES
from kaldiplug.supervector.vectors import Vectors, read_vectors

DEFAULT_SCRIPT_NAME = "xvector.scp"
FRAMES_PER_SECOND = 100
NO_EMBEDDING = "with no embedding"


@serializable("table extractor")
@dataclass(frozen=True, eq=False)
class TableExtractor(EmbeddingExtractor):
    """Reads embeddings from the script `script_name` in each data directory.

    A side gets the vector under its own key, or else the mean of its utterances' vectors, weighted
    by their speech frame counts. A subset of a side's utterances prefers that mean.
    """

    script_name: str = DEFAULT_SCRIPT_NAME

    def __post_init__(self) -> None:
        if PurePath(self.script_name).name != self.script_name or not self.script_name:
            raise InputError(
                "script_name must be the name of a file in each data directory, such as "
                f"{DEFAULT_SCRIPT_NAME}, got '{self.script_name}'"
            )

    @property
    def supports_excerpts(self) -> bool:
        """False: a stored vector describes all of its key's speech, whatever the speech mask."""
        return False

    def extract(self, dataset: CachedDataset, sides: Sequence[Side]) -> Vectors:
        """Return the embedding of each of `sides` in `dataset`."""
        if not isinstance(dataset.dataset, KaldiDataset):
            raise InputError(
                f"this system reads embeddings from {self.script_name}, so it needs keys of a data "
                "directory in place of recordings"
            )
        if not (path := dataset.data.path / self.script_name).is_file():
            raise InputError(
                f"{path}: no such file; this system needs an embedding for each side or utterance"
            )

        def compute() -> Vectors:
            table = dataset.memoize(("embeddings", path), partial(_EmbeddingTable, str(path)))
            embed_side = partial(table.embed_side, dataset)
            return collect_embeddings(dataset, sides, embed_side, table.values.shape[1])

        inputs = (self, dataset.compute_fingerprint([self.script_name]), sides)
        return dataset.cache.run_stage(STAGE_NAME, inputs, compute)


class _EmbeddingTable:
    """The vectors `values` (key_count, dim) of the script at `path`."""

    def __init__(self, path: str) -> None:
        keys, self.values = read_vectors(f"scp:{path}")
        self._path = path
        self._key_to_row = {key: row for row, key in enumerate(keys)}

    def embed_side(self, dataset: CachedDataset, side: Side) -> SideEmbedding:
        frame_counts = _count_speech_frames(dataset, side)
        if not frame_counts:
            return np.zeros(self.values.shape[1]), 0.0, {}
        weights = {key: count for key, count in frame_counts.items() if key in self._key_to_row}
        complete_side = dataset.data.utterance_to_side.get(side.utterances[0], side)
        is_subset = len(side.utterances) < len(complete_side.utterances)
        if side.key in self._key_to_row and not (is_subset and weights):
            return self._get_vector(side.key), sum(frame_counts.values()), {}
        if not weights:
            require_consistent_normalization(
                self._path, [side.key, *frame_counts], self._key_to_row
            )
            utterances = format_key_list([key for key in frame_counts if key != side.key])
            raise InputError(
                f"{self._path}: no embedding has the key {side.key}"
                + (f", or that of one of its utterances ({utterances})" if utterances else "")
                + f"; the table has {format_key_list(list(self._key_to_row))}"
            )
        mean = np.average(list(map(self._get_vector, weights)), 0, list(weights.values()))
        skipped = {key: NO_EMBEDDING for key in frame_counts if key not in weights}
        return mean, sum(weights.values()), skipped

    def _get_vector(self, key: str) -> Floats:
        vector = self.values[self._key_to_row[key]]
        if not vector.any():
            raise InputError(f"{self._path}: key {key}: the embedding is all zeros")
        return vector


def _count_speech_frames(dataset: CachedDataset, side: Side) -> dict[str, float]:
    """Return the speech frame count of each utterance of `side` that has any.

    An unscreened utterance counts in full, or as `MIN_SPEECH_FRAMES` if its duration is unknown.
    """
    screened = {key: float(sum(runs[1::2])) for key, runs in side.speech_runs}
    frame_counts = {}
    for key in side.utterances:
        segment = dataset.data.segments[key]
        length = (segment.end - segment.start) * FRAMES_PER_SECOND
        if count := screened.get(key, length if isfinite(length) else MIN_SPEECH_FRAMES):
            frame_counts[key] = count
    return frame_counts
