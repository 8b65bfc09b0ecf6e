"""Trained models as `.npz` files: arrays, plus a JSON manifest that describes their nesting.

Objects are converted to the records that `schema.py` declares, and back. Only dataclasses marked
`@serializable` are ever built from a file, so a model is data, never code.
"""

import dataclasses
import json
import math
import os
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from kaldiplug.errors import InputError, add_error_context
from kaldiplug.io.migrations import upgrade_records
from kaldiplug.io.output import PathLike, atomic_output
from kaldiplug.io.records import (
    Record,
    compute_digest,
    decode_json,
    encode_json,
    map_records,
    validate_record,
)
from kaldiplug.io.schema import FORMAT_VERSION, SCHEMA, Added

_CLASSES: dict[str, type] = {}
_KINDS: dict[type, str] = {}
_STORED_NAMES: dict[type, dict[str, str]] = {}  # by attribute name


def serializable[T](
    name: str, stored_names: Mapping[str, str | None] | None = None
) -> Callable[[type[T]], type[T]]:
    """Register a dataclass as the record kind `name`, which goes into files and never changes.

    `stored_names` maps an attribute to its stored name, where the two differ, or to None if it is
    not stored (it then needs a default). A class whose stored fields are not its attributes defines
    `to_stored_fields(self) -> dict`, the class method `from_stored_fields(fields)`, or both. Their
    dicts are keyed by stored name, and hold nested values as objects.
    """

    def register(cls: type[T]) -> type[T]:
        attributes = {field.name: field.name for field in dataclasses.fields(cls)}  # type: ignore[arg-type]
        names = attributes | dict(stored_names or {})
        _CLASSES[name], _KINDS[cls] = cls, name
        _STORED_NAMES[cls] = {attribute: stored for attribute, stored in names.items() if stored}
        return cls

    return register


def get_stored_attributes(model: object) -> dict[str, Any]:
    """Return the attributes of the serializable `model`, keyed by stored name."""
    return {name: getattr(model, key) for key, name in _STORED_NAMES[type(model)].items()}


def save(path: PathLike, model: object) -> None:
    """Write `model` to `path`: a serializable dataclass, an array, or any tuple or dict of them.

    A new file is accessible only to its owner and group.
    """
    directory = Path(path).resolve().parent

    def prepare_record(record: Record) -> Record:
        validate_record(record, SCHEMA)
        return _convert_paths(record, partial(_make_relative, directory))

    arrays: dict[str, Any] = {}
    with add_error_context(path):
        node = encode_json(_to_records(model, prepare_record), arrays)
    manifest = json.dumps({"format": FORMAT_VERSION, "model": node}).encode()
    with atomic_output(path, private=True) as file:
        np.savez(file, manifest=np.frombuffer(manifest, np.uint8), **arrays)


def load[T](path: PathLike, expected: type[T]) -> T:
    """Read what `save` wrote to `path`, in any format version, and check its class `expected`."""
    with _open_records(path, _KINDS.get(expected)) as records:
        model: T = map_records(records, _build_object)
        return model


def load_records(path: PathLike) -> object:
    """Read the stored file `path`, with a `Record` of the current version for each dataclass."""
    with _open_records(path) as records:
        return records


def is_stored_file(path: PathLike) -> bool:
    """Return whether `path` begins as `save` writes it, even if the remainder is damaged."""
    with Path(path).open("rb") as file:
        header = file.read(64)
    return header.startswith(b"PK\3\4") and b"manifest.npy" in header


def compute_fingerprint(*parts: object) -> str:
    """Return a short digest of `parts`, which may be anything that `save` can write.

    It depends on stored names and values only, so renaming an attribute leaves it unchanged.
    """
    return compute_digest(_to_records(parts, _omit_added_defaults))


@contextmanager
def _open_records(path: PathLike, expected_kind: str | None = None) -> Iterator[Any]:
    """Yield the upgraded, validated content of `path`. Errors in the block name the file too."""
    directory = Path(path).resolve().parent

    def complete_record(record: Record) -> Record:
        record = Record(record.kind, _get_added_defaults(record.kind) | dict(record.fields))
        validate_record(record, SCHEMA)
        return _convert_paths(record, lambda stored: os.path.normpath(directory / stored))

    with Path(path).open("rb") as file, add_error_context(path):
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = json.loads(_read_array(archive, "manifest").tobytes())
                if (version := manifest["format"]) > FORMAT_VERSION:
                    raise InputError("a newer kaldiplug wrote this model; upgrade to read it")
                node = manifest["model"]
                kind = node.get("class") if isinstance(node, dict) else None
                if expected_kind and kind != expected_kind:
                    raise InputError(f"holds {kind or 'data'}, not {expected_kind}")
                records = decode_json(node, cache(partial(_read_array, archive)))
            yield map_records(upgrade_records(records, version), complete_record)
        except InputError, MemoryError:
            raise
        except Exception as error:  # zipfile and NumPy raise many exception types on damaged data
            raise InputError(f"not a kaldiplug model, or a damaged one ({error})") from None


def _read_array(archive: zipfile.ZipFile, name: str) -> Any:
    entry = archive.getinfo(f"{name}.npy")
    with archive.open(entry) as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        # Only an array that is read to its last byte has its checksum tested.
        if member.tell() + math.prod(shape) * dtype.itemsize != entry.file_size:
            raise ValueError(f"{name} does not have the shape that it claims, {shape}")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def _to_records(value: Any, postprocess: Callable[[Record], Record]) -> Any:
    """Convert the dataclasses in `value` to records in schema order, and apply `postprocess`."""
    if value is None or type(value) is str:
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, tuple | list):
        return tuple(_to_records(item, postprocess) for item in value)
    if isinstance(value, Mapping):
        return {key: _to_records(item, postprocess) for key, item in value.items()}
    if not dataclasses.is_dataclass(value):
        return value
    kind, convert = _KINDS[type(value)], getattr(value, "to_stored_fields", None)
    fields = convert() if convert else get_stored_attributes(value)
    ordered = {name: fields[name] for name in SCHEMA.get(kind, ()) if name in fields} | fields
    return postprocess(Record(kind, _to_records(ordered, postprocess)))


def _build_object(record: Record) -> Any:
    cls = _CLASSES[record.kind]
    if convert := getattr(cls, "from_stored_fields", None):
        return convert(dict(record.fields))
    attributes = {name: attribute for attribute, name in _STORED_NAMES[cls].items()}
    return cls(**{attributes[name]: value for name, value in record.fields.items()})


def _get_added_defaults(kind: str) -> dict[str, Any]:
    fields = SCHEMA.get(kind, {})
    return {name: field.default for name, field in fields.items() if isinstance(field, Added)}


def _omit_added_defaults(record: Record) -> Record:
    fields = dict(record.fields)
    for name, default in _get_added_defaults(record.kind).items():
        # An array would be compared element by element.
        if not isinstance(fields[name], np.ndarray) and fields[name] == default:
            del fields[name]
    return Record(record.kind, fields)


def _convert_paths(record: Record, convert: Callable[[str], str]) -> Record:
    """Apply `convert` to each field of type `path` that is not empty."""
    paths = {
        name: convert(record.fields[name])
        for name, field in SCHEMA.get(record.kind, {}).items()
        if (field.type if isinstance(field, Added) else field) == "path" and record.fields[name]
    }
    return Record(record.kind, {**record.fields, **paths})


def _make_relative(directory: Path, path: str) -> str:
    # The last component stays unresolved: alignment directories are found beside it by its name.
    return os.path.relpath(Path(path).parent.resolve() / Path(path).name, directory)
