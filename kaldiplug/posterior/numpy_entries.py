"""Per-utterance matrices in NumPy's `.npy` and `.npz` files."""

import io
import math
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.errors import InputError
from kaldiplug.io.streams import read_bytes
from kaldiplug.posterior.keyed_files import NUMPY_SUFFIXES, list_keyed_files

MAX_MATRIX_BYTES = 1 << 32


def is_numpy_location(location: str) -> bool:
    """Return whether `location` is a NumPy file or a directory, rather than an rspecifier."""
    return location.lower().endswith(NUMPY_SUFFIXES) or Path(location).is_dir()


class NumpyEntries:
    """The `Entries` of `location`: one `.npz` file, whose names are the keys, or files by key.

    A file that is named after its key holds one array. Arrays are read on demand.
    """

    def __init__(self, location: str) -> None:
        self._location, self._resources = location, ExitStack()
        self._paths = list_keyed_files(location, NUMPY_SUFFIXES)
        self._archive: zipfile.ZipFile | None = None
        if Path(location).is_file() and location.lower().endswith(".npz"):
            with _translate_errors(location):
                archive = self._resources.enter_context(zipfile.ZipFile(location))
            if archive.namelist() != ["arr_0.npy"]:  # which np.savez names an anonymous array
                self._archive = archive
                self._paths = {n.removesuffix(".npy"): Path(location) for n in archive.namelist()}

    def __str__(self) -> str:
        return self._location

    def __exit__(self, error_type: object, *details: object) -> None:
        self._resources.close()

    def keys(self) -> Sequence[str]:
        """Return all utterance keys."""
        return list(self._paths)

    def finish(self) -> None:
        """Do nothing: there is no stream to complete."""

    def get(self, key: str) -> Floats | None:
        """Return the float32 matrix of `key`, without a batch axis of 1; None if it is absent."""
        if (path := self._paths.get(key)) is None:
            return None
        with _translate_errors(f"{path}: key {key}"):
            if self._archive:
                return _parse_matrix(_read_member(self._archive, f"{key}.npy"))
            if path.suffix.lower() != ".npz":
                return _parse_matrix(read_bytes(path))
            with zipfile.ZipFile(path) as archive:
                if len(names := archive.namelist()) != 1:
                    raise InputError(f"expected one array, but found {len(names)}")
                return _parse_matrix(_read_member(archive, names[0]))


@contextmanager
def _translate_errors(context: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{context}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # zipfile and NumPy raise many exception types on damaged data
        raise InputError(f"{context}: not a NumPy file, or a damaged one ({error})") from None


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > MAX_MATRIX_BYTES:
        raise InputError(f"the array exceeds {MAX_MATRIX_BYTES >> 30} GiB")
    return archive.read(name)


def _parse_matrix(content: bytes) -> Floats:
    file = io.BytesIO(content)
    np.lib.format.read_magic(file)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
    if dtype.kind != "f" or len(shape) < 2 or math.prod(shape[:-2]) != 1:
        raise InputError(f"expected floats of shape (frames, tokens), but found {dtype} {shape}")
    values = np.frombuffer(content, dtype, offset=file.tell())
    with np.errstate(over="ignore", invalid="ignore"):  # the caller rejects infinity and NaN
        return values.reshape(shape[-2:], order="F" if is_fortran else "C").astype(np.float32)
