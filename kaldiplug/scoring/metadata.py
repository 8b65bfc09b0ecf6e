"""Metadata of trials and their keys, from data directories and text tables."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from kaldiplug.data.datadir import DataDir
from kaldiplug.errors import InputError, format_key_list
from kaldiplug.io.keys import require_consistent_normalization
from kaldiplug.io.output import PathLike, atomic_output
from kaldiplug.io.text import read_map
from kaldiplug.scoring.diagnostics import SessionMap, get_trial_keys
from kaldiplug.scoring.trials import Trials


@dataclass(frozen=True)
class KeyMetadata:
    """The speaker, gender, sessions and seconds of speech by trial key; empty where unknown."""

    key_to_speaker: Mapping[str, str] = field(default_factory=dict)
    key_to_gender: Mapping[str, str] = field(default_factory=dict)
    key_to_session: SessionMap = field(default_factory=dict)
    speech_seconds: Mapping[str, float] = field(default_factory=dict)


def read_key_metadata(data_directories: Sequence[PathLike], trials: Trials) -> KeyMetadata:
    """Look up each key of `trials` in the first of `data_directories` that contains it.

    A key names a side, an utterance or a speaker. Its seconds are the summed durations of its
    utterances, pauses included, from `segments` or `utt2dur`.
    """
    key_to_speaker, key_to_gender, key_to_session, speech_seconds = {}, {}, {}, {}
    unresolved = {*trials.model_keys, *trials.test_keys}
    for directory in data_directories:
        data = DataDir.read(directory)
        durations = _read_utterance_durations(data)
        has_sessions = (data.path / "side2chapter").exists()
        keys = unresolved & {*data.sides, *data.segments, *data.speakers}
        unresolved -= keys
        for key in sorted(keys):
            sides = data.resolve(key)
            key_to_speaker[key] = sides[0].speaker
            if sides[0].gender:
                key_to_gender[key] = sides[0].gender
            if has_sessions:
                key_to_session[key] = {side.session for side in sides}
            seconds = sum(durations[name] for side in sides for name in side.utterances)
            if math.isfinite(seconds):
                speech_seconds[key] = seconds
    if unresolved:
        raise InputError(
            f"{', '.join(map(str, data_directories))}: no side, utterance or speaker for the "
            f"trial keys {format_key_list(sorted(unresolved))}"
        )
    return KeyMetadata(key_to_speaker, key_to_gender, key_to_session, speech_seconds)


def read_key_table(path: PathLike, trials: Trials) -> dict[str, str]:
    """Read a `key value` table that names at least one key of `trials`."""
    table = read_map(path)
    require_consistent_normalization(path, table, trials.model_keys, trials.test_keys)
    if table.keys().isdisjoint({*trials.model_keys, *trials.test_keys}):
        raise InputError(
            f"{path}: names none of the trial keys ({format_key_list(trials.model_keys)})"
        )
    return table


def read_speech_seconds(path: PathLike, trials: Trials) -> dict[str, float]:
    """Read a `key seconds` table that names at least one key of `trials`."""
    return _parse_seconds(path, read_key_table(path, trials))


def read_model_genders(
    path: PathLike, trials: Trials, key_to_speaker: Mapping[str, str]
) -> dict[str, str]:
    """Read a `key gender` table that names a model of `trials`, or its `key_to_speaker`."""
    key_to_gender, models = read_map(path), trials.model_keys
    if key_to_gender.keys().isdisjoint(
        {*models, *(key_to_speaker.get(key, key) for key in models)}
    ):
        raise InputError(f"{path}: names none of the models ({format_key_list(models)})")
    return key_to_gender


def write_undecided(path: PathLike, trials: Trials, undecided: Mapping[int, str]) -> None:
    """Write a `model test reason` line for each index of `trials` in `undecided`."""
    text = io.StringIO()
    csv.writer(text, delimiter=" ", lineterminator="\n").writerows(
        (*get_trial_keys(trials, index), reason) for index, reason in sorted(undecided.items())
    )
    with atomic_output(path) as file:
        file.write(text.getvalue().encode(errors="replace"))


def read_undecided(path: PathLike, trials: Trials) -> dict[int, str]:
    """Read `model test reason` lines, and return the reasons by index into `trials`.

    Pairs that `trials` lacks are ignored, as in a score file. The file may be empty.
    """
    reasons = {}
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            lines = (line.strip().replace("\t", " ") for line in file)
            rows = csv.reader(lines, delimiter=" ", skipinitialspace=True)
            for row in filter(None, rows):
                if len(row) < 3:
                    raise InputError(f"{path}: line {rows.line_num}: expected 'model test reason'")
                reasons[row[0], row[1]] = " ".join(row[2:])
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path}: not a UTF-8 text table ({error})") from None
    models, tests = {model for model, _ in reasons}, {test for _, test in reasons}
    is_candidate = np.array([key in models for key in trials.model_keys], bool)[trials.model]
    is_candidate &= np.array([key in tests for key in trials.test_keys], bool)[trials.test]
    pairs = {
        index: get_trial_keys(trials, index) for index in np.flatnonzero(is_candidate).tolist()
    }
    return {index: reasons[pair] for index, pair in pairs.items() if pair in reasons}


def _read_utterance_durations(data: DataDir) -> dict[str, float]:
    """Return each utterance's duration in seconds; infinite where it is unknown."""
    durations = {key: segment.end - segment.start for key, segment in data.segments.items()}
    if math.inf in durations.values() and (path := data.path / "utt2dur").exists():
        durations |= _parse_seconds(path, read_map(path))
    return durations


def _parse_seconds(path: PathLike, table: Mapping[str, str]) -> dict[str, float]:
    seconds = {}
    for key, text in table.items():
        try:
            seconds[key] = float(text)
        except ValueError:
            seconds[key] = math.nan
        if not 0 <= seconds[key] < math.inf:
            raise InputError(f"{path}: key {key}: expected non-negative seconds, got '{text}'")
    return seconds
