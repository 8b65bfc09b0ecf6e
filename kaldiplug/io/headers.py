"""Column names of text tables: which rows are headers, and which column has which role."""

import re
from collections.abc import Sequence
from enum import StrEnum


class Column(StrEnum):
    """A column's role. The value is a regular expression for its normalized names."""

    UTTERANCE = "utt(?:erance)?"
    RECORDING = "side|rec|reco|recording"
    FILE = "file|path|recording|audio|wav"
    SPEAKER = "speaker|spk|person"
    GENDER = "gender|sex"
    HANDSET = "handset"
    SESSION = "session"
    SET = "set|subset|split"
    CHANNEL = "channel|side"
    PARTY = "party"
    MODEL = "model|enroll?(?:ment)?"
    TEST = "test|probe|seg(?:ment)?"
    LABEL = "label|target|trialtype|trialstatus|key"
    SCORE = "score|llr"
    CTM_KEY = "utt(?:erance)?|rec|reco|recording|side|file|key|source"
    CTM_CHANNEL = "channel"
    START = "start|begin"
    DURATION = "duration"
    PHONE = "phone|label|token"
    WORD = "word"
    PRONUNCIATION = "phones|phonemes|pron(?:unciation)?"
    ATTRIBUTE = "gender|sex|handset|path|frame"


# In a table of keys and values whose header names two of these roles, the earlier is the key.
KEY_PRECEDENCE = (Column.UTTERANCE, Column.RECORDING, Column.SPEAKER, Column.ATTRIBUTE)
# What may follow a role's name, best match first: `speaker`, `speaker_id`, `speaker_name`.
NAME_SUFFIXES = ("", "id|key", "name|path|file|type|time")
MAX_NAME_LENGTH = 40
_NAME_PARTS = {
    part
    for pattern in (*Column, *NAME_SUFFIXES[1:], "end|command|class|trial|status|value")
    for part in pattern.split("|")
}
_KNOWN_NAME = re.compile(f"(?:(?:{'|'.join(sorted(_NAME_PARTS))})s?)+")


def normalize_names(fields: Sequence[str]) -> list[str]:
    """Return a row's `fields` in lower case, without spaces, `_`, `-`, `.` and `#`."""
    return [re.sub(r"[\s_#.-]", "", field.lower()) for field in fields]


def is_known_name(name: str) -> bool:
    """Return whether the normalized `name` consists of usual column names, as `uttid` does."""
    return len(name) < MAX_NAME_LENGTH and bool(_KNOWN_NAME.fullmatch(name))


def is_header(names: Sequence[str], allow_unknown: bool) -> bool:
    """Return whether a row of normalized `names` can be a header.

    Two names must be known. Without `allow_unknown`, so must each of the first four.
    """
    if {"score", "llr", "label"}.intersection(names):  # elsewhere, utt1 and utt2 are keys
        names = [re.sub(r"[12]$", "", name) for name in names]
    is_known = list(map(is_known_name, names))
    return sum(is_known) > 1 and (allow_unknown or all(is_known[:4]))


def match_columns(names: Sequence[str], role: str, allow_prefix: bool = True) -> list[int]:
    """Return the indices of the normalized `names` that match `role` best.

    `role` is a `Column` or another regular expression. With `allow_prefix`, a name that only
    starts with it matches if no other does.
    """
    for suffix in (*NAME_SUFFIXES, *([".*"] if allow_prefix else [])):
        pattern = re.compile(f"(?:{role})(?:{suffix})")
        if indices := [index for index, name in enumerate(names) if pattern.fullmatch(name)]:
            return indices
    return []
