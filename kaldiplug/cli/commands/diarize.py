"""Split mono calls between one or two speakers.

Prints RTTM. A CALL is an audio file, a directory of them, or a list. One that cannot be read is
reported, and the others are finished. With --speakers, enrolled parties get their names.

example:
  kaldiplug diarize exp/speakers_ubm audio/dev/d00-1.wav audio/dev/d03-1.wav
"""

import argparse
import json
from collections import Counter
from dataclasses import asdict

from kaldiplug.cli.options.recordings import (
    add_audio_directory,
    add_recording_options,
    add_trained,
    finish_batch,
    open_inputs,
)
from kaldiplug.errors import InputError
from kaldiplug.inference.batch import map_batch
from kaldiplug.inference.gallery import P_NONE
from kaldiplug.inference.speaker_database import SpeakerDatabase
from kaldiplug.inference.turns import diarize
from kaldiplug.io.keys import make_key


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add_trained(parser)
    add = parser.add_argument
    add("calls", nargs="+", metavar="CALL")
    add("--speakers", metavar="DATABASE", help="name the parties that are enrolled there")
    add(
        "--p-none",
        type=float,
        default=P_NONE,
        metavar="P",
        help="prior of an unenrolled party (0.5)",
    )
    add_audio_directory(parser)
    add_recording_options(parser)


def run(args: argparse.Namespace) -> None:
    """Print the turns of each of `args.calls`."""
    output: dict[str, object] = {}
    failures = []
    with open_inputs(args) as resolver:
        trained = resolver.trained
        trained.require_frame_embedding()
        speakers = SpeakerDatabase(args.speakers, trained) if args.speakers else None
        calls = {each.name: each for each in resolver.resolve([], args.calls)}
        id_counts = Counter(make_key(call.key) for call in calls.values())
        for name, result in map_batch(
            lambda call: diarize(trained, call(), speakers, args.p_none), calls, "calls", args.jobs
        ):
            if isinstance(result, InputError):
                failures.append(str(result))
                output[name] = {"error": str(result)}
            elif args.json:
                output[name] = asdict(result)
            else:
                key = make_key(calls[name].key)
                print(result.format_rttm(key if id_counts[key] == 1 else name), end="", flush=True)
    if args.json:
        print(json.dumps(output))
    finish_batch(len(calls) - len(failures), "calls", failures)
