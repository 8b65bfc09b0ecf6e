"""Writing data directories that both Kaldi's scripts and `DataDir` read."""

import math
from collections.abc import Iterable, Mapping, Sequence

from kaldiplug.data.datadir import Segment
from kaldiplug.data.sides import Side
from kaldiplug.io.manifest import FileContents, write_owned_files
from kaldiplug.io.output import PathLike, atomic_output
from kaldiplug.io.text import quote_field

# Kaldi's scripts derive these from the other tables, so they are invalid once those change.
DERIVED_TABLES = ("cmvn.scp", "vad.scp", "utt2dur", "utt2num_frames", "reco2dur")


def encode_lines(lines: Iterable[str]) -> bytes:
    """Return `lines` as UTF-8, each followed by a newline."""
    return "".join(f"{line}\n" for line in lines).encode()


def write_lines(path: PathLike, lines: Iterable[str]) -> None:
    """Write `lines` to `path` atomically."""
    with atomic_output(path) as file:
        file.write(encode_lines(lines))


def add_path_prefix(subdirectory: str, files: FileContents) -> dict[str, bytes | None]:
    """Return `files` with their paths moved under `subdirectory`."""
    return {f"{subdirectory}/{name}": content for name, content in files.items()}


def write_data_dir(
    output_directory: PathLike,
    sides: Sequence[Side],
    segments: Mapping[str, Segment],
    audio: Mapping[str, str],
    features: Mapping[str, str] | None = None,
) -> None:
    """Write the tables of `format_data_dir`, with the same parameters, to `output_directory`.

    Raises InputError if that would replace or invalidate a file from another source.
    """
    write_owned_files(
        output_directory, format_data_dir(sides, segments, audio, features), "data-tables"
    )


def format_data_dir(
    sides: Sequence[Side],
    segments: Mapping[str, Segment],
    audio: Mapping[str, str],
    features: Mapping[str, str] | None = None,
) -> FileContents:
    """Return the tables of a data directory in which Kaldi's speakers are the `sides`.

    `segments` and `features` (feats.scp entries) are keyed by utterance, and `audio` (wav.scp
    entries) by recording. They may hold more than the sides need. Unused tables map to None.
    """
    side_keys = {key: side.key for side in sides for key in side.utterances}
    used_segments = {key: segments[key] for key in side_keys}
    recordings = {segment.recording for segment in used_segments.values()}
    is_segmented = any(segment != Segment(key) for key, segment in used_segments.items())
    tables = {
        "utt2spk": side_keys,
        "spk2utt": {side.key: " ".join(sorted(side.utterances)) for side in sides},
        "side2spk": {side.key: quote_field(side.speaker) for side in sides},
        "spk2gender": {side.key: side.gender for side in sides if side.gender},
        "side2handset": {side.key: quote_field(side.handset) for side in sides if side.handset},
        "side2chapter": {side.key: quote_field(side.session) for side in sides if side.session},
        "segments": {key: _format_segment(s) for key, s in used_segments.items() if is_segmented},
        "wav.scp": {key: audio[key] for key in recordings if key in audio},
        "feats.scp": {key: features[key] for key in side_keys if features and key in features},
    }
    return dict.fromkeys(DERIVED_TABLES) | {
        name: encode_lines(f"{key} {table[key]}" for key in sorted(table)) or None
        for name, table in tables.items()
    }


def _format_segment(segment: Segment) -> str:
    end = -1 if math.isinf(segment.end) else segment.end
    channel = "" if segment.channel is None else f" {segment.channel}"
    return f"{segment.recording} {segment.start} {end}{channel}"
