"""Identify the speaker of each recording, in an open set.

Ranks the enrolled speakers, or reports that none matches. They are those of a database, of a data
directory, or of the recordings that you name. Each party of a recording is tried. A recording that
fails is reported, the others are finished, and the exit status is 1.

examples:
  kaldiplug identify exp/speakers_ubm --speakers speakers.db audio/dev/d00-2.wav audio/dev/d03-1.wav
  kaldiplug identify exp/speakers --data data/dev --enroll ann=d00-0 --enroll raj=d01-0 d00-1 d02-1
  kaldiplug identify exp/speakers_ubm --enroll data/dev audio/dev/d03-1.wav
"""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from kaldiplug.cli.options.common import parse_positive_int
from kaldiplug.cli.options.recordings import (
    add_audio_directory,
    add_false_accept_rate,
    add_party,
    add_recording_options,
    add_trained,
    finish_batch,
    open_inputs,
)
from kaldiplug.errors import InputError
from kaldiplug.inference.enrolment import Enrolment
from kaldiplug.inference.gallery import P_NONE, Gallery
from kaldiplug.inference.inputs import Input, InputResolver
from kaldiplug.inference.parties import Speech
from kaldiplug.inference.results import Identification
from kaldiplug.inference.speaker_database import SpeakerDatabase
from kaldiplug.log import log

PRINTED_SPEAKER_COUNT = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add_trained(parser)
    add_recording_options(parser, "enroll")
    add = parser.add_argument
    add(
        "tests",
        nargs="+",
        metavar="TEST",
        help="audio files, directories, lists (.txt, .lst, .list, .csv, .tsv, .scp), or keys of "
        "--data",
    )
    add_audio_directory(parser)
    add_party(parser)
    group = parser.add_mutually_exclusive_group(required=True)
    group.add_argument("--speakers", metavar="DATABASE", help="made by `kaldiplug speakers add`")
    group.add_argument(
        "--enroll",
        action="append",
        metavar="DIR|NAME=RECORDING",
        help="one data directory; or a name and one of its recordings, as often as needed",
    )
    add(
        "--p-none",
        type=float,
        default=P_NONE,
        metavar="P",
        help="prior of an unenrolled speaker (0.5)",
    )
    add_false_accept_rate(parser)
    add("--top", type=parse_positive_int, metavar="N", help="speakers to print (5; JSON has more)")


def run(args: argparse.Namespace) -> None:
    """Print the ranking of the enrolled speakers for each of `args.tests`."""
    results: dict[str, object] = {}
    failures, skipped, miss_rates = [], set[str](), set[float]()
    with open_inputs(args) as resolver:
        resolver.trained.require_calibration()
        gallery, tests = _open_gallery(args, resolver)
        for name, result in gallery.identify_batch(
            {test.name: test for test in tests},
            args.p_none,
            max_false_accept_rate=args.max_false_accept_rate,
            top=args.top,
            jobs=args.jobs,
        ):
            if isinstance(result, InputError):
                failures.append(str(result))
                results[name] = {"speaker": None, "error": failures[-1]}
                continue
            results[name] = asdict(result) if args.json else None
            skipped.update(result.skipped)
            if result.expected_miss_rate is not None:
                miss_rates.add(result.expected_miss_rate)
            for party in () if args.json else result.parties or [result]:
                _print_result(name, party, args.top or PRINTED_SPEAKER_COUNT)
    if args.json:
        print(json.dumps(results))
    if miss_rates:
        log.info("At this false accept rate, expect %.1f%% misses.", 100 * max(miss_rates))
    finish_batch(len(results) - len(failures), "recordings", failures, len(skipped))


def _open_gallery(args: argparse.Namespace, resolver: InputResolver) -> tuple[Gallery, list[Input]]:
    """Return the enrolled speakers and the tests."""
    if args.speakers:
        return SpeakerDatabase(args.speakers, resolver.trained), resolver.resolve([], args.tests)
    if len(args.enroll) == 1 and Path(args.enroll[0]).is_dir():
        tests = resolver.resolve([], args.tests)
        speakers = resolver.load_speakers(args.enroll[0], "enroll")
        return Enrolment(resolver.trained, speakers, args.jobs), tests
    pairs = [argument.partition("=")[::2] for argument in args.enroll]
    for argument, pair in zip(args.enroll, pairs, strict=True):
        if not all(pair):
            raise InputError(f"--enroll {argument}: expected one data directory, or NAME=RECORDING")
    inputs = resolver.resolve([recording for _, recording in pairs], args.tests)
    recordings: dict[str, list[Speech]] = {}
    for (name, _), recording in zip(pairs, inputs, strict=False):
        recordings.setdefault(name, []).append(resolver.load_enrolment(recording))
    return Enrolment(resolver.trained, recordings, args.jobs), inputs[len(pairs) :]


def _print_result(name: str, result: Identification, speaker_count: int) -> None:
    answer = f"no decision: {result.reason}" if result.reason else result.speaker or "none of them"
    print(f"{name}{f' ({result.party})' if result.party else ''}: {answer}")
    if len(result.undecided) < len(result.scores):
        for speaker in list(result.scores)[:speaker_count]:
            probability, score = result.probabilities[speaker], result.scores[speaker]
            print(f"  {probability:7.1%}  {score:+7.2f}  {speaker}")
