"""Write the table of calls for `kaldiplug prepare-calls` from the Harper Valley corpus."""

import argparse
import csv
import io
import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from kaldiplug.errors import InputError
from kaldiplug.io.output import atomic_output

ROLES = ("agent", "caller")
MIN_ENERGY_FRACTION = 0.6  # inside the turns; below it, a side holds much untranscribed sound
NON_SPEECH_TAG = re.compile(r"\[[^]]*\]|<[^>]*>")


class CallSide(NamedTuple):
    """An audio `file` relative to data/audio, its `speaker`, and its `session` (the day)."""

    file: str
    speaker: str
    session: str


def find_rejection_reason(path: Path, turns: Sequence[tuple[int, int]], min_speech: float) -> str:
    """Return why the audio at `path` is unusable, or an empty string.

    `turns` holds start times and durations in milliseconds; `min_speech` is in seconds.
    """
    if sum(duration for _, duration in turns) < 1000 * min_speech:
        return f"under {min_speech:g} s of speech"
    samples, rate = soundfile.read(path)
    is_speech = np.zeros(len(samples), bool)
    for start, duration in turns:
        is_speech[max(start, 0) * rate // 1000 : (start + duration) * rate // 1000] = True
    if np.sum(samples[is_speech] ** 2) <= MIN_ENERGY_FRACTION * np.sum(samples**2):
        return f"under {MIN_ENERGY_FRACTION:.0%} of the energy inside the turns"
    return ""


def read_call(data: Path, call_id: str) -> Iterator[tuple[CallSide, list[tuple[int, int]]]]:
    """Yield both sides of a call under `data`, with their turns' starts and durations in ms."""
    metadata = json.loads((data / f"metadata/{call_id}.json").read_bytes())
    transcript = json.loads((data / f"transcript/{call_id}.json").read_bytes())
    for role in ROLES:
        turns = [
            (int(turn["start_ms"]), int(turn["duration_ms"]))  # offset_ms does not fit the agent
            for turn in transcript
            if turn["speaker_role"] == role
            and NON_SPEECH_TAG.sub("", turn["human_transcript"]).strip()
        ]
        speaker = f"hv{metadata[role]['speaker_id']}"
        yield CallSide(f"{role}/{call_id}.wav", speaker, str(metadata["session"])), turns


def select_sides(data: Path, max_sides: int, min_speech: float) -> list[CallSide]:
    """Return each speaker's first `max_sides` usable sides of each day, in order of call id."""
    sides, side_counts, rejections = [], Counter[tuple[str, str]](), Counter[str]()
    for path in sorted(data.glob("metadata/[!.]*.json")):
        try:
            for side, turns in read_call(data, path.stem):
                if side_counts[side.speaker, side.session] >= max_sides:
                    rejections[f"over {max_sides} sides of one speaker on one day"] += 1
                elif reason := find_rejection_reason(data / "audio" / side.file, turns, min_speech):
                    rejections[reason] += 1
                else:
                    side_counts[side.speaker, side.session] += 1
                    sides.append(side)
        except (OSError, ValueError, KeyError, TypeError, soundfile.SoundFileError) as error:
            raise InputError(f"{data}: call {path.stem} cannot be read: {error!r}") from None
    for reason, count in sorted(rejections.items()):
        print(f"Left out {count} sides: {reason}", file=sys.stderr)
    if not sides:
        raise InputError(f"{data}: no usable calls")
    return sides


def format_table(sides: Sequence[CallSide]) -> str:
    """Return `sides` as CSV. Speakers with several days are evaluated; the others train."""
    sessions = defaultdict(set)
    for side in sides:
        sessions[side.speaker].add(side.session)
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow([*CallSide._fields, "set"])
    writer.writerows([*s, "eval" if len(sessions[s.speaker]) > 1 else "background"] for s in sides)
    return table.getvalue()


def main() -> None:
    """Parse the command line and write the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("table", type=Path)
    parser.add_argument("--max-sides", type=int, required=True, help="per speaker and day")
    parser.add_argument("--min-speech", type=float, required=True, help="seconds per side")
    args = parser.parse_args()
    try:
        sides = select_sides(args.corpus / "data", args.max_sides, args.min_speech)
        with atomic_output(args.table) as file:
            file.write(format_table(sides).encode())
    except InputError as error:
        sys.exit(f"{parser.prog}: error: {error}")


if __name__ == "__main__":
    main()
