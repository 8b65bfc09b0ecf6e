"""Run the default system on a miniature, synthetic experiment.

Unpacks audio and real Kaldi files, made from espeak-ng voices, into DIR, and scores their trials.
The examples of the other commands work inside DIR, in the order of docs/command-line.md.

example:
  kaldiplug demo demo-out
"""

import argparse
import contextlib
import tempfile
from pathlib import Path

from kaldiplug.cli.commands import run as run_command
from kaldiplug.demo import unpack
from kaldiplug.errors import InputError
from kaldiplug.io.manifest import get_manifest_path, write_owned_files
from kaldiplug.log import log

COMMAND = (
    "--asr exp/tri --lang data/lang --background data/background --eval data/dev "
    "--trials data/dev/trials exp/speakers"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of this command to `parser`."""
    parser.add_argument("output_directory", nargs="?", type=Path, default="demo-out", metavar="DIR")


def run(args: argparse.Namespace) -> None:
    """Unpack the experiment into `args.output_directory`, and run the default system there."""
    output_directory = args.output_directory
    # The run writes into exp/, so these directories must belong to the demo.
    existing = [
        name for name in ("data", "exp", "conf", "audio") if (output_directory / name).exists()
    ]
    if existing and not get_manifest_path(output_directory, "demo").exists():
        raise InputError(
            f"{output_directory / existing[0]} exists, and would be overwritten; "
            "name a new directory"
        )
    write_owned_files(output_directory, _read_experiment(), "demo")
    log.info("The speech is synthetic, so the figures show only that everything works.")
    log.info("In %s: kaldiplug run %s", output_directory, COMMAND)
    parser = argparse.ArgumentParser()
    run_command.add_arguments(parser)
    with contextlib.chdir(output_directory):
        run_command.run(parser.parse_args(COMMAND.split()))


def _read_experiment() -> dict[str, bytes]:
    """Return the content of each of the experiment's files, by relative path."""
    with tempfile.TemporaryDirectory() as directory:
        unpack(Path(directory))
        paths = (path for path in sorted(Path(directory).rglob("*")) if path.is_file())
        return {str(path.relative_to(directory)): path.read_bytes() for path in paths}
