"""Train feature maps that compensate for handset mismatch.

Each handset type in DATA/side2handset is mapped to a reference type, to maximise speaker
discrimination. DATA needs speakers who were recorded on both. A map that does not improve held-out
speakers is left as the identity, with a warning.

examples:
  kaldiplug features --asr exp/tri data/background ark:background_feats.ark
  kaldiplug train-channel-map --gaussians 32 data/background ark:background_feats.ark map.npz
"""

import argparse

from kaldiplug.adapt.channel.fit import MapSettings
from kaldiplug.adapt.channel.forms import FORMS
from kaldiplug.adapt.channel.gmms import ChannelGmms
from kaldiplug.adapt.channel.maps import METHODS, choose_reference, train_channel_maps
from kaldiplug.adapt.channel.optimisers import OPTIMISERS
from kaldiplug.cli.options.common import (
    add_jobs,
    parse_nonnegative_float,
    parse_positive_int,
    report_done,
)
from kaldiplug.data.datadir import DataDir
from kaldiplug.data.sides import SideFeatureSet
from kaldiplug.data.skips import NO_FEATURES, SkipLog
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.gmm.kaldi_model import read_model
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.gmm.train import train_ubm
from kaldiplug.io import store
from kaldiplug.io.objects import MATRIX
from kaldiplug.io.table import Table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add, defaults = parser.add_argument, MapSettings()
    add("data", metavar="DATA")
    add("features", metavar="FEATS_R", help="the frames of DATA's utterances, best without silence")
    add("map", metavar="MAP")
    add("--reference", default="", metavar="HANDSET", help="target handset type (most frequent)")
    for name, choices in ("objective", METHODS), ("form", FORMS), ("optimiser", OPTIMISERS):
        add(
            f"--{name}",
            choices=list(choices),
            default=getattr(defaults, name),
            help="(%(default)s)",
        )
    add_ubm_option = parser.add_mutually_exclusive_group().add_argument
    add_ubm_option(
        "--ubm", metavar="FILE", help="the final.dubm that will score the mapped features"
    )
    add_ubm_option(
        "--gaussians", type=parse_positive_int, default=512, metavar="N", help="or train one (512)"
    )
    add(
        "--weighting",
        type=parse_positive_int,
        metavar="N",
        help="weight transforms by a GMM of N Gaussians instead of the UBM",
    )
    for name, help_text in (
        ("top", "transforms that are mixed for each frame"),
        ("scored", "UBM Gaussians that share each mapped frame; the paper has 1"),
        ("passes", "maximum number of passes over the data"),
    ):
        default = getattr(defaults, name)
        add(
            f"--{name}",
            type=parse_positive_int,
            default=default,
            metavar="N",
            help=f"{help_text} ({default})",
        )
    add(
        "--pull",
        dest="weight_decay",
        type=parse_nonnegative_float,
        default=defaults.weight_decay,
        metavar="X",
        help="weight decay toward the identity (%(default)s)",
    )
    add(
        "--tests-only",
        action="store_true",
        help="as in the paper; unsuitable for mapping enrolments",
    )
    add_jobs(parser)


def run(args: argparse.Namespace) -> None:
    """Train channel maps on `args.data` and `args.features`, and write them to `args.map`."""
    data = DataDir.read(args.data)
    sides = list(data.sides.values())
    with add_error_context(data.path):
        reference = choose_reference(sides, args.reference)
    settings = MapSettings(**{name: getattr(args, name) for name in vars(MapSettings())})
    ubm = _read_ubm(args.ubm) if args.ubm else None

    with Table(args.features, MATRIX) as table:
        skips = SkipLog(dict.fromkeys(data.segments.keys() - set(table.keys()), NO_FEATURES))
        skips.check(len(data.segments), table)
        dim = next((x.shape[1] for _, x in table.items() if len(x)), 1)
        if ubm and ubm.dim != dim:
            raise InputError(f"{table} has {dim} dimensions, but {args.ubm} has {ubm.dim}")
        side_features = SideFeatureSet.from_table(table, sides, dim, args.jobs)
        detector = ChannelGmms.train(side_features, dim)
        scoring_ubm = ubm or train_ubm(side_features, dim, args.gaussians)
        weighting_gmm = (
            train_ubm(side_features, dim, args.weighting) if args.weighting else scoring_ubm
        )
        maps = train_channel_maps(
            side_features, reference, lambda _: scoring_ubm, weighting_gmm, detector, settings
        )
    store.save(args.map, maps)
    maps.report()
    skips.report()
    report_done(len(data.segments) - len(skips), "utterances", len(skips))


def _read_ubm(name: str) -> AcousticModel:
    model = read_model(name)
    if model.inventory:
        raise InputError(f"{name}: this is a recogniser's model; --ubm takes a final.dubm")
    return model.gaussians
