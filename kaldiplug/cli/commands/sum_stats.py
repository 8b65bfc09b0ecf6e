"""Sum the statistics of several jobs.

example:
  kaldiplug sum-stats total.npz stats.npz stats.npz
"""

import argparse

from kaldiplug.cli.options.common import report_done
from kaldiplug.errors import add_error_context
from kaldiplug.gmm.stats import GaussStats
from kaldiplug.io import store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("total", metavar="SUM")
    parser.add_argument("parts", nargs="+", metavar="STATS", help="from acc-stats")


def run(args: argparse.Namespace) -> None:
    """Sum the statistics in `args.parts`, and write them to `args.total`."""
    stats = store.load(args.parts[0], GaussStats)
    for path in args.parts[1:]:
        part = store.load(path, GaussStats)
        with add_error_context(path):
            stats += part
    store.save(args.total, stats)
    report_done(len(args.parts), f"files of {stats.counts.sum():.0f} frames")
