"""Posterior sources: one interface for lattices, alignments and posterior tables."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from kaldiplug.errors import add_error_context
from kaldiplug.io import objects
from kaldiplug.io.store import serializable
from kaldiplug.posterior.entries import Entries
from kaldiplug.posterior.posteriors import (
    ACOUSTIC_SCALE,
    LENGTH_TOLERANCE,
    MIN_POSTERIOR,
    Posteriors,
)
from kaldiplug.posterior.transition_info import TransitionInfo
from kaldiplug.posterior.tree import DecisionTree

# A table from another model is wrong throughout, so only some utterances are checked.
INITIAL_CHECK_COUNT, CHECK_INTERVAL = 8, 32


@serializable("posterior options")
@dataclass(frozen=True)
class PosteriorOptions:
    """Options for converting entries to posteriors.

    Attributes:
        acoustic_scale: Scale of acoustic costs in lattices.
        lm_scale: Scale of graph costs in lattices.
        min_posterior: Pruning threshold.
        length_tolerance: Maximum length mismatch with the features, in frames.
    """

    acoustic_scale: float = ACOUSTIC_SCALE
    lm_scale: float = 1.0
    min_posterior: float = MIN_POSTERIOR
    length_tolerance: int = LENGTH_TOLERANCE


@dataclass(frozen=True)
class PosteriorSource(AbstractContextManager["PosteriorSource"]):
    """Per-utterance `entries`, and `convert(entry, frame_count)`, which gives their posteriors.

    Reading is separate from conversion, so that one stream can supply several threads.
    """

    entries: Entries
    convert: Callable[[Any, int], Posteriors | None]

    def __exit__(self, error_type: object, *details: object) -> None:
        self.entries.__exit__(error_type, *details)

    def read_posteriors(self, key: str, entry: Any, frame_count: int) -> Posteriors | None:
        """Return the pdf posteriors of `entry` for `frame_count` frames; None if it is empty.

        `key` identifies the utterance in error messages.
        """
        with add_error_context(f"{self.entries}: key {key}"):
            return self.convert(entry, frame_count)


TABLE_KINDS: Mapping[str, objects.Kind[Any]] = {
    "lattices": objects.LATTICE,
    "1best": objects.LATTICE,
    "alignments": objects.ALIGNMENT,
    "posteriors": objects.POSTERIORS,
    "pdf-alignments": objects.ALIGNMENT,
    "pdf-posteriors": objects.POSTERIORS,
}


def make_posterior_source(
    kind: str,
    entries: Entries,
    transition_info: TransitionInfo,
    options: PosteriorOptions,
    subsampling: int,
    tree: DecisionTree | None = None,
) -> PosteriorSource:
    """Return the pdf posteriors of `entries`, whose `kind` is one of `TABLE_KINDS`.

    `subsampling` is the number of feature frames per entry frame; 0 infers it from the lengths.
    Transition ids are checked against `transition_info` and the model's `tree`.
    """
    has_pdf_ids = kind.startswith("pdf-")
    pdfs = (
        np.arange(transition_info.num_pdfs, dtype=np.int32) if has_pdf_ids else transition_info.pdfs
    )
    utterance_counter = count()

    def convert(entry: Any, frame_count: int) -> Posteriors | None:
        if TABLE_KINDS[kind] is objects.LATTICE:
            posteriors = Posteriors.from_lattice(
                entry,
                pdfs,
                acoustic_scale=options.acoustic_scale,
                lm_scale=options.lm_scale,
                min_posterior=options.min_posterior,
                one_best=kind == "1best",
            )
        elif TABLE_KINDS[kind] is objects.ALIGNMENT:
            posteriors = Posteriors.from_alignment(entry).relabel(pdfs)
        else:
            posteriors = Posteriors(*entry).relabel(pdfs, options.min_posterior)
        index = next(utterance_counter)
        is_checked = index < INITIAL_CHECK_COUNT or index % CHECK_INTERVAL == 0
        if kind in ("lattices", "1best", "alignments") and is_checked:
            transition_info.check_path(
                entry
                if kind == "alignments"
                else Posteriors.from_lattice(entry, one_best=True).ids,
                tree,
            )
        if not len(posteriors):
            return None
        return posteriors.fit_length(frame_count, options.length_tolerance, subsampling)

    return PosteriorSource(entries, convert)
