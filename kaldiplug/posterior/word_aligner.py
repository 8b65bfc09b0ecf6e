"""Forward-backward alignment of each word's phones inside the word's time span."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.errors import InputError
from kaldiplug.posterior.lexicon import Pronunciation
from kaldiplug.posterior.posteriors import Posteriors

HMM_STATES = 3  # per phone, left to right
MAX_BATCH_CELLS = 1 << 21  # frames times states, summed over a batch's pronunciations
MAX_SPAN_CELLS = 1 << 24  # a word of 10 phones may last over an hour
MAX_CELLS_PER_FRAME = 50_000  # 1,000 competing words, each of 16 phones
MIN_OCCUPANCY = 1e-4


class WordSpans(NamedTuple):
    """Words with their frame ranges [start, end) and posteriors; arrays are (span_count,)."""

    starts: Ints
    ends: Ints
    words: Ints
    weights: Floats


class _Chain(NamedTuple):
    """The left-to-right HMM of one pronunciation.

    `states` (state_count,) are output ids, and `columns` index the log-likelihood matrix.
    """

    states: Ints
    columns: Ints
    log_prior: float


@dataclass(frozen=True, eq=False)
class WordAligner:
    """Turns word spans into posteriors over phone states. State 0 is silence.

    Attributes:
        chains: The HMMs of each word; none for a word whose frames are left to silence.
        silence_column: The column of silence in the log-likelihoods.
    """

    chains: Sequence[Sequence[_Chain]]
    silence_column: int

    @classmethod
    def from_pronunciations(
        cls,
        pronunciations: Sequence[Sequence[Pronunciation]],
        phone_ids: Mapping[str, int],
        states_per_phone: int,
        phone_columns: Mapping[str, int],
        silence_column: int,
    ) -> WordAligner:
        """Build the HMMs of `pronunciations`, which are indexed by word.

        Args:
            pronunciations: The pronunciations of each word.
            phone_ids: The output id of each phone name.
            states_per_phone: The number of output states per phone, 1 or `HMM_STATES`.
            phone_columns: The log-likelihood column of each phone name.
            silence_column: The log-likelihood column of the pauses around a word.
        """
        offsets = np.arange(HMM_STATES) * states_per_phone // HMM_STATES

        def make_chain(pronunciation: Pronunciation) -> _Chain:
            phones, probability = pronunciation
            first_states = np.array([phone_ids[phone] * states_per_phone for phone in phones])
            columns = np.repeat([phone_columns[phone] for phone in phones], HMM_STATES)
            return _Chain(np.add.outer(first_states, offsets).ravel(), columns, np.log(probability))

        return cls([list(map(make_chain, word)) for word in pronunciations], silence_column)

    def align(self, spans: WordSpans, log_likelihoods: Floats) -> Posteriors:
        """Return the state posteriors of `spans`, given `log_likelihoods` (frame_count, columns).

        Each span's pronunciations compete, and share its weight. A word may have a pause at either
        end, unless the silence column is minus infinity. In each frame, the weight that no word has
        goes to silence, and a total above 1 is normalized.
        """
        cell_counts = (spans.ends - spans.starts) * self._state_counts[spans.words]
        max_total = MAX_CELLS_PER_FRAME * len(log_likelihoods)
        if cell_counts.max(initial=0) > MAX_SPAN_CELLS or cell_counts.sum() > max_total:
            raise InputError(
                "the words last too long, or too many overlap, to align; are end times given as "
                "durations?"
            )
        order = np.argsort(spans.starts - spans.ends, kind="stable")  # longest first
        order = order[cell_counts[order] > 0]
        batch_ids = cell_counts[order].cumsum() // MAX_BATCH_CELLS
        batches = np.split(order, np.flatnonzero(np.diff(batch_ids)) + 1) if len(order) else []
        parts = [self._align_batch(spans, batch.tolist(), log_likelihoods) for batch in batches]
        empty = (np.zeros(0, int), np.zeros(0, int), np.zeros(0))
        entries = map(np.concatenate, zip(empty, *parts, strict=True))
        return Posteriors.from_partial_entries(len(log_likelihoods), *entries)

    @cached_property
    def _state_counts(self) -> Ints:
        """The state count of each word, over all its pronunciations."""
        return np.array([sum(len(chain.states) for chain in word) for word in self.chains], int)

    def _align_batch(
        self, spans: WordSpans, indices: list[int], log_likelihoods: Floats
    ) -> tuple[Ints, Ints, Floats]:
        """Return the frame, the state and the weight of each entry of the spans at `indices`."""
        chains, chain_spans = [], []
        for index in indices:
            length = spans.ends[index] - spans.starts[index]
            for chain in self.chains[spans.words[index]]:
                chains.append(_shorten_chain(chain, length))
                chain_spans.append(index)
        # The chains lie end to end, each between two pause states.
        sizes = np.array([len(chain.states) + 2 for chain in chains])
        firsts, state_chains = sizes.cumsum() - sizes, np.repeat(np.arange(len(sizes)), sizes)
        is_pause = np.zeros(len(state_chains), bool)
        is_pause[firsts] = is_pause[firsts + sizes - 1] = True
        states, columns = np.zeros(len(is_pause), int), np.full(len(is_pause), self.silence_column)
        states[~is_pause] = np.concatenate([chain.states for chain in chains])
        columns[~is_pause] = np.concatenate([chain.columns for chain in chains])
        starts, lengths = spans.starts[chain_spans], (spans.ends - spans.starts)[chain_spans]

        trellis = _Trellis(firsts, sizes, lengths)
        cell_frames = starts[state_chains][trellis.cell_states] + trellis.cell_times
        occupancies, totals = trellis.compute_occupancies(
            log_likelihoods[cell_frames, columns[trellis.cell_states]]
        )
        # Dividing by the number of state sequences keeps long pronunciations from being favoured.
        log_factorials = np.log(np.arange(lengths[0]).clip(1)).cumsum()
        totals += log_factorials[sizes - 3] + log_factorials[lengths - sizes + 2]
        totals += [chain.log_prior for chain in chains]
        group_starts = np.flatnonzero(np.diff(chain_spans, prepend=-1))
        span_totals = np.logaddexp.reduceat(totals, group_starts)
        totals -= np.repeat(span_totals, np.diff(group_starts, append=len(totals)))
        chain_weights = spans.weights[chain_spans] * np.exp(totals)
        weights = occupancies * chain_weights[state_chains][trellis.cell_states]
        kept = np.flatnonzero(weights > MIN_OCCUPANCY)
        return cell_frames[kept], states[trellis.cell_states[kept]], weights[kept]


def _shorten_chain(chain: _Chain, frame_count: int) -> _Chain:
    """Return `chain`, subsampled evenly if it has more states than `frame_count`."""
    if len(chain.states) <= frame_count:
        return chain
    kept = (2 * np.arange(frame_count) + 1) * len(chain.states) // (2 * frame_count)
    return _Chain(chain.states[kept], chain.columns[kept], chain.log_prior)


class _Trellis:
    """The (time, state) cells of chains that are sorted by decreasing frame count.

    Chain n has the states from `firsts[n]`, `sizes[n]` in number, and lasts `lengths[n]` frames.
    Its first and last states may be skipped. The states that are active at a time are a prefix of
    all states, so each time step is a few operations on slices.
    """

    def __init__(self, firsts: Ints, sizes: Ints, lengths: Ints) -> None:
        self._firsts, self._lasts, self._lengths = firsts, firsts + sizes - 1, lengths
        active_chain_counts = np.searchsorted(-lengths, -np.arange(lengths[0]))
        self._widths = self._lasts[active_chain_counts - 1] + 1
        self._offsets = self._widths.cumsum() - self._widths
        self._state_chains = np.repeat(np.arange(len(sizes)), sizes)
        self.cell_times = np.repeat(np.arange(lengths[0]), self._widths)
        self.cell_states = np.arange(len(self.cell_times)) - self._offsets[self.cell_times]

    def compute_occupancies(self, emissions: Floats) -> tuple[Floats, Floats]:
        """Return each cell's posterior and each chain's log-likelihood, given the cells' logs."""
        state_count = len(self._state_chains)
        # Added to the transition into each state from the one before, which another chain may own.
        barriers = np.zeros(state_count)
        barriers[self._firsts] = -np.inf
        rows = list(zip(self._offsets.tolist(), self._widths.tolist(), strict=True))
        forward, backward = np.empty(len(emissions)), np.empty(len(emissions))

        scores = np.full(state_count, -np.inf)
        scores[self._firsts] = scores[self._firsts + 1] = 0
        for offset, width in rows:
            cells = slice(offset, offset + width)
            row = np.add(scores[:width], emissions[cells], out=forward[cells])
            scores[0] = row[0]
            np.logaddexp(row[1:], row[:-1] + barriers[1:width], out=scores[1:width])
        final_cells = self._offsets[self._lengths - 1] + self._lasts
        totals = np.logaddexp(forward[final_cells], forward[final_cells - 1])

        scores[:] = -np.inf
        scores[self._lasts] = scores[self._lasts - 1] = 0
        for offset, width in reversed(rows):
            cells = slice(offset, offset + width)
            backward[cells] = scores[:width]
            row = scores[:width] + emissions[cells]
            scores[width - 1] = row[-1]
            np.logaddexp(row[:-1], row[1:] + barriers[1:width], out=scores[: width - 1])
        return np.exp(forward + backward - totals[self._state_chains][self.cell_states]), totals
