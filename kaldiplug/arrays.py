"""Array type aliases, and uniform subsampling."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]


def subsample(length: int, max_count: int) -> slice:
    """Return a slice that selects at most `max_count` evenly spaced rows out of `length`."""
    return slice(None, None, -(-length // max_count) or 1)
