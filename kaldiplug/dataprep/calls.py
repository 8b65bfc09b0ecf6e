"""Sides that are channels of recordings, and lookup of recordings by name."""

import os
import shlex
import shutil
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import soundfile

from kaldiplug.data.datadir import Segment
from kaldiplug.data.sides import Side
from kaldiplug.data.write import format_data_dir
from kaldiplug.errors import InputError, format_key_list
from kaldiplug.io.manifest import FileContents

AUDIO_SUFFIXES = {
    *(f".{name.lower()}" for name in soundfile.available_formats() if name != "RAW"),
    *(".sph", ".aif", ".aifc", ".oga", ".opus", ".snd", ".gsm", ".vox"),
}


@dataclass(frozen=True)
class Call:
    """A `side` in `channel` (from 0; None for mono) of the audio file `path`.

    Attributes:
        party: Which speaker of the channel the side is: "first" or "second" to speak, "only", or
            "auto" if that is unknown.
        spans: The side's start and end times in seconds; empty for the whole channel.
    """

    side: Side
    path: Path
    channel: int | None = None
    party: str = "auto"
    spans: tuple[tuple[float, float], ...] = ()

    def locate_audio(self) -> tuple[str, int | None]:
        """Return the wav.scp entry, and the channel to read from it."""
        if self.path.suffix.lower() == ".sph" and _is_shorten_coded(self.path):
            channel_number = (self.channel or 0) + 1
            return f"sph2pipe -f wav -p -c {channel_number} {shlex.quote(str(self.path))} |", None
        return str(self.path), self.channel


class Recordings:
    """An index of the audio files under `directories` by path suffix; extensions are optional."""

    def __init__(self, directories: Sequence[Path]) -> None:
        self._directory_names = " or ".join(map(str, directories))
        self._paths: dict[str, list[Path]] = {}
        # VoxCeleb repeats each stem in thousands of directories, so the parent is indexed too.
        self._paths_by_parent: dict[tuple[str, str], list[Path]] = {}
        for path in list_files(directories):
            if path.suffix.lower() in AUDIO_SUFFIXES:
                parent, stem = path.parent.name.lower(), path.stem.lower()
                self._paths.setdefault(stem, []).append(path)
                self._paths_by_parent.setdefault((parent, stem), []).append(path)

    def __len__(self) -> int:
        return sum(map(len, self._paths.values()))

    def __contains__(self, name: str) -> bool:
        return bool(self._find_matches(name))

    def find(self, names: Collection[str]) -> dict[str, Path]:
        """Return the path of each of `names`. Raises InputError if one has none, or several."""
        matches = {name: self._find_matches(name) for name in names}
        if missing := [name for name, paths in matches.items() if not paths]:
            raise InputError(
                f"there is no recording {format_key_list(missing)} under {self._directory_names}"
            )
        for name, paths in matches.items():
            if len(paths) > 1:
                raise InputError(f"{name} could be {paths[0]} or {paths[1]}; give more of its path")
        return {name: paths[0] for name, paths in matches.items()}

    def _find_matches(self, name: str) -> list[Path]:
        query = Path(name.replace("\\", "/").lower())
        has_suffix = query.suffix in AUDIO_SUFFIXES
        parent, stem = query.parent.name, query.stem if has_suffix else query.name
        paths = self._paths_by_parent.get((parent, stem)) if parent else self._paths.get(stem)
        return [
            path
            for path in paths or ()
            if str(path if has_suffix else path.with_suffix("")).lower().endswith(str("/" / query))
        ]


def list_files(directories: Iterable[Path]) -> list[Path]:
    """Return all files under `directories`, sorted. Follows links, and visits a directory once."""
    visited: set[Path] = set()
    files = []
    for root in directories:
        if not root.is_dir():
            raise InputError(f"{root} is not a directory")
        for directory, subdirectories, names in os.walk(root.absolute(), followlinks=True):
            if (resolved := Path(directory).resolve()) in visited:
                subdirectories.clear()
            else:
                visited.add(resolved)
                files += [Path(directory, name) for name in names]
    return sorted(files)


def format_calls(calls: Sequence[Call]) -> FileContents:
    """Return data directory tables, with one recording per item of `calls`.

    A side has one utterance for each of its spans, or else one for the whole recording.
    """
    segments: dict[str, Segment] = {}
    sides, audio = [], {}
    for call in calls:
        key = call.side.key
        audio[key], channel = call.locate_audio()
        # Kaldi needs one sort order for sides and utterances; + sorts before key characters.
        side_segments = {
            f"{key}+{round(100 * start):07}": Segment(key, start, end, channel)
            for start, end in call.spans
        } or {key: Segment(key, channel=channel)}
        segments |= side_segments
        sides.append(replace(call.side, utterances=tuple(side_segments)))
    return format_data_dir(sides, segments, audio)


def _is_shorten_coded(path: Path) -> bool:
    with path.open("rb") as file:
        is_shorten_coded = b"shorten" in file.read(1024)
    if is_shorten_coded and not shutil.which("sph2pipe"):
        raise InputError(f"{path} is shorten-coded; put sph2pipe, from Kaldi's tools, on the PATH")
    return is_shorten_coded
