"""The audio files that a directory, a list or a spreadsheet of calls names."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kaldiplug.data.datadir import GENDERS
from kaldiplug.dataprep import calls
from kaldiplug.dataprep.call_table import CHANNELS
from kaldiplug.errors import InputError
from kaldiplug.io.headers import Column, match_columns, normalize_names
from kaldiplug.io.text import TextTable, read_script

LIST_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv", ".scp")
PARTIES = {"0": 0, "1": 1}
CHOICES: dict[str, Collection[str]] = {
    "channel": CHANNELS,
    "gender": GENDERS,
    "party_index": PARTIES,
}


@dataclass(frozen=True)
class ListedFile:
    """An audio file, and what its list says of it.

    Attributes:
        name: Its name in results.
        path: Its path; with `audio_directory`, any final part of its path under that directory.
        key: Its key in a table of vectors, before spaces and slashes are replaced.
        channel: A channel index, or None.
        gender: "m", "f" or empty.
        speaker: The speaker's name, or empty.
        party: The index of one speaker of a mono call, or None.
        audio_directory: Where `path` is looked up, if it is not a file.
    """

    name: str
    path: str
    key: str
    channel: int | None = None
    gender: str = ""
    speaker: str = ""
    party: int | None = None
    audio_directory: AudioDirectory | None = None

    @classmethod
    def from_path(cls, path: str) -> ListedFile:
        """Return the file at `path`, of which nothing else is known."""
        return cls(path, path, Path(path).stem)

    def locate(self) -> str:
        """Return the path of the file. Raises InputError if there is none."""
        if self.audio_directory:
            return self.audio_directory.find_file(self.path)
        if not Path(self.path).is_file():
            raise InputError(
                f"{self.path}: there is no such audio file; if it is a key, give --data"
            )
        return self.path


@dataclass(frozen=True)
class AudioDirectory:
    """The directory `path` of a list's files. With `is_searched`, they may be anywhere under it."""

    path: Path
    is_searched: bool

    def find_file(self, name: str) -> str:
        """Return the path of the listed file `name`."""
        if self.is_searched and not Path(name).is_absolute():
            return str(self._index.find([name])[name])
        for path in (Path(name), self.path / name.replace("\\", "/")):
            if path.is_file():
                return str(path)
        raise InputError(
            f"{name}: there is no such audio file, here or in {self.path}; --audio names a "
            "directory to search"
        )

    @cached_property
    def _index(self) -> calls.Recordings:
        return calls.Recordings([self.path])


def list_audio_files(location: str, audio_directory: str | None = None) -> list[ListedFile]:
    """Return the files of `location`: an audio file, a directory of them, or a list.

    A list has one of `LIST_SUFFIXES`. Its files are searched under any `audio_directory`.
    """
    path = Path(location)
    if path.is_dir():
        root = path.absolute()
        found = [
            file.relative_to(root)
            for file in calls.list_files([path])
            # A name that starts with a dot is a copy in progress, or macOS's metadata.
            if file.suffix.lower() in calls.AUDIO_SUFFIXES and not file.name.startswith(".")
        ]
        files = [ListedFile(str(path / f), str(path / f), str(f.with_suffix(""))) for f in found]
    elif path.suffix.lower() == ".scp":
        files = [ListedFile(key, entry, key) for key, entry in read_script(path).items()]
    elif path.suffix.lower() in LIST_SUFFIXES:
        files = read_file_table(location, audio_directory)
    else:
        return [ListedFile.from_path(location)]
    if not files:
        raise InputError(f"{location}: there are no audio files in it")
    return files


def read_file_table(
    table_path: str, audio_directory: str | None = None, *, requires_speakers: bool = False
) -> list[ListedFile]:
    """Read the columns file and speaker, and any of `CHOICES`, of the table `table_path`.

    Without `requires_speakers`, it may also be a list of one file a line, with no header. Files
    are searched under any `audio_directory`, or else are relative to the working directory or to
    the table.
    """
    directory = AudioDirectory(
        Path(audio_directory or Path(table_path).parent), bool(audio_directory)
    )
    table = TextTable(table_path, requires_header=True)
    header, records = table.header, list(table.iter_records())
    if not header:  # `TextTable` takes a row as a header only for two known names
        names = normalize_names(records[0][1] if records else [])
        if match_columns(names, Column.FILE, allow_prefix=False):
            header, records = names, records[1:]
        if len(header) < 2:
            lines = Path(table_path).read_text("utf-8-sig").split("\n")
            header = ["file"]
            records = [(line, [lines[line - 1].strip().strip('"')]) for line, _ in records]
    required = ("file", "speaker") if requires_speakers else ("file",)
    columns = _find_columns(table_path, header, required)
    files = []
    for line, cells in records:
        if any(cells[len(header) :]):
            raise table.error(line, f"expected {len(header)} fields, but found {len(cells)}")
        row = {name: "".join(cells[index : index + 1]) for name, index in columns.items()}
        if empty := [name for name in required if not row[name]]:
            raise table.error(line, f"the {empty[0]} is empty")
        channel, gender, party = values = [row.get(name, "").lower() for name in CHOICES]
        for (name, choices), value in zip(CHOICES.items(), values, strict=True):
            if value and value not in choices:
                raise table.error(line, f"the {name} is '{value}', not one of {', '.join(choices)}")
        file = row["file"]
        labels = CHANNELS.get(channel), GENDERS.get(gender, ""), row.get("speaker", "")
        files.append(
            ListedFile(file, file, Path(file).stem, *labels, PARTIES.get(party), directory)
        )
    return files


def _find_columns(
    table_path: str, header: Sequence[str], required: Sequence[str]
) -> dict[str, int]:
    columns = {}
    for name in (*required, *CHOICES):
        role = Column.__members__.get(name.upper()) or name.replace("_", "")
        # A column with the standard name takes precedence over a synonym.
        indices = match_columns(header, name, False) or match_columns(header, role, False)
        if len(indices) > 1:
            candidates = " and ".join(header[index] for index in indices)
            raise InputError(f"{table_path}: columns {candidates} could each be the {name}")
        if indices:
            columns[name] = indices[0]
        elif name in required:
            raise InputError(
                f"{table_path}: the first row must name the columns: {' and '.join(required)}, "
                f"and any of {', '.join(CHOICES)}"
            )
    return columns
