"""Add, remove or list the speakers of a database.

The database is one SQLite file of vectors and models, with no audio. `add` creates it, and also
gives a speaker more recordings. It refuses recordings that do not match each other, and a voice
that matches another name. What fails is reported, the rest is enrolled, and the exit status is 1.
`remove` erases all of a speaker's data from the file.

examples:
  kaldiplug speakers add exp/speakers_ubm speakers.db ann audio/dev/d00-0.wav audio/dev/d00-1.wav
  kaldiplug speakers add exp/speakers_ubm speakers.db "Raj Rao" audio/dev/d01-0.wav
  kaldiplug speakers add exp/speakers dev.db --data data/dev --force
  kaldiplug speakers remove speakers.db "Raj Rao"
  kaldiplug speakers list speakers.db
"""

import argparse
import json
from dataclasses import asdict
from functools import partial

from kaldiplug.cli.options.common import report_done
from kaldiplug.cli.options.recordings import (
    add_audio_directory,
    add_party,
    add_recording_options,
    finish_batch,
    open_inputs,
)
from kaldiplug.errors import InputError
from kaldiplug.inference.batch import LazySpeech
from kaldiplug.inference.database_file import list_speakers, remove_speaker
from kaldiplug.inference.recording_lists import read_file_table
from kaldiplug.inference.speaker_database import SpeakerDatabase
from kaldiplug.log import log

USAGE = {
    "add": "TRAINED DATABASE (NAME RECORDING... | --table FILE | --data DIR)",
    "remove": "DATABASE NAME",
    "list": "DATABASE",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.usage = "\n       ".join(f"%(prog)s {name} {usage}" for name, usage in USAGE.items())
    add = parser.add_argument
    add("action", choices=USAGE)
    add("operands", nargs="+", metavar="OPERAND", help="as in the usage above")
    add(
        "--table",
        metavar="FILE",
        help="has the columns file and speaker, and any of channel, gender, party_index",
    )
    add_audio_directory(parser)
    add_party(parser)
    add("--force", action="store_true", help="enrol what would be refused")
    add_recording_options(parser)
    parser.set_defaults(report_usage_error=parser.error)


def run(args: argparse.Namespace) -> None:
    """Do `args.action` on `args.operands`."""
    match args.action, args.operands:
        case "list", [database]:
            _list_speakers(database, args.json)
        case "remove", [database, name]:
            remove_speaker(database, name)
            if args.json:
                print(json.dumps({"removed": name}))
            report_done(1, "speaker")
        case "add", [_, database] if bool(args.table) != bool(args.data):
            _add_speakers(args, database, None, [])
        case "add", [_, database, name, *recordings] if recordings and not args.table:
            _add_speakers(args, database, name, recordings)
        case _:
            args.report_usage_error(f"expected {args.action} {USAGE[args.action]}")


def _list_speakers(database: str, prints_json: bool) -> None:
    speakers = list_speakers(database)
    if prints_json:
        print(json.dumps(list(map(asdict, speakers))))
    for speaker in () if prints_json else speakers:
        count = len(speaker.recordings)
        print(f"{speaker.name}\t{count} recording{'s' * (count > 1)}\t{speaker.seconds} s")
    report_done(len(speakers), "speakers")


def _add_speakers(
    args: argparse.Namespace, path: str, name: str | None, recordings: list[str]
) -> None:
    args.trained = args.operands[0]
    results, failures, added_count, repeated_count = {}, list[str](), 0, 0
    with open_inputs(args) as resolver:
        database = SpeakerDatabase(path, resolver.trained)
        if name is not None:
            inputs = resolver.resolve([], recordings)
        elif args.table:
            files = read_file_table(args.table, args.audio, requires_speakers=True)
            if not files:
                raise InputError(f"{args.table}: there are no rows")
            inputs = resolver.resolve_files(files)
        else:
            inputs = resolver.list_sides(args.data)
        speakers: dict[str, list[LazySpeech]] = {}
        for each in inputs:
            group = speakers.setdefault(each.speaker if name is None else name, [])
            group.append(partial(resolver.load_enrolment, each))
        for speaker, addition in database.add_speakers(speakers, force=args.force, jobs=args.jobs):
            results[speaker] = asdict(addition)
            failures += addition.errors
            added_count += len(addition.added)
            repeated_count += len(addition.already_enrolled)
    if args.json:
        print(json.dumps(results))
    if repeated_count:
        log.info("%d recordings were already enrolled.", repeated_count)
    finish_batch(added_count, "recordings", failures, repeated_count)
