"""Splitting a table's text into rows, and finding its delimiter and header."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from kaldiplug._core import text
from kaldiplug.arrays import Ints
from kaldiplug.errors import InputError
from kaldiplug.io.headers import is_header, normalize_names

type Row = tuple[int, list[str]]  # a line number, from 1, and the fields that start on that line

WHITESPACE = " "
SAMPLE_ROWS = 100
CTM_COMMENT = ";;"
LABEL_OR_NUMBER = re.compile(r"(?i)[a-z-]+|[-+]?[\d.,]+(e[-+]?\d+)?")


class Dialect(NamedTuple):
    """A table's `delimiter`, its header's normalized names, and the header's line (0 if none)."""

    delimiter: str
    header: list[str]
    header_line: int


def parse_delimited(content: str, delimiter: str) -> Iterator[Row]:
    """Yield the rows of `content` that are not blank, split at `delimiter` by the `csv` module.

    Fields are stripped. Raises InputError, with the line, for a misplaced quote.
    """
    content = re.sub(r"(?<![^\r\n])\ufeff", "", content)  # concatenated files repeat the BOM
    content = re.sub(f'" +(?=[{delimiter}\r\n]|$)', '"', content)  # padding after a quoted field
    reader = csv.reader(
        io.StringIO(content, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = 1
    try:
        for cells in reader:
            if any(fields := [cell.strip() for cell in cells]):
                yield line, fields
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"line {line}: invalid CSV ({error}); quotes must enclose a whole field, and a quote "
            "inside it must be doubled"
        ) from None


def strip_empty_fields(fields: list[str]) -> list[str]:
    """Return `fields` without the empty ones at the end."""
    count = len(fields)
    while count and not fields[count - 1]:
        count -= 1
    return fields[:count]


def detect_dialect(data: Ints, requires_header: bool) -> Dialect:
    """Infer the dialect from the first `SAMPLE_ROWS` lines of `data`, UTF-8 bytes as uint8.

    With `requires_header`, the header is the first row with two known names.
    """
    lines = {
        number: line
        for number, (line,) in text.read_rows(data, WHITESPACE, 0, SAMPLE_ROWS)
        if not line.startswith(CTM_COMMENT)
    }
    samples = {delimiter: _parse_lines(lines, delimiter) for delimiter in ";,\t"}
    for delimiter, rows in samples.items():
        header, header_line = _find_header(rows, delimiter, requires_header)
        widths = [len(fields) for number, fields in rows if number > header_line]
        # Whitespace-separated files hold commas in free text, and tabs to align their columns.
        is_consistent = 2 * widths.count(1) <= len(widths) and (
            delimiter != "\t" or max(widths, default=0) <= len(header)
        )
        if header and (is_consistent or (requires_header and delimiter != "\t")):
            return Dialect(delimiter, header, header_line)
    for delimiter in samples:
        if _is_delimited(list(lines.values()), delimiter):
            return Dialect(delimiter, [], 0)
    rows = [
        row for row in text.read_rows(data, WHITESPACE, max_rows=SAMPLE_ROWS) if row[0] in lines
    ]
    return Dialect(WHITESPACE, *_find_header(rows, WHITESPACE, requires_header))


def _parse_lines(lines: dict[int, str], delimiter: str) -> list[Row]:
    """Parse each line alone, omitting those that are not valid CSV."""
    rows = []
    for number, line in lines.items():
        with suppress(InputError):
            rows += [(number, strip_empty_fields(f)) for _, f in parse_delimited(line, delimiter)]
    return rows


def _is_delimited(lines: Sequence[str], delimiter: str) -> bool:
    """Return whether `delimiter` separates the fields of `lines`, which have no header."""
    lines = [re.sub(r'"[^"]*"', "quoted", line) for line in lines]
    rows = [[cell.strip() for cell in line.split(delimiter)] for line in lines]
    spaceless_count = sum(len(r) > 1 and all(len(cell.split()) < 2 for cell in r) for r in rows)
    if spaceless_count and 2 * spaceless_count >= len(rows):
        return delimiter != "\t"
    # Fields hold spaces, or whitespace-separated keys and commands hold the delimiter.
    widths = {len(row) for row in rows}
    if len(widths) != 1 or widths == {1}:
        return False
    if min(widths) > 2 and all(LABEL_OR_NUMBER.fullmatch(row[-1]) for row in rows):
        return True
    is_ragged = len({len(line.split()) for line in lines}) > 1
    return delimiter != "\t" and is_ragged and all(len(row[0].split()) == 1 for row in rows)


def _find_header(
    rows: Sequence[Row], delimiter: str, requires_header: bool
) -> tuple[list[str], int]:
    """Return the header's normalized names and its line, or no names and 0."""
    is_delimited, title_width = delimiter != WHITESPACE, 0
    for index, (line, fields) in enumerate(rows if requires_header else rows[:-1]):
        names = normalize_names(fields[1:] if fields[0] == "#" and not is_delimited else fields)
        if is_header(names, is_delimited or requires_header):
            if requires_header:
                return names, line
            # A name that recurs below is a key, unless it is the label `target`.
            later_fields = {field for _, row in rows[index + 1 :] for field in row} - {"target"}
            if len(names) > title_width and later_fields.isdisjoint(fields):
                return names, line
        if not (is_delimited or requires_header):
            break
        title_width = max(title_width, sum(map(bool, fields)))
    return [], 0
