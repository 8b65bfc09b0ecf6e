"""Sharing intermediate results among the subsystems that work on one side."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_results: ContextVar[dict[Hashable, Any] | None] = ContextVar("shared results", default=None)


@contextmanager
def share_results() -> Iterator[None]:
    """Keep the results of this thread's `compute_shared` calls until the outermost block ends."""
    results = _results.get()
    token = _results.set({} if results is None else results)
    try:
        yield
    finally:
        _results.reset(token)


def compute_shared[T](key: Hashable, compute: Callable[[], T]) -> T:
    """Return `compute()`, which runs once per `key` inside `share_results`. Do not modify it."""
    if (results := _results.get()) is None:
        return compute()
    if key not in results:
        results[key] = compute()
    return results[key]
