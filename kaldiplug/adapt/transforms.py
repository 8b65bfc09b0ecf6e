"""Affine transforms, one per regression class."""

from dataclasses import dataclass

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.errors import InputError
from kaldiplug.io.store import serializable


@serializable("transforms")
@dataclass(frozen=True, eq=False)
class Transforms:
    """One affine transform [A b] per class; `matrices` is (class_count, dim, dim + 1)."""

    matrices: Floats

    @classmethod
    def identity(cls, dim: int, classes: int = 1) -> Transforms:
        """Return `classes` identity transforms of dimension `dim`."""
        return cls(np.tile(np.eye(dim, dim + 1, dtype=np.float32), (classes, 1, 1)))

    @classmethod
    def from_stacked(cls, matrix: Floats) -> Transforms:
        """Split `matrix` (class_count * dim, dim + 1), the layout in archives, into transforms."""
        row_count, dim = matrix.shape[0], matrix.shape[1] - 1
        if dim < 1 or row_count == 0 or row_count % dim:
            raise InputError(f"a {row_count} × {dim + 1} matrix is not a stack of transforms [A b]")
        return cls(matrix.reshape(-1, dim, dim + 1))

    def __len__(self) -> int:
        return len(self.matrices)

    @property
    def dim(self) -> int:
        """The feature dimension."""
        return self.matrices.shape[1]

    @property
    def stacked(self) -> Floats:
        """The layout in archives, (class_count * dim, dim + 1)."""
        return self.matrices.reshape(-1, self.dim + 1)

    @property
    def linear(self) -> Floats:
        """The matrices A, (class_count, dim, dim)."""
        return self.matrices[:, :, :-1]

    @property
    def offsets(self) -> Floats:
        """The bias vectors b, (class_count, dim, 1)."""
        return self.matrices[:, :, -1:]

    def inverse(self) -> Transforms:
        """Return the inverse of each transform. Raises `InputError` if any A is singular."""
        try:
            inverse = np.linalg.inv(self.linear.astype(np.float64))
        except np.linalg.LinAlgError:
            raise InputError("the transform has no inverse; is it CMLLR?") from None
        return Transforms(np.concatenate([inverse, -inverse @ self.offsets], 2).astype(np.float32))

    def after(self, first: Transforms) -> Transforms:
        """Return the composition that applies `first` and then this transform."""
        composed = self.linear @ first.matrices
        composed[:, :, -1:] += self.offsets
        return Transforms(composed)

    def apply(self, features: Floats) -> Floats:
        """Return Ax + b for each row x of `features` (frame_count, dim). Requires one class."""
        if len(self) != 1 or features.shape[1] != self.dim:
            raise InputError(
                f"{len(self)} transform(s) of dimension {self.dim} cannot apply to every frame "
                f"of dimension {features.shape[1]}"
            )
        return features @ self.linear[0].T + self.offsets[0].T
