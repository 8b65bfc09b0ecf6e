"""Switchboard-1, whose Kaldi data directories label sides but not speakers."""

import csv
from pathlib import Path

from kaldiplug.data.datadir import GENDERS, DataDir
from kaldiplug.data.sides import Side
from kaldiplug.data.write import format_data_dir
from kaldiplug.dataprep.calls import list_files
from kaldiplug.errors import InputError, format_key_list
from kaldiplug.io.manifest import write_owned_files
from kaldiplug.io.text import read_script
from kaldiplug.log import log


def prepare_switchboard(data: DataDir, table_directory: Path, output_directory: Path) -> int:
    """Write Kaldi's swbd `data` to `output_directory` with speaker labels.

    The labels come from the call tables under `table_directory`. Returns the side count.
    """
    files = {path.name.lower(): path for path in list_files([table_directory])}
    callers = {
        f"sw{row[0].zfill(5)}-{row[1].upper()}": row[2]
        for row in _read_csv_rows(files, "call_con_tab.csv", table_directory)
    }
    genders = {
        row[0]: GENDERS.get(row[3].lower())
        for row in _read_csv_rows(files, "caller_tab.csv", table_directory, 4)
    }
    utterances: dict[str, list[str]] = {}
    segments = {}
    for key, segment in data.segments.items():
        # Kaldi's scripts need keys that start with their speaker, which here is the side.
        side = segment.recording
        name = key if key.startswith(side) else f"{side}_{key}"
        utterances.setdefault(side, []).append(name)
        segments[name] = segment
    sides = [
        Side(key, tuple(members), f"sw{callers[key]}", gender, session=key[:-2])
        for key, members in utterances.items()
        if (gender := genders.get(callers.get(key, "")))
    ]
    if unknown := sorted(utterances.keys() - {side.key for side in sides}):
        message = (
            f"{table_directory}: no caller or no gender for the sides {format_key_list(unknown)}"
        )
        if len(unknown) > len(sides):
            raise InputError(f"{message}; recordings must be named as in sw02001-A")
        log.warning("%s, which are skipped", message)
    audio = read_script(data.path / "wav.scp")
    write_owned_files(output_directory, format_data_dir(sides, segments, audio), "prepare-sre")
    return len(sides)


def _read_csv_rows(
    files: dict[str, Path], name: str, table_directory: Path, min_field_count: int = 3
) -> list[list[str]]:
    if name not in files:
        raise InputError(
            f"there is no {name} under {table_directory}; it is in LDC97S62's documentation"
        )
    with files[name].open(encoding="latin-1", newline="") as file:
        rows = csv.reader(file, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in rows if len(row) >= min_field_count]
