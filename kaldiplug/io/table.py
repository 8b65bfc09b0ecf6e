"""Sequential and random-access reading of Kaldi tables."""

import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import BinaryIO

from kaldiplug._core import kaldi
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.io.keys import require_consistent_normalization
from kaldiplug.io.objects import Kind, open_reader, read_object
from kaldiplug.io.specifier import Specifier
from kaldiplug.io.streams import is_plain_file
from kaldiplug.io.text import read_script

# (source file, scp entry), a byte offset in the spool file, or None if the value was discarded.
type Location = tuple[str, str] | int | None


def read_table[T](rspecifier: str, kind: Kind[T]) -> Iterator[tuple[str, T]]:
    """Yield the (key, value) entries of `rspecifier` in order. `kind` is the value type."""
    with Table(rspecifier, kind, single_pass=True) as table:
        yield from table.items()


class Table[T](AbstractContextManager["Table[T]"]):
    """Random access by key to one or more `rspecifiers`, whose values have the type `kind`.

    Archives are scanned lazily. Entries from a pipe or a gzip stream are spooled to a temporary
    file; with `single_pass`, only those that precede the requested key are. Reads are thread-safe
    once `keys()` has been called.
    """

    def __init__(
        self, rspecifiers: str | Sequence[str], kind: Kind[T], single_pass: bool = False
    ) -> None:
        self._rspecifiers = [rspecifiers] if isinstance(rspecifiers, str) else list(rspecifiers)
        self._kind = kind
        self._single_pass = single_pass
        self._locations: dict[str, Location] = {}
        self._spool: BinaryIO | None = None
        # The scanner decodes this key's value instead of only indexing it; "" matches every key.
        self._requested_key: str | None = None
        self._is_closing = False
        self._scanner = self._scan()

    def __str__(self) -> str:
        suffix = " ..." if len(self._rspecifiers) > 1 else ""
        return "".join(self._rspecifiers[:1]) + suffix

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            if error_type is None:
                self.finish()
        finally:
            self._scanner.close()
            if self._spool:
                self._spool.close()

    def finish(self) -> None:
        """Scan to the end, to detect a truncation or a failed pipe after the last entry read."""
        self._is_closing = True
        self.keys()

    def keys(self) -> Sequence[str]:
        """Scan to the end, and return all keys in table order."""
        self._requested_key = None
        for _ in self._scanner:
            pass
        return list(self._locations)

    def items(self) -> Iterator[tuple[str, T]]:
        """Yield all (key, value) entries in table order."""
        for key in list(self._locations):
            yield key, self._load(key)
        self._requested_key = ""
        for key, value in self._scanner:
            yield key, self._load(key) if value is None else value

    def __contains__(self, key: str) -> bool:
        self._requested_key = None
        return key in self._locations or any(scanned_key == key for scanned_key, _ in self._scanner)

    def get(self, key: str) -> T | None:
        """Return the value of `key`, or None if the table has no such key."""
        if key in self._locations:
            return self._load(key)
        self._requested_key = key
        for scanned_key, value in self._scanner:
            if scanned_key == key:
                return self._load(key) if value is None else value
        if not key.isascii():
            require_consistent_normalization(self, [key], self._locations)
        return None

    def _load(self, key: str) -> T:
        location = self._locations[key]
        if isinstance(location, tuple):
            with add_error_context(f"{location[0]}: key {key}"):
                return read_object(location[1], self._kind)
        with add_error_context(f"{self}: key {key}"):
            if location is None or self._spool is None:
                raise InputError("this entry is needed twice, but the table is read only once")
            return self._kind.read(kaldi.Reader(self._spool.fileno(), location))

    def _scan(self) -> Generator[tuple[str, T | None]]:
        for rspecifier in self._rspecifiers:
            specifier = Specifier.parse(rspecifier)
            if specifier.script and specifier.archive:
                raise InputError(f"{rspecifier}: a table is read from ark: or scp:, not both")
            if specifier.script:
                for key, entry in read_script(specifier.script).items():
                    self._add_location(key, (specifier.script, entry), specifier.script)
                    yield key, None
            elif specifier.archive:
                yield from self._scan_archive(specifier.archive)

    def _scan_archive(self, name: str) -> Iterator[tuple[str, T | None]]:
        seekable = is_plain_file(name)
        with open_reader(name) as reader:
            for key in iter_archive_keys(reader):
                location: Location = (name, f"{name}:{reader.get_position()}") if seekable else None
                value = None
                with add_error_context(f"key {key}"):
                    if self._requested_key in ("", key) and (seekable or self._single_pass):
                        value = self._kind.read(reader)
                    elif seekable or self._is_closing:
                        reader.skip_object(self._kind.encoding)
                    else:
                        location = self._write_spool(reader.read_object_bytes(self._kind.encoding))
                self._add_location(key, location)
                yield key, value

    def _add_location(self, key: str, location: Location, script: str = "") -> None:
        if key in self._locations:
            prefix = f"{script}: " if script else ""
            raise InputError(f"{prefix}key {key} occurs twice; remove one of the entries")
        self._locations[key] = location

    def _write_spool(self, data: bytes) -> int:
        try:
            self._spool = self._spool or tempfile.TemporaryFile()  # noqa: SIM115
            position = self._spool.tell()
            self._spool.write(data)
            self._spool.flush()
        except OSError as error:
            raise InputError(
                f"cannot spool to {tempfile.gettempdir()}: {error.strerror}; "
                "set TMPDIR to a larger disk"
            ) from None
        return position


def iter_archive_keys(reader: kaldi.Reader) -> Iterator[str]:
    """Yield each key of `reader`. The caller must read or skip the object that follows it."""
    key = None
    while True:
        with add_error_context(f"after key {key}" if key else "at its start"):
            raw = reader.read_key()
            try:
                key = raw.decode()
            except UnicodeDecodeError:
                raise InputError(f"the key {raw[:40]!r} is not UTF-8 text") from None
        if not key:
            return
        yield key
