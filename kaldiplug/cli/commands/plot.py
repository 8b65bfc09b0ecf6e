"""Plot DET curves or a constellation of several systems.

A constellation shows each system's minimum DCF against its EER.

examples:
  kaldiplug plot data/dev/trials exp/speakers/scores exp/mllr/scores det.svg
  kaldiplug plot --kind constellation --names Joined,MLLR data/dev/trials \\
      exp/speakers/scores exp/mllr/scores all.png
"""

import argparse

from kaldiplug.cli.options import scoring_options
from kaldiplug.cli.options.common import report_done
from kaldiplug.errors import InputError
from kaldiplug.scoring.measures import evaluate
from kaldiplug.scoring.trials import read_scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("trials", metavar="TRIALS", help="trial list with labels")
    add("scores", metavar="SCORES", nargs="+", help="one file per system")
    add("out", metavar="OUT", help="a .svg, .png or .pdf file")
    add("--kind", choices=("det", "constellation"), default="det", help="plot type (det)")
    add("--names", metavar="A,B", help="the systems' names in the legend (their files)")
    add("--title", default="", help="plot title")
    scoring_options.add_costs(parser)


def run(args: argparse.Namespace) -> None:
    """Plot the systems of `args.scores` to `args.out`."""
    from kaldiplug.scoring import plots

    names = [name.strip() for name in args.names.split(",")] if args.names else args.scores
    if not len(names) == len(set(names)) == len(args.scores):
        raise InputError(f"the {len(args.scores)} score file(s) need one distinct name each")
    costs = scoring_options.make_costs(args)
    trials = scoring_options.read_labelled_trials(args.trials)
    systems = {
        name: (read_scores(path, trials), trials.labels)
        for name, path in zip(names, args.scores, strict=True)
    }
    if args.kind == "det":
        figure = plots.plot_det(systems, costs, args.title)
    else:
        measures = {name: evaluate(*system, costs) for name, system in systems.items()}
        figure = plots.plot_constellation(measures, args.title)
    plots.save_plot(args.out, figure)
    report_done(len(systems), "systems")
