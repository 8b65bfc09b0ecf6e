"""Generate a trial list from a data directory's sides.

Both sides of a trial have one gender, and come from two sessions, as side2chapter names them.

example:
  kaldiplug make-trials data/dev dev.trials
"""

import argparse
from pathlib import Path

from kaldiplug.cli.options.common import parse_positive_int, report_done
from kaldiplug.data.datadir import DataDir
from kaldiplug.data.write import encode_lines, write_lines
from kaldiplug.dataprep.draw_trials import draw_trials
from kaldiplug.errors import add_error_context
from kaldiplug.io.manifest import write_owned_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of this command to `parser`."""
    add = parser.add_argument
    add("data", metavar="DATA")
    add("trials", metavar="TRIALS")
    add("--max-nontargets", type=parse_positive_int, default=10**6, metavar="N", help="(1000000)")


def run(args: argparse.Namespace) -> None:
    """Write the trial list for the parsed `args`."""
    data = DataDir.read(args.data)
    data.require_speaker_labels()
    with add_error_context(data.path):
        trials = draw_trials(list(data.sides.values()), args.max_nontargets)
    assert trials.labels is not None
    labels = ("target" if label else "nontarget" for label in trials.labels)
    lines = (f"{trials.format_trial(row)} {label}" for row, label in enumerate(labels))
    path = Path(args.trials)
    if args.trials == "-" or path.is_relative_to("/dev") or path.is_fifo():
        write_lines(args.trials, lines)
    else:
        files = {path.name: encode_lines(lines)}
        write_owned_files(path.parent, files, "make-trials", remove_stale=False)
    report_done(len(trials), f"trials, of which {trials.labels.sum()} are targets")
