"""Fuse score files, or calibrate one.

OUT gets log-likelihood ratios. Without --model, a fusion is trained on TRIALS, and each trial is
scored by cross-validation, with a fusion that saw neither of its speakers. --save keeps the
fusion of all the trials, which --model applies to other trials. If TRIALS has labels, each input's
measures are printed beside those of the fused scores.

examples, which tune on six speakers and apply the fusion to the other two:
  grep -v -e d04 -e d06 data/dev/trials > tuning
  grep '^d0[46]-. d0[46]' data/dev/trials > rest
  kaldiplug fuse --save fusion.npz tuning exp/speakers_ubm/scores exp/mllr/scores -o tuning.llrs
  kaldiplug fuse --model fusion.npz rest exp/speakers_ubm/scores exp/mllr/scores -o rest.llrs
"""

import argparse

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.cli.options import scoring_options
from kaldiplug.cli.options.common import parse_positive_int, report_done
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.io import store
from kaldiplug.log import log
from kaldiplug.scoring.fusion import FOLDS, TrainedFusion, cross_validate, fit_fusion
from kaldiplug.scoring.fusion_summary import format_fusion_summary
from kaldiplug.scoring.speakers import trial_speakers
from kaldiplug.scoring.trials import Trials, read_scores, read_trials, write_scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("trials", metavar="TRIALS", help="trial list; training needs its labels")
    add("scores", metavar="SCORES", nargs="+", help="one file per system, always in one order")
    # Were this a last positional argument, forgetting it would overwrite a system's scores.
    add("-o", "--out", required=True, help="where to write the fused scores")
    add("--save", metavar="FILE", help="save the trained fusion")
    add("--model", metavar="FILE", help="apply a saved fusion instead of training")
    add(
        "--folds",
        type=parse_positive_int,
        default=FOLDS,
        metavar="N",
        help=f"speaker folds ({FOLDS})",
    )
    scoring_options.add_speakers(parser)
    scoring_options.add_costs(parser)


def run(args: argparse.Namespace) -> None:
    """Train or apply a fusion of `args.scores`, and write the fused scores to `args.out`."""
    if args.model and args.save:
        raise InputError("--model applies a fusion and --save trains one; give only one of them")
    trials = (read_trials if args.model else scoring_options.read_labelled_trials)(args.trials)
    scores = np.column_stack([read_scores(path, trials) for path in args.scores])
    (_apply_fusion if args.model else _train_fusion)(args, trials, scores)
    report_done(len(trials), "trials")


def _train_fusion(args: argparse.Namespace, trials: Trials, scores: Floats) -> None:
    costs = scoring_options.make_costs(args)
    speakers = trial_speakers(trials, scoring_options.load_speakers(args, trials))
    with add_error_context(args.trials):
        fused = cross_validate(scores, trials.labels, speakers, costs.effective_prior, args.folds)
    fusion = fit_fusion(scores, trials.labels, costs.effective_prior)
    write_scores(args.out, trials, fused)
    if args.save:
        keys = tuple(sorted({*trials.model_keys, *trials.test_keys}))
        store.save(args.save, TrainedFusion(fusion, keys))
    for path, weight in zip(args.scores, fusion.weights, strict=True):
        log.info("Weight %.4g for %s", weight, path)
    log.info("Offset %.4g", fusion.offset)
    log.info("Cross-validated over %d speakers:", speakers.max() + 1)
    _report_measures(args, trials, scores, fused)


def _apply_fusion(args: argparse.Namespace, trials: Trials, scores: Floats) -> None:
    trained = store.load(args.model, TrainedFusion)
    training_keys = set(trained.training_keys)
    model_in_training = np.array([key in training_keys for key in trials.model_keys])[trials.model]
    test_in_training = np.array([key in training_keys for key in trials.test_keys])[trials.test]
    if len(repeated := np.flatnonzero(model_in_training & test_in_training)):
        raise InputError(
            f"{args.trials}: {args.model} was trained on both sides of {len(repeated):,} trials, "
            f"such as '{trials.format_trial(repeated[0])}'; leave out --model to cross-validate"
        )
    if overlap_count := np.count_nonzero(model_in_training | test_in_training):
        log.warning(
            "%s: %d trials share a key with the fusion's training", args.trials, overlap_count
        )
    with add_error_context(args.model):
        fused = trained.fusion.apply(scores)
    write_scores(args.out, trials, fused)
    if trials.labels is not None and 0 < trials.labels.sum() < len(trials):
        _report_measures(args, trials, scores, fused)


def _report_measures(
    args: argparse.Namespace, trials: Trials, scores: Floats, fused: Floats
) -> None:
    costs = scoring_options.make_costs(args)
    log.info("%s", format_fusion_summary(args.scores, scores, fused, trials.labels, costs))
