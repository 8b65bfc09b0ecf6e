"""Advisory file locks, which the operating system releases when a process dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kaldiplug.errors import InputError
from kaldiplug.io.output import PRIVATE_FILE_MODE
from kaldiplug.log import log


@contextmanager
def hold_lock(path: Path, *, shared: bool = False, directory_mode: int = 0o777) -> Iterator[None]:
    """Hold a lock on the file `path`, waiting for it if necessary. `shared` holders coexist.

    The last holder removes the file. Its directory is created with `directory_mode` if it is
    missing, and is then removed again if it stays empty.
    """
    is_new_directory = not path.parent.exists()
    try:
        descriptor = _acquire(path, fcntl.LOCK_SH if shared else fcntl.LOCK_EX, directory_mode)
    except OSError as error:
        cause = "Not a directory" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"{path.parent}: cannot write: {cause}") from None
    try:
        yield
    finally:
        with suppress(OSError):
            if _try_lock(descriptor, fcntl.LOCK_EX) and _is_linked(descriptor, path):
                path.unlink()
                if is_new_directory:
                    path.parent.rmdir()
        os.close(descriptor)


def is_locked(path: Path) -> bool:
    """Return whether a live process holds an exclusive lock on `path`, or may hold one."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return False


def _acquire(path: Path, operation: int, directory_mode: int) -> int:
    while True:
        path.parent.mkdir(directory_mode, parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, PRIVATE_FILE_MODE)
        try:
            if not _try_lock(descriptor, operation):
                log.warning("%s: waiting for another run in this directory to finish", path.parent)
                fcntl.flock(descriptor, operation)
            if _is_linked(descriptor, path):  # else the previous holder has removed this file
                return descriptor
        except BaseException:
            os.close(descriptor)
            raise
        os.close(descriptor)


def _try_lock(descriptor: int, operation: int) -> bool:
    try:
        fcntl.flock(descriptor, operation | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:  # some cluster file systems are mounted without locks
        log.debug("Proceeding without a file lock: %s", error)
    return True


def _is_linked(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False
