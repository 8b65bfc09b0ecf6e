"""Accumulate per-Gaussian statistics.

Background statistics give `adapt` its prior and `supervectors` its KL kernel. With `sum-stats`
and `update-model` they retrain a model, on other features or on adapted ones (SAT).

example:
  kaldiplug acc-stats --lattices 'ark:gunzip -c exp/tri/decode_background/lat.*.gz |' \\
      exp/tri/final.mdl ark:background_feats.ark stats.npz
"""

import argparse
from contextlib import ExitStack

from kaldiplug.adapt.transforms import Transforms
from kaldiplug.arrays import Floats
from kaldiplug.cli.options import speech_options
from kaldiplug.cli.options.common import report_done
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.execution.executor import sum_statistics
from kaldiplug.gmm.kaldi_model import read_model
from kaldiplug.gmm.stats import GaussStats
from kaldiplug.io import store
from kaldiplug.io.objects import MATRIX
from kaldiplug.io.table import Table
from kaldiplug.posterior.posteriors import Posteriors, fit_frames


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("model", metavar="MODEL", help="final.mdl, or a UBM's final.dubm")
    parser.add_argument("features", metavar="FEATS_R")
    parser.add_argument("stats", metavar="STATS")
    parser.add_argument("--lang", metavar="DIR", help="the lang directory, which phone labels need")
    add_exclusive = parser.add_mutually_exclusive_group().add_argument
    add_exclusive(
        "--summed-features", metavar="R", help="accumulate these, with the posteriors of FEATS_R"
    )
    add_exclusive(
        "--transforms", metavar="R", help="first apply each key's one-class CMLLR transform"
    )
    speech_options.add_speech_options(parser)


def run(args: argparse.Namespace) -> None:
    """Accumulate statistics up to second order over `args.features` into `args.stats`."""
    if args.summed_features and args.spk2utt:
        raise InputError("--summed-features are read by utterance; leave out --spk2utt")
    kaldi_model = read_model(args.model)
    model = kaldi_model.gaussians

    def get_matrix(key: str) -> Floats:
        if (matrix := table.get(key)) is None:
            raise InputError(f"{table} has no entry for it")
        return matrix

    def accumulate(key: str, features: Floats, posteriors: Posteriors) -> GaussStats:
        summed_features = None
        if args.summed_features:
            summed_features = get_matrix(key)
            with add_error_context(table):
                summed_features = fit_frames(summed_features, len(features))
        return model.stats(features, posteriors, summed=summed_features, second_order=True)

    with ExitStack() as stack:
        table = stack.enter_context(Table(args.transforms or args.summed_features or (), MATRIX))
        table.keys()  # builds the index before concurrent reads
        reader = stack.enter_context(
            speech_options.open_feature_reader(args, kaldi_model.inventory)
        )
        if args.transforms:
            reader.transform = lambda key, x: Transforms.from_stacked(get_matrix(key)).apply(x)
        partial_stats = reader.map(accumulate, lambda _, stats: stats, args.jobs)
        stats = sum_statistics(stats for _, stats in partial_stats)
    store.save(args.stats, stats)
    report_done(reader.utterances - len(reader.skipped), "utterances", len(reader.skipped))
