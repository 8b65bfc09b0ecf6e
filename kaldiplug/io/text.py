"""Text tables, whitespace-separated or delimited, read by row or by column."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from kaldiplug._core import text
from kaldiplug.arrays import Floats, Ints
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.io.dialect import (
    SAMPLE_ROWS,
    WHITESPACE,
    Row,
    detect_dialect,
    parse_delimited,
    strip_empty_fields,
)
from kaldiplug.io.headers import KEY_PRECEDENCE, is_known_name, match_columns
from kaldiplug.io.output import PathLike
from kaldiplug.io.streams import is_plain_file, read_bytes
from kaldiplug.log import log

QUOTED = re.compile(r'"[^"]+"')
NEEDS_QUOTES = re.compile(r'^"|\s')
SAMPLE_BYTES = 1 << 20


class Words(NamedTuple):
    """A column: its distinct `words`, and `codes` (row_count,), each row's index into them."""

    words: tuple[str, ...]
    codes: Ints


class TextTable:
    """The UTF-8 table at `path`, with the delimiter and the header that its first rows show.

    With `requires_header`, the first row with two known column names is the header. `header`
    holds the normalized names, if any, and `sample` the fields of the first data rows.
    """

    def __init__(self, path: PathLike, requires_header: bool = False) -> None:
        self.path = path
        self._data = _read_utf8(path)
        self._delimiter, self.header, self._header_line = detect_dialect(
            self._data, requires_header
        )
        self.sample = self._read_sample()
        if self.header:
            log.info("%s: line %d is taken as a header", path, self._header_line)

    @property
    def width(self) -> int:
        """The most common field count in `sample`."""
        return Counter(map(len, self.sample)).most_common(1)[0][0] if self.sample else 0

    def error(self, line: int, cause: str) -> InputError:
        """Return an error that names the file, the `line` number and the `cause`."""
        return InputError(f"{self.path}: line {line}: {cause}")

    def find_column(self, role: str, allow_prefix: bool = True) -> int | None:
        """Return the index of the one column that `match_columns` finds for `role`, or None."""
        indices = match_columns(self.header, role, allow_prefix)
        return indices[0] if len(indices) == 1 else None

    def find_columns(self, roles: Sequence[str]) -> list[int]:
        """Return the column index of each of `roles`, or an empty list if any has none."""
        indices = [index for role in roles if (index := self.find_column(role)) is not None]
        return indices if len(indices) == len(roles) else []

    def iter_records(self, maxsplit: int = -1) -> Iterator[Row]:
        """Yield each data row's line number and fields, including empty fields.

        In a whitespace-separated table, what follows `maxsplit` fields is one field.
        """
        with add_error_context(self.path):
            rows = (
                text.read_rows(self._data, WHITESPACE, maxsplit)
                if self._delimiter == WHITESPACE
                else parse_delimited(str(self._data.data, "utf-8"), self._delimiter)
            )
            yield from (row for row in rows if row[0] > self._header_line)

    def read_rows(self, maxsplit: int = -1, columns: Sequence[int] = ()) -> list[Row]:
        """Return each data row's line number and fields, of which only trailing ones may be empty.

        What follows `maxsplit` fields is one field. `columns` selects fields by index.
        """
        rows = list(self.iter_records(maxsplit))
        for line, fields in rows:
            if not fields[-1]:
                fields[:] = strip_empty_fields(fields)
            if columns and len(fields) > min(columns):
                fields[:] = [fields[column] for column in columns if column < len(fields)]
            if "" in fields:
                raise self.error(line, f"field {fields.index('') + 1} is empty")
            if 0 <= maxsplit < len(fields) - 1:  # a spreadsheet split the last field into cells
                fields[maxsplit:] = [" ".join(fields[maxsplit:])]
        return rows

    def read_columns(
        self, text_columns: Sequence[int], number_column: int = -1
    ) -> tuple[Ints, list[Words], Floats]:
        """Read the column indices `text_columns` as text, and `number_column` as finite floats.

        Returns the line numbers (row_count,), a `Words` for each of `text_columns`, and the numbers
        (row_count,), which are empty if `number_column` is -1.
        """
        widths = self.width, self.width
        if self._delimiter == WHITESPACE:
            return self._scan(self._data, WHITESPACE, widths, text_columns, number_column)
        if self.width <= len(self.header):
            widths = (
                max(*text_columns, number_column) + 1,
                len(self.header),
            )  # other columns may be empty
        # Without quotes, the compiled scanner splits as the csv module does, and is much faster.
        if ord('"') not in self._data:
            if self._delimiter != "\t":
                return self._scan(self._data, self._delimiter, widths, text_columns, number_column)
            if ord(" ") not in self._data:
                with suppress(InputError):  # it takes consecutive tabs as one, and so miscounts
                    return self._scan(
                        self._data, WHITESPACE, (widths[1],) * 2, text_columns, number_column
                    )
        indices = [*text_columns, number_column] if number_column >= 0 else text_columns
        return self._scan(
            self._extract_columns(indices, *widths),
            WHITESPACE,
            (len(indices), len(indices)),
            range(len(text_columns)),
            len(text_columns) if number_column >= 0 else -1,
        )

    def _scan(
        self,
        data: Ints,
        delimiter: str,
        widths: tuple[int, int],
        text_columns: Sequence[int],
        number_column: int,
    ) -> tuple[Ints, list[Words], Floats]:
        with add_error_context(self.path):
            lines, columns, numbers = text.read_columns(
                data, delimiter, self._header_line + 1, *widths, list(text_columns), number_column
            )
        return lines, [Words(*column) for column in columns], numbers

    def _extract_columns(self, indices: Sequence[int], min_width: int, max_width: int) -> Ints:
        """Return the columns `indices` as whitespace-separated UTF-8, each row on its own line."""
        parts, previous_line = [], 1
        for line, record in self.iter_records():
            width = len(strip_empty_fields(record))
            if len(record) < min_width or width > max_width:
                expected = min_width if width < min_width else max_width
                raise self.error(
                    line, f"expected {expected} fields, as on other lines, but found {width}"
                )
            fields = [record[index] for index in indices]
            if "" in fields:
                raise self.error(line, f"field {indices[fields.index('')] + 1} is empty")
            row = " ".join(map(quote_field, fields))
            if "\n" in row or "\r" in row:
                raise self.error(line, "a key or value holds a line break")
            parts.append("\n" * (line - previous_line) + row)
            previous_line = line
        return np.frombuffer("".join(parts).encode(), np.uint8)

    def _read_sample(self) -> list[list[str]]:
        if self._delimiter == WHITESPACE:
            rows = text.read_rows(self._data, WHITESPACE, max_rows=SAMPLE_ROWS)
        else:
            prefix = str(self._data[:SAMPLE_BYTES].data, "utf-8", "ignore")  # may cut a character
            with add_error_context(self.path):
                rows = list(islice(parse_delimited(prefix, self._delimiter), SAMPLE_ROWS))
        return [strip_empty_fields(fields) for line, fields in rows if line > self._header_line]


