"""Map features to the reference handset.

A side's handset comes from DATA/side2handset; if it has none there, it is detected from the side's
utterances. Without --data, each utterance's is detected. Keys keep their order.

examples:
  kaldiplug features --asr exp/tri data/dev ark:dev_feats.ark
  kaldiplug apply-channel-map --data data/dev map.npz ark:dev_feats.ark ark:mapped.ark
"""

import argparse
from collections import Counter
from itertools import groupby

import numpy as np

from kaldiplug.adapt.channel.maps import ChannelMaps
from kaldiplug.arrays import Floats
from kaldiplug.cli.options.common import add_jobs, report_done
from kaldiplug.data.datadir import DataDir
from kaldiplug.data.sides import Side
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.execution.parallel import ordered_map
from kaldiplug.io import store
from kaldiplug.io.objects import MATRIX
from kaldiplug.io.table import read_table
from kaldiplug.io.writer import write_table
from kaldiplug.log import log, report_progress

type Entries = list[tuple[str, Floats]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("map", metavar="MAP")
    parser.add_argument("features", metavar="FEATS_R")
    parser.add_argument("mapped", metavar="FEATS_W")
    labels = parser.add_mutually_exclusive_group()
    labels.add_argument("--data", metavar="DIR", help="the data directory, for sides and handsets")
    labels.add_argument(
        "--handset", default="", type=str.lower, help="the handset type of all utterances"
    )
    add_jobs(parser)


def run(args: argparse.Namespace) -> None:
    """Apply `args.map` to `args.features`, and write the result to `args.mapped`."""
    maps = store.load(args.map, ChannelMaps)
    data, dim = DataDir.read(args.data) if args.data else None, maps.detector.root.dim
    if args.handset and not maps.has_handset(args.handset):
        handset_names = ", ".join([maps.reference, *maps.outcomes])
        raise InputError(f"{args.map}: the handsets are {handset_names}, not '{args.handset}'")
    maps.report()

    def get_side(entry: tuple[str, Floats]) -> Side:
        key, frames = entry
        if len(frames) and frames.shape[1] != dim:
            raise InputError(
                f"{args.features}: key {key} has {frames.shape[1]} dimensions, but {args.map} was "
                f"trained on {dim}"
            )
        if data and key not in data.utterance_to_side:
            raise InputError(f"{args.features}: key {key} is not in {data.path / 'utt2spk'}")
        return data.utterance_to_side[key] if data else Side(key, handset=args.handset)

    def map_side(group: tuple[Side, Entries]) -> tuple[str, Entries]:
        side, entries = group
        frames = np.concatenate([x.reshape(len(x), dim) for _, x in entries], dtype=np.float32)
        with add_error_context(f"{args.features}: {side.key}"):
            handset = maps.resolve_handset(frames, side)
            mapped = maps.apply(frames, handset)
        parts = np.split(mapped, np.cumsum([len(x) for _, x in entries[:-1]], dtype=int))
        handset_label = handset if handset == side.handset else f"{handset} (detected)"
        return handset_label, [
            (key, y if len(y) else x) for (key, x), y in zip(entries, parts, strict=True)
        ]

    utterance_counts: Counter[str] = Counter()
    groups = ((s, list(group)) for s, group in groupby(read_table(args.features, MATRIX), get_side))
    with write_table(args.mapped) as writer:
        for handset_label, entries in report_progress(
            ordered_map(map_side, groups, args.jobs), "sides"
        ):
            utterance_counts[handset_label] += len(entries)
            for key, frames in entries:
                writer.write(key, frames)
    for handset_label, count in sorted(utterance_counts.items()):
        log.info("%d utterances from %s", count, handset_label)
    report_done(writer.count, "utterances")
