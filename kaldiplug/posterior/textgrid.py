"""Praat's TextGrid text files, in the long or the short form."""

import codecs
import math
import re
from collections.abc import Iterator
from pathlib import Path

from kaldiplug.errors import InputError

type Interval = tuple[float, float, str]  # start and end in seconds, and the label

# Only quoted strings, flags and free-standing numbers are data. Other words are comments.
TOKEN = re.compile(
    r'"(?P<string>(?:[^"]|"")*+)"|(?P<flag><\w+>)|![^\r\n]*'
    r'|(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?!\S)|[^\s="]+'
)


def read_interval_tiers(path: Path) -> list[tuple[str, list[Interval]]]:
    """Return the name and the intervals of each interval tier of the TextGrid at `path`."""
    data = path.read_bytes()
    is_utf16 = data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))  # as Praat saves IPA
    try:
        return list(_parse_tiers(data.decode("utf-16" if is_utf16 else "utf-8-sig")))
    except ValueError as error:
        raise InputError(f"{path}: not a TextGrid, or a damaged one: {error}") from None


def _parse_tiers(content: str) -> Iterator[tuple[str, list[Interval]]]:
    tokens = (token for token in TOKEN.finditer(content) if token.lastgroup)

    def read_token(kind: str) -> str:
        if (token := next(tokens, None)) is None:
            raise ValueError(f"expected a {kind} at the end; is the file truncated?")
        if token.lastgroup != kind:
            line = content.count("\n", 0, token.start()) + 1
            raise ValueError(f"line {line}: expected a {kind}, but found {token[0][:40]!r}")
        return token[kind].replace('""', '"').strip()

    def read_time() -> float:
        if not math.isfinite(time := float(read_token("number"))):
            raise ValueError("a time is not finite")
        return time

    if not read_token("string").startswith("ooTextFile") or read_token("string") != "TextGrid":
        raise ValueError('the header must name "ooTextFile" and "TextGrid"')
    _domain = read_time(), read_time()
    tier_count = int(read_token("number")) if read_token("flag") == "<exists>" else 0
    for _ in range(tier_count):
        tier_class, name = read_token("string"), read_token("string")
        _domain = read_time(), read_time()
        indices = range(int(read_token("number")))
        if tier_class == "IntervalTier":
            yield name, [(read_time(), read_time(), read_token("string")) for _ in indices]
        else:
            _points = [(read_time(), read_token("string")) for _ in indices]
    if next(tokens, None):
        raise ValueError("it holds more tiers or intervals than its sizes declare")
