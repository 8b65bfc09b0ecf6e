"""The factory that turns any recogniser's output into a `PosteriorSource`."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from kaldiplug.arrays import Floats
from kaldiplug.asr.loop_source import PHONE_LOOP, make_loop_source
from kaldiplug.asr.phone_labels import list_utterance_spans
from kaldiplug.asr.recogniser import Decoding, Recogniser
from kaldiplug.data.datadir import DataDir
from kaldiplug.data.sides import Side
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.io.table import Table
from kaldiplug.phonetic.model import load_phone_model
from kaldiplug.posterior.entries import Entries
from kaldiplug.posterior.label_sources import (
    MATRIX_KIND,
    STATES_PER_PHONE,
    TIMED_KINDS,
    TOKEN_KINDS,
    WORD_KINDS,
    make_matrix_source,
    make_phone_transition_info,
    make_timed_source,
)
from kaldiplug.posterior.labels import Labels, read_labels
from kaldiplug.posterior.sources import (
    TABLE_KINDS,
    PosteriorOptions,
    PosteriorSource,
    make_posterior_source,
)
from kaldiplug.posterior.token_source import make_token_source, open_token_entries
from kaldiplug.posterior.tokens import Vocabulary
from kaldiplug.posterior.transition_info import TransitionInfo
from kaldiplug.posterior.word_labels import WordLabels, read_word_labels
from kaldiplug.posterior.word_source import PhoneScorer, make_word_source


def open_posterior_source(
    decoding: Decoding,
    recogniser: Recogniser,
    options: PosteriorOptions,
    *,
    one_best: bool = False,
    single_pass: bool = False,
    data: DataDir | None = None,
    read_features: Callable[[Side], Mapping[str, Floats]] | None = None,
    entries: Entries | None = None,
    timed_labels: Labels | WordLabels | None = None,
    read_samples: Callable[[str, int], Floats | None] | None = None,
) -> PosteriorSource:
    """Open the posteriors of `decoding` over the states of `recogniser`. The caller closes them.

    Args:
        decoding: The kind and location of the recogniser's output.
        recogniser: Provides the transition information, the frame subsampling and the tree.
        options: The lattice scales, the pruning threshold and the length tolerance.
        one_best: Whether to reduce each lattice to its best path.
        single_pass: Whether tables are read once, in order, as in `Table`.
        data: The segments, for a phone loop and for labels that are keyed by recording.
        read_features: Returns a side's raw features by utterance, for a phone loop.
        entries: Lattices, alignments or posteriors in memory, used instead of the rspecifiers.
        timed_labels: The result of `read_timed_labels`, if the caller already has it.
        read_samples: Returns an utterance's samples at a rate in Hz, or None, for aligning words.
    """
    kind, inventory = decoding.kind, recogniser.inventory
    if kind == PHONE_LOOP:
        if data is None or read_features is None:
            raise ValueError("a phone loop requires data and read_features")
        return make_loop_source(recogniser, data, read_features, options)
    if timed_labels is None:
        timed_labels = read_timed_labels(decoding, data, options, one_best)
    if isinstance(timed_labels, WordLabels):
        scorer = make_phone_scorer(read_samples)
        return make_word_source(timed_labels, inventory, decoding.labels, options, scorer)
    if timed_labels is not None:
        return make_timed_source(timed_labels, inventory, decoding.labels)
    if kind in TOKEN_KINDS:
        entries = open_token_entries(kind, decoding.name, single_pass)
        return make_token_source(entries, inventory, decoding.labels, options, one_best)
    if kind == MATRIX_KIND:
        return make_matrix_source(
            decoding.rspecifiers, inventory, decoding.labels, options, single_pass
        )
    if entries is None:
        entries = Table(decoding.rspecifiers, TABLE_KINDS[kind], single_pass)
    return make_posterior_source(
        "1best" if one_best and kind == "lattices" else kind,
        entries,
        inventory,
        replace(options, acoustic_scale=options.acoustic_scale * decoding.acoustic_factor),
        recogniser.subsampling,
        recogniser.tree,
    )


def read_timed_labels(
    decoding: Decoding,
    data: DataDir | None,
    options: PosteriorOptions = PosteriorOptions(),  # noqa: B008
    one_best: bool = False,
) -> Labels | WordLabels | None:
    """Read the timed phones or words of `decoding`; None if it has an entry per frame instead.

    Tokens are read as words if there is a lexicon, and the vocabulary marks word boundaries. The
    other parameters are as in `open_posterior_source`.
    """
    kind, labels = decoding.kind, decoding.labels
    has_words = kind in WORD_KINDS or (
        kind in TOKEN_KINDS and labels.lexicon and Vocabulary.read(labels.tokens).starts_word.any()
    )
    if not has_words and kind not in TIMED_KINDS:
        return None
    spans = None if data is None else list_utterance_spans(data)
    if has_words:
        return read_word_labels(kind, decoding.name, labels, spans, options, one_best)
    return read_labels(kind, decoding.name, spans)


def make_label_transition_info(
    decoding: Decoding, timed_labels: Labels | WordLabels | None
) -> TransitionInfo:
    """Return the states of a recogniser that is defined only by the labels of `decoding`.

    `timed_labels` is the result of `read_timed_labels`.
    """
    options, states_per_phone = decoding.labels, STATES_PER_PHONE
    if isinstance(timed_labels, WordLabels):
        names = ["sil", *timed_labels.count_phones()]
    elif timed_labels is not None:
        names = options.list_phone_names(timed_labels.sum_label_seconds())
    elif decoding.kind in TOKEN_KINDS:
        names = ["sil", *Vocabulary.read(options.tokens).names]
    elif options.phones:
        names, states_per_phone = options.read_column_names(), 1
    else:
        raise InputError(
            f"{decoding.name}: name the columns with `phones` (--phones), or if they are a "
            "Kaldi model's pdfs, give asr and lang (--asr and --lang)"
        )
    with add_error_context(decoding.name):
        return make_phone_transition_info(names, states_per_phone, options)


def make_phone_scorer(read_samples: Callable[[str, int], Floats | None] | None) -> PhoneScorer:
    """Return the English phone model's evidence on the audio of `read_samples`, if there is any."""
    if read_samples is None:
        return PhoneScorer()
    model = load_phone_model()

    def compute_log_likelihoods(key: str) -> Floats | None:
        samples = read_samples(key, int(model.filter_bank.sample_frequency))
        return None if samples is None else model.compute_phone_log_likelihoods(samples)

    return PhoneScorer(model.phones, compute_log_likelihoods)
