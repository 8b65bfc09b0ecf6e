"""Create data directories from calls and a table of speakers.

TABLE's first row names its columns: file and speaker, and any of channel (A or B), party, gender,
session, handset and set (background or eval). Writes OUT/background and OUT/eval, which share no
speaker. A mono recording of two speakers is diarized, and only the row's party is kept.

example:
  (echo file speaker; cat data/*/side2spk) > calls.txt
  kaldiplug prepare-calls audio calls.txt calls
"""

import argparse
from pathlib import Path

from kaldiplug.cli.options.common import add_jobs, parse_nonnegative_float, report_done
from kaldiplug.data.write import add_path_prefix
from kaldiplug.dataprep.call_table import read_calls
from kaldiplug.dataprep.calls import format_calls
from kaldiplug.dataprep.parties import PARTIES, select_parties
from kaldiplug.execution.parallel import count_available_cores
from kaldiplug.io.manifest import write_owned_files
from kaldiplug.log import log


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of this command to `parser`."""
    add = parser.add_argument
    add("audio", type=Path, metavar="AUDIO", help="a directory of audio files")
    add("table", type=Path, metavar="TABLE")
    add("out", type=Path, metavar="OUT")
    add(
        "--eval-share",
        type=parse_nonnegative_float,
        default=0.3,
        metavar="SHARE",
        help="eval fraction of the speakers with two sessions, if TABLE has no set column (0.3)",
    )
    add(
        "--party",
        choices=PARTIES,
        default="auto",
        help="for rows with no party: the first or second to speak; the only speaker, which reads "
        "no audio; or the voice that recurs in the speaker's other calls (auto)",
    )
    add_jobs(parser, count_available_cores())


def run(args: argparse.Namespace) -> None:
    """Write the data directories for the parsed `args`."""
    sets = read_calls(args.table, args.audio, args.eval_share, args.party)
    files: dict[str, bytes | None] = {}
    for name, calls in sets.items():
        files |= add_path_prefix(name, format_calls(select_parties(calls, args.jobs)))
    write_owned_files(args.out, files, "prepare-calls")
    for name, calls in sets.items():
        speaker_count = len({call.side.speaker for call in calls})
        log.info("%s: %d speakers, %d sides", args.out / name, speaker_count, len(calls))
    report_done(sum(map(len, sets.values())), "sides")
