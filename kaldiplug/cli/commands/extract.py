"""Write each recording's final vector.

INPUT is an audio file, a directory of them, a list, or a data directory. VECTORS_W is a Kaldi
wspecifier, or an .npz file, which also has what a calibrated score needs. A key is the file's name
without its suffix. Each party of a call gets a vector, such as KEY-A or KEY-0.

examples:
  kaldiplug extract exp/speakers_ubm audio/dev dev_vectors.npz
  kaldiplug extract exp/speakers data/dev ark,scp:dev_vectors.ark,dev_vectors.scp
"""

import argparse
import json
from dataclasses import asdict

from kaldiplug.cli.options.recordings import (
    add_audio_directory,
    add_recording_options,
    add_trained,
    finish_batch,
    open_inputs,
)
from kaldiplug.errors import InputError
from kaldiplug.inference.speaker_vectors import export_vectors
from kaldiplug.io.specifier import Specifier


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add_trained(parser)
    parser.add_argument("input", metavar="INPUT")
    parser.add_argument("vectors", metavar="VECTORS_W")
    add_audio_directory(parser)
    add_recording_options(parser)


def run(args: argparse.Namespace) -> None:
    """Write the vectors of `args.input` to `args.vectors`."""
    if args.json and Specifier.parse(args.vectors).archive == "-":
        raise InputError("--json and the vectors cannot both go to standard output")
    with open_inputs(args) as resolver:
        inputs = {each.name: each for each in resolver.resolve([], [args.input])}.values()
        recordings = [(each.key, each) for each in inputs]
        export = export_vectors(resolver.trained, recordings, args.vectors, args.jobs)
    if args.json:
        print(json.dumps(asdict(export)))
    finish_batch(len(export.seconds), "vectors", list(export.errors.values()), len(export.skipped))
