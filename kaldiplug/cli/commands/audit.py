"""List probably mislabeled sides and duplicate speakers.

Every side of DATA is scored against every other, by a system that was trained on other speakers.

example:
  kaldiplug audit exp/speakers data/dev
"""

import argparse
import json
from dataclasses import asdict

from kaldiplug.cli.options.common import report_done
from kaldiplug.cli.options.recordings import add_inference_options, add_trained, open_inputs
from kaldiplug.inference.audit import P_WRONG, audit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add_trained(parser)
    add_inference_options(parser, "data")
    parser.add_argument("data", metavar="DATA")
    parser.add_argument(
        "--p-wrong",
        type=float,
        default=P_WRONG,
        metavar="P",
        help="prior probability of a label error (0.05)",
    )


def run(args: argparse.Namespace) -> None:
    """Audit the speaker labels of `args.data`, and print the suspected errors."""
    with open_inputs(args) as resolver:
        dataset = resolver.load_speakers(args.data).dataset
        result = audit(resolver.trained, dataset, args.p_wrong)
    if args.json:
        print(json.dumps(asdict(result)))
    else:
        print(f"Sides under the wrong speaker: {len(result.strays)}")
        for side in result.strays:
            closest = side.sounds_like or "nobody here"
            print(f"  {side.probability:7.1%}  {side.side}: under {side.labelled}, like {closest}")
        print(f"Pairs of speakers who are one person: {len(result.twins)}")
        for pair in result.twins:
            print(f"  {pair.probability:7.1%}  {pair.first} and {pair.second}")
    report_done(len(dataset.data.sides), "sides", len(result.skipped))
