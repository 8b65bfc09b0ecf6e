"""Write NIST's result file, and measure each condition.

SRE is a directory from `prepare-sre`. Decisions need a threshold, which must not be tuned on the
evaluated trials. A summed-channel test takes the score of its better party, or with --llr the mean
of their likelihood ratios, which corrects for the two tries. This example needs the LDC's corpora:

  kaldiplug sre-results --tune-on data/sre05 exp/sre05/scores data/sre06 exp/sre06/scores sre06.nist
"""

import argparse
from pathlib import Path

import numpy as np

from kaldiplug.cli.options.common import report_done
from kaldiplug.cli.options.scoring_options import read_labelled_trials
from kaldiplug.data.write import write_lines
from kaldiplug.dataprep.sre_scores import read_sre_scores
from kaldiplug.errors import InputError
from kaldiplug.io.text import read_rows
from kaldiplug.log import log
from kaldiplug.scoring import measures
from kaldiplug.scoring.trials import Trials, read_trials


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("sre", type=Path, metavar="SRE")
    parser.add_argument("scores", metavar="SCORES")
    parser.add_argument("results", metavar="RESULTS")
    parser.add_argument("--llr", action="store_true", help="the scores are log-likelihood ratios")
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--threshold", type=float, metavar="T", help="accept scores from T up")
    add("--tune-on", nargs=2, metavar=("SRE", "SCORES"), help="use another year's minDCF threshold")


def run(args: argparse.Namespace) -> None:
    """Write `args.scores` in NIST's format to `args.results`; print each condition's measures."""
    if args.tune_on and Path(args.tune_on[0]).resolve() == args.sre.resolve():
        raise InputError("a threshold tuned on these very trials falsifies the result")
    threshold = (
        _tune_threshold(Path(args.tune_on[0]), args.tune_on[1], args.llr)
        if args.tune_on
        else args.threshold
    )
    log.info("Accepting scores from %.4f up", threshold)
    index = [row for _, row in read_rows(args.sre / "index")]
    pairs = [(row[0], row[1]) for row in index]
    scores = read_sre_scores(args.sre, args.scores, pairs, is_llr=args.llr)
    write_lines(
        args.results,
        (
            f"{' '.join(row[2:])} {'t' if scores[pair] >= threshold else 'f'} {scores[pair]:.7g}"
            for row, pair in zip(index, pairs, strict=True)
        ),
    )
    print(f"{'Condition':<36}{'Targets':>8}{'Others':>9}{'EER %':>8}{'minDCF':>8}{'DCF':>8}")
    for path in sorted((args.sre / "conditions").glob("*")):
        trials = read_trials(path)
        if reason := measures.describe_unmeasurable(trials.labels):
            print(f"{path.name:<36}{reason}")
            continue
        condition_scores = np.array([scores[pair] for pair in _list_pairs(trials)])
        result = measures.evaluate(condition_scores, trials.labels, threshold=threshold)
        print(
            f"{path.name:<36}{result.targets:>8}{result.nontargets:>9}{result.eer:>8.2f}"
            f"{result.min_dcf:>8.4f}{result.act_dcf:>8.4f}"
        )
    report_done(len(index), "trials")


def _list_pairs(trials: Trials) -> list[tuple[str, str]]:
    indices = zip(trials.model, trials.test, strict=True)
    return [(trials.model_keys[model], trials.test_keys[test]) for model, test in indices]


def _tune_threshold(sre: Path, path: str, is_llr: bool) -> float:
    """Return the minDCF threshold of the scores at `path` on the directory `sre`'s trials."""
    trials = read_labelled_trials(f"{sre}/conditions/all")
    pairs = _list_pairs(trials)
    scores = read_sre_scores(sre, path, pairs, is_llr=is_llr)
    targets, nontargets = measures.sort_by_class(
        np.array([scores[pair] for pair in pairs]), trials.labels
    )
    costs = np.dot(
        measures.SRE06.weights, measures.compute_error_rates(targets, nontargets, targets)
    )
    return float(targets[costs.argmin()])
