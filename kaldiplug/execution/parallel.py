"""Thread-based parallelism. The C++ kernels and BLAS release the GIL."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits


def count_available_cores() -> int:
    """Return the number of cores in this process's CPU affinity mask."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ordered_map[T, R](function: Callable[[T], R], items: Iterable[T], jobs: int = 1) -> Iterator[R]:
    """Yield `function(item)` for `items`, in order, on `jobs` threads with a bounded buffer."""
    if jobs == 1:
        yield from map(function, items)
        return
    with threadpool_limits(1), ThreadPoolExecutor(jobs) as pool:
        yield from pool.map(function, items, buffersize=2 * jobs)
