"""Recogniser output that is stored as one file per utterance or recording."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from kaldiplug.errors import InputError, add_error_context
from kaldiplug.io.streams import read_bytes

SLF_SUFFIXES = (".slf", ".lat", ".htk")
JSON_SUFFIXES = (".json", ".jsonl")
WORD_SUFFIXES = (*JSON_SUFFIXES, ".ctm")
NUMPY_SUFFIXES = (".npy", ".npz")
K2_SUFFIXES = (".txt", ".fsa")
LABEL_FILE_SUFFIXES = (".textgrid", *SLF_SUFFIXES, *WORD_SUFFIXES, *NUMPY_SUFFIXES, *K2_SUFFIXES)


def get_suffix(path: Path) -> str:
    """Return the suffix of `path` in lower case, ignoring a final `.gz`."""
    return _strip_compression(path).suffix.lower()


def list_visible_files(directory: Path, suffixes: Collection[str]) -> list[Path]:
    """List the files at any depth of `directory` that have one of `suffixes` and are not hidden."""
    paths = directory.rglob("[!.]*")
    return sorted(path for path in paths if get_suffix(path) in suffixes and not path.is_dir())


def list_keyed_files(
    location: str, suffixes: Collection[str], needed_keys: Collection[str] = ()
) -> dict[str, Path]:
    """Return the file `location`, or the files at any depth of that directory, by key.

    A key is a file's name without `.gz` and its suffix. In a directory, only visible files with one
    of `suffixes` (lower case, with the dot) count. If any of them has one of `needed_keys`, the
    others are left out.
    """
    root = Path(location)
    if not root.is_dir():
        if not root.exists():
            raise InputError(f"{location}: there is no such file or directory")
        return {_strip_compression(root).stem: root}
    paths: dict[str, Path] = {}
    for path in list_visible_files(root, suffixes):
        if paths.setdefault(key := _strip_compression(path).stem, path) != path:
            raise InputError(f"{paths[key]} and {path} have one key; remove or rename one")
    if not paths:
        raise InputError(f"{location}: not a directory with {' or '.join(suffixes)} files")
    return {key: path for key, path in paths.items() if key in needed_keys} or paths


def read_text(path: Path) -> str:
    """Return the UTF-8 text of `path`, which may be gzipped."""
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8 text") from None


def read_json_values(path: Path) -> list[Any]:
    """Return the JSON values that follow one another in `path`, as in JSON Lines."""
    text, decoder = read_text(path).strip(), json.JSONDecoder()
    values, offset = [], 0
    with add_error_context(path):
        while offset < len(text):
            try:
                value, offset = decoder.raw_decode(text, offset)
            except (ValueError, RecursionError) as error:
                raise InputError(f"invalid JSON: {error}") from None
            values.append(value)
            while text[offset : offset + 1].isspace():
                offset += 1
    return values


def _strip_compression(path: Path) -> Path:
    return path.with_suffix("") if path.suffix == ".gz" else path
