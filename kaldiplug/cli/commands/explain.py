"""Show each phonetic class's contribution to one trial's score.

Prints a row for each class and a column for each stream. With the baseline, they sum to the score.

example:
  kaldiplug explain exp/speakers --data data/dev d00-0 d00-1 --plot trial.svg
"""

import argparse
import json
from dataclasses import asdict

from kaldiplug.cli.options.common import report_done
from kaldiplug.cli.options.recordings import add_trial_options, open_inputs
from kaldiplug.inference.explanation import Explanation, explain
from kaldiplug.log import log


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add_trial_options(parser)
    parser.add_argument("--plot", metavar="FILE", help="also plot it, as .svg, .png or .pdf")


def run(args: argparse.Namespace) -> None:
    """Print the score contributions for the trial of `args.first` and `args.second`."""
    with open_inputs(args) as resolver:
        first, second = resolver.resolve([args.first, args.second])
        explanation = explain(resolver.trained, resolver.load_enrolment(first), second())
    if args.plot:
        from kaldiplug.scoring.plots import plot_waterfall, save_plot

        label = "Log-likelihood ratio" if resolver.trained.calibration else "Score"
        save_plot(args.plot, plot_waterfall(explanation.baseline, explanation.by_class, label))
    print(json.dumps(asdict(explanation)) if args.json else _format_table(explanation))
    if explanation.party:
        log.info("This is the trial of %s alone, the test's closest party.", explanation.party)
    report_done(1, "trial", len(explanation.skipped))


def _format_table(explanation: Explanation) -> str:
    streams = list(
        dict.fromkeys(
            name for contributions in explanation.parts.values() for name in contributions
        )
    )
    streams = streams if len(streams) > 1 else []
    rows = [["class", *streams, "total"]]
    for name, total in explanation.by_class.items():
        contributions = explanation.parts[name]
        rows.append(
            [
                name,
                *(f"{contributions[s]:+.3f}" if s in contributions else "" for s in streams),
                f"{total:+.3f}",
            ]
        )
    for name, total in (("baseline", explanation.baseline), ("score", explanation.score)):
        rows.append([name, *[""] * len(streams), f"{total:+.3f}"])
    label_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(label_width), *map(str.rjust, cells, widths, strict=True)])
        for name, *cells in rows
    )
