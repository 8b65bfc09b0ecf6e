"""Options of the inference commands, whose inputs are audio files or keys of a data directory."""

import argparse
from collections.abc import Sequence

from kaldiplug.cli.options.common import add_jobs, report_done
from kaldiplug.cli.options.labels import add_label_options
from kaldiplug.cli.options.sources import add_file_sources, add_sources, parse_decoding
from kaldiplug.data.datadir import GENDERS
from kaldiplug.errors import InputError
from kaldiplug.execution.parallel import count_available_cores
from kaldiplug.inference.inputs import InputOptions, InputResolver
from kaldiplug.io.audio import parse_channel
from kaldiplug.pipeline.trained import TrainedSystem


def add_trained(parser: argparse.ArgumentParser) -> None:
    """Add the argument TRAINED to `parser`."""
    parser.add_argument(
        "trained", metavar="TRAINED", help="the OUT of `kaldiplug run`, or its system.npz"
    )


def add_inference_options(parser: argparse.ArgumentParser, *roles: str) -> None:
    """Add the trained system's options, and posterior sources for each of `roles`, to `parser`."""
    add = parser.add_argument
    add("--asr", metavar="DIR", help="the recogniser's experiment directory, if it has moved")
    add("--lang", metavar="DIR", help="its lang directory, to name a CTM's phone ids")
    add("--allow-overlap", action="store_true", help="accept speakers of the background")
    add("--json", action="store_true", help="print JSON")
    for role in roles:
        add_sources(parser, role)
    add_label_options(parser)
    add_jobs(parser, count_available_cores())
    parser.set_defaults(roles=roles)


def add_recording_options(parser: argparse.ArgumentParser, *roles: str) -> None:
    """Add `add_inference_options(parser, "data", *roles)`, and the options of audio files."""
    add_inference_options(parser, "data", *roles)
    add = parser.add_argument
    add("--data", metavar="DIR", help="recordings are side, utterance or speaker keys of DIR")
    add(
        "--lattices",
        action="append",
        metavar="R",
        help="of the audio files: one table keyed by their names or segments, or one for each",
    )
    add_file_sources(parser)
    add(
        "--segments", metavar="FILE", help="the files' utterances, if they were decoded in segments"
    )
    add("--mfcc-config", metavar="FILE", help="the recogniser's, such as conf/mfcc.conf")
    add(
        "--channel",
        type=parse_channel,
        action="append",
        metavar="C",
        help="0, A or left; 1, B or right: once for all stereo files, or once for each file "
        "(each channel of a test is tried)",
    )
    add("--gender", type=str.lower, choices=GENDERS, help="of the audio files' speakers (detected)")
    add("--single-speaker", action="store_true", help="do not diarize the mono files")


def add_party(parser: argparse.ArgumentParser) -> None:
    """Add `--party`, for the commands that enrol, to `parser`."""
    parser.add_argument(
        "--party",
        type=int,
        choices=(0, 1),
        help="the speaker to enrol of a mono call, as `diarize` numbers them",
    )


def add_trial_options(parser: argparse.ArgumentParser) -> None:
    """Add TRAINED, the recording options, and one trial's enrolment and test, to `parser`."""
    add_trained(parser)
    add_recording_options(parser)
    add_party(parser)
    parser.add_argument("first", metavar="ENROLMENT", help="an audio file, or a key of --data")
    parser.add_argument("second", metavar="TEST", help="an audio file, or a key of --data")


def add_audio_directory(parser: argparse.ArgumentParser) -> None:
    """Add `--audio`, for the commands that read a list of files, to `parser`."""
    parser.add_argument("--audio", metavar="DIR", help="search the files of a list under DIR")


def add_false_accept_rate(parser: argparse._ActionsContainer) -> None:
    """Add `--max-false-accept-rate` to `parser`."""
    parser.add_argument(
        "--max-false-accept-rate",
        type=float,
        metavar="RATE",
        help="take the threshold from the system's cross-validated trials; 0.01 is 1 %%",
    )


def open_inputs(args: argparse.Namespace) -> InputResolver:
    """Load the system `args.trained`, and return the resolver for the options in `args`."""
    get = vars(args).get
    options = InputOptions(
        get("data"),
        {role: parse_decoding(args, role) for role in (*args.roles, "")},
        args.asr,
        args.allow_overlap,
        get("lattices") or (),
        get("segments"),
        get("mfcc_config"),
        get("channel") or (),
        get("gender") or "",
        get("party"),
        get("single_speaker", False),
        get("audio"),
        args.jobs,
    )
    return InputResolver(TrainedSystem.load(args.trained), options)


def finish_batch(
    done_count: int, unit: str, failures: Sequence[str], skipped_count: int = 0
) -> None:
    """Log a batch's final line, as `report_done`. Raises InputError if there are `failures`."""
    report_done(done_count, unit, skipped_count + len(failures))
    if failures:
        raise InputError(f"{len(failures):,} failed; the first: {failures[0]}")
