"""Options of the commands that read a model, features and posteriors."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from kaldiplug.arrays import Floats
from kaldiplug.asr.factory import open_posterior_source
from kaldiplug.asr.model_directory import is_packaged_model, resolve_model_directory
from kaldiplug.asr.phone_labels import make_phone_converter
from kaldiplug.asr.recogniser import Decoding, Recogniser
from kaldiplug.cli.options.common import (
    add_jobs,
    parse_nonnegative_float,
    parse_nonnegative_int,
    read_groups,
)
from kaldiplug.cli.options.labels import SOURCES, add_label_options, make_label_options
from kaldiplug.data.datadir import DataDir
from kaldiplug.data.skips import MAX_SKIPPED_FRACTION
from kaldiplug.datasets.feature_table import FeatureTableReader
from kaldiplug.datasets.kaldi import KaldiDataset
from kaldiplug.datasets.utterance_audio import make_utterance_reader
from kaldiplug.errors import InputError
from kaldiplug.gmm.kaldi_model import KaldiModel, read_model
from kaldiplug.gmm.stats import GaussStats
from kaldiplug.io import store
from kaldiplug.posterior.posteriors import ACOUSTIC_SCALE, LENGTH_TOLERANCE, MIN_POSTERIOR
from kaldiplug.posterior.sources import PosteriorOptions
from kaldiplug.posterior.transition_info import TransitionInfo


def add_lattice_options(
    parser: argparse.ArgumentParser, min_posterior: float = MIN_POSTERIOR
) -> None:
    """Add the options of lattice-to-posterior conversion; `min_posterior` is a default."""
    add = parser.add_argument
    add("--one-best", action="store_true", help="take each lattice's best path")
    for name, default, help_text in (
        ("--acoustic-scale", ACOUSTIC_SCALE, "scale of the lattices' acoustic costs"),
        ("--lm-scale", 1.0, "scale of their graph costs"),
        ("--min-posterior", min_posterior, "drop state posteriors under this"),
    ):
        add(
            name,
            type=parse_nonnegative_float,
            default=default,
            metavar="X",
            help=f"{help_text} ({default})",
        )


def add_speech_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `open_feature_reader` reads, and --jobs."""
    source = parser.add_mutually_exclusive_group()
    for name in ("lattices", "alignments", "posteriors"):
        source.add_argument(
            f"--{name}", metavar="R", help=f"rspecifier of {name}; a UBM needs none"
        )
    for name, (metavar, help_text) in SOURCES.items():
        source.add_argument(f"--{name}", metavar=metavar, help=help_text)
    add_label_options(parser)
    add = parser.add_argument
    add("--data", metavar="DIR", help="the data directory, for its segments and for aligning words")
    add(
        "--pdf-ids",
        action="store_true",
        help="posteriors or alignments hold pdfs, not transition ids",
    )
    add_lattice_options(parser)
    add("--spk2utt", metavar="FILE", help="pool each speaker's utterances; a path or ark:PATH")
    add(
        "--length-tolerance",
        type=parse_nonnegative_int,
        default=LENGTH_TOLERANCE,
        metavar="N",
        help="frames by which features and posteriors may differ (%(default)s)",
    )
    add(
        "--max-skipped",
        type=parse_nonnegative_float,
        default=MAX_SKIPPED_FRACTION,
        metavar="SHARE",
        help="fail if more of the utterances than this cannot be used (a third)",
    )
    add_jobs(parser)


def add_class_options(parser: argparse.ArgumentParser, default: str, stats: bool = True) -> None:
    """Add --classes with the value `default`, --lang and, if `stats`, --stats."""
    add = parser.add_argument
    add(
        "--classes",
        default=default,
        metavar="1t|2t|3t|Nc|FILE",
        help=f"phonetic classes, N clusters, or a file of phones or a Kaldi tree ({default})",
    )
    add("--lang", metavar="DIR", help="the lang directory, for phone names and silence")
    if stats:
        add("--stats", metavar="FILE", help="the background's statistics, from acc-stats")


def resolve_packaged_model(args: argparse.Namespace) -> None:
    """If `args.model` is a Vosk or MFA model, point it and `args.lang` to its Kaldi layout."""
    if is_packaged_model(args.model):
        directory = resolve_model_directory(args.model)
        args.model, args.lang = str(directory / "final.mdl"), args.lang or str(directory)


def read_transition_info(args: argparse.Namespace, model: KaldiModel) -> TransitionInfo | None:
    """Return the transition information of `model` with phone names; None for a UBM."""
    if model.inventory and not args.lang:
        raise InputError(f"{model.name}: give --lang, which tells its speech from its silence")
    return (
        model.inventory.with_lang(args.lang, Path(model.name).parent) if model.inventory else None
    )


def read_occupancy(args: argparse.Namespace, model: KaldiModel) -> Floats | None:
    """Return the occupancy (gaussian_count,) from `args.stats`, or else from `model`, or None."""
    if not args.stats:
        return model.read_training_occupancy()
    stats = store.load(args.stats, GaussStats)
    if stats.size != len(model.gaussians):
        raise InputError(f"{args.stats}: these statistics are not those of {model.name}")
    return stats.counts


@contextmanager
def open_feature_reader(
    args: argparse.Namespace, inventory: TransitionInfo | None
) -> Iterator[FeatureTableReader]:
    """Yield a reader of `args.features` and their posteriors, and then report its skips.

    `inventory` is the model's transition information; None for a UBM.
    """
    kinds = ("lattices", "alignments", "posteriors", *SOURCES)
    sources = [
        (kind, location) for kind in kinds if (location := getattr(args, kind.replace("-", "_")))
    ]
    if inventory and not sources:
        raise InputError(f"a recogniser's model needs one of --{', --'.join(kinds)}")
    if sources and not inventory:
        raise InputError(f"the model is a UBM, which has no use for --{sources[0][0]}")
    has_lattices = args.lattices or args.slf or args.k2
    if (args.pdf_ids and has_lattices) or (args.one_best and not has_lattices):
        raise InputError("--one-best goes with lattices, and --pdf-ids with the other sources")
    speakers = read_groups(args.spk2utt) if args.spk2utt else None
    reader = FeatureTableReader(args.features, None, speakers, args.max_skipped)
    if inventory:
        _attach_source(reader, args, inventory, *sources[0])
    with reader.source or nullcontext():
        yield reader
    reader.skipped.report()


def _attach_source(
    reader: FeatureTableReader,
    args: argparse.Namespace,
    inventory: TransitionInfo,
    kind: str,
    location: str,
) -> None:
    options = PosteriorOptions(
        args.acoustic_scale, args.lm_scale, args.min_posterior, args.length_tolerance
    )
    if kind in SOURCES:
        decoding = Decoding(kind, (location,), location, make_label_options(args, kind))
    else:
        decoding = Decoding(f"pdf-{kind}" if args.pdf_ids else kind, (location,), location)
    if decoding.has_phone_states:
        model = read_model(args.model)
        named_phones = read_transition_info(args, model) or inventory
        inventory, reader.refine = make_phone_converter(model, named_phones, args.min_posterior)
    data = DataDir.read(args.data) if args.data and decoding.has_phone_states else None
    reader.source = open_posterior_source(
        decoding,
        Recogniser("", inventory),
        options,
        one_best=args.one_best,
        single_pass=True,
        data=data,
        read_samples=make_utterance_reader(KaldiDataset(data)) if data else None,
    )
