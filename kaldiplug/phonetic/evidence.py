"""A recogniser's posteriors as additional evidence on a phone model's states."""

from dataclasses import dataclass

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.io.store import serializable
from kaldiplug.posterior.posteriors import Posteriors

SMOOTHING_FRAMES = 20  # of the state priors, added to each pdf's co-occurrence counts


@serializable("recogniser evidence")
@dataclass(frozen=True, eq=False)
class RecogniserEvidence:
    """Reweights state posteriors by how often each state occurs with the recogniser's pdfs.

    The recogniser knows the words, so it resolves states that sound alike. Where it decodes badly,
    as on a channel that it was not trained for, its weight falls to zero.

    Attributes:
        ratios: P(state | pdf) / P(state), float16, shape (pdf_count, state_count).
        floor: Added to a ratio, so that the recogniser never rules a state out.
        exponent: The weight of the evidence in a side with full agreement.
        min_agreement: The share of a side's frames whose expected ratio exceeds 1, at or below
            which the evidence has no weight.
        full_agreement: The share from which it has its full weight.
    """

    ratios: Floats
    floor: float = 1.0
    exponent: float = 0.4
    min_agreement: float = 0.8
    full_agreement: float = 0.92

    @classmethod
    def fit(cls, counts: Floats) -> RecogniserEvidence:
        """Fit to `counts` (pdf_count, state_count), a sum of results of `count_cooccurrences`."""
        priors = (counts.sum(0) + 1) / (counts.sum() + counts.shape[1])
        ratios = (counts / priors + SMOOTHING_FRAMES) / (counts.sum(1) + SMOOTHING_FRAMES)[:, None]
        return cls(np.minimum(ratios, np.finfo(np.float16).max).astype(np.float16))

    def __call__(self, states: Posteriors, pdfs: Posteriors) -> Posteriors:
        """Return one side's `states`, reweighted by `pdfs` of the same frames, some maybe empty."""
        entries, paired = _pair_entries(states, pdfs)
        cells = _index_cells(paired.ids, states.ids[entries], self.ratios.shape[1])
        excess = paired.weights * (self.ratios.take(cells).astype(np.float32) - 1)
        ratios = np.maximum(1 + np.bincount(entries, excess, len(states.ids)), 0)
        frames, is_decoded = states.entry_frames, np.diff(pdfs.offsets) > 0
        if not is_decoded.any():
            return states
        agreement = (np.bincount(frames, states.weights * ratios)[is_decoded] > 1).mean()
        limits = self.min_agreement, self.full_agreement
        exponent = np.interp(agreement, limits, (0, self.exponent))
        weights = states.weights * (ratios + self.floor).astype(np.float32) ** float(exponent)
        weights /= np.bincount(frames, weights)[frames]
        return Posteriors(states.offsets, states.ids, weights.astype(np.float32))


def count_cooccurrences(states: Posteriors, pdfs: Posteriors, shape: tuple[int, int]) -> Floats:
    """Return the expected frame count of each pair, of `shape` (pdf_count, state_count)."""
    entries, paired = _pair_entries(states, pdfs)
    cells = _index_cells(paired.ids, states.ids[entries], shape[1])
    weights = paired.weights * states.weights[entries]
    return np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)


def _index_cells(pdfs: Ints, states: Ints, state_count: int) -> Ints:
    return pdfs.astype(np.int64) * state_count + states


def _pair_entries(states: Posteriors, pdfs: Posteriors) -> tuple[Ints, Posteriors]:
    """Pair the entries of equal frames; return each pair's index in `states`, and its pdf entry."""
    paired = pdfs.select(states.entry_frames)
    return paired.entry_frames, paired
