"""Measure the CPU time of the speaker database's commands, on one recording and on many.

DATA is a data directory whose wav.scp names whole mono files. The time for a thousand recordings
is extrapolated from the first --count of them.

example:
  python -m benchmarks.speaker_commands exp/calls data/eval
"""

import argparse
import csv
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import kaldiplug as kp
from benchmarks.timing import print_table
from kaldiplug.io.text import read_script


def measure_command(*args: object) -> float:
    """Return the CPU seconds of `kaldiplug ARGS`, which may refuse some recordings."""
    command = [sys.executable, "-m", "kaldiplug", *map(str, args), "--jobs=1"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    stderr = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if "Done " not in stderr:
        sys.exit(stderr)
    print(
        *(line for line in stderr.splitlines() if line.startswith("Failed")),
        sep="\n",
        file=sys.stderr,
    )
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("trained", metavar="TRAINED")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--count", type=int, default=100)
    args = parser.parse_args()
    paths, sides = read_script(args.data / "wav.scp"), kp.DataDir.read(args.data).sides
    rows = [(paths[key], side.speaker) for key, side in sides.items()]
    rows = rows[:: max(len(rows) // args.count, 1)][: args.count]
    (file, name), trained = rows[0], args.trained
    with tempfile.TemporaryDirectory() as directory:
        table, database, vectors = (Path(directory, n) for n in ("calls.csv", "a.db", "v.npz"))
        with table.open("w", newline="") as output:
            csv.writer(output).writerows([("file", "speaker"), *rows])
        search = (trained, "--speakers", database)
        commands = {
            "speakers add": [
                ("speakers", "add", trained, database, *inputs)
                for inputs in ((name, file), ("--table", table))
            ],
            "verify --speakers": [("verify", *search, name, rows[-1][0])],
            "identify --speakers": [("identify", *search, each) for each in (rows[-1][0], table)],
            "extract": [("extract", trained, each, vectors) for each in (file, table)],
            "speakers list": [("speakers", "list", database)],
            "speakers remove": [("speakers", "remove", database, name)],
        }
        results = []
        for label, variants in commands.items():
            one, *many = (measure_command(*variant) for variant in variants)
            thousand = f"{one + (many[0] - one) * 999 / (len(rows) - 1):.0f}" if many else ""
            results.append([f"`{label}`", f"{one:.2f}", thousand])
    print_table("CPU seconds", ["Command", "One recording", "A thousand"], results)


if __name__ == "__main__":
    main()
