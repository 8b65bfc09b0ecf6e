"""Kaldi's phonetic decision tree, which maps a phone in context to its pdfs."""

import io
import struct
from dataclasses import dataclass

import numpy as np

from kaldiplug.arrays import Ints
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.io.encode import BINARY_MARKER
from kaldiplug.io.output import PathLike
from kaldiplug.io.streams import read_bytes

_PDF_CLASS_KEY = -1  # the other keys are positions in the context window


@dataclass(frozen=True, slots=True)
class _Branch:
    """Selects a child by the value of `key`: by membership in `yes_values`, or else by index."""

    key: int
    children: list[_Node]
    yes_values: frozenset[int] | None = None


type _Node = _Branch | int | None


@dataclass(frozen=True)
class DecisionTree:
    """A context of `context_width` phones, with the modelled one at index `central_position`."""

    name: str
    context_width: int
    central_position: int
    root: _Node

    @classmethod
    def read(cls, path: PathLike) -> DecisionTree:
        """Read the file `tree` of an experiment directory, in binary or in text."""
        parser = _TreeParser(read_bytes(path))
        with add_error_context(path):
            try:
                parser.expect(b"ContextDependency")
                width, position = parser.read_int(), parser.read_int()
                parser.expect(b"ToPdf")
                if not 0 <= position < width <= 100:
                    raise ValueError
                return cls(str(path), width, position, parser.read_node())
            except ValueError, struct.error, RecursionError:
                raise InputError("is damaged, or not a Kaldi decision tree") from None

    def find_first_pdfs(self, phones: Ints) -> Ints:
        """Return the pdf of pdf class 0 for each of the sequence `phones`; -1 where it has none."""
        padding = (self.central_position, self.context_width - self.central_position - 1)
        padded = np.pad(phones, padding).tolist()
        windows = (padded[index : index + self.context_width] for index in range(len(phones)))
        return np.array([self._find_pdf(window) for window in windows], np.int32)

    def _find_pdf(self, window: list[int]) -> int:
        node, values = self.root, {_PDF_CLASS_KEY: 0, **dict(enumerate(window))}
        while isinstance(node, _Branch):
            value = values.get(node.key, 0)
            index = value if node.yes_values is None else int(value not in node.yes_values)
            node = node.children[index] if index < len(node.children) else None
        return -1 if node is None else node


class _TreeParser:
    def __init__(self, data: bytes) -> None:
        self._is_binary = data.startswith(BINARY_MARKER)
        self._file = io.BytesIO(data.removeprefix(BINARY_MARKER))

    def read_token(self) -> bytes:
        token = b""
        while (byte := self._file.read(1)) and not (token and byte.isspace()):
            token += byte.strip()
        return token

    def expect(self, token: bytes) -> None:
        if self.read_token() != token:
            raise ValueError

    def read_int(self) -> int:
        if self._is_binary:
            return int(struct.unpack("<xi", self._file.read(5))[0])
        return int(self.read_token())

    def read_set(self) -> frozenset[int]:
        if self._is_binary:
            return frozenset(np.frombuffer(self._file.read(4 * self.read_int()), "<i4").tolist())
        self.expect(b"[")
        return frozenset(map(int, iter(self.read_token, b"]")))

    def read_node(self) -> _Node:
        match self.read_token():
            case b"NULL":
                return None
            case b"CE":
                return self.read_int()
            case b"TE":
                key, child_count = self.read_int(), self.read_int()
                return _Branch(key, self._read_children(b"(", child_count, b")"))
            case b"SE":
                key, yes_values = self.read_int(), self.read_set()
                return _Branch(key, self._read_children(b"{", 2, b"}"), yes_values)
        raise ValueError

    def _read_children(self, opening: bytes, count: int, closing: bytes) -> list[_Node]:
        self.expect(opening)
        children = [self.read_node() for _ in range(count)]
        self.expect(closing)
        return children
