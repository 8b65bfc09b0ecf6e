"""Convert transforms or features to supervectors.

CMLLR transforms are inverted into model space. With --kl, rows are scaled by the KL kernel; train
the back end on those with --scaling kl. The methods gsv and glds read features of speech frames.

examples:
  kaldiplug supervectors --method mllr --kl exp/tri/final.mdl --classes 2t --lang data/lang \\
      --stats stats.npz ark:transforms.ark ark:vectors.ark
  kaldiplug supervectors --method mllr --symmetry both ark:transforms.ark ark:parts.ark
  kaldiplug supervectors --method glds --spk2utt data/dev/spk2utt ark:feats.ark ark:dev.ark
  kaldiplug supervectors --method glds --spk2utt data/background/spk2utt \\
      ark:background_feats.ark ark:background.ark
"""

import argparse
from typing import Any

import numpy as np

from kaldiplug.adapt.estimator import METHODS
from kaldiplug.adapt.transforms import Transforms
from kaldiplug.cli.options import speech_options
from kaldiplug.cli.options.common import (
    add_jobs,
    parse_nonnegative_float,
    parse_positive_int,
    read_groups,
    report_done,
)
from kaldiplug.datasets.feature_table import FeatureTableReader
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.factor.map import RELEVANCE
from kaldiplug.gmm.classes import make_classes
from kaldiplug.gmm.kaldi_model import read_model
from kaldiplug.io import store
from kaldiplug.io.objects import MATRIX
from kaldiplug.io.provenance import read_provenance, write_provenance
from kaldiplug.io.table import read_table
from kaldiplug.io.writer import write_table
from kaldiplug.supervector.glds import MonomialMeans
from kaldiplug.supervector.gsv import GaussianSupervectors
from kaldiplug.supervector.kl_kernel import KlKernel
from kaldiplug.supervector.representation import COEFFICIENTS, SYMMETRIES, Representation
from kaldiplug.supervector.singular_values import FUNCTIONS

REPRESENTATION_OPTIONS = ("coefficients", "singular_values", "sub_bands", "symmetry")
MAP_OPTIONS = ("relevance", "iterations")
METHOD_OPTIONS = dict.fromkeys(METHODS, ("kl", *REPRESENTATION_OPTIONS)) | {
    "gsv": ("spk2utt", "ubm", *MAP_OPTIONS),
    "glds": ("spk2utt",),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("source", metavar="TRANSFORMS_R|FEATS_R")
    add("vectors", metavar="VECTORS_W")
    add(
        "--method",
        choices=list(METHOD_OPTIONS),
        required=True,
        help="vector type, or adaptation method",
    )
    add_jobs(parser)
    add("--kl", metavar="MODEL", help="apply the KL kernel of this model")
    speech_options.add_class_options(parser, "1t")
    add("--coefficients", choices=COEFFICIENTS, help="the space of CMLLR's coefficients (model)")
    add("--singular-values", type=str.lower, metavar="F", help=f"change them by {FUNCTIONS}")
    add("--sub-bands", type=parse_positive_int, metavar="N", help="split A by its singular values")
    add("--symmetry", choices=SYMMETRIES, help="the parts of A to use instead of A")
    add = parser.add_argument_group("for gsv and glds").add_argument
    add("--spk2utt", metavar="FILE", help="pool each side's utterances")
    add("--ubm", metavar="FILE", help="the final.dubm that gsv adapts")
    add("--relevance", type=parse_nonnegative_float, metavar="X", help=f"of MAP ({RELEVANCE:g})")
    add("--iterations", type=parse_positive_int, metavar="N", help="of MAP (3)")


def run(args: argparse.Namespace) -> None:
    """Convert `args.source` to supervectors by `args.method`; write them to `args.vectors`."""
    for names in METHOD_OPTIONS.values():
        for name in _get_explicit_options(args, names).keys() - METHOD_OPTIONS[args.method]:
            raise InputError(f"--{name.replace('_', '-')} does not go with --method {args.method}")
    (_write_transform_vectors if args.method in METHODS else _write_feature_vectors)(args)


def _write_transform_vectors(args: argparse.Namespace) -> None:
    options = _get_explicit_options(args, REPRESENTATION_OPTIONS)
    representation = Representation(
        args.method, _fit_kl_kernel(args) if args.kl else None, **options
    )
    with write_table(args.vectors) as writer:
        for key, matrix in read_table(args.source, MATRIX):
            with add_error_context(f"{args.source}: key {key}"):
                vector = representation(Transforms.from_stacked(matrix))
            writer.write(key, vector)
        if not writer.count:
            raise InputError(f"{args.source}: there are no transforms")
    if provenance := read_provenance(args.source):
        write_provenance(
            args.vectors, store.compute_fingerprint(provenance, args.method, bool(args.kl), options)
        )
    report_done(writer.count, "vectors")


def _write_feature_vectors(args: argparse.Namespace) -> None:
    extractor: MonomialMeans | GaussianSupervectors = MonomialMeans()
    if args.method == "gsv":
        if not args.ubm or (model := read_model(args.ubm)).inventory:
            raise InputError("gsv needs a UBM as --ubm; `kaldiplug train-ubm` makes one")
        extractor = GaussianSupervectors(
            model.gaussians, **_get_explicit_options(args, MAP_OPTIONS)
        )
    speakers = read_groups(args.spk2utt) if args.spk2utt else None
    reader = FeatureTableReader(args.source, speakers=speakers)
    with write_table(args.vectors) as writer:
        for key, vector in reader.map(
            lambda _key, features, _posteriors: [features],
            lambda _key, parts: extractor.compute_vector(np.concatenate(parts)),
            args.jobs,
        ):
            writer.write(key, vector)
    write_provenance(args.vectors, store.compute_fingerprint(extractor))
    reader.skipped.report()
    report_done(writer.count, "vectors", len(reader.skipped))


def _get_explicit_options(args: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def _fit_kl_kernel(args: argparse.Namespace) -> KlKernel:
    kaldi_model = read_model(args.kl)
    model = kaldi_model.gaussians
    classes = make_classes(
        args.classes, model, speech_options.read_transition_info(args, kaldi_model)
    )
    occupancy = speech_options.read_occupancy(args, kaldi_model)
    return KlKernel.fit(model, classes, model.weights if occupancy is None else occupancy)
