"""Kaldi's rspecifiers and wspecifiers, and the entries of an scp file."""

import re
from dataclasses import dataclass

from kaldiplug.errors import InputError
from kaldiplug.io.streams import ExtendedName

# Sort options and `p` (permissive) are ignored: unreadable data is always an error.
OPTIONS = {"b", "t", "o", "no", "s", "ns", "cs", "ncs", "p", "np", "bg", "f", "nf"}

_ENTRY = re.compile(r"(?P<name>.*?)(?::(?P<offset>\d+))?(?:\[(?P<range>[^\[\]]*)\])?", re.DOTALL)
_SPAN = re.compile(r"(\d{1,18}):(\d{1,18})|:")


@dataclass(frozen=True)
class Specifier:
    """A parsed rspecifier or wspecifier: its `archive` and `script` names, and its text mode."""

    archive: str | None
    script: str | None
    text: bool = False

    @classmethod
    def parse(cls, specifier: str) -> Specifier:
        """Parse `specifier`. A bare path is an scp if it ends in `.scp`, else an archive."""
        prefix, colon, names = specifier.partition(":")
        options = [option.strip() for option in prefix.split(",")]
        kinds = [option for option in options if option in ("ark", "scp")]
        if not (colon and kinds):
            return cls(None, specifier) if specifier.endswith(".scp") else cls(specifier, None)
        if unknown := set(options) - OPTIONS - set(kinds):
            raise InputError(f"{specifier}: '{min(unknown)}' is not an option of a specifier")
        files = dict(zip(kinds, names.split(",", len(kinds) - 1), strict=False))
        if len(files) != len(kinds) or not all(files.values()):
            raise InputError(f"{specifier}: expected ark:FILE, scp:FILE or ark,scp:FILE,FILE")
        files = {kind: ExtendedName(name.strip()) for kind, name in files.items()}
        return cls(files.get("ark"), files.get("scp"), "t" in options)


@dataclass(frozen=True, slots=True)
class Entry:
    """An object's location: a file `name`, a byte `offset`, and row and column `spans`."""

    name: str
    offset: int = 0
    spans: tuple[slice, ...] = ()

    @classmethod
    def parse(cls, entry: str) -> Entry:
        """Parse `entry`: `name` or `name:offset`, then optionally `[rows]` or `[rows,columns]`."""
        parts = _ENTRY.fullmatch(entry)
        assert parts is not None  # every part is optional
        spans = () if parts["range"] is None else tuple(map(_parse_span, parts["range"].split(",")))
        if len(parts["offset"] or "") > 18 or len(spans) > 2:
            raise InputError(f"'{entry}' has an invalid offset or range")
        return cls(parts["name"], int(parts["offset"] or 0), spans)


def _parse_span(text: str) -> slice:
    if not (bounds := _SPAN.fullmatch(text.strip())) or (
        bounds[1] and int(bounds[1]) > int(bounds[2])
    ):
        raise InputError(f"'{text[:40]}' is not a range such as 0:99")
    return slice(int(bounds[1]), int(bounds[2]) + 1) if bounds[1] else slice(None)
