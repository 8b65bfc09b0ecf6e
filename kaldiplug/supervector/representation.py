"""Conversion of MLLR and CMLLR transforms to supervectors."""

from dataclasses import dataclass

import numpy as np

from kaldiplug.adapt.transforms import Transforms
from kaldiplug.arrays import Floats
from kaldiplug.errors import InputError
from kaldiplug.io.store import serializable
from kaldiplug.supervector.kl_kernel import KlKernel
from kaldiplug.supervector.singular_values import (
    MIN_SINGULAR_VALUE,
    apply_spectral_function,
    parse_function,
)

COEFFICIENTS = ("model", "feature", "both")
SYMMETRIES = ("none", "symmetric", "skew", "both")


@serializable("representation")
@dataclass(frozen=True, eq=False)
class Representation:
    """Vectorizes transforms; by default, as the rows of each class's model-space [A b].

    `singular_values`, `sub_bands` and `symmetry` apply to A in that order; b is unchanged.

    Attributes:
        method: "mllr" or "cmllr". The model-space transform of CMLLR is the inverse.
        kernel: KL kernel scaling, which requires unmodified model-space coefficients.
        coefficients: The space of the transforms; one of `COEFFICIENTS`.
        singular_values: Function of the singular values, such as "power:0.5"; "" for none.
        sub_bands: Number of terms, each with consecutive singular values, that A is split into.
        symmetry: The part of A that is kept; one of `SYMMETRIES`.
        min_singular_value: Floor that is applied before `singular_values`.
    """

    method: str = "mllr"
    kernel: KlKernel | None = None
    coefficients: str = "model"
    singular_values: str = ""
    sub_bands: int = 1
    symmetry: str = "none"
    min_singular_value: float = MIN_SINGULAR_VALUE

    def __post_init__(self) -> None:
        if self.singular_values:
            parse_function(self.singular_values)
        if self.method == "mllr" and self.coefficients != "model":
            raise InputError("MLLR has no feature-space coefficients; only CMLLR has both kinds")
        if self.kernel and (self._modifies_linear_part or self.coefficients != "model"):
            raise InputError(
                "the KL kernel is defined on plain model-space coefficients; use another scaling"
            )

    def __call__(self, transforms: Transforms) -> Floats:
        """Return the float32 supervector of `transforms`, of shape (supervector_dim,)."""
        spaces = [] if self.coefficients == "model" else [transforms]
        if self.coefficients != "feature":
            spaces.append(transforms.inverse() if self.method == "cmllr" else transforms)
        return np.concatenate([self._vectorize(space) for space in spaces], dtype=np.float32)

    @property
    def _modifies_linear_part(self) -> bool:
        return bool(self.singular_values) or self.sub_bands > 1 or self.symmetry != "none"

    def _vectorize(self, transforms: Transforms) -> Floats:
        if not self._modifies_linear_part:
            return self.kernel(transforms) if self.kernel else transforms.matrices.ravel()
        linear = apply_spectral_function(
            transforms.linear, self.singular_values, self.sub_bands, self.min_singular_value
        )
        if self.symmetry != "none":
            # A's symmetric part takes the upper triangle, and its skew part the lower.
            upper, transposed = ~np.tri(transforms.dim, k=-1, dtype=bool), linear.swapaxes(2, 3)
            linear = np.where(upper, linear + transposed, linear - transposed) / 2
            if self.symmetry != "both":
                linear = linear[:, :, upper if self.symmetry == "symmetric" else ~upper]
        return np.hstack([linear.reshape(len(linear), -1), transforms.offsets[:, :, 0]]).ravel()
