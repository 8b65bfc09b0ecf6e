"""Sparse frame posteriors: the common representation of lattices, alignments and labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kaldiplug._core import kaldi
from kaldiplug.arrays import Floats, Ints
from kaldiplug.errors import InputError
from kaldiplug.io.store import serializable

ACOUSTIC_SCALE = 0.083333
MIN_POSTERIOR = 0.01
LENGTH_TOLERANCE = 2
CHAIN_SUBSAMPLING = 3
# Kaldi rounds the 10 ms shift down to whole samples, so at 11,025 and 22,050 Hz it is this much.
ROUNDED_SHIFT_RATIO = 220 / 220.5


@serializable("posteriors")
@dataclass(frozen=True, eq=False)
class Posteriors:
    """Sparse state posteriors in CSR layout; `len` is the frame count.

    Attributes:
        offsets: Frame t has the entries `offsets[t]:offsets[t + 1]`; (frame_count + 1,).
        ids: Pdf id or transition id of each entry, (entry_count,).
        weights: Posterior probability of each entry, (entry_count,).
    """

    offsets: Ints
    ids: Ints
    weights: Floats

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def arrays(self) -> tuple[Ints, Ints, Floats]:
        """The tuple (offsets, ids, weights), as the native functions take it."""
        return self.offsets, self.ids, self.weights

    @property
    def entry_frames(self) -> Ints:
        """The frame index of each entry, (entry_count,)."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    @classmethod
    def from_alignment(cls, ids: Ints) -> Posteriors:
        """Return posteriors with weight 1 on each of `ids` (frame_count,)."""
        offsets = np.arange(len(ids) + 1, dtype=np.int32)
        return cls(offsets, np.asarray(ids, np.int32), np.ones(len(ids), np.float32))

    @classmethod
    def from_entries(cls, length: int, frames: Ints, ids: Ints, weights: Floats) -> Posteriors:
        """Build `length` frames from unordered entries, summing those of equal frame and id.

        `frames`, `ids` and `weights` have shape (entry_count,).
        """
        order = np.argsort(frames, kind="stable")
        offsets = np.searchsorted(frames[order], np.arange(length + 1)).astype(np.int32)
        entries = cls(offsets, ids[order].astype(np.int32), weights[order].astype(np.float32))
        return entries.relabel(None)

    @classmethod
    def from_partial_entries(
        cls, length: int, frames: Ints, ids: Ints, weights: Floats
    ) -> Posteriors:
        """Build frames as `from_entries` does, each with a total weight of 1.

        State 0 gets the weight that a frame lacks, and a larger total is normalized.
        """
        totals = np.bincount(frames, weights, length)
        return cls.from_entries(
            length,
            np.concatenate([frames, np.arange(length)]),
            np.concatenate([ids, np.zeros(length, int)]),
            np.concatenate([weights / np.maximum(totals, 1)[frames], np.maximum(1 - totals, 0)]),
        )

    @classmethod
    def single_state(cls, frames: int) -> Posteriors:
        """Return `frames` frames that are all in state 0, as for a UBM."""
        return cls.from_alignment(np.zeros(frames, np.int32))

    @classmethod
    def empty(cls, frames: int) -> Posteriors:
        """Return `frames` frames that have no entries."""
        return cls(np.zeros(frames + 1, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32))

    @classmethod
    def from_lattice(
        cls,
        lattice: kaldi.Lattice,
        pdfs: Ints | None = None,
        *,
        acoustic_scale: float = ACOUSTIC_SCALE,
        lm_scale: float = 1.0,
        min_posterior: float = 0.0,
        one_best: bool = False,
    ) -> Posteriors:
        """Compute the posteriors of `lattice` by the forward-backward algorithm.

        Args:
            lattice: A lattice with transition ids as input labels.
            pdfs: Pdf id of each transition id. If None, the result holds transition ids.
            acoustic_scale: Scale of the acoustic costs.
            lm_scale: Scale of the graph costs.
            min_posterior: Pruning threshold.
            one_best: Whether to use only the best path.
        """
        return cls(
            *kaldi.compute_lattice_posteriors(
                lattice, acoustic_scale, lm_scale, one_best, pdfs, min_posterior
            )
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Posteriors]) -> Posteriors:
        """Concatenate `parts` in time."""
        if len(parts) < 2:
            return parts[0] if parts else cls.single_state(0)
        offsets, entry_count = [parts[0].offsets[:1]], 0
        for part in parts:
            offsets.append(part.offsets[1:] + entry_count)
            entry_count += len(part.ids)
        return cls(
            np.concatenate(offsets),
            np.concatenate([part.ids for part in parts]),
            np.concatenate([part.weights for part in parts]),
        )

    def relabel(self, new_ids: Ints | None, min_posterior: float = 0.0) -> Posteriors:
        """Map each id to `new_ids[id]`, sum duplicates per frame, and prune at `min_posterior`.

        If `new_ids` is None, the ids are unchanged.
        """
        return Posteriors(*kaldi.merge_posteriors(self.arrays, new_ids, min_posterior))

    def select(self, frames: Ints) -> Posteriors:
        """Return the frames at the indices `frames`, in that order."""
        counts = np.diff(self.offsets)[frames]
        offsets = np.concatenate([[0], counts]).cumsum(dtype=np.int32)
        entries = np.repeat(self.offsets[frames] - offsets[:-1], counts) + np.arange(offsets[-1])
        return Posteriors(offsets, self.ids[entries], self.weights[entries])

    def mass(self, state_weights: Floats) -> Floats:
        """Return the posterior-weighted sum of `state_weights` (state_count,) for each frame."""
        sums = np.bincount(self.entry_frames, self.weights * state_weights[self.ids], len(self))
        return np.asarray(sums, np.float64)

    def compute_expectations(self, table: Floats) -> Floats:
        """Return each frame's posterior-weighted sum of the rows of `table` (state_count, dim)."""
        from scipy.sparse import csr_array

        return csr_array((self.weights, self.ids, self.offsets), (len(self), len(table))) @ table

    def sum_by_state(self, values: Floats, state_count: int) -> Floats:
        """Return each state's posterior-weighted sum of the rows of `values` (frame_count, dim)."""
        from scipy.sparse import csc_array

        return csc_array((self.weights, self.ids, self.offsets), (state_count, len(self))) @ values

    def stretch(self, frames: int) -> Posteriors:
        """Resample to `frames` frames by nearest neighbor, whatever the ratio of the lengths."""
        if frames == len(self):
            return self
        if not len(self):
            return self.empty(frames)
        return self.select(np.arange(frames) * len(self) // max(frames, 1))

    def fit_length(
        self, frames: int, tolerance: int = LENGTH_TOLERANCE, subsampling: int = 0
    ) -> Posteriors:
        """Resample to `frames` feature frames, allowing a mismatch of `tolerance` frames.

        `subsampling` is the frame subsampling factor; 0 infers 1 or 3 from the lengths.
        """
        step = _find_step(len(self), frames, CHAIN_SUBSAMPLING, tolerance)
        is_covered = step and frames <= len(self) * step + tolerance  # a chain model rounds up
        if not subsampling and is_covered and not _find_step(len(self), frames, 1, tolerance):
            subsampling = CHAIN_SUBSAMPLING
        return self.resample(frames, subsampling or 1, tolerance)

    def resample(self, frames: int, step: float, tolerance: int = LENGTH_TOLERANCE) -> Posteriors:
        """Resample to `frames` feature frames by nearest neighbor.

        `step` is the number of feature frames per posterior frame. Raises InputError if the lengths
        differ by more than `tolerance` frames.
        """
        if frames == len(self) and step == 1:
            return self
        if not (actual_step := _find_step(len(self), frames, step, tolerance)):
            rate = f" at {100 / step:.4g} a second" if step != 1 else ""
            raise InputError(
                f"the features have {frames} frames, but the posteriors have {len(self)}{rate}; "
                "were they made from the same segments, and is the frame rate right?"
            )
        nearest = (np.arange(frames) / actual_step + 0.499).astype(int)
        return self.select(np.minimum(nearest, len(self) - 1))


def fit_frames(frames: Floats, length: int) -> Floats:
    """Resample the rows of `frames` to `length` rows by nearest neighbor.

    Raises InputError unless `LENGTH_TOLERANCE` or a rounded frame shift explains the mismatch.
    """
    step = _find_step(len(frames), length, 1, LENGTH_TOLERANCE)
    if not step and (len(frames) or length):
        raise InputError(f"there are {len(frames)} frames, but the features have {length}")
    return frames[np.minimum(np.rint(np.arange(length) / (step or 1)).astype(int), len(frames) - 1)]


def _find_step(count: int, frame_count: int, step: float, tolerance: int) -> float:
    """Return the spacing, in feature frames, at which `count` frames span `frame_count`; or 0.

    It is `step`, or `step` corrected for a rounded frame shift in either sequence.
    """
    for ratio in (1, ROUNDED_SHIFT_RATIO, 1 / ROUNDED_SHIFT_RATIO) if count else ():
        # A correction must explain most of the difference, or it would widen the tolerance.
        margin = tolerance if ratio == 1 else min(tolerance, count * step * abs(ratio - 1) / 2)
        if abs(count * step * ratio - frame_count) < margin + max(step, 1):
            return step * ratio
    return 0
