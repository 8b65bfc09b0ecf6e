"""Decide whether two recordings are of one speaker.

Prints the natural log-likelihood ratio, and the minimum-cost decision. With --speakers, ENROLMENT
is a name in that database. Each party of TEST is tried, and the best is named. There is no
decision on too little speech, or on recordings mismatched to the background. A system that was
trained with a recogniser needs each recording's lattices too; any other needs only the audio.

examples:
  kaldiplug verify exp/speakers --data data/dev d00-0 d00-1
  kaldiplug verify exp/speakers_ubm audio/dev/d00-0.wav audio/dev/d00-1.wav
  kaldiplug verify exp/speakers audio/dev/d00-0.wav audio/dev/d00-1.wav \\
      --mfcc-config conf/mfcc.conf --segments data/dev/segments --lattices exp/tri/decode_dev
  kaldiplug verify exp/speakers_ubm --speakers speakers.db ann audio/dev/d00-2.wav
"""

import argparse
import json
from dataclasses import asdict

from kaldiplug.cli.options import scoring_options
from kaldiplug.cli.options.common import report_done
from kaldiplug.cli.options.recordings import add_false_accept_rate, add_trial_options, open_inputs
from kaldiplug.inference.enrolment import Enrolment
from kaldiplug.inference.gallery import Gallery
from kaldiplug.inference.results import Verification
from kaldiplug.log import log


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add_trial_options(parser)
    parser.add_argument("--speakers", metavar="DATABASE", help="ENROLMENT is a name in it")
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--threshold", type=float, metavar="T", help="overrides the Bayes threshold")
    add_false_accept_rate(group)
    scoring_options.add_costs(parser)


def run(args: argparse.Namespace) -> None:
    """Score `args.first` against `args.second`, and print the score and the decision."""
    costs, rate = scoring_options.make_costs(args), args.max_false_accept_rate
    with open_inputs(args) as resolver:
        gallery: Gallery
        if args.speakers:
            from kaldiplug.inference.speaker_database import SpeakerDatabase

            (test,) = resolver.resolve([args.second])
            gallery = SpeakerDatabase(args.speakers, resolver.trained)
        else:
            first, test = resolver.resolve([args.first, args.second])
            gallery = Enrolment(
                resolver.trained, {args.first: resolver.load_enrolment(first)}, args.jobs
            )
        result = gallery.verify(
            args.first, test(), costs=costs, threshold=args.threshold, max_false_accept_rate=rate
        )
    if args.json:
        print(json.dumps(asdict(result)))
    elif rate is not None:
        misses = f"expect {result.expected_miss_rate:.1%} misses"
        _print_result(result, f"at most {100 * rate:g}% false accepts; {misses}")
    else:
        _print_result(result, str(costs) if args.threshold is None else "given")
    if result.threshold is None:
        log.warning("No decision: give --threshold, or train with --set calibrated=true")
    report_done(1, "trial", len(result.skipped))


def _print_result(result: Verification, threshold_source: str) -> None:
    print(f"{'Log-likelihood ratio' if result.calibrated else 'Score'}: {result.score:+.2f}")
    if result.reason:
        print(f"No decision: {result.reason}.")
    elif result.threshold is not None:
        verdict = "the same speaker" if result.same else "not shown to be the same speaker"
        print(f"Decision: {verdict} (threshold {result.threshold:.2f}: {threshold_source})")
    if result.party:
        tries = ", ".join(f"{trial.party} {trial.score:+.2f}" for trial in result.parties)
        print(f"{'Matched' if result.same else 'Closest'}: {result.party} (alone: {tries})")
    for recording in result.recordings:
        gender = f", gender {recording.gender}" if recording.gender else ""
        print(f"{recording.name}: {recording.seconds} s of speech{gender}")
