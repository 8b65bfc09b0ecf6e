"""Kaldi's extended file names: a path, `-`, `command |` to read, or `| command` to write.

This is the only module that runs a command, and only for a name with a `|` at its end or start.
"""

import io
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

from isal import igzip

from kaldiplug.errors import InputError, add_error_context
from kaldiplug.io.gunzip import GzipReader
from kaldiplug.io.output import PathLike, atomic_output

CHUNK_BYTES = 1 << 20

_gzip: Any = igzip  # it has no type annotations

# Follows a pipeline. A command may end by SIGPIPE (141) if a later one, such as `sox … trim` or
# `head`, stops reading and succeeds. Any other status is a failure, wherever it occurs.
_EXIT_IGNORING_SIGPIPE = """
set -- "$?" "${PIPESTATUS[@]}"
[ "$1" = 141 ] || exit "$1"
for status; do [ "$status" = 0 ] || [ "$status" = 141 ] || exit "$status"; done
exit "$status"
"""


class ExtendedName(str):
    """A name from a specifier. Only such a name of a text table may be a pipe."""


def is_plain_file(name: str) -> bool:
    """Return whether `name` is an uncompressed regular file, and therefore seekable."""
    return name != "-" and not name.endswith(("|", ".gz")) and Path(name).is_file()


@contextmanager
def open_input(name: str) -> Iterator[BinaryIO]:
    """Open `name`: a file, a `.gz` file, `-` or `command |`. A failed command raises InputError."""
    if name == "-":
        yield sys.stdin.buffer
    elif name.rstrip().endswith("|"):
        with _read_pipe(name.rstrip()[:-1].strip()) as pipe:
            yield pipe
    else:
        try:
            with Path(name).open("rb") as file:
                yield io.BufferedReader(GzipReader(file), 256) if name.endswith(".gz") else file
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            if error.filename != name:
                raise
            raise InputError(f"{name}: {error.strerror}") from None


def read_into(file: BinaryIO, buffer: memoryview) -> int:
    """Read the bytes that are available from `file` into `buffer`, and return their count."""
    return file.readinto1(buffer)  # type: ignore[attr-defined]


def read_bytes(name: PathLike) -> bytes:
    """Return the content of `name`: a file, a `.gz` file, `-`, or an `ExtendedName` pipe."""
    if str(name).rstrip().endswith("|") and not isinstance(name, ExtendedName):
        return Path(name).read_bytes()
    content, chunk = bytearray(), memoryview(bytearray(CHUNK_BYTES))
    with open_input(str(name)) as file, add_error_context(name):
        while size := read_into(file, chunk):
            content += chunk[:size]
    return bytes(content)


@contextmanager
def open_output(name: str) -> Iterator[BinaryIO]:
    """Open `name`: a file, a `.gz` file, `-` or `| command`. A failure leaves no partial file."""
    if name.startswith("|"):
        # Output is spooled, so the command runs only if the block succeeds.
        with tempfile.TemporaryFile() as spool:
            yield spool
            spool.seek(0)
            status = subprocess.call(_make_shell_args(name[1:]), stdin=spool)
        if status != 0:
            raise InputError(f"the command '{name[1:].strip()}' failed with status {status}")
    elif name.endswith(".gz"):
        with atomic_output(name) as file, _gzip.IGzipFile("", "wb", 1, file, 0) as compressed:
            yield cast(BinaryIO, compressed)
    else:
        with atomic_output(name) as file:
            yield file


def _make_shell_args(command: str) -> list[str]:
    # Without pipefail, `gunzip -c missing.gz | lattice-copy ...` reads as an empty archive.
    return ["bash", "-o", "pipefail", "-c", command]


@contextmanager
def _read_pipe(command: str) -> Iterator[BinaryIO]:
    # In `a | b && c`, a SIGPIPE in `a` keeps `c` from running, so it has to stay a failure.
    allows_sigpipe = "|" in command and not re.search(r"\|.*&&", command)
    script = command + _EXIT_IGNORING_SIGPIPE if allows_sigpipe else command
    with (
        tempfile.TemporaryFile() as stderr_file,
        subprocess.Popen(
            _make_shell_args(script),
            stdout=subprocess.PIPE,
            stderr=stderr_file,
            pipesize=CHUNK_BYTES,
        ) as process,
    ):
        pipe = cast(BinaryIO, process.stdout)
        try:
            yield pipe
            with Path("/dev/null").open("wb") as null_device:
                shutil.copyfileobj(pipe, null_device)
        except InputError as error:
            try:
                status = process.wait(timeout=0.2)
            except subprocess.TimeoutExpired:
                process.kill()
                raise error from None
            if status == 0:
                raise
            raise InputError(
                f"{error} ({_describe_failure(command, status, stderr_file)})"
            ) from None
        except BaseException:
            process.kill()
            raise
        if (status := process.wait()) != 0:
            raise InputError(_describe_failure(command, status, stderr_file))


def _describe_failure(command: str, status: int, stderr_file: IO[bytes]) -> str:
    stderr_file.seek(0)
    lines = [
        line for line in stderr_file.read().decode(errors="replace").splitlines() if line.strip()
    ]
    cause = [line for line in lines if line.startswith("ERROR")][:1] or lines[-1:]
    return ": ".join([f"the command '{command}' failed with status {status}", *cause])
