"""Re-estimate a model's Gaussians from statistics.

Writes a final.mdl or final.dubm that Kaldi loads. After acc-stats --summed-features, the new model
has those features' dimension.

example:
  kaldiplug update-model exp/tri/final.mdl stats.npz updated.mdl
"""

import argparse

from kaldiplug.cli.options.common import report_done
from kaldiplug.errors import add_error_context
from kaldiplug.gmm.kaldi_model import read_model, write_model
from kaldiplug.gmm.stats import GaussStats
from kaldiplug.gmm.train import update
from kaldiplug.io import store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("stats", metavar="STATS", help="from acc-stats or sum-stats")
    parser.add_argument("updated", metavar="NEW_MODEL")


def run(args: argparse.Namespace) -> None:
    """Re-estimate `args.model` from `args.stats`, and write it to `args.updated`."""
    original, stats = read_model(args.model), store.load(args.stats, GaussStats)
    with add_error_context(args.stats):
        model = update(original.gaussians, stats)
    write_model(args.updated, model, like=original)
    report_done(len(model), f"Gaussians from {stats.counts.sum():.0f} frames")
