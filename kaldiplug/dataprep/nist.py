"""NIST SRE 2004 as a background, and the core and summed-channel tests of 2005, 2006 and 2008.

Keys start with the year, as in sre06-7029 and sre06-abcd-A, since names recur among the years.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from kaldiplug._core import scoring
from kaldiplug.data.sides import Side
from kaldiplug.data.skips import SkipLog
from kaldiplug.data.write import add_path_prefix, encode_lines
from kaldiplug.dataprep.calls import Call, Recordings, format_calls, list_files
from kaldiplug.dataprep.parties import split_summed_calls
from kaldiplug.errors import InputError, format_key_list
from kaldiplug.io.manifest import write_owned_files
from kaldiplug.io.text import read_rows
from kaldiplug.log import log
from kaldiplug.scoring.trial_layouts import LABEL_WORDS

CORE = {2005: ("1conv4w", "1conv4w"), 2006: ("1conv4w", "1conv4w"), 2008: ("short2", "short3")}
SUMMED_TESTS = {2005: "1conv2w", 2006: "1conv2w", 2008: "summed"}
TRAINING_LISTS_2004 = ("1side.trn", "3sides.trn", "8sides.trn", "16sides.trn")
PLACEHOLDER = re.compile(r"[mf]?x{4,}|x{1,3}|[-?*]+|unk(nown)?|n/?a|none|null")  # no such id
GENDER_NAMES = {"f": "female", "m": "male"}
CONDITIONS_2008 = (
    "1-interview",
    "2-interview-same-microphone",
    "3-interview-other-microphone",
    "4-interview-telephone",
    "5-telephone-microphone",
    "6-telephone",
    "7-telephone-english",
    "8-telephone-native-english",
)

type Track = tuple[str, str]  # a segment, and its channel a or b
type Trial = tuple[str, Track]


@dataclass
class AnswerKey:
    """The content of NIST key files: trial labels (2008), or model and track speakers.

    With `is_summed`, a test holds the speakers of both channels of its segment.
    """

    is_summed: bool = False
    trials: dict[Trial, tuple[bool, list[str]] | None] = field(default_factory=dict)
    model_speakers: dict[str, str] = field(default_factory=dict)
    track_speakers: dict[Track, str] = field(default_factory=dict)
    english: set[Track] = field(default_factory=set)
    placeholder_count: int = 0

    def get_label(self, model: str, track: Track) -> tuple[bool, list[str]] | None:
        """Return (is_target, conditions) for `model` and `track`; None if excluded or unknown."""
        if (trial := (_strip_model_prefix(model), track)) in self.trials:
            return self.trials[trial]
        tracks = [(track[0], channel) for channel in "ab"] if self.is_summed else [track]
        speaker = self.model_speakers.get(_strip_model_prefix(model))
        test_speakers = {self.track_speakers.get(each) for each in tracks} - {None}
        if speaker is None or not test_speakers:
            return None
        return speaker in test_speakers, ["english-test"] * (not self.english.isdisjoint(tracks))

    def add(self, year: int, row: list[str]) -> bool:
        """Record a lower-case `row` of the key of `year`. Returns whether its layout is known."""
        if year == 2008 and len(row) >= (4 if self.is_summed else 12) and row[3] in LABEL_WORDS:
            flags = zip(CONDITIONS_2008, row[4:], strict=False)
            conditions = [name for name, flag in flags if flag == "y"]
            self.trials[_strip_model_prefix(row[0]), _parse_track(row[1], row[2])] = (
                LABEL_WORDS[row[3]],
                conditions,
            )
        elif year == 2005 and len(row) >= 9:
            self._add_model(row[0], row[5])
            self._add_track(_parse_track(row[1], row[4]), row[5], row[2])
            self.placeholder_count += _has_placeholder(row[0], _parse_track(row[1])[0], row[5])
        elif year == 2006 and len(row) >= 8 and row[6] in ("a", "b"):
            self._add_track(_parse_track(row[0], row[6]), row[4], row[7])
            self.placeholder_count += _has_placeholder(_parse_track(row[0])[0], row[4])
            if row[15:16] == ["bad"]:
                self.trials[_strip_model_prefix(row[9]), _parse_track(row[0], row[6])] = None
        elif year == 2006 and len(row) >= 4 and row[3] in GENDER_NAMES:
            self._add_model(row[0], row[2])
            self.placeholder_count += _has_placeholder(row[0], row[2])
        else:
            return False
        return True

    def _add_model(self, model: str, speaker: str) -> None:
        if not _has_placeholder(model, speaker):
            self.model_speakers[_strip_model_prefix(model)] = speaker

    def _add_track(self, track: Track, speaker: str, language: str) -> None:
        if _has_placeholder(track[0], speaker):
            return
        self.track_speakers[track] = speaker
        if language == "eng":
            self.english.add(track)


def prepare_background(
    corpus_directories: Sequence[Path], key_paths: Sequence[Path], output_directory: Path
) -> int:
    """Write SRE 2004 as a data directory to `output_directory`, and return its side count.

    It holds the training sides in `corpus_directories` and the test sides that `key_paths` label.
    """
    models = list(_read_models(list_files(corpus_directories), TRAINING_LISTS_2004))
    if not models:
        raise InputError(
            f"{corpus_directories[0]}: the lists such as {TRAINING_LISTS_2004[0]} hold no models"
        )
    # A speaker has several models. Connected components over shared sides identify the speakers.
    names = sorted({name for _, _, tracks in models for name, _ in tracks})
    name_to_index = {name: index for index, name in enumerate(names)}
    edges = [
        (name_to_index[tracks[0][0]], name_to_index[name])
        for _, _, tracks in models
        for name, _ in tracks
    ]
    roots = scoring.find_connected_components(len(names), *np.array(edges, np.int32).T.copy())
    segment_labels = {
        name: (f"with-{names[roots[name_to_index[name]]]}", gender)
        for _, gender, tracks in models
        for name, _ in tracks
    }
    for path in key_paths:
        test_labels = {
            _parse_track(row[0])[0]: (row[5], row[6])
            for row in _read_normalized_rows(path)
            if len(row) >= 7 and row[3] in ("a", "b") and row[6] in GENDER_NAMES
        }
        if not test_labels:
            raise InputError(f"{path}: this is not the key of SRE 2004's test segments")
        valid_labels = {
            name: row for name, row in test_labels.items() if not _has_placeholder(name, row[0])
        }
        _report_placeholders(path, len(test_labels) - len(valid_labels))
        segment_labels |= valid_labels
    recordings = Recordings(corpus_directories)
    skips = SkipLog(
        {name: "with no SPHERE file" for name in segment_labels if name not in recordings}
    )
    skips.check(len(segment_labels), corpus_directories[0])
    skips.report()
    paths = recordings.find(segment_labels.keys() - skips.reasons.keys())
    calls = [
        Call(Side(f"sre04-{name}", speaker=f"sre04-{speaker}", gender=gender), paths[name])
        for name, (speaker, gender) in segment_labels.items()
        if name in paths
    ]
    write_owned_files(output_directory, format_calls(calls), "prepare-sre")
    return len(calls)


def prepare_evaluation(
    year: int,
    corpus_directories: Sequence[Path],
    key_paths: Sequence[Path],
    output_directory: Path,
    *,
    is_summed: bool = False,
    jobs: int = 1,
) -> int:
    """Write enroll/, test/, trials, index and conditions/ to `output_directory`.

    `corpus_directories` hold the corpus of `year`, and `key_paths` are the files that label its
    trials. Returns the trial count.

    `is_summed` selects the summed-channel tests, which are diarized on `jobs` threads. Each party
    is then a side with its own rows in trials, and the table parties lists each test's sides.
    """
    files, prefix = list_files(corpus_directories), f"sre{year % 100:02}-"
    train_condition, test_condition = CORE[year]
    if is_summed:
        test_condition = SUMMED_TESTS[year]
    models = {
        model: (gender, tracks)
        for model, gender, tracks in _read_models(files, [f"{train_condition}.trn"])
    }
    index = dict.fromkeys(_read_index(files, f"{train_condition}-{test_condition}.ndx", is_summed))
    if missing := sorted({model for model, _ in index} - models.keys()):
        raise InputError(f"the index has models that no .trn file has: {format_key_list(missing)}")
    tests = {track: models[model][0] for model, track in index}
    tracks = [*tests, *(track for _, model_tracks in models.values() for track in model_tracks)]
    paths = Recordings(corpus_directories).find(dict.fromkeys(name for name, _ in tracks))
    answer_key = _read_answer_key(year, key_paths, is_summed)

    def make_side_key(track: Track, model: str = "") -> str:
        return f"{prefix}{model}{'-' * bool(model)}{track[0]}-{track[1].upper()}"

    def make_call(track: Track, gender: str, model: str = "") -> Call:
        side = Side(
            make_side_key(track, model),
            (),
            prefix + model if model else make_side_key(track),
            gender,
        )
        return Call(side, paths[track[0]], "ab".index(track[1]))

    lines, conditions = [], dict[str, list[str]]()
    for model, track in index:
        trial, gender = f"{prefix}{model} {make_side_key(track)}", models[model][0]
        lines.append(
            f"{trial} {train_condition} n {test_condition} {gender} "
            f"{model.upper()} {' '.join(track)}"
        )
        if label := answer_key.get_label(model, track):
            for name in ("all", *label[1]):
                for subset in (name, f"{name}.{GENDER_NAMES[gender]}"):
                    conditions.setdefault(subset, []).append(
                        f"{trial} {'non' * (not label[0])}target"
                    )
    if key_paths and (unlabeled_count := len(index) - len(conditions.get("all", ()))):
        if unlabeled_count == len(index):
            raise InputError(
                f"{format_key_list(list(map(str, key_paths)))}: no trial has an answer here"
            )
        log.warning(
            "%d trials are bad or not in the keys: scored, but not measured", unlabeled_count
        )

    enroll_calls = [
        make_call(track, gender, model)
        for model, (gender, model_tracks) in models.items()
        for track in model_tracks
    ]
    test_calls = [make_call(track, gender) for track, gender in tests.items()]
    parties = (
        split_summed_calls(test_calls, jobs)
        if is_summed
        else {call.side.key: [call] for call in test_calls}
    )
    party_keys = {key: [call.side.key for call in calls] for key, calls in parties.items()}
    outputs = {
        **add_path_prefix("enroll", format_calls(enroll_calls)),
        **add_path_prefix(
            "test", format_calls([call for calls in parties.values() for call in calls])
        ),
        **{f"conditions/{name}": encode_lines(rows) for name, rows in conditions.items()},
        "index": encode_lines(lines),
        "trials": encode_lines(
            f"{prefix}{model} {key}"
            for model, track in index
            for key in party_keys[make_side_key(track)]
        ),
    }
    if is_summed:
        outputs["parties"] = encode_lines(
            " ".join([key, *keys]) for key, keys in party_keys.items()
        )
    write_owned_files(output_directory, outputs, "prepare-sre")
    return len(index)


def _read_answer_key(year: int, key_paths: Sequence[Path], is_summed: bool) -> AnswerKey:
    answer_key = AnswerKey(is_summed)
    for path in key_paths:
        earlier_count = answer_key.placeholder_count
        if not sum(answer_key.add(year, row) for row in _read_normalized_rows(path)):
            raise InputError(f"{path}: this is not a key of SRE {year}")
        _report_placeholders(path, answer_key.placeholder_count - earlier_count)
    return answer_key


def _has_placeholder(*ids: str) -> bool:
    return any(map(PLACEHOLDER.fullmatch, ids))


def _report_placeholders(path: Path, row_count: int) -> None:
    if row_count:
        log.warning(
            "%s: left out the placeholder speakers or segments, such as xxxx, of %d rows",
            path,
            row_count,
        )


def _read_models(
    files: Sequence[Path], names: Sequence[str]
) -> Iterator[tuple[str, str, list[Track]]]:
    """Yield (model, gender, tracks) from the lists `names` in directories male and female."""
    for path in _find_named_files(files, names):
        if (directory_name := path.parent.name.lower()) not in GENDER_NAMES.values():
            raise InputError(
                f"{path}: a list of models must be in a directory named male or female"
            )
        for model, *segment_names in _read_normalized_rows(path):
            tracks = [_parse_track(name) for name in segment_names]
            if not tracks or (names != TRAINING_LISTS_2004 and {c for _, c in tracks} - {"a", "b"}):
                raise InputError(f"{path}: model {model}: expected segments such as abcd.sph:A")
            yield model, directory_name[0], tracks


def _read_index(files: Sequence[Path], name: str, is_summed: bool) -> Iterator[Trial]:
    for path in _find_named_files(files, [name]):
        for row in _read_normalized_rows(path):
            if is_summed and len(row) in (3, 4):  # there is one channel, whether named or not
                yield row[0], (_parse_track(row[2])[0], "a")
                continue
            if len(row) not in (3, 4) or (track := _parse_track(*row[2:]))[1] not in ("a", "b"):
                raise InputError(f"{path}: '{' '.join(row)}' is not a model, gender and segment")
            yield row[0], track


def _find_named_files(files: Sequence[Path], names: Sequence[str]) -> list[Path]:
    if not (matches := [path for path in files if path.name.lower() in names]):
        raise InputError(
            f"there is no {names[0]} in these directories; give the training and test discs"
        )
    return matches


def _read_normalized_rows(path: Path) -> Iterator[list[str]]:
    for _, fields in read_rows(path):
        row = " ".join(fields).lower().replace(",", " ").split()
        if row and not row[0].startswith("#"):
            yield row


def _parse_track(segment: str, channel: str = "") -> Track:
    name, _, embedded_channel = segment.rpartition("/")[2].partition(":")
    return name.removesuffix(".sph"), channel or embedded_channel


def _strip_model_prefix(model: str) -> str:
    """Remove the letter that key files may put before the number in `model`."""
    return re.sub(r"^[a-z](?=\d+$)", "", model)
