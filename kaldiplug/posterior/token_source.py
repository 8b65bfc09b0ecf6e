"""Posteriors from CTC logits and k2 lattices, over the model's own tokens."""

from pathlib import Path
from typing import Any

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.errors import add_error_context
from kaldiplug.posterior.entries import Entries, InMemoryEntries
from kaldiplug.posterior.k2 import read_k2_posteriors
from kaldiplug.posterior.keyed_files import K2_SUFFIXES, list_keyed_files
from kaldiplug.posterior.label_sources import (
    LabelOptions,
    count_states_per_phone,
    map_to_phone_ids,
    open_matrix_entries,
    to_probabilities,
)
from kaldiplug.posterior.posteriors import Posteriors
from kaldiplug.posterior.sources import PosteriorOptions, PosteriorSource
from kaldiplug.posterior.tokens import (
    MAX_TOKEN_DISTANCE_FRAMES,
    Vocabulary,
    find_row_step,
    spread_tokens,
)
from kaldiplug.posterior.transition_info import TransitionInfo


def open_token_entries(kind: str, location: str, single_pass: bool = False) -> Entries:
    """Open the matrices (`kind` "ctc") or the lattice files ("k2") at `location`.

    `single_pass` is as in `Table`. The caller closes the result.
    """
    if kind == "k2":
        return InMemoryEntries(location, list_keyed_files(location, K2_SUFFIXES))
    return open_matrix_entries([location], single_pass)


def compute_token_posteriors(
    entry: Path | Floats, vocabulary: Vocabulary, one_best: bool
) -> Posteriors:
    """Return the token posteriors, by row, of an entry of `open_token_entries`.

    `one_best` keeps only the best path.
    """
    if isinstance(entry, Path):
        return read_k2_posteriors(entry, len(vocabulary.tokens), one_best)
    if not entry.size:
        return Posteriors.single_state(0)
    probabilities = to_probabilities(entry)
    if one_best:
        is_best = np.arange(entry.shape[1]) == probabilities.argmax(1)[:, None]
        probabilities = is_best.astype(np.float32)
    return vocabulary.convert_matrix(probabilities)


def make_token_source(
    entries: Entries,
    transition_info: TransitionInfo,
    labels: LabelOptions,
    options: PosteriorOptions,
    one_best: bool = False,
) -> PosteriorSource:
    """Return a source in which each token of `entries` lasts until the next is nearer.

    The tokens in `labels.tokens` are the phones of `transition_info`. With three states for each,
    they hold the frames before, at and after the token's own.
    """
    vocabulary = Vocabulary.read(labels.tokens)
    states_per_phone = count_states_per_phone(transition_info)
    with add_error_context(
        f"{labels.tokens} (letters and word pieces may need a lexicon: --lexicon)"
    ):
        phones = map_to_phone_ids(
            vocabulary.names, 1.0 * ~vocabulary.is_blank, transition_info, labels
        )
    states = np.add.outer(phones * states_per_phone, np.arange(3) * states_per_phone // 3)

    def convert(entry: Any, frame_count: int) -> Posteriors | None:
        tokens = compute_token_posteriors(entry, vocabulary, one_best)
        if not len(tokens) or not frame_count:
            return None
        step = find_row_step(len(tokens), frame_count, labels.frame_rate)
        max_distance = max(round(MAX_TOKEN_DISTANCE_FRAMES / max(step, 1)), 1)
        spread = spread_tokens(tokens, vocabulary.is_blank, max_distance)
        posteriors = Posteriors.from_partial_entries(
            len(spread), spread.entry_frames, states.ravel()[spread.ids], spread.weights
        )
        rows = ((np.arange(frame_count) + 0.5) / step).astype(int)
        return posteriors.relabel(None, options.min_posterior).select(rows)

    return PosteriorSource(entries, convert)
