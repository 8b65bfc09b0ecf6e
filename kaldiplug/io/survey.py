"""Detection of the type and size of Kaldi objects, which archives do not declare."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from kaldiplug._core import kaldi
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.io.encode import BINARY_MARKER
from kaldiplug.io.objects import apply_range, open_reader
from kaldiplug.io.specifier import Entry
from kaldiplug.io.table import iter_archive_keys
from kaldiplug.io.text import read_script

FST_MAGIC = b"\xd6\xfd\xb2\x7e"
PEEK_BYTES = 4096

_SIZED_INT = np.dtype([("size", "i1"), ("value", "<i4")])
_MIN_WEIGHT_BITS = 1 << 25  # read as int32, every float weight is above this and every id below


class Shape(NamedTuple):
    """An object's type name `kind`, and its `sizes` by unit, such as rows or frames."""

    kind: str
    sizes: Mapping[str, int]


def iter_archive_shapes(reader: kaldi.Reader) -> Iterator[tuple[str, Shape]]:
    """Yield the key and `Shape` of each entry of the archive that `reader` is open on."""
    for key in iter_archive_keys(reader):
        with add_error_context(f"key {key}"):
            yield key, read_shape(reader)


def iter_script_shapes(script: str) -> Iterator[tuple[str, Shape]]:
    """Yield the key and `Shape` of each entry of the scp file `script`."""
    for key, text in read_script(script).items():
        with add_error_context(f"{script}: key {key}"):
            entry = Entry.parse(text)
            with open_reader(entry.name, entry.offset) as reader:
                shape = read_shape(reader, entry.spans)
        yield key, shape


def read_shape(reader: kaldi.Reader, spans: tuple[slice, ...] = ()) -> Shape:
    """Consume the next object of `reader`, and return its `Shape` after the scp range `spans`."""
    prefix = reader.peek(PEEK_BYTES)
    if prefix.startswith(FST_MAGIC) or re.match(rb"[ \r]*\n(\r?\n|\d+\s)", prefix):
        lattice = reader.read_lattice()
        return Shape("lattice", {"states": lattice.state_count, "arcs": lattice.arc_count})
    if prefix.startswith(BINARY_MARKER + b"\4"):
        return (
            _read_posteriors_shape(reader)
            if _has_weights(reader)
            else _read_alignment_shape(reader)
        )
    if re.match(rb" *\[[^\]\n]*\] *\[", prefix):
        return _read_posteriors_shape(reader)
    if re.match(rb"[ \r]*(\n|\d+\s)", prefix):
        return _read_alignment_shape(reader)
    if not re.match(rb"\0B[CDF][MV]|\s*\[", prefix):
        raise InputError("this is not a matrix, vector, lattice, alignment or posterior")
    array = apply_range(reader.read_array(), spans)
    names = ("rows", "columns") if array.ndim == 2 else ("values",)
    sizes = dict(zip(names, array.shape, strict=True))
    if nonfinite_count := array.size - int(np.isfinite(array).sum()):
        sizes["NaN or infinite"] = nonfinite_count
    qualifier = (
        "compressed " if prefix.startswith(b"\0BC") else "double " * prefix.startswith(b"\0BD")
    )
    return Shape(qualifier + ("matrix" if array.ndim == 2 else "vector"), sizes)


def _has_weights(reader: kaldi.Reader) -> bool:
    """Return whether the next binary object is a posterior; an alignment has the same header."""
    frame_count = int.from_bytes(reader.peek(7)[3:], "little")
    data = reader.peek(7 + _SIZED_INT.itemsize * min(frame_count + 2, 100_000))[7:]
    numbers = np.frombuffer(data, _SIZED_INT, len(data) // _SIZED_INT.itemsize)
    is_in_object = np.logical_and.accumulate(numbers["size"] == 4)  # the next key may follow
    return bool((numbers["value"][is_in_object] >= _MIN_WEIGHT_BITS).any())


def _read_alignment_shape(reader: kaldi.Reader) -> Shape:
    return Shape("alignment", {"frames": len(reader.read_alignment())})


def _read_posteriors_shape(reader: kaldi.Reader) -> Shape:
    offsets, ids, _ = reader.read_posteriors()
    return Shape("posteriors", {"frames": len(offsets) - 1, "weights": len(ids)})
