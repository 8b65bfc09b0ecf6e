"""The in-memory index of a speaker database, for the first pass of a search.

A raw score is w_m·v_t + b_m forward and w_t·v_m + b_t backward, for weights w and mean vectors v.
The index holds a sketch of each speaker's w and v - c, where c is the impostors' mean, and the
exact w·c + b. The two directions use different halves of the sketches' bits, so their errors
average out. That is 4 KB a speaker. The best speakers' scores are then computed exactly.
"""

import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, starmap
from typing import NamedTuple

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.inference.search import find_highest
from kaldiplug.inference.sketches import compute_codes, compute_cosine_error, estimate_cosines
from kaldiplug.inference.stored_speakers import FLOAT, decode_rows, read_models, read_operand
from kaldiplug.pipeline.screened_operand import ScreenedOperand
from kaldiplug.pipeline.trained import TrainedSystem
from kaldiplug.pipeline.trial_scoring import calibrate_scores, is_symmetric, score_enrolled
from kaldiplug.svm.models import LinearModels

IDS_PER_BLOCK = 128  # a block is the unit of reloading, and its codes fit in the CPU cache
SHORTLIST_MARGIN = 25  # speakers beyond the best, whose estimates are replaced by exact scores
MIN_VARIANCE = 1e-12
TIE_MARGIN = 1e-3  # exceeds the rounding between two computations of a score


class Sketches(NamedTuple):
    """The sketches of some models.

    Attributes:
        moments: The lengths of w and v - c, and the score of c; shape (model_count, 3).
        codes: The sign bits for the forward and the backward score: of w and v - c for a speaker,
            and of v - c and w for a test. Shape (model_count, 2, word_count).
    """

    moments: Floats
    codes: Ints

    @classmethod
    def from_models(cls, models: LinearModels, center: Floats, is_test: bool = False) -> Sketches:
        """Sketch `models` around the vector `center`, shape (dim,), as speakers or `is_test`."""
        pairs = np.stack([models.weights[:, :-1], models.vectors - center], 1)
        codes = compute_codes(pairs.reshape(-1, len(center))).reshape(len(pairs), 2, 2, -1)
        codes = codes[:, [1, 0] if is_test else [0, 1], [0, 1]]
        return cls(np.column_stack([np.linalg.norm(pairs, axis=2), models.score(center)]), codes)

    def to_columns(self) -> dict[str, bytes]:
        """Return the database columns of one model's sketch."""
        return {"moments": self.moments.astype(FLOAT).tobytes(), "codes": self.codes.tobytes()}


class _Block(NamedTuple):
    names: Sequence[str]
    genders: Sequence[str]
    frames: Floats
    distances: Floats
    sketches: Sketches


