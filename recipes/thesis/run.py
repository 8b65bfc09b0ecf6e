#!/usr/bin/env python3
"""Rerun the tables of the thesis on a prepared telspeech directory; write OUT/tables.md and plots.

Kaldi's programs must be on PATH, to align the transcripts. A rerun resumes: rows that have their
scores in OUT/scores are not run again.

examples:
  recipes/thesis/run.py ~/telspeech exp/thesis
  recipes/thesis/run.py ~/telspeech exp/thesis --table 7.2
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from measure import SETS, get_result_path, measure_system, parse_system
from plan import TABLES
from report import Results, write_plots, write_tables

from kaldiplug.cli.options.common import add_jobs
from kaldiplug.errors import InputError
from kaldiplug.execution.cache import Cache
from kaldiplug.execution.parallel import count_available_cores, ordered_map
from kaldiplug.io.output import atomic_output

ALIGN_SCRIPT = Path(__file__).resolve().with_name("align.sh")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("corpus", type=Path, help="holds data/{background,dev,lang} and data/dev/trials")
    add("out", type=Path)
    add("--asr", default="exp/tri3b", metavar="DIR", help="inside the corpus (%(default)s)")
    add("--table", action="append", default=[], help="run only the tables with this in their title")
    add("--row", action="append", default=[], help="run only this row, such as 'cg15 nap_rank=25'")
    add("--keep-frames", action="store_true", help="keep the cached features, for further rows")
    add_jobs(parser, count_available_cores())
    args = parser.parse_args()
    out = args.out.resolve()
    os.chdir(args.corpus)  # its scp files may hold relative paths

    claim_output_directory(out, Path(args.asr).resolve())
    rows = [
        row for pattern in args.table for row in list_table_rows(pattern)
    ] + args.row or list_table_rows("")
    systems = {part: parse_system(part) for row in rows for part in row.split(" + ")}
    if any(system.posteriors == "alignments" for system in systems.values()):
        list(ordered_map(lambda name: align_dataset(name, args.asr, out), SETS, args.jobs))
    for number, (row, system) in enumerate(systems.items(), 1):
        if not get_result_path(system, out).exists():
            print(f"{number} of {len(systems)}: {row}", file=sys.stderr, flush=True)
            measure_system(system, args.asr, out, args.jobs)
    results = Results(out)
    write_tables(results, args.row)
    write_plots(results)
    if not args.keep_frames:
        Cache(out / "cache").drop_frames()
    print(f"Wrote {out / 'tables.md'}", file=sys.stderr)


def list_table_rows(pattern: str) -> list[str]:
    """The rows of every table whose title contains `pattern`."""
    titles = [title for title in TABLES if pattern.lower() in title.lower()]
    if not titles:
        raise InputError(f"no table has '{pattern}' in its title; they are: {'; '.join(TABLES)}")
    return [row for title in titles for row in TABLES[title]]


def claim_output_directory(out: Path, asr: Path) -> None:
    """Bind `out` to one corpus and `asr`, because scores are keyed by their settings alone."""
    source, expected = out / "source", f"{Path.cwd()} with {asr}"
    if source.exists() and (actual := source.read_text()) != expected:
        raise InputError(f"{out} holds the results of {actual}; choose another directory")
    if not asr.is_dir():
        raise InputError(f"{asr}: there is no such directory; see --asr")
    with atomic_output(source) as file:
        file.write(expected.encode())


def align_dataset(name: str, asr: str, out: Path) -> None:
    directory = out / f"ali_{name}"
    command = [str(ALIGN_SCRIPT), f"data/{name}", "data/lang", asr, str(directory)]
    if not (directory / "ali.1.gz").exists() and subprocess.run(command).returncode:
        raise InputError(f"the alignment failed; is Kaldi on PATH? See {directory / 'align.log'}")


if __name__ == "__main__":
    try:
        main()
    except (InputError, OSError) as error:
        sys.exit(f"run.py: {error}")
