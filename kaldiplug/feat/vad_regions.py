"""Turn frame-level evidence for speech into padded regions."""

import numpy as np

from kaldiplug.arrays import Bools, Floats, Ints


def find_runs(mask: Bools) -> Ints:
    """Return the start and stop index of each run of true values in `mask`, shape (count, 2)."""
    padded = np.concatenate([[False], mask, [False]])
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)


def select_runs(mask: Bools, runs: Ints, is_selected: Bools) -> Bools:
    """Return `mask` with only those of its `runs` (count, 2) that `is_selected` (count,) marks."""
    selected = mask.copy()
    selected[mask] = np.repeat(is_selected, runs[:, 1] - runs[:, 0])
    return selected


def select_long_runs(mask: Bools, min_length: int) -> Bools:
    """Return `mask` without its runs of fewer than `min_length` true values."""
    runs = find_runs(mask)
    return select_runs(mask, runs, runs[:, 1] - runs[:, 0] >= min_length)


def sum_ranges(values: Floats | Bools, starts: Ints, stops: Ints) -> Floats:
    """Return the sums of `values` (frame_count,) from each of `starts` up to each of `stops`."""
    totals = np.zeros(len(values) + 1)
    np.cumsum(values, dtype=np.float64, out=totals[1:])
    return totals[stops] - totals[starts]


def extend_regions(regions: Bools, is_allowed: Bools, max_frames: int) -> Bools:
    """Grow `regions` by up to `max_frames` on each side, through `is_allowed` frames only."""

    def extend_forward(mask: Bools, allowed: Bools) -> Bools:
        indices = np.arange(len(mask))
        last_region = np.maximum.accumulate(np.where(mask, indices, -1))
        last_barrier = np.maximum.accumulate(np.where(mask | allowed, -1, indices))
        return (last_region > last_barrier) & (indices - last_region <= max_frames)

    backward = extend_forward(regions[::-1], is_allowed[::-1])[::-1]
    return backward | extend_forward(regions, is_allowed)