class DatabaseIndex:
    """The `SpeakerSet` of the database of `connection`, to be used inside its transactions.

    `trained` is the database's system, and `center` is c, shape (dim,).
    """

    is_first_pass_exact = False

    def __init__(
        self, connection: sqlite3.Connection, trained: TrainedSystem, center: Floats
    ) -> None:
        self._connection, self._trained, self._center = connection, trained, center
        self._blocks: dict[tuple[int, ...], _Block] = {}
        self._version: tuple[int, int] | None = None
        self._ids: list[int] = []
        self._quality = _Quality(np.zeros(0), np.zeros((0, 0)))
        self.names: list[str] = []
        self.genders: list[str] = []
        self.rejections: dict[int, str] = {}

    def refresh(self) -> DatabaseIndex:
        """Read the blocks that have changed since the last call, and return `self`."""
        connection = self._connection
        version = connection.execute("PRAGMA data_version").fetchone()[0], connection.total_changes
        if version != self._version:
            query = "SELECT id FROM speakers INDEXED BY speakers_by_bucket"
            self._ids = sorted(row[0] for row in connection.execute(query))
            groups = (tuple(ids) for _, ids in groupby(self._ids, lambda i: i // IDS_PER_BLOCK))
            self._blocks = {ids: self._blocks.get(ids) or self._read_block(ids) for ids in groups}
            blocks = self._blocks.values()
            self.names = list(chain.from_iterable(block.names for block in blocks))
            self.genders = list(chain.from_iterable(block.genders for block in blocks))
            if blocks:
                self._quality = _Quality(
                    np.concatenate([block.frames for block in blocks]),
                    np.concatenate([block.distances for block in blocks]),
                )
            self._version = version
        return self

    def score_first_pass(
        self, tests: ScreenedOperand, best_count: int
    ) -> tuple[Floats, Mapping[int, str]]:
        """Return each speaker's score against `tests`, and no reasons.

        The `best_count` highest scores are exact, and the others estimate the likelihood ratio.
        """
        assert tests.models is not None
        offsets, at_one = (
            calibrate_scores(self._trained, np.full(len(self.names), raw), self._quality, tests)
            for raw in (0.0, 1.0)
        )
        slopes = at_one - offsets
        queries = zip(*Sketches.from_models(tests.models, self._center, is_test=True), strict=True)
        raw_scores, errors = np.choose(tests.trial_to_key, list(starmap(self._estimate, queries)))
        shortlist = find_highest(offsets + slopes * raw_scores, best_count + SHORTLIST_MARGIN)
        # The log of each ratio's expectation, if the true scores and the errors are Gaussian.
        signal_variance = max(raw_scores.var() - np.square(errors).mean(), 0)
        gains = signal_variance / (signal_variance + np.square(errors) + MIN_VARIANCE)
        raw_scores += (1 - gains) * (raw_scores.mean() - raw_scores)
        scores: Floats = offsets + slopes * raw_scores + gains * np.square(slopes * errors) / 2
        models = read_models(self._connection, self._get_ids(shortlist))
        matrix = score_enrolled(self._trained, models, tests.models)
        raw_scores = matrix[np.arange(len(shortlist)), tests.trial_to_key[shortlist]]
        exact = offsets[shortlist] + slopes[shortlist] * raw_scores
        # The highest remaining estimates owe much to noise, and must not displace exact scores.
        np.minimum(scores, np.sort(exact)[-best_count] - TIE_MARGIN, out=scores)
        scores[shortlist] = exact
        return scores, {}

    def load_operand(self, indices: Ints) -> ScreenedOperand:
        """Return the speakers at `indices`, with one trial for each."""
        return read_operand(self._connection, self._get_ids(indices))

    def _estimate(self, test_moments: Floats, test_codes: Ints) -> Floats:
        """Return the raw scores against one test, and their standard errors; (2, speaker_count)."""
        sketches = [block.sketches for block in self._blocks.values()]
        cosines = np.concatenate([estimate_cosines(each.codes, test_codes) for each in sketches])
        moments = np.concatenate([each.moments for each in sketches])
        # A column for the forward direction, and one for the backward.
        norms = moments[:, :2] * test_moments[1::-1]
        scores = cosines * norms
        scores[:, 0] += moments[:, 2]
        scores[:, 1] += test_moments[2]
        count = 2 if is_symmetric(self._trained) else 1
        cosine_error = compute_cosine_error(test_codes[:count].size)
        return np.array([scores[:, :count].mean(1), norms[:, :count].mean(1) * cosine_error])

    def _get_ids(self, indices: Ints) -> dict[str, int]:
        return {self.names[index]: self._ids[index] for index in indices.tolist()}

    def _read_block(self, ids: Sequence[int]) -> _Block:
        query = """SELECT name, gender, frames, distances, moments, codes FROM speakers
            WHERE id BETWEEN ? AND ? ORDER BY id"""
        rows = self._connection.execute(query, (ids[0], ids[-1]))
        names, genders, frames, distances, moments, codes = zip(*rows, strict=True)
        sketches = Sketches(
            decode_rows(moments, FLOAT), decode_rows(codes, "u8").reshape(len(ids), 2, -1)
        )
        return _Block(names, genders, np.array(frames), decode_rows(distances, FLOAT), sketches)


@dataclass(frozen=True)
class _Quality:
    frames: Floats
    distances: Floats
