"""Streaming gzip decompression that reports an error only after the data before it."""

import io
from collections.abc import Buffer
from typing import Any, BinaryIO

from isal import igzip_lib

from kaldiplug.errors import InputError

_INPUT_BYTES = 1 << 16

_igzip: Any = igzip_lib  # its annotations are incomplete


class GzipReader(io.RawIOBase):
    """The decompressed bytes of `file`, which holds one or more gzip members.

    `igzip.open` reads ahead, so it would attribute a truncation to a key long before it.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._decompressor = _igzip.IgzipDecompressor(_igzip.DECOMP_GZIP)

    def readable(self) -> bool:
        """Return True."""
        return True

    def readinto(self, buffer: Buffer) -> int:
        """Fill the start of `buffer` and return the byte count, which is 0 only at the end.

        Raises InputError if the stream is empty, truncated or damaged.
        """
        output = memoryview(buffer)
        while True:
            if self._decompressor.eof:
                if not (compressed := self._read_next_member()):
                    return 0
                self._decompressor = _igzip.IgzipDecompressor(_igzip.DECOMP_GZIP)
            else:
                compressed = self._file.read(_INPUT_BYTES * self._decompressor.needs_input)
            is_exhausted = self._decompressor.needs_input and not compressed
            try:
                data = self._decompressor.decompress(compressed, len(output))
            except _igzip.IsalError as error:
                raise InputError(f"the gzip data is cut short or damaged ({error})") from None
            if data:
                output[: len(data)] = data
                return len(data)
            if is_exhausted and not self._decompressor.eof:
                raise InputError("the gzip data is cut short before its end-of-stream marker")

    def _read_next_member(self) -> bytes:
        """Return the first bytes of the next member, after any zero padding; empty at the end."""
        compressed: bytes = self._decompressor.unused_data.lstrip(b"\0")
        while not compressed and (block := self._file.read(_INPUT_BYTES)):
            compressed = block.lstrip(b"\0")
        return compressed
