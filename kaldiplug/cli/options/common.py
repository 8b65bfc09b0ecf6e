"""Argument types, options and logging that several commands share."""

import argparse
import math
from collections.abc import Callable, Iterable, Mapping

from kaldiplug.errors import InputError
from kaldiplug.io.specifier import Specifier
from kaldiplug.io.text import read_lists
from kaldiplug.log import log


def parse_positive_int(text: str) -> int:
    """Parse `text` as an integer >= 1, for argparse."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def parse_nonnegative_int(text: str) -> int:
    """Parse `text` as an integer >= 0, for argparse."""
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of at least 0")
    return int(text)


def parse_nonnegative_float(text: str) -> float:
    """Parse `text` as a finite float >= 0, for argparse."""
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of at least 0")
    return float(text)


def add_jobs(parser: argparse.ArgumentParser, default: int = 1) -> None:
    """Add `--jobs`, the thread count, to `parser`, with the value `default`."""
    parser.add_argument(
        "--jobs", type=parse_positive_int, default=default, metavar="N", help=f"threads ({default})"
    )


def report_done(done_count: int, unit: str, skipped_count: int = 0) -> None:
    """Log a command's final line. `unit` names the items that `done_count` counts."""
    log.info("Done %d %s, skipped %d.", done_count, unit, skipped_count)


def parse_table_path(name: str) -> str:
    """Return the path of the text table `name`, without any Kaldi `ark:` prefix."""
    return Specifier.parse(name).archive or name


def read_groups(name: str) -> dict[str, list[str]]:
    """Read the one-to-many table `name`, such as spk2utt. Each member must occur once."""
    groups = read_lists(parse_table_path(name))
    if not groups:
        raise InputError(f"{name}: there are no rows")
    member_to_key: dict[str, str] = {}
    for key, members in groups.items():
        for member in members:
            if member in member_to_key:
                raise InputError(
                    f"{name}: {member} is listed under {member_to_key[member]} "
                    f"and again under {key}"
                )
            member_to_key[member] = key
    return groups


def read_all[T](read: Callable[[str], Mapping[str, T]], names: Iterable[str]) -> dict[str, T]:
    """Read the tables `names` with `read` and merge them. Conflicting values are an error."""
    merged: dict[str, T] = {}
    for name in names:
        for key, value in read(parse_table_path(name)).items():
            if merged.setdefault(key, value) != value:
                raise InputError(f"{name}: key {key} is {value} here, but {merged[key]} elsewhere")
    return merged
