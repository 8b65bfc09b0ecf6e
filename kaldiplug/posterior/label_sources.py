"""Posteriors from recognisers that give only phone labels, or a matrix of frame posteriors."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kaldiplug._core import kaldi
from kaldiplug.arrays import Floats, Ints
from kaldiplug.errors import InputError, add_error_context, format_key_list
from kaldiplug.io.objects import Kind
from kaldiplug.io.store import serializable
from kaldiplug.io.table import Table
from kaldiplug.io.text import read_rows
from kaldiplug.log import log
from kaldiplug.posterior.entries import Entries
from kaldiplug.posterior.labels import Labels, Track
from kaldiplug.posterior.numpy_entries import NumpyEntries, is_numpy_location
from kaldiplug.posterior.phone_names import is_silence, normalize_phone_name
from kaldiplug.posterior.posteriors import Posteriors
from kaldiplug.posterior.sources import PosteriorOptions, PosteriorSource
from kaldiplug.posterior.transition_info import TransitionInfo, read_symbols

TIMED_KINDS = ("ctm", "textgrids")
MATRIX_KIND = "frame-posteriors"
WORD_KINDS = ("slf", "words")
TOKEN_KINDS = ("ctc", "k2")
LABEL_KINDS = (*TIMED_KINDS, MATRIX_KIND, *WORD_KINDS, *TOKEN_KINDS)

FEATURE_RATE = 100.0  # frames per second
STATES_PER_PHONE = 3
MAX_PHONES = 2000
MAX_OVERSHOOT_SECONDS = 0.5  # of labels past the features, as for segments past the audio
MAX_UNKNOWN_FRACTION = 1 / 3


@serializable("label options")
@dataclass(frozen=True)
class LabelOptions:
    """Options for interpreting phone labels, words, tokens and frame posterior matrices.

    Attributes:
        phones: Path of the phone list that names a CTM's phone ids or a matrix's columns.
        silence: Non-speech labels, in addition to those that `is_silence` matches.
        frame_rate: Matrix rows per second. For tokens, the default is inferred from the lengths.
        lexicon: Path of the pronunciation lexicon, which turns words into phones.
        tokens: Path of the vocabulary of CTC logits or k2 lattices.
    """

    phones: str = ""
    silence: tuple[str, ...] = ()
    frame_rate: float = FEATURE_RATE
    lexicon: str = ""
    tokens: str = ""

    def is_silence_label(self, name: str) -> bool:
        """Return whether the label `name` is a standard silence label or is in `silence`."""
        return is_silence(name) or _fold_phone_name(name) in map(_fold_phone_name, self.silence)

    def list_phone_names(self, labels: Iterable[str]) -> list[str]:
        """Return `labels`, mapped to names through `phones` if all of them are integer ids."""
        labels = list(labels)
        if not self.phones or not all(label.isdecimal() for label in labels):
            return labels
        symbols = read_phone_list(self.phones)
        if unknown := [label for label in labels if int(label) not in symbols]:
            raise InputError(f"{self.phones}: there is no phone with id {format_key_list(unknown)}")
        return [symbols[int(label)] for label in labels]

    def read_column_names(self) -> list[str]:
        """Return the phone name of each matrix column; "" for ids that `phones` omits."""
        symbols = read_phone_list(self.phones)
        # Kaldi's tables end in disambiguation symbols, which no model outputs.
        max_id = max(
            (phone_id for phone_id, name in symbols.items() if not name.startswith("#")), default=-1
        )
        if not 0 <= max_id < 100 * MAX_PHONES:
            raise InputError(f"{self.phones}: these do not number the columns of a matrix")
        return [symbols.get(column, "") for column in range(max_id + 1)]


def read_phone_list(path: str) -> dict[int, str]:
    """Read phone names by id from `path`: a symbol table, or one name per line from id 0."""
    rows = [fields for _, fields in read_rows(path)]
    if all(len(fields) == 1 for fields in rows):
        return dict(enumerate(name for (name,) in rows))
    return read_symbols(path)


def make_phone_transition_info(
    names: Collection[str], states_per_phone: int, options: LabelOptions
) -> TransitionInfo:
    """Return a `TransitionInfo` with `states_per_phone` pdfs for each phone in `names`.

    Stress and word-position variants are merged. Phone 0 is silence, which also labels gaps.
    """
    phones = (
        "sil",
        *sorted({normalize_phone_name(name) for name in names if not is_silence(name)}),
    )
    if unmatched := [
        name
        for name in options.silence
        if _fold_phone_name(name) not in map(_fold_phone_name, names)
    ]:
        raise InputError(f"the silence phone {format_key_list(unmatched)} is not among the labels")
    silence_ids = tuple(
        index for index, name in enumerate(phones) if options.is_silence_label(name)
    )
    if len(silence_ids) == len(phones):
        raise InputError("there are no speech phones for these utterances; do the keys match?")
    if len(phones) > MAX_PHONES:
        raise InputError(f"there are {len(phones):,} labels, over {MAX_PHONES:,}; are they words?")
    if silence_names := sorted(
        {normalize_phone_name(name) for name in names if options.is_silence_label(name)} - {""}
    ):
        log.info(
            "%d phones; not speech: %s",
            len(phones) - len(silence_ids),
            format_key_list(silence_names, 12),
        )
    else:
        log.warning("No label looks like silence; if some are, give --phones or --silence-phones")
    pdfs = np.arange(len(phones) * states_per_phone, dtype=np.int32)
    return TransitionInfo(pdfs, pdfs // states_per_phone, phones, silence_ids)


def make_timed_source(
    labels: Labels, transition_info: TransitionInfo, options: LabelOptions
) -> PosteriorSource:
    """Return the state alignments of `labels` as a posterior source.

    Each phone's duration is divided equally among its states in `transition_info`. Gaps are
    silence.
    """
    states_per_phone, seconds = count_states_per_phone(transition_info), labels.sum_label_seconds()
    with add_error_context(labels):
        phones = map_to_phone_ids(
            options.list_phone_names(labels.names),
            np.array([seconds.get(name, 0) for name in labels.names]),
            transition_info,
            options,
        )

    def convert(track: Track, frame_count: int) -> Posteriors | None:
        if not len(track.starts):
            return None
        if track.starts[-1] > frame_count / FEATURE_RATE + MAX_OVERSHOOT_SECONDS:
            raise InputError(
                f"a phone starts at {track.starts[-1]:g} s, but the features last "
                f"{frame_count / FEATURE_RATE:g} s; were they made from the same segments?"
            )
        # The extra 0.001 frame breaks ties for frame centers exactly on a phone boundary.
        times = (np.arange(frame_count) + 0.501) / FEATURE_RATE
        index = np.maximum(np.searchsorted(track.starts, times) - 1, 0)
        elapsed = (times - track.starts[index]) / (track.ends - track.starts)[index]
        ids = phones[track.labels[index]] * states_per_phone + (elapsed * states_per_phone).astype(
            int
        )
        return Posteriors.from_alignment(np.where((elapsed >= 0) & (elapsed < 1), ids, 0))

    return PosteriorSource(labels, convert)


def make_matrix_source(
    rspecifiers: Sequence[str],
    transition_info: TransitionInfo,
    labels: LabelOptions,
    options: PosteriorOptions,
    single_pass: bool = False,
) -> PosteriorSource:
    """Return a source that reads (row_count, column_count) matrices from `rspecifiers`.

    The columns are the phones in `labels.phones`, or else the pdfs of `transition_info`.
    `single_pass` is as in `Table`.
    """
    ids: Ints = np.arange(transition_info.num_pdfs, dtype=np.int32)
    if labels.phones:
        if count_states_per_phone(transition_info) > 1:
            raise InputError("the system was trained on timed labels, so give a CTM or TextGrids")
        columns = labels.read_column_names()
        with add_error_context(labels.phones):
            ids = map_to_phone_ids(columns, np.ones(len(columns)), transition_info, labels)

    def convert(matrix: Floats, frame_count: int) -> Posteriors | None:
        if not len(matrix):
            return None
        if matrix.shape[1] != len(ids):
            raise InputError(
                f"there are {matrix.shape[1]} columns for {len(ids)} "
                + (f"phones in {labels.phones}" if labels.phones else "states; give --phones")
            )
        probabilities = to_probabilities(matrix)
        # Columns of one phone are summed before the threshold applies.
        rows, columns = np.nonzero(probabilities > options.min_posterior / 20)
        merged = Posteriors.from_entries(
            len(matrix), rows, ids[columns], probabilities[rows, columns]
        ).relabel(None, options.min_posterior)
        return merged.resample(
            frame_count, FEATURE_RATE / labels.frame_rate, options.length_tolerance
        )

    return PosteriorSource(open_matrix_entries(rspecifiers, single_pass), convert)


def open_matrix_entries(locations: Sequence[str], single_pass: bool) -> Entries:
    """Open the matrices at `locations`: rspecifiers, or one NumPy file or directory."""
    if len(locations) == 1 and is_numpy_location(locations[0]):
        return NumpyEntries(locations[0])
    return Table(locations, FRAME_POSTERIORS, single_pass)


def _read_frame_posteriors(reader: kaldi.Reader) -> Floats:
    matrix = np.atleast_2d(reader.read_array())  # logs may hold minus infinity
    return matrix if matrix.size else matrix[:0]


FRAME_POSTERIORS = Kind("array", _read_frame_posteriors)


def to_probabilities(matrix: Floats) -> Floats:
    """Return `matrix` if its rows sum to 1, or its softmax if it holds logs or logits."""
    row_maxima = matrix.max(1, keepdims=True)
    if not np.isfinite(row_maxima).all():
        raise InputError(f"row {np.argmin(np.isfinite(row_maxima))} holds NaN or infinity")
    min_value, errors = matrix.min(), np.abs(matrix.sum(1) - 1)
    if min_value > -0.01 and np.median(errors) < 0.1:  # tolerant: archives may be compressed
        return matrix
    if min_value >= 0:
        raise InputError(
            f"row {errors.argmax()} sums to {matrix[errors.argmax()].sum():g}, and nothing is "
            "negative, so these are neither probabilities nor their logs"
        )
    exponentials = np.exp(matrix - row_maxima)
    return exponentials / exponentials.sum(1, keepdims=True)


def count_states_per_phone(transition_info: TransitionInfo) -> int:
    """Return the pdf count per phone of a result of `make_phone_transition_info`."""
    return transition_info.num_pdfs // len(transition_info.phone_names)


def map_to_phone_ids(
    names: Sequence[str], weights: Floats, transition_info: TransitionInfo, options: LabelOptions
) -> Ints:
    """Return the phone id of each of `names`. Unknown phones are logged and map to silence.

    `weights` holds the duration or count of each name, for the `MAX_UNKNOWN_FRACTION` check.
    """
    exact = {name: index for index, name in enumerate(transition_info.phone_names)}
    # Case is ignored unless it distinguishes phones, as in X-SAMPA.
    folded: Mapping[str, int] = {name.casefold(): index for name, index in exact.items()}
    if len(folded) < len(exact):
        folded = {}

    def get_phone_id(name: str) -> int:
        default_id = 0 if options.is_silence_label(name) else -1
        return exact.get(normalize_phone_name(name), folded.get(_fold_phone_name(name), default_id))

    ids = np.array([get_phone_id(name) for name in names], np.int32)
    is_unknown = (ids < 0) & (weights > 0)
    if unknown := sorted(
        {normalize_phone_name(names[n]) for n in np.flatnonzero(is_unknown).tolist()}
    ):
        fraction = weights[is_unknown].sum() / weights.sum()
        summary = (
            f"{fraction:.1%} of the labels were not seen in training: {format_key_list(unknown, 8)}"
        )
        if fraction > MAX_UNKNOWN_FRACTION:
            raise InputError(f"{summary}; is this another phone set, or ids without --phones?")
        log.warning("%s. Their frames are left out.", summary)
    return np.maximum(ids, 0)


def _fold_phone_name(name: str) -> str:
    return normalize_phone_name(name).casefold()
