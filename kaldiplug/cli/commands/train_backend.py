"""Learn NAP and scaling from the background's vectors.

example:
  kaldiplug train-backend --side2spk data/background/side2spk ark:background.ark backend.npz
"""

import argparse
from dataclasses import replace

from kaldiplug.backend.chain import COMPENSATIONS, BackEnd
from kaldiplug.backend.cosine_chain import fit_cosine_chain
from kaldiplug.backend.nap import require_repeated_speakers
from kaldiplug.backend.nap_variants import SPEAKER_WEIGHT
from kaldiplug.backend.scaling import SCALINGS
from kaldiplug.cli.options.common import (
    add_jobs,
    parse_nonnegative_float,
    parse_positive_int,
    parse_table_path,
    report_done,
)
from kaldiplug.data.datadir import read_genders
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.io import store
from kaldiplug.io.keys import get_required
from kaldiplug.io.provenance import read_provenance
from kaldiplug.io.text import read_map
from kaldiplug.supervector.vectors import read_vectors


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("vectors", metavar="VECTORS_R")
    add("backend", metavar="BACKEND")
    add("--side2spk", metavar="FILE", help="the person behind each vector's key")
    add(
        "--compensation",
        choices=(*COMPENSATIONS, "default"),
        default="nap",
        help="dnap: discriminant NAP; knap: kernel NAP; default: the default system's chain (nap)",
    )
    add(
        "--nap-rank",
        type=parse_positive_int,
        metavar="N",
        help="(50, or less for a small background)",
    )
    add(
        "--speaker-weight",
        type=parse_nonnegative_float,
        metavar="X",
        help=f"of the speakers' scatter, in discriminant NAP ({SPEAKER_WEIGHT})",
    )
    add("--scaling", choices=list(SCALINGS), help="(minmax)")
    add("--genders", metavar="FILE", help="for default: m or f by key, to remove gender")
    add("--transform-rows", type=parse_positive_int, metavar="N", help="for default: rows of [A b]")
    add_jobs(parser)


def run(args: argparse.Namespace) -> None:
    """Fit and save the back end that `args` describe."""
    if args.compensation != "none" and not args.side2spk:
        raise InputError("session compensation needs --side2spk, to know whose each vector is")
    if args.speaker_weight is not None and args.compensation != "dnap":
        raise InputError("--speaker-weight goes with --compensation dnap")
    is_default = args.compensation == "default"
    if is_default and args.scaling:
        raise InputError("--compensation default ends in length normalization; leave out --scaling")
    if not is_default and (args.genders or args.transform_rows):
        raise InputError("--genders and --transform-rows go with --compensation default")
    keys, values = read_vectors(args.vectors)
    speakers = (
        get_required(read_map(parse_table_path(args.side2spk)), keys, args.side2spk)
        if args.side2spk
        else keys
    )
    genders = get_required(read_genders(args.genders), keys, args.genders) if args.genders else []
    weight = SPEAKER_WEIGHT if args.speaker_weight is None else args.speaker_weight
    with add_error_context(args.vectors):
        if is_default:
            require_repeated_speakers(speakers)
            back_end = fit_cosine_chain(
                values,
                speakers,
                genders,
                row_count=args.transform_rows,
                nap_rank=args.nap_rank,
                jobs=args.jobs,
            )
        else:
            back_end = BackEnd.fit(
                values,
                speakers,
                compensation=args.compensation,
                nap_rank=args.nap_rank,
                speaker_weight=weight,
                scaling=args.scaling or "minmax",
                jobs=args.jobs,
            )
    store.save(args.backend, replace(back_end, provenance=read_provenance(args.vectors)))
    report_done(len(keys), f"vectors of {len(set(speakers))} speakers")
