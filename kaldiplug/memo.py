"""Lazily computed state of immutable objects that are shared among threads and pickled.

A value is computed once, under a lock, and becomes visible only when complete. It is left out of
pickles and deep copies, so it may be a C++ object or a large array.
"""

import threading
from collections.abc import Callable, Hashable
from typing import Any, Self, overload

_ATTRIBUTE = "_memo"


class _Memo:
    """The computed values of one object, with a lock for each key."""

    def __init__(self) -> None:
        self.values: dict[Hashable, Any] = {}
        self.locks: dict[Hashable, threading.RLock] = {}

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()


def get_or_compute[T](instance: object, key: Hashable, compute: Callable[[], T]) -> T:
    """Return the value that `instance` holds for `key`, calling `compute` if it has none yet."""
    attributes = vars(instance)
    memo = attributes.get(_ATTRIBUTE) or attributes.setdefault(_ATTRIBUTE, _Memo())
    if key not in memo.values:
        with memo.locks.setdefault(key, threading.RLock()):
            if key not in memo.values:
                memo.values[key] = compute()
    return memo.values[key]


class memoized_property[T]:
    """A property whose `getter` is evaluated through `get_or_compute`."""

    def __init__(self, getter: Callable[[Any], T]) -> None:
        self._getter = getter
        self.__doc__ = getter.__doc__

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> T: ...
    def __get__(self, instance: object, owner: type | None = None) -> Self | T:
        if instance is None:
            return self
        return get_or_compute(instance, self, lambda: self._getter(instance))
