"""Karam and Campbell's kernel, as a scaling of each row of a transform."""

from dataclasses import dataclass

import numpy as np

from kaldiplug.adapt.regression import compute_model_stats
from kaldiplug.adapt.transforms import Transforms
from kaldiplug.arrays import Floats
from kaldiplug.errors import InputError
from kaldiplug.gmm.classes import Classes
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.io.store import serializable


@serializable("KL kernel")
@dataclass(frozen=True, eq=False)
class KlKernel:
    """Maps transforms to vectors whose squared distance is twice the per-frame KL divergence.

    The divergence is that between the adapted models. `factors` holds the Cholesky factor for each
    transform row, (class_count, dim, dim + 1, dim + 1).
    """

    factors: Floats

    @classmethod
    def fit(cls, model: AcousticModel, classes: Classes, occupancy: Floats) -> KlKernel:
        """Compute the kernel for `model` and its regression `classes`.

        `occupancy` (gaussian_count,) is each Gaussian's count over the background, at any scale.
        """
        stats = compute_model_stats(model, classes, occupancy)
        matrices = stats.matrices / stats.counts.sum()
        # A class with fewer Gaussians than dimensions is singular.
        ridge = 1e-6 * np.einsum("crii->cri", matrices)[..., None] + 1e-30
        return cls(np.linalg.cholesky(matrices + ridge * np.eye(model.dim + 1)).astype(np.float32))

    def __call__(self, transforms: Transforms) -> Floats:
        """Return the supervector (class_count * dim * (dim + 1),) of `transforms`."""
        if transforms.matrices.shape != self.factors.shape[:3]:
            raise InputError(
                f"there are {len(transforms)} transforms of dimension {transforms.dim}, but the "
                f"kernel is for {len(self.factors)} of dimension {self.factors.shape[1]}"
            )
        difference = transforms.matrices - Transforms.identity(transforms.dim).matrices
        return (difference.astype(np.float32)[:, :, None] @ self.factors).ravel()
