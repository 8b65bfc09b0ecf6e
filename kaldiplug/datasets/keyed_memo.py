"""Thread-safe memoization by key."""

import threading
from collections.abc import Callable
from typing import Any


class KeyedMemo:
    """Computes one value per key, under a reentrant lock."""

    def __init__(self) -> None:
        self._values: dict[object, Any] = {}
        self._lock = threading.RLock()

    def get_or_compute[T](self, key: object, compute: Callable[[], T]) -> T:
        """Return the value of `key`, calling `compute` if it has none yet."""
        with self._lock:
            if key not in self._values:
                self._values[key] = compute()
            return self._values[key]
