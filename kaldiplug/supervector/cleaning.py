"""Session compensation of features, by NAP on their CMLLR transforms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kaldiplug.adapt.estimator import Estimator
from kaldiplug.adapt.transforms import Transforms
from kaldiplug.arrays import Floats
from kaldiplug.backend.nap import fit_nap
from kaldiplug.data.sides import SideFeatures
from kaldiplug.io.store import serializable


@serializable("session subspace")
@dataclass(frozen=True, eq=False)
class SessionSubspace:
    """Decomposes a side's model-space transform C_sh into speaker (C_s) and session (C_h) parts.

    Both parts include the background `mean` (supervector_dim,), so both are close to the identity.
    `directions` (rank, supervector_dim) is the NAP basis. All methods take feature-space
    transforms, as CMLLR estimates them.
    """

    mean: Floats
    directions: Floats

    @classmethod
    def fit(
        cls, transforms: Sequence[Transforms], speakers: Sequence[str], rank: int | None = None
    ) -> SessionSubspace:
        """Fit a NAP basis of `rank` to the `transforms` and `speakers`, one of each per side."""
        values = np.array([transform.inverse().matrices.ravel() for transform in transforms])
        return cls(values.mean(0, np.float64), fit_nap(values, speakers, rank).directions)

    def remove_session(self, transforms: Transforms) -> Transforms:
        """Return C_s ∘ C_sh⁻¹, which removes the session; `transforms` is C_sh⁻¹."""
        supervector = transforms.inverse().matrices.ravel()
        return self._compose(supervector - self._compute_session_offset(supervector), transforms)

    def remove_speaker(self, transforms: Transforms) -> Transforms:
        """Return C_h ∘ C_sh⁻¹, which removes the speaker; `transforms` is C_sh⁻¹."""
        supervector = transforms.inverse().matrices.ravel()
        return self._compose(self.mean + self._compute_session_offset(supervector), transforms)

    def _compute_session_offset(self, supervector: Floats) -> Floats:
        return self.directions @ (supervector - self.mean) @ self.directions

    @staticmethod
    def _compose(component: Floats, inner: Transforms) -> Transforms:
        return Transforms(component.reshape(inner.matrices.shape).astype(np.float32)).after(inner)


@serializable("feature cleaning")
@dataclass(frozen=True, eq=False)
class Cleaning:
    """Front-end step for session compensation: `estimator` is CMLLR, and `subspace` its NAP."""

    estimator: Estimator
    subspace: SessionSubspace

    def __call__(self, speech: SideFeatures) -> Floats:
        """Return the session-compensated features (frame_count, dim) of `speech`."""
        transforms = self.estimator(speech.features)
        return self.subspace.remove_session(transforms).apply(speech.features)