def quote_field(field: str) -> str:
    """Return `field`, in quotes if a whitespace-separated table needs them to keep it whole."""
    return '"' + field.replace('"', '""') + '"' if NEEDS_QUOTES.search(field) else field


def read_rows(path: PathLike, maxsplit: int = -1) -> list[Row]:
    """Return each data row of `path` with its line number; see `TextTable.rows` for `maxsplit`."""
    return TextTable(path).read_rows(maxsplit)


def read_map(path: PathLike) -> dict[str, str]:
    """Read the `key value` rows of `path`, such as utt2spk."""
    return _read_pairs(TextTable(path), -1)


def read_lists(path: PathLike) -> dict[str, list[str]]:
    """Read the `key value value ...` rows of `path`, such as spk2utt."""
    return collect_lists(TextTable(path))


def collect_lists(table: TextTable, columns: Sequence[int] = ()) -> dict[str, list[str]]:
    """Map the first field of each row of `table` to its other words, within `columns` if given."""
    entries = []
    for line, (key, *cells) in table.read_rows(columns=columns):
        if not cells:
            raise table.error(line, f"nothing follows the key '{key[:60]}'")
        entries.append((line, key, [word for cell in cells for word in cell.split(" ") if word]))
    return _index_by_key(table, entries)


def read_script(path: PathLike) -> dict[str, str]:
    """Read the `key rest of the line` rows of `path`, such as feats.scp and wav.scp."""
    entries = _read_pairs(TextTable(path), 1)
    return {
        key: value[1:-1] if QUOTED.fullmatch(value) else value for key, value in entries.items()
    }


def _read_pairs(table: TextTable, maxsplit: int) -> dict[str, str]:
    # A spreadsheet may have further columns, such as remarks.
    known_columns = [column for column, name in enumerate(table.header) if is_known_name(name)]
    rows = (
        table.read_rows(-1, known_columns)
        if len(table.header) > len(known_columns) == 2
        else table.read_rows(maxsplit)
    )
    for line, fields in rows:
        if len(fields) != 2:
            cause = f"expected 2 fields, a key and a value, but found {len(fields)}"
            raise table.error(line, f"{cause}: '{' '.join(fields)[:60]}'")
    ranks = [
        rank
        for column in known_columns
        for rank, role in enumerate(KEY_PRECEDENCE)
        if match_columns([table.header[column]], role)
    ]
    key_index = int(len(ranks) == 2 and ranks[0] > ranks[1])
    return _index_by_key(
        table, [(line, fields[key_index], fields[1 - key_index]) for line, fields in rows]
    )


def _index_by_key[T](table: TextTable, entries: Sequence[tuple[int, str, T]]) -> dict[str, T]:
    values: dict[str, T] = {}
    for line, key, value in entries:
        if values.setdefault(key, value) != value:
            first_line = next(entry[0] for entry in entries if entry[1] == key)
            raise table.error(
                line, f"'{key}' has another value on line {first_line}; keep one of them"
            )
    return values


def _read_utf8(path: PathLike) -> Ints:
    if is_plain_file(str(path)):
        data = np.fromfile(path, np.uint8)  # NumPy's huge pages fill faster than a bytes object
    else:
        data = np.frombuffer(read_bytes(path), np.uint8)
    if data.view(np.int8).min(initial=1) > 0:  # ASCII, with no NUL
        return data
    content = data.tobytes()
    error_offset = content.find(0)
    try:
        content.decode()
    except UnicodeDecodeError as error:
        error_offset = error.start
    if error_offset >= 0:
        line = len(content[: error_offset + 1].splitlines())
        raise InputError(f"{path}: line {line}: not UTF-8 text; save the table as plain UTF-8")
    return data
