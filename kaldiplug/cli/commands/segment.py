"""Segment whole calls into utterances for a recogniser.

Writes a data directory that Kaldi's scripts take: its wav.scp gives one channel at one rate.
Utterances that already have an end keep it. Audio whose channels differ needs a channel, from the
fifth column of segments or from --channel.

example:
  kaldiplug segment --rate 8000 calls/eval calls/eval_cut
"""

import argparse
import math
from dataclasses import replace
from pathlib import Path

from kaldiplug.cli.options.common import add_jobs, parse_positive_int, report_done
from kaldiplug.data.datadir import DataDir, Segment
from kaldiplug.data.sides import Side
from kaldiplug.data.write import write_data_dir
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import InputError, add_error_context, format_key_list
from kaldiplug.execution.parallel import ordered_map
from kaldiplug.extraction.screening import detect_side_speech
from kaldiplug.feat.cepstra import Cepstra
from kaldiplug.feat.segments import find_utterances
from kaldiplug.io.audio import parse_channel, read_audio
from kaldiplug.io.text import read_script
from kaldiplug.io.wav_pipe import make_wav_pipe
from kaldiplug.log import log, report_progress

ENERGY_CEPSTRA = Cepstra("mfcc", 8000.0)
SILENT_SEGMENT_FRAMES = 30  # below the minimum for a reliable score


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options to `parser`."""
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument(
        "--rate", type=parse_positive_int, default=8000, help="the recogniser's sample rate (8000)"
    )
    parser.add_argument(
        "--channel", type=parse_channel, metavar="C", help="0, A or left; 1, B or right"
    )
    add_jobs(parser)


def run(args: argparse.Namespace) -> None:
    """Segment the data directory `args.data` into `args.out`."""
    if args.data.resolve() == args.out.resolve():
        raise InputError("OUT must be a different directory from DATA")
    data, entries = DataDir.read(args.data), read_script(args.data / "wav.scp")
    if missing := sorted(
        {original.recording for original in data.segments.values()} - entries.keys()
    ):
        raise InputError(
            f"{args.data / 'wav.scp'}: there is no entry for {format_key_list(missing)}"
        )
    audio = {}
    silent_keys: list[str] = []

    def segment_side(side: Side) -> dict[str, Segment]:
        side_segments = {}
        for key in side.utterances:
            original = data.segments[key]
            track = original.recording + (
                "" if original.channel is None else f"-{original.channel}"
            )
            channel = args.channel if original.channel is None else original.channel
            if track not in audio:
                with add_error_context(f"{args.data / 'wav.scp'}: key {original.recording}"):
                    read_audio(
                        entries[original.recording], args.rate, channel
                    )  # checks the channel
                audio[track] = make_wav_pipe(entries[original.recording], args.rate, channel or 0)
            if original.end < math.inf:
                side_segments[key] = Segment(track, original.start, original.end)
                continue
            # Kaldi needs one sort order for sides and utterances; + sorts before key characters.
            key_prefix = f"{side.key}+{'' if key == side.key else key}"
            screened_side = detect_side_speech(dataset, replace(side, utterances=(key,)), channel)
            energy = ENERGY_CEPSTRA.compute(
                dataset.read_waveforms(screened_side, 8000, channel)[key]
            )[:, 0]
            if not (
                frame_spans := find_utterances(
                    energy, screened_side.get_speech_mask(key, len(energy))
                )
            ):
                silent_keys.append(key)  # retained, since trials may refer to it
            for frames in frame_spans or [(0, min(len(energy), SILENT_SEGMENT_FRAMES))]:
                start, end = (round(original.start * 100) + frame for frame in frames)
                side_segments[f"{key_prefix}{start:07}"] = Segment(track, start / 100, end / 100)
        return side_segments

    with CachedDataset(data) as dataset:
        segments_by_side = list(
            report_progress(ordered_map(segment_side, data.sides.values(), args.jobs), "sides")
        )
    sides = [
        replace(s, utterances=tuple(side_segments))
        for s, side_segments in zip(data.sides.values(), segments_by_side, strict=True)
    ]
    segments = {
        key: segment for side_segments in segments_by_side for key, segment in side_segments.items()
    }
    write_data_dir(args.out, sides, segments, audio)
    if silent_keys:
        log.warning(
            "No speech, so only their start is kept: %s", format_key_list(sorted(silent_keys))
        )
    report_done(len(segments), f"utterances of {len(sides)} sides")
