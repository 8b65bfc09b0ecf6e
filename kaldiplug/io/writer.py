"""Writing Kaldi tables."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from kaldiplug.errors import InputError
from kaldiplug.io.encode import BINARY_MARKER, Part, encode
from kaldiplug.io.specifier import Specifier
from kaldiplug.io.streams import open_output


class TableWriter:
    """Appends entries to the open file `archive`, and to `script` (an scp) unless it is None.

    `specifier` gives the archive's name and mode. `count` is the number of entries written.
    """

    def __init__(self, specifier: Specifier, archive: BinaryIO, script: BinaryIO | None) -> None:
        self.text = specifier.text
        self.count = 0
        self._name = specifier.archive
        self._archive = archive
        self._script = script
        self._position = 0

    def write(self, key: str, *parts: Part) -> None:
        """Write `parts` under `key`: a matrix or a vector, or the components of a larger object."""
        self.write_encoded(key, encode(*parts, text=self.text))

    def write_encoded(self, key: str, body: bytes) -> None:
        """Write `body` under `key`. It is serialized in this writer's mode, without the marker."""
        if key.split() != [key]:
            raise InputError(f"'{key}' cannot be a Kaldi key: it is empty or holds white space")
        self._position += self._archive.write(f"{key} ".encode())
        if self._script:
            self._script.write(f"{key} {self._name}:{self._position}\n".encode())
        self._position += self._archive.write(b"" if self.text else BINARY_MARKER)
        self._position += self._archive.write(body)
        self.count += 1


@contextmanager
def write_table(wspecifier: str) -> Iterator[TableWriter]:
    """Open `wspecifier` (`ark:`, `ark,t:` or `ark,scp:`), and yield its `TableWriter`.

    The files are created atomically, when the block exits without an error.
    """
    specifier = Specifier.parse(wspecifier)
    name = specifier.archive
    if not name or (specifier.script and (name == "-" or name[0] == "|" or name.endswith(".gz"))):
        raise InputError(
            f"{wspecifier}: an scp is written beside a plain file: ark,scp:x.ark,x.scp"
        )
    with ExitStack() as stack:  # the archive closes first, so an scp never refers to a missing file
        script = stack.enter_context(open_output(specifier.script)) if specifier.script else None
        yield TableWriter(specifier, stack.enter_context(open_output(name)), script)
