"""Which column of a trial list or a score file holds what."""

import re
from collections.abc import Collection
from typing import NamedTuple

from kaldiplug.errors import InputError
from kaldiplug.io.headers import Column
from kaldiplug.io.text import TextTable

LABEL_WORDS = {
    **dict.fromkeys(("target", "tgt", "targ", "tar", "true"), True),
    **dict.fromkeys(("nontarget", "non-target", "non_target", "nontgt", "non", "false"), False),
    **dict.fromkeys(("imp", "impostor", "imposter"), False),
}
LABELS = {**LABEL_WORDS, "1": True, "0": False}
GENDERS = ("m", "f")
CHANNELS = ("a", "b")
DECISIONS = ("t", "f")
NUMBER = re.compile(r"[-+−]?[\d.,]+(e.?\d+)?")
# The columns of the model, the test, the score and the label in labelled score files.
LABELLED_SCORE_COLUMNS = (
    (0, 1, 2, 3),  # WeSpeaker, which may add further columns
    (0, 1, 3, 2),  # SpeechBrain
    (1, 2, 3, 0),  # a VoxCeleb trial list with the score appended
    (1, 2, 0, 3),
    (2, 3, 0, 1),
)


class Layout(NamedTuple):
    """Column indices. `value` is the label or score; with `nist`, a test is a segment's side."""

    model: int
    test: int
    value: int | None = None
    channel: int | None = None
    nist: bool = False


def detect_trial_layout(table: TextTable) -> Layout:
    """Return the layout of the trial list `table`, from its header or else from its first rows."""
    if layout := _read_header_layout(table, Column.LABEL):
        return layout
    width = table.width
    if width == 2:
        if _get_word_share(table, 1, LABEL_WORDS) == 1:
            raise InputError(
                f"{table.path}: each row has a label but only one key; trials need two"
            )
        return Layout(0, 1)
    if width == 3:
        has_genders = _get_word_share(table, 1, GENDERS) == 1
        if has_genders and re.search(r"(\.sph|:[ab])$", table.sample[0][-1], re.IGNORECASE):
            return Layout(0, 2, nist=True)
        if _get_word_share(table, 2, CHANNELS) == 1 and _get_word_share(table, 0, LABELS) < 1:
            return Layout(0, 1, None, 2, nist=True)
        return _detect_label_column(table)
    if width > 3:
        test = 2 if _get_word_share(table, 1, GENDERS) == 1 else 1
        remaining = range(test + 1, width)
        channel = next((c for c in remaining if _get_word_share(table, c, CHANNELS) > 0.5), None)
        label = next((c for c in remaining if _get_word_share(table, c, LABEL_WORDS) > 0.5), None)
        if channel is not None and (label is not None or (width, test) == (4, 2)):
            return Layout(0, test, label, channel, nist=True)
        if (label, test) == (2, 1):  # SRE21's key, which has no channels
            return Layout(0, 1, 2)
        if columns := _find_labelled_score_columns(table):
            return Layout(columns[0], columns[1], columns[3])
    raise InputError(
        f"{table.path}: rows of {width} field(s) are not a known kind of trial list; expected "
        "'model test', 'model test target|nontarget', '1|0 model test', or a NIST index or key"
    )


def detect_score_layout(table: TextTable) -> Layout:
    """Return the layout of the score file `table`, from its header or else from its first rows."""
    if (layout := _read_header_layout(table, Column.SCORE)) and layout.value is not None:
        return layout
    width = table.width
    if width == 3:
        is_score_first = _get_number_share(table, 0) > 0.5 > _get_number_share(table, 2)
        return Layout(1, 2, 0) if is_score_first else Layout(0, 1, 2)
    if width > 3 and (columns := _find_labelled_score_columns(table)):
        return Layout(*columns[:3])
    if width == 4 and _get_word_share(table, 2, CHANNELS) == 1:  # NIST SRE12 to SRE19
        return Layout(0, 1, 3, 2, nist=True)
    if width in (8, 9) and _get_word_share(table, width - 2, DECISIONS) == 1:  # up to SRE10
        return Layout(width - 5, width - 4, width - 1, width - 3, nist=True)
    raise InputError(
        f"{table.path}: expected 'model test score' rows, but they have {width} field(s); name "
        "the columns model, test and score in a header row"
    )


def _find_labelled_score_columns(table: TextTable) -> tuple[int, int, int, int] | None:
    """Return the first of `LABELLED_SCORE_COLUMNS` that fits a table of 4 or more columns."""
    for model, test, score, label in LABELLED_SCORE_COLUMNS:
        if _get_word_share(table, label, LABELS) == 1 and _get_number_share(table, score) > 0.5:
            if _get_word_share(table, score, LABELS) == _get_number_share(table, label) == 1:
                raise InputError(
                    f"{table.path}: columns {score + 1} and {label + 1} both hold only 0 and 1, so "
                    "either could be the scores; add a header such as 'model test label score'"
                )
            return model, test, score, label
    return None


def _detect_label_column(table: TextTable) -> Layout:
    """Return the layout of a 3-column list, whose labels are its first or its last column."""
    first, last = _get_word_share(table, 0, LABELS), _get_word_share(table, 2, LABELS)
    are_alike = _get_number_share(table, 0) == _get_number_share(table, 2)
    if first == last == 1 and are_alike and not table.header:
        raise InputError(
            f"{table.path}: both the first and the last column could be the labels; "
            "add a header such as 'model test label'"
        )
    if first == last:
        first += table.find_column(Column.LABEL) == 0 or (
            _get_word_share(table, 0, LABEL_WORDS) > _get_word_share(table, 2, LABEL_WORDS)
        )
    return Layout(1, 2, 0) if first > last else Layout(0, 1, 2)


def _read_header_layout(table: TextTable, value_role: Column) -> Layout | None:
    """Return the layout that the header gives, if it names the model and the test."""
    keys = table.find_columns((Column.MODEL, Column.TEST))
    channel = table.find_column(Column.CHANNEL)
    if channel is not None and _get_word_share(table, channel, CHANNELS) <= 0.5:
        channel = None
    if channel in (0, 1) and not keys:
        raise InputError(f"{table.path}: the header must name a model column and a segment column")
    if not keys or max(keys) >= table.width:
        return None
    value = table.find_column(value_role)
    if value is None or value in keys or value >= table.width:
        roles = (Column.CHANNEL, Column.GENDER, Column.LABEL, Column.SCORE)
        assigned = {*keys, *map(table.find_column, roles)}
        candidates = [column for column in range(table.width) if column not in assigned]
        if len(candidates) > 1 and value_role == Column.LABEL:
            candidates = [c for c in candidates if _get_word_share(table, c, LABELS) > 0.5]
        if len(candidates) > 1:
            return None
        value = min(candidates, default=None)
    return Layout(keys[0], keys[1], value, channel, nist=channel is not None)


def _get_word_share(table: TextTable, column: int, words: Collection[str]) -> float:
    cells = _get_sample_cells(table, column)
    return sum(cell in words for cell in cells) / len(cells)


def _get_number_share(table: TextTable, column: int) -> float:
    cells = _get_sample_cells(table, column)
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells) / len(cells)


def _get_sample_cells(table: TextTable, column: int) -> list[str]:
    width = table.width
    return [
        row[column].lower() if column < width else "" for row in table.sample if len(row) == width
    ]
