"""Score trials with enrolled models.

Writes `model test score`, one line per trial, in order. With --fb, each test is enrolled too, and
the forward and backward scores are averaged.

example:
  kaldiplug score models.npz ark:ready.ark data/dev/trials scores
"""

import argparse
from itertools import chain, islice

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.cli.options.common import read_all, read_groups, report_done
from kaldiplug.cli.options.svm import add_svm_options, read_impostors
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.io import store
from kaldiplug.io.keys import get_required
from kaldiplug.io.provenance import require_provenance
from kaldiplug.io.text import read_map
from kaldiplug.scoring.reliability import neutralize_short_trials
from kaldiplug.scoring.trials import read_trials, write_scores
from kaldiplug.supervector.vectors import read_vectors
from kaldiplug.svm.models import IMPOSTOR_SCORE, LinearModels
from kaldiplug.verifiers.enrolled import make_test_operand, score_enrolled_models


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("models", metavar="MODELS")
    add("vectors", metavar="VECTORS_R")
    add("trials", metavar="TRIALS")
    add("scores", metavar="SCORES")
    add("--fb", action="store_true", help="average with backward scores; needs --impostors")
    add(
        "--frames",
        action="append",
        default=[],
        metavar="FILE",
        help="from adapt --write-frames: near-empty recordings then match nobody; may be repeated",
    )
    add_svm_options(parser, required=False)


def run(args: argparse.Namespace) -> None:
    """Score the trials that `args` name."""
    if args.fb != bool(args.impostors):
        raise InputError("--fb and --impostors go together")
    models, trials = store.load(args.models, LinearModels), read_trials(args.trials)
    keys, values = read_vectors(args.vectors)
    require_provenance(args.vectors, models.provenance, args.models)
    groups = read_groups(args.spk2utt) if args.spk2utt else {}
    tests = {key: groups.get(key, [key]) for key in trials.test_keys}
    model_rows = {key: row for row, key in enumerate(models.keys)}
    vector_rows = {key: row for row, key in enumerate(keys)}
    with add_error_context(args.trials):
        model = np.array(get_required(model_rows, trials.model_keys, args.models))[trials.model]
        rows = iter(get_required(vector_rows, chain(*tests.values()), args.vectors))
    test_rows = {key: list(islice(rows, len(members))) for key, members in tests.items()}
    impostors, genders = read_impostors(args, tests) if args.fb else (None, {})
    operand = make_test_operand(keys, values, test_rows, genders, trials.test)
    with add_error_context(args.vectors):
        scores = score_enrolled_models(models, model, operand, impostors, args.jobs)
    if args.frames:
        frames = read_all(_read_frames, args.frames)

        def count_frames(keys: tuple[str, ...]) -> Floats:
            return np.array(
                [sum(get_required(frames, groups.get(k, [k]), "--frames")) for k in keys]
            )

        enrolled, tested = count_frames(trials.model_keys), count_frames(trials.test_keys)
        scores = neutralize_short_trials(
            scores, IMPOSTOR_SCORE, enrolled[trials.model], tested[trials.test]
        )
    write_scores(args.scores, trials, scores)
    report_done(len(trials), "trials")


def _read_frames(path: str) -> dict[str, float]:
    table = read_map(path)
    for key, count in table.items():
        if not count.replace(".", "", 1).isdecimal():
            raise InputError(f"{path}: key {key}: '{count}' is not a number of frames")
    return {key: float(count) for key, count in table.items()}
