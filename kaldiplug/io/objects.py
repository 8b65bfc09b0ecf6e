"""The object types of Kaldi tables, and reading one object from a file or pipe."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kaldiplug._core import kaldi
from kaldiplug.arrays import Floats
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.io.output import PathLike
from kaldiplug.io.specifier import Entry
from kaldiplug.io.streams import is_plain_file, open_input, read_into

MAX_ROW_OVERRUN = 3  # rows that Kaldi clips from a range, since `segments` times are rounded


@dataclass(frozen=True)
class Kind[T]:
    """An object type: its `encoding` name in `kaldi.Reader`, and the function that reads one."""

    encoding: str
    read: Callable[[kaldi.Reader], T]


def _require_finite(array: Floats) -> Floats:
    """Return `array`. Raises InputError unless every value is finite as float32."""
    is_valid = np.isfinite(array) if array.itemsize == 4 else abs(array) <= np.finfo(np.float32).max
    if not is_valid.all():
        row = np.argwhere(~is_valid)[0, 0]
        index_name = "row" if array.ndim == 2 else "position"
        raise InputError(f"{index_name} {row} holds NaN or infinity; compute this entry again")
    return array


def _read_matrix(reader: kaldi.Reader) -> Floats:
    array = _require_finite(reader.read_array())
    return array if array.ndim == 2 else array.reshape(min(array.size, 1), array.size)


def _read_vector(reader: kaldi.Reader) -> Floats:
    array = _require_finite(reader.read_array())
    if array.ndim == 2 and len(array) != 1:
        raise InputError(
            f"expected a vector, but found a {array.shape[0]} × {array.shape[1]} matrix; "
            "`kaldiplug supervectors` turns transforms into vectors"
        )
    return array.ravel()


MATRIX = Kind("array", _read_matrix)
VECTOR = Kind("array", _read_vector)
LATTICE = Kind("lattice", kaldi.Reader.read_lattice)
ALIGNMENT = Kind("alignment", kaldi.Reader.read_alignment)
POSTERIORS = Kind("posteriors", kaldi.Reader.read_posteriors)


@contextmanager
def open_reader(name: PathLike, offset: int = 0) -> Iterator[kaldi.Reader]:
    """Open the extended file name `name` at byte `offset`. Errors in the block name the file."""
    name = os.fspath(name)
    with open_input(name) as file, add_error_context("standard input" if name == "-" else name):
        if is_plain_file(name):
            yield kaldi.Reader(file.fileno(), offset)
        elif offset:
            raise InputError("an offset needs a plain, uncompressed file")
        else:
            yield kaldi.Reader(partial(read_into, file))


def read_object[T](name: PathLike, kind: Kind[T]) -> T:
    """Read one object of type `kind`, such as `MATRIX`.

    `name` is an extended file name or an scp entry, such as `final.mat` or `feats.ark:12[0:99]`.
    """
    entry = Entry.parse(os.fspath(name))
    with open_reader(entry.name, entry.offset) as reader:
        return apply_range(kind.read(reader), entry.spans)


def apply_range(value: Any, spans: tuple[slice, ...]) -> Any:
    """Slice the array `value` by `spans`, the row and column ranges of an scp entry."""
    if not spans:
        return value
    if not isinstance(value, np.ndarray) or value.ndim < len(spans):
        raise InputError("this object type does not support the given range")
    for span, size, tolerance in zip(spans, value.shape, (MAX_ROW_OVERRUN, 0), strict=False):
        if span.stop is not None and (span.start >= size or span.stop > size + tolerance):
            raise InputError(f"the range {span.start}:{span.stop - 1} exceeds the size of {size}")
    return np.ascontiguousarray(value[spans])
