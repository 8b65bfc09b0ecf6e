"""A user's table of calls and speakers."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from kaldiplug.data.datadir import GENDERS
from kaldiplug.data.sides import Side
from kaldiplug.dataprep.calls import Call, Recordings
from kaldiplug.dataprep.parties import ORDINAL_PARTIES, PARTIES
from kaldiplug.errors import InputError, add_error_context, format_key_list
from kaldiplug.io import store
from kaldiplug.io.headers import Column, match_columns
from kaldiplug.io.keys import make_key
from kaldiplug.io.text import TextTable
from kaldiplug.log import log

SETS = ("background", "eval")
CHANNELS = {"a": 0, "b": 1, "1": 0, "2": 1, "left": 0, "right": 1}
CHOICES: dict[str, Collection[str]] = {
    "channel": CHANNELS,
    "party": PARTIES,
    "gender": GENDERS,
    "set": SETS,
}
REQUIRED_COLUMNS = ("file", "speaker")
OPTIONAL_COLUMNS = ("channel", "party", "gender", "session", "handset", "set")

type Record = dict[str, str]  # a row's non-empty cells, by column


def read_calls(
    table_path: Path, audio_directory: Path, eval_fraction: float, party: str = "auto"
) -> dict[str, list[Call]]:
    """Return the calls of each of `SETS`, from `table_path` and the files in `audio_directory`.

    Of the speakers with at least two sessions and no `set`, `eval_fraction` go to the eval set.
    `party`, one of `PARTIES`, applies to the rows that give none.
    """
    rows = [{"party": party} | row for row in _read_records(table_path)]
    recordings = Recordings([audio_directory])
    with add_error_context(table_path):
        paths = recordings.find(dict.fromkeys(row["file"] for row in rows))
        if unused_count := len(recordings) - len(set(paths.values())):
            log.warning(
                "%s: %d recordings under %s are not listed",
                table_path,
                unused_count,
                audio_directory,
            )
        genders, speaker_sets = (_get_speaker_values(rows, name) for name in ("gender", "set"))
        if genders and (unknown := sorted({row["speaker"] for row in rows} - genders.keys())):
            log.warning(
                "%s: no gender for %s, so genders are pooled", table_path, format_key_list(unknown)
            )
            genders = {}
        calls = [
            _make_call(
                row, genders.get(row["speaker"], ""), paths[row["file"]], audio_directory.absolute()
            )
            for row in rows
        ]
        if duplicates := [
            key for key, n in Counter(call.side.key for call in calls).items() if n > 1
        ]:
            raise InputError(f"side {format_key_list(duplicates)} is listed twice")
    unassigned = [call for call in calls if call.side.speaker not in speaker_sets]
    if speaker_sets and unassigned:
        speakers = format_key_list(sorted({call.side.speaker for call in unassigned}))
        log.warning("%s: no set for %s, so it is drawn", table_path, speakers)
    speaker_sets |= dict.fromkeys(_sample_eval_speakers(unassigned, eval_fraction), "eval")
    sets: dict[str, list[Call]] = {name: [] for name in SETS}
    for call in calls:
        sets[speaker_sets.get(call.side.speaker, "background")].append(call)
    for name, members in sets.items():
        if len({call.side.speaker for call in members}) < 2:
            raise InputError(
                f"{table_path}: the {name} set needs at least two speakers, and eval speakers need "
                "calls from two sessions"
            )
    return sets


def _read_records(path: Path) -> list[Record]:
    table = TextTable(path, requires_header=True)
    columns, records = _find_columns(table), []
    for line, cells in table.iter_records():
        if len(cells) <= max(columns.values()) or any(cells[len(table.header) :]):
            raise table.error(line, f"expected {len(table.header)} fields, but found {len(cells)}")
        row = {name: cells[index] for name, index in columns.items() if cells[index]}
        if empty := [name for name in REQUIRED_COLUMNS if name not in row]:
            raise table.error(line, f"the {empty[0]} is empty")
        for name in CHOICES.keys() & row.keys():
            row[name] = row[name].lower()
            if row[name] not in CHOICES[name]:
                choices = ", ".join(CHOICES[name])
                raise table.error(line, f"the {name} is '{row[name]}', not one of {choices}")
        if "gender" in row:
            row["gender"] = GENDERS[row["gender"]]
        row["speaker"] = make_key(row["speaker"])
        records.append(row)
    return records


def _find_columns(table: TextTable) -> dict[str, int]:
    """Return the index of each required column, and of each optional one that `table` has."""
    columns = {}
    for name in (*REQUIRED_COLUMNS, *OPTIONAL_COLUMNS):
        indices = match_columns(table.header, Column[name.upper()], allow_prefix=False)
        if len(indices) > 1:
            candidates = " and ".join(table.header[index] for index in indices)
            raise InputError(f"{table.path}: columns {candidates} could each be the {name}")
        if indices:
            columns[name] = indices[0]
    if not columns.keys() >= set(REQUIRED_COLUMNS):
        raise InputError(
            f"{table.path}: the first row must name the columns: file and speaker, and any of "
            f"{', '.join(OPTIONAL_COLUMNS)}"
        )
    if ignored := [n for index, n in enumerate(table.header) if index not in columns.values()]:
        log.warning("%s: ignoring the columns %s", table.path, ", ".join(map(repr, ignored)))
    return columns


def _make_call(row: Record, gender: str, path: Path, audio_directory: Path) -> Call:
    name = make_key(str(path.relative_to(audio_directory).with_suffix("")))
    channel = CHANNELS.get(row.get("channel", ""))
    key = name if channel is None else f"{name}-{'AB'[channel]}"
    side = Side(
        f"{key}-{row['party']}" if row["party"] in ORDINAL_PARTIES else key,
        speaker=row["speaker"],
        gender=gender,
        handset=make_key(row.get("handset", "")),
        session=make_key(row.get("session", name)),
    )
    return Call(side, path, channel, row["party"])


def _get_speaker_values(rows: Sequence[Record], column: str) -> dict[str, str]:
    """Return each speaker's value in `column`, which any one of that speaker's rows may give."""
    values: dict[str, str] = {}
    for row in rows:
        if (
            column in row
            and (first := values.setdefault(row["speaker"], row[column])) != row[column]
        ):
            raise InputError(
                f"speaker {row['speaker']} has {column} {first}, and also {row[column]}"
            )
    return values


def _sample_eval_speakers(calls: Sequence[Call], fraction: float) -> set[str]:
    """Select `fraction` of each gender's multi-session speakers, independently of row order."""
    sessions: dict[str, dict[str, set[str]]] = {}
    for side in (call.side for call in calls):
        sessions.setdefault(side.gender, {}).setdefault(side.speaker, set()).add(side.session)
    selected = set()
    for speaker_sessions in sessions.values():
        eligible = sorted(
            (key for key in speaker_sessions if len(speaker_sessions[key]) > 1),
            key=store.compute_fingerprint,
        )
        selected.update(eligible[: round(fraction * len(eligible))])
    return selected
