"""Per-utterance inputs of a posterior source: a Kaldi table, or an in-memory mapping."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol


class Entries(Protocol):
    """The part of the `Table` interface that a posterior source uses."""

    def get(self, key: str) -> Any:
        """Return the entry of utterance `key`, or None if it is absent."""

    def keys(self) -> Sequence[str]:
        """Return all utterance keys."""

    def finish(self) -> None:
        """Complete reading, and raise any pending read error."""

    def __exit__(self, error_type: object, *details: object) -> None: ...


@dataclass(frozen=True)
class InMemoryEntries[T]:
    """`Entries` backed by the mapping `by_key`; `name` identifies them in error messages."""

    name: str
    by_key: Mapping[str, T]

    def __str__(self) -> str:
        return self.name

    def get(self, key: str) -> T | None:
        """Return the entry of utterance `key`, or None if it is absent."""
        return self.by_key.get(key)

    def keys(self) -> Sequence[str]:
        """Return all utterance keys."""
        return list(self.by_key)

    def finish(self) -> None:
        """Do nothing: there is no stream to complete."""

    def __exit__(self, error_type: object, *details: object) -> None:
        pass
