"""The part of the extractor interface that all embedding extractors share."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.supervector.vectors import Vectors

STAGE_NAME = "embeddings"

# A side's embedding (dim,), its speech frame count, and the skip reason by utterance key.
type SideEmbedding = tuple[Floats, float, Mapping[str, str]]


class EmbeddingExtractor:
    """The base class of the extractors that give one embedding per side.

    A side without speech gets a zero vector and a frame count of 0. So does an augmented side:
    its audio is never embedded, and a copy of its original's vector would understate the
    within-speaker variance.
    """

    @property
    def supports_excerpts(self) -> bool:
        """Whether a side with a reduced speech mask gets the embedding of those frames alone."""
        raise NotImplementedError

    def extract(self, dataset: CachedDataset, sides: Sequence[Side]) -> Vectors:
        """Return the embedding of each of `sides` in `dataset`."""
        raise NotImplementedError

    def get_layout(self, subsystem: str, dim: int) -> list[tuple[str, str, int]]:
        """Return the single run of a vector of `dim` values, labelled with `subsystem`."""
        return [(subsystem, "speech", dim)]


def collect_embeddings(
    dataset: CachedDataset,
    sides: Sequence[Side],
    embed_side: Callable[[Side], SideEmbedding],
    dim: int,
) -> Vectors:
    """Run `embed_side` on the unaugmented `sides`, with the executor of `dataset`.

    The result has a row of `dim` values for every side.
    """
    rows = [row for row, side in enumerate(sides) if not side.augmentation]
    originals = [sides[row] for row in rows]
    results = dataset.cache.executor.run(embed_side, originals, STAGE_NAME, summed=False)
    values, frame_counts = np.zeros((len(sides), dim), np.float32), np.zeros(len(sides))
    skipped: dict[str, str] = {}
    for row, (embedding, frame_count, reasons) in zip(rows, results, strict=True):
        values[row], frame_counts[row] = embedding, frame_count
        skipped |= reasons
    return Vectors(tuple(sides), values, frame_counts, skipped)
