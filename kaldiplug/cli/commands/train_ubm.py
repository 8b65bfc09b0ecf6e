"""Train a diagonal UBM, as Kaldi's final.dubm.

Every frame is used, so select speech first. The features are read again in each pass, and never
held in memory; piped input is spooled to a temporary file.

example:
  kaldiplug train-ubm --gaussians 16 --sat-rounds 1 --spk2utt data/background/spk2utt \\
      --gender f --genders data/background/spk2gender scp:data/background/feats.scp female.dubm
"""

import argparse
from collections.abc import Sequence

from kaldiplug.cli.options.common import (
    add_jobs,
    parse_positive_int,
    parse_table_path,
    read_groups,
    report_done,
)
from kaldiplug.data.datadir import read_genders
from kaldiplug.data.sides import Side, SideFeatureSet
from kaldiplug.data.skips import NO_FEATURES, SkipLog
from kaldiplug.errors import InputError
from kaldiplug.gmm.kaldi_model import write_model
from kaldiplug.gmm.train import train_ubm
from kaldiplug.io.keys import get_required
from kaldiplug.io.objects import MATRIX
from kaldiplug.io.table import Table
from kaldiplug.log import log
from kaldiplug.training.sat import train_sat


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("features", metavar="FEATS_R")
    add("model", metavar="UBM")
    add("--gaussians", type=parse_positive_int, default=512, metavar="N", help="(512)")
    add("--passes", type=parse_positive_int, default=5, metavar="N", help="at full size (5)")
    add("--sat-rounds", type=int, choices=range(10), default=0, metavar="N", help="(0)")
    add("--spk2utt", metavar="FILE", help="the sides, each of which gets a CMLLR transform in SAT")
    add("--gender", type=str.lower, choices=("f", "m"), help="train on this gender only")
    add("--genders", metavar="FILE", help="each side's gender, as in spk2gender")
    add_jobs(parser)


def run(args: argparse.Namespace) -> None:
    """Train a UBM on `args.features`, and write it to `args.model`."""
    if bool(args.gender) != bool(args.genders):
        raise InputError("--gender and --genders go together")
    skips = SkipLog()
    with Table(args.features, MATRIX) as table:
        sides = _select_sides(args, table.keys(), skips)
        matrices = (table.get(key) for side in sides for key in side.utterances)
        if not (dim := next((x.shape[1] for x in matrices if x is not None and len(x)), 0)):
            raise InputError(f"{args.features}: there are no frames to train on")

        side_features = SideFeatureSet.from_table(table, sides, dim, args.jobs)
        model = train_ubm(side_features, dim, args.gaussians, args.passes)
        model = train_sat(model, side_features, args.sat_rounds)
    if len(model) < args.gaussians:
        log.warning("The speech supports only %d of the %d Gaussians", len(model), args.gaussians)
    write_model(args.model, model)
    skips.report()
    report_done(len(model), f"Gaussians from {len(sides)} sides", len(skips))


def _select_sides(args: argparse.Namespace, keys: Sequence[str], skips: SkipLog) -> list[Side]:
    groups = read_groups(args.spk2utt) if args.spk2utt else {key: [key] for key in keys}
    if args.gender:
        genders = get_required(read_genders(parse_table_path(args.genders)), groups, args.genders)
        selected_keys = [
            key for key, gender in zip(groups, genders, strict=True) if gender == args.gender
        ]
        groups = {key: groups[key] for key in selected_keys}
    utterances = {key for members in groups.values() for key in members}
    for key in utterances.difference(keys):
        skips.add(key, NO_FEATURES)
    skips.check(len(utterances), args.features)
    return [Side(key, tuple(members)) for key, members in groups.items()]
