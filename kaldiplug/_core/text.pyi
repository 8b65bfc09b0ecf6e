"""Parsers of text tables. Line numbers are 1-based, and column indices are 0-based."""

from collections.abc import Sequence

from kaldiplug.arrays import Floats, Ints

def read_rows(
    data: Ints, separator: str, max_splits: int = -1, max_rows: int = -1
) -> list[tuple[int, list[str]]]:
    """Return the line number and the trimmed, unquoted fields of each non-blank row.

    Args:
        data: UTF-8 text, as a uint8 array.
        separator: One character. A space means any run of blanks.
        max_splits: With a space separator, the text after this many fields is one verbatim field.
            -1 means no limit.
        max_rows: Maximum number of rows, or -1 for all.
    """

def read_columns(
    data: Ints,
    separator: str,
    first_line: int,
    min_field_count: int,
    max_field_count: int,
    word_columns: Sequence[int],
    number_column: int,
) -> tuple[Ints, list[tuple[tuple[str, ...], Ints]], Floats]:
    """Parse a table by column, without creating a Python object per row.

    Args:
        data: UTF-8 text, as a uint8 array.
        separator: One character. A space means any run of blanks.
        first_line: Number of the first line to parse.
        min_field_count: Minimum field count of a row.
        max_field_count: Maximum field count of a row.
        word_columns: Indices of the string columns, each below `min_field_count`.
        number_column: Index of the numeric column, or -1 for none.

    Returns:
        Line numbers (row_count,); for each string column, its distinct values and each row's index
        into them; and the float64 numbers, (row_count,) or empty.
    """
