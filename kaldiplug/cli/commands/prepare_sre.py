"""Create data directories from NIST SRE or Switchboard-1.

Files are found by name anywhere under the DIRs. 2004 and swbd give one background directory.
2005, 2006 and 2008 give the core condition: OUT/enroll, OUT/test, OUT/trials and OUT/index, and
with keys, labelled trials in OUT/conditions. With --summed, the tests are those with both
parties in one channel, and each party becomes a side. These examples need the LDC's corpora:

  kaldiplug prepare-sre 2006 --key model_key.txt --key seg_key.txt LDC2011S09 LDC2011S10 data/sre06
  kaldiplug prepare-sre swbd swbd/s5c/data/train LDC97S62/docs data/swbd
"""

import argparse
from pathlib import Path

from kaldiplug.cli.options.common import add_jobs, report_done
from kaldiplug.data.datadir import DataDir
from kaldiplug.dataprep import nist
from kaldiplug.dataprep.switchboard import prepare_switchboard
from kaldiplug.errors import InputError
from kaldiplug.execution.parallel import count_available_cores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("corpus", choices=("swbd", "2004", *map(str, nist.CORE)))
    add("directories", type=Path, nargs="+", metavar="DIR")
    add("out", type=Path, metavar="OUT")
    add("--key", type=Path, action="append", default=[], metavar="FILE", help="may be repeated")
    add("--summed", action="store_true", help="the summed-channel tests, in place of the core's")
    add_jobs(parser, count_available_cores())


def run(args: argparse.Namespace) -> None:
    """Prepare `args.corpus` from `args.directories`, and write it to `args.out`."""
    if args.summed and args.corpus in ("swbd", "2004"):
        raise InputError(f"--summed selects an evaluation's tests; {args.corpus} is a background")
    if args.corpus == "swbd":
        if len(args.directories) != 2 or args.directories[0].resolve() == args.out.resolve():
            raise InputError(
                "give Kaldi's swbd data directory, the call tables' directory, and a new one"
            )
        data = DataDir.read(args.directories[0])
        report_done(prepare_switchboard(data, args.directories[1], args.out), "sides")
    elif args.corpus == "2004":
        report_done(nist.prepare_background(args.directories, args.key, args.out), "sides")
    else:
        trial_count = nist.prepare_evaluation(
            int(args.corpus),
            args.directories,
            args.key,
            args.out,
            is_summed=args.summed,
            jobs=args.jobs,
        )
        report_done(trial_count, "trials")
