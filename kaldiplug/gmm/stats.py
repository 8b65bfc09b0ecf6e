"""Per-Gaussian sufficient statistics, additive over sides, speakers and jobs."""

from dataclasses import dataclass, replace

import numpy as np

from kaldiplug._core import gmm
from kaldiplug.arrays import Floats, Ints
from kaldiplug.errors import InputError
from kaldiplug.io.store import serializable


@serializable("Gaussian statistics")
@dataclass(eq=False)
class GaussStats:
    """Sparse zeroth-, first- and optionally second-order (Baum-Welch) statistics.

    Attributes:
        size: The Gaussian count of the model.
        dim: The feature dimension.
        has_squares: Whether `moments` includes the second order.
        gaussians: The Gaussian index of each row of `moments`, (row_count,).
        moments: Rows that start with [Σγx, Σγ], followed by Σγx² if `has_squares`.
        log_likelihood: The total log-likelihood of the frames, in nats.
    """

    size: int
    dim: int
    has_squares: bool
    gaussians: Ints
    moments: Floats
    log_likelihood: float

    @property
    def counts(self) -> Floats:
        """The occupancies Σγ in frames, (size,)."""
        return self._get_dense_columns(self.dim, self.dim + 1)[:, 0]

    @property
    def sums(self) -> Floats:
        """The first-order statistics Σγx, (size, dim)."""
        return self._get_dense_columns(0, self.dim)

    @property
    def squares(self) -> Floats:
        """The second-order statistics Σγx², (size, dim). Requires `has_squares`."""
        if not self.has_squares:
            raise InputError("these statistics were accumulated with second_order=False")
        return self._get_dense_columns(self.dim + 1, 2 * self.dim + 1)

    def __add__(self, other: GaussStats) -> GaussStats:
        total = replace(self, moments=self.moments.copy())
        total += other
        return total

    def __iadd__(self, other: GaussStats) -> GaussStats:
        if (self.size, self.dim, self.has_squares) != (other.size, other.dim, other.has_squares):
            raise InputError("these statistics come from different models or features")
        if self.moments.dtype != np.float64 or len(self.gaussians) < self.size:
            self.moments = self._get_dense_columns(0, self.moments.shape[1])
            self.gaussians = np.arange(self.size, dtype=np.int32)
        if other.moments.dtype == np.float32:
            gmm.scatter_add_rows(self.moments, other.gaussians, other.moments)
        else:
            self.moments[other.gaussians] += other.moments
        self.log_likelihood += other.log_likelihood
        return self

    def _get_dense_columns(self, start: int, stop: int) -> Floats:
        """Return `moments[:, start:stop]` with a zero row added for each unobserved Gaussian."""
        columns = np.zeros((self.size, stop - start))
        columns[self.gaussians] = self.moments[:, start:stop]
        return columns
