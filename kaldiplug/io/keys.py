"""Matching keys. They are bytes, as in Kaldi, but an accented letter has two encodings."""

import re
import unicodedata
from collections.abc import Container, Iterable, Mapping
from itertools import chain, filterfalse

from kaldiplug.errors import InputError, format_key_list

MEDIA_SUFFIX = re.compile(r"(?i)\.(wav|flac|sph|mp3|mp4|m4a|ogg|opus|aiff?|au)$")


def get_required[T](
    table: Mapping[str, T], keys: Iterable[str], source: object, key_kind: str = ""
) -> list[T]:
    """Return the entry of `table` for each of `keys`.

    The error for a missing key names `source`, the table's file, and `key_kind`, the kind of key.
    """
    keys = list(keys)
    if missing := [key for key in keys if key not in table]:
        require_consistent_normalization(source, missing, table)
        description = f"{key_kind} {format_key_list(missing)}".lstrip()
        prefixes = (f"{missing[0]},", f"{missing[0]};")
        if any(key.startswith(prefixes) for key in table):
            description += "; a CSV file whose fields hold spaces needs a header row or quotes"
        raise InputError(f"{source}: there is no entry for {description}")
    return [table[key] for key in keys]


def normalize_nfc(key: str) -> str:
    """Return `key` in Unicode normalization form C."""
    return unicodedata.normalize("NFC", key)


def make_key(name: str) -> str:
    """Return `name`, a path or a person's name, in NFC and with `_` for what a key cannot hold."""
    return re.sub(r"[\s/,;\"]+", "_", normalize_nfc(name))


def find_key_alias(key: str, known_keys: Container[str]) -> str | None:
    """Return the one member of `known_keys` that names the same recording as `key`, or None.

    `id/video/1.wav` matches `id/video/1`, `id_video_1` and `id-video-1`. `abcd-A` matches `abcd`,
    and `abcd.sph` matches `abcd-A` unless there is an `abcd-B`.
    """
    stem = MEDIA_SUFFIX.sub("", key).replace("\\", "/").removeprefix("./")
    aliases = {stem, stem.removesuffix("-A")}
    if stem != key or "/" in stem:
        aliases |= {make_key(stem), stem.replace("/", "-")}
    if stem != key and f"{stem}-B" not in known_keys:
        aliases.add(f"{stem}-A")
    matches = [alias for alias in aliases if alias in known_keys]
    return matches[0] if len(matches) == 1 else None


def require_consistent_normalization(source: object, *keys: Iterable[str]) -> None:
    """Raise an error that names `source` if two of `keys` differ only in Unicode normalization."""
    keys_by_nfc: dict[str, str] = {}
    for key in filterfalse(str.isascii, chain(*keys)):
        if (other := keys_by_nfc.setdefault(normalize_nfc(key), key)) != key:
            raise InputError(
                f"{source}: {normalize_nfc(key)} has its accents encoded in two ways, "
                f"{other!a} and {key!a}; save all tables with one of them (NFC or NFD)"
            )
