"""Normalise scores by a cohort: Z, T, H, ZT, TZ, S or AS-norm.

Every file has `model test score` lines. The cohort is a set of impostors: --z-scores has the models
against its tests, --t-scores its models against the tests, and --cohort-scores its models against
its tests. Leave out pairs that should not count, such as those of two genders or of one speaker.
`kaldiplug run --set norm=zt` does all of this by itself.

example, in which four speakers are the cohort of the other four:
  grep '^d0[0-3]' exp/mllr/scores > cohort.scores
  grep '^d0[4-7]' data/dev/trials > some.trials
  kaldiplug normalize --norm t --t-scores cohort.scores some.trials exp/mllr/scores -o scores.tnorm
"""

import argparse
from collections.abc import Sequence

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.cli.options.common import report_done
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.io.keys import get_required
from kaldiplug.io.text import read_map
from kaldiplug.scoring.norm import (
    AS_NORM_SHARE,
    NORMS,
    needs_cohort_models,
    needs_cohort_scores,
    needs_cohort_tests,
    normalise,
)
from kaldiplug.scoring.trials import (
    Trials,
    read_scored_pairs,
    read_scores,
    read_trials,
    write_scores,
)

type Scored = tuple[Trials, Floats]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("trials", metavar="TRIALS")
    add("scores", metavar="SCORES")
    add("-o", "--out", required=True, help="where to write the normalised scores")
    add("--norm", required=True, type=str.lower, choices=NORMS, help="zt is Z and then T")
    add("--z-scores", metavar="FILE", help="for every norm but t")
    add("--t-scores", metavar="FILE", help="for t, zt, tz, s and as")
    add("--cohort-scores", metavar="FILE", help="for zt and tz")
    add("--top-share", type=float, metavar="X", help=f"of the cohort, for as ({AS_NORM_SHARE})")
    add("--side2handset", metavar="FILE", help="for h: of the tests and the cohort's tests")


def run(args: argparse.Namespace) -> None:
    """Normalize the scores that `args` name."""
    has_z, has_t = needs_cohort_tests(args.norm), needs_cohort_models(args.norm)
    for option, is_needed in (
        ("z-scores", has_z),
        ("t-scores", has_t),
        ("cohort-scores", needs_cohort_scores(args.norm)),
        ("side2handset", args.norm == "h"),
    ):
        if is_needed != bool(getattr(args, option.replace("-", "_"))):
            raise InputError(
                f"--norm {args.norm} {'needs' if is_needed else 'takes no'} --{option}"
            )
    if args.top_share is not None and args.norm != "as":
        raise InputError(f"--norm {args.norm} takes no --top-share")

    trials = read_trials(args.trials)
    scores = read_scores(args.scores, trials)
    z_scores = t_scores = cohort_scores = None
    cohort_tests: Sequence[str] = ()
    if has_z:
        scored = read_scored_pairs(args.z_scores)
        cohort_tests = scored[0].test_keys
        z_scores = _make_score_matrix(scored, trials.model_keys, cohort_tests, args.z_scores)
    if has_t:
        scored = read_scored_pairs(args.t_scores)
        cohort_models = scored[0].model_keys
        t_scores = _make_score_matrix(scored, cohort_models, trials.test_keys, args.t_scores)
    if needs_cohort_scores(args.norm):
        scored = read_scored_pairs(args.cohort_scores)
        cohort_scores = _make_score_matrix(scored, cohort_models, cohort_tests, args.cohort_scores)
    handsets = [
        _read_handsets(args.side2handset, keys) for keys in (trials.test_keys, cohort_tests)
    ]
    with add_error_context(
        " and ".join(filter(None, [args.z_scores, args.t_scores, args.cohort_scores]))
    ):
        scores = normalise(
            args.norm,
            scores,
            trials.model,
            trials.test,
            z_scores=z_scores,
            t_scores=t_scores,
            cohort_scores=cohort_scores,
            test_handsets=handsets[0],
            cohort_handsets=handsets[1],
            top_share=AS_NORM_SHARE if args.top_share is None else args.top_share,
        )
    write_scores(args.out, trials, scores)
    report_done(len(trials), "trials")


def _make_score_matrix(
    scored: Scored, models: Sequence[str], tests: Sequence[str], path: str
) -> Floats:
    """Models × tests, with NaN for the pairs that the file lacks."""
    pairs, scores = scored
    matrix = np.full((len(pairs.model_keys), len(pairs.test_keys)), np.nan)
    matrix[pairs.model, pairs.test] = scores
    rows, columns = (
        get_required({key: index for index, key in enumerate(available)}, required, path)
        for available, required in ((pairs.model_keys, models), (pairs.test_keys, tests))
    )
    return matrix[np.ix_(rows, columns)]


def _read_handsets(path: str | None, keys: Sequence[str]) -> list[str]:
    return [handset.lower() for handset in get_required(read_map(path), keys, path)] if path else []
