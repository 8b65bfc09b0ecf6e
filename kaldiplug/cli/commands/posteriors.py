"""Convert lattices to posteriors, as lattice-to-post does.

example:
  kaldiplug posteriors --acoustic-scale 0.083333 ark:exp/tri/decode_dev/lat.1.gz ark:post.ark
"""

import argparse

from kaldiplug._core.kaldi import Lattice
from kaldiplug.cli.options.common import report_done
from kaldiplug.cli.options.speech_options import add_lattice_options
from kaldiplug.data.skips import EMPTY_POSTERIORS, SkipLog
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.gmm.kaldi_model import read_model
from kaldiplug.io.encode import encode_posteriors
from kaldiplug.io.objects import LATTICE
from kaldiplug.io.table import read_table
from kaldiplug.io.writer import write_table
from kaldiplug.log import report_progress
from kaldiplug.posterior.posteriors import Posteriors


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("lattices", metavar="LATTICES_R")
    parser.add_argument("posteriors", metavar="POSTERIORS_W")
    parser.add_argument(
        "--pdfs", metavar="MODEL", help="write this model's pdfs, not transition ids"
    )
    add_lattice_options(parser, min_posterior=0.0)


def run(args: argparse.Namespace) -> None:
    """Convert `args.lattices` to posteriors, and write them to `args.posteriors`."""
    transition_info = read_model(args.pdfs).inventory if args.pdfs else None
    if args.pdfs and transition_info is None:
        raise InputError(f"{args.pdfs}: a UBM has no transition ids")
    skips = SkipLog()

    def convert_lattice(entry: tuple[str, Lattice]) -> tuple[str, bytes]:
        with add_error_context(f"{args.lattices}: key {entry[0]}"):
            posteriors = Posteriors.from_lattice(
                entry[1],
                transition_info.pdfs if transition_info else None,
                acoustic_scale=args.acoustic_scale,
                lm_scale=args.lm_scale,
                min_posterior=args.min_posterior,
                one_best=args.one_best,
            )
        return entry[0], encode_posteriors(*posteriors.arrays, writer.text) if len(
            posteriors
        ) else b""

    with write_table(args.posteriors) as writer:
        converted = map(convert_lattice, read_table(args.lattices, LATTICE))
        for key, encoded in report_progress(converted, "lattices"):
            if encoded:
                writer.write_encoded(key, encoded)
            else:
                skips.add(key, EMPTY_POSTERIORS)
        skips.check(writer.count + len(skips), args.lattices)
    skips.report()
    report_done(writer.count, "lattices", len(skips))
