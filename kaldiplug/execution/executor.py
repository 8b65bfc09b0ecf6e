"""Mapping of a function over items, and summation of statistics."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kaldiplug.execution.parallel import ordered_map
from kaldiplug.log import report_progress


@dataclass(frozen=True)
class Executor:
    """Runs passes on `jobs` threads. `ShardExecutor` distributes them over cluster jobs."""

    jobs: int = 1

    def run(
        self, work: Callable[[Any], Any], items: Sequence[Any], label: str, summed: bool
    ) -> Any:
        """Apply `work` to `items`; return the sum of the results if `summed`, or else their list.

        `label` names the pass in progress messages.
        """
        results = report_progress(ordered_map(work, items, self.jobs), label, len(items))
        return sum_statistics(results) if summed else list(results)


def sum_statistics(parts: Iterable[Any]) -> Any:
    """Return the sum of arrays, statistics or tuples of them; None if `parts` is empty.

    Arrays are added in float64. Other statistics are added in place to the first part.
    """
    result = None
    for part in parts:
        result = part if result is None else _add_statistics(result, part)
    return result


def _add_statistics(total: Any, part: Any) -> Any:
    if isinstance(part, tuple):
        return tuple(map(_add_statistics, total, part, strict=True))
    if isinstance(part, np.ndarray):
        return np.add(total, part, dtype=np.float64)
    total += part
    return total
