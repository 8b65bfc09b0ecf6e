"""Records, the plain form of stored objects: their JSON encoding, digest and validation."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from kaldiplug.errors import InputError
from kaldiplug.io.schema import Added, Schema

MIN_SHARED_BYTES = 1 << 16  # equal arrays of at least this size are stored once
# Marks a string that is valid for one run only, and every digest that depends on one.
TRANSIENT_PREFIX = "transient~"

_PYTHON_TYPES: Mapping[str, tuple[type, ...]] = {
    "none": (type(None),),
    "bool": (bool,),
    "int": (int,),
    "float": (float, int),
    "str": (str,),
    "path": (str,),
    "array": (np.ndarray,),
}


@dataclass(frozen=True)
class Record:
    """A stored object: its `kind`, and its `fields` by stored name.

    A field holds a JSON scalar, an array, a record, or a tuple or dict of these.
    """

    kind: str
    fields: Mapping[str, Any]


def map_records(value: Any, convert: Callable[[Record], Any], *, top_down: bool = False) -> Any:
    """Replace each record in `value` by `convert(record)`.

    Nested records are converted first. With `top_down` they are converted last, and `convert` must
    return a record.
    """
    if isinstance(value, tuple):
        return tuple(map_records(item, convert, top_down=top_down) for item in value)
    if isinstance(value, dict):
        return {key: map_records(item, convert, top_down=top_down) for key, item in value.items()}
    if not isinstance(value, Record):
        return value
    record = convert(value) if top_down else value
    record = Record(record.kind, map_records(dict(record.fields), convert, top_down=top_down))
    return record if top_down else convert(record)


def iter_records(value: Any) -> Iterator[Record]:
    """Yield every record in `value`, each before those nested in it."""
    if isinstance(value, Record):
        yield value
        value = dict(value.fields)
    if isinstance(value, tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_records(item)


def encode_json(value: Any, arrays: dict[str, Any]) -> Any:
    """Return the manifest node of `value`, and add the arrays that it names to `arrays`."""
    if isinstance(value, np.ndarray):
        # Subsystems share their larger parts, which are stored once.
        stored = arrays.items() if value.nbytes >= MIN_SHARED_BYTES else ()
        name = next(
            (key for key, array in stored if _are_equal(array, value)), f"array{len(arrays)}"
        )
        arrays[name] = value
        return {"array": name}
    if isinstance(value, tuple):
        return [encode_json(item, arrays) for item in value]
    if isinstance(value, dict):
        return {"dict": {key: encode_json(item, arrays) for key, item in value.items()}}
    if isinstance(value, Record):
        fields = {name: encode_json(item, arrays) for name, item in value.fields.items()}
        return {"class": value.kind, "fields": fields}
    return value


def _are_equal(first: Any, second: Any) -> bool:
    return first.dtype == second.dtype and np.array_equal(first, second)


def decode_json(node: Any, read_array: Callable[[str], Any]) -> Any:
    """Invert `encode_json` for the manifest `node`. `read_array` returns an array by name."""
    if isinstance(node, list):
        return tuple(decode_json(item, read_array) for item in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return read_array(node["array"])
    members = node["dict" if "dict" in node else "fields"]
    decoded = {key: decode_json(item, read_array) for key, item in members.items()}
    return decoded if "dict" in node else Record(node["class"], decoded)


def compute_digest(value: Any) -> str:
    """Return 20 hexadecimal digits of the SHA-256 of `value`. Files hold these digests.

    If any string in `value` holds `TRANSIENT_PREFIX`, the result starts with it too.
    """
    arrays: dict[str, Any] = {}
    text = json.dumps(encode_json(value, arrays))
    digest = hashlib.sha256(text.encode())
    for array in arrays.values():
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).ravel().view(np.uint8).data)
    return (TRANSIENT_PREFIX if TRANSIENT_PREFIX in text else "") + digest.hexdigest()[:20]


def validate_record(record: Record, schema: Schema) -> None:
    """Raise InputError unless `record` has each field that `schema` gives its kind, of its type."""
    for name, field in schema.get(record.kind, {}).items():
        expected = field.type if isinstance(field, Added) else field
        if name not in record.fields:
            raise InputError(f"the record '{record.kind}' lacks the field '{name}'")
        if not _has_type(value := record.fields[name], expected):
            actual = value.kind if isinstance(value, Record) else type(value).__name__
            raise InputError(
                f"the field '{name}' of the record '{record.kind}' must be {expected}, got {actual}"
            )


def _has_type(value: Any, expected: str) -> bool:
    for name, item_type in _parse_type(expected):
        if name == "list":
            matches = isinstance(value, tuple) and all(_has_type(x, item_type) for x in value)
        elif name == "dict":
            matches = isinstance(value, dict) and all(
                _has_type(x, item_type) for x in value.values()
            )
        elif name in _PYTHON_TYPES:
            matches = isinstance(value, _PYTHON_TYPES[name])
        else:
            matches = isinstance(value, Record) and value.kind == name
        if matches:
            return True
    return False


@cache
def _parse_type(text: str) -> list[tuple[str, str]]:
    """Split a union into (name, item type) pairs. At most one member is a container."""
    return [(name.strip(), item) for name, item in re.findall(r"([^|\[\]]+)(?:\[(.*)\])?", text)]
