"""Atomic file output."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from kaldiplug.errors import InputError

type PathLike = str | os.PathLike[str]

PRIVATE_FILE_MODE = 0o660  # before the umask
PRIVATE_DIRECTORY_MODE = 0o770

unfinished: set[Path] = set()  # temporary files to remove at an exit without stack unwinding


@contextmanager
def atomic_output(path: PathLike, *, private: bool = False) -> Iterator[BinaryIO]:
    """Write `path` under a temporary name, and rename it on success. `-` is standard output.

    An existing file keeps its mode and group. A new `private` file has no permissions for others.
    """
    if path == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    try:
        with _open_stream_or_temporary(Path(path), private) as file:
            yield file
    except OSError as error:
        if error.filename and Path(error.filename).suffix != ".partial":
            raise  # it names its own file
        raise InputError(f"{path}: cannot write: {error.strerror}") from None


def list_partial_files(directory: Path, name_pattern: str) -> list[Path]:
    """Return the temporary files in `directory` of outputs that match the glob `name_pattern`."""
    return list(directory.glob(f".{name_pattern}.{'[0-9a-f]' * 8}.partial"))


@contextmanager
def _open_stream_or_temporary(path: Path, private: bool) -> Iterator[BinaryIO]:
    # Renaming would replace a device or a named pipe, and leave /dev/stdout's file unwritten.
    if path.exists() and (not stat.S_ISREG(path.stat().st_mode) or path.parts[1:2] == ("dev",)):
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()  # Kaldi links archives to other disks
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    existing = path.stat() if path.exists() else None
    mode = 0o600 if existing else PRIVATE_FILE_MODE if private else 0o666
    unfinished.add(temporary)
    try:
        with open(temporary, "xb", opener=partial(os.open, mode=mode)) as file:
            if existing:
                _copy_permissions(existing, file.fileno())
            yield file
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
        unfinished.discard(temporary)


def _copy_permissions(source: os.stat_result, descriptor: int) -> None:
    with suppress(OSError):  # the user is not in that group
        os.fchown(descriptor, -1, source.st_gid)
    with suppress(OSError):  # the file system has no modes
        os.fchmod(descriptor, stat.S_IMODE(source.st_mode))
