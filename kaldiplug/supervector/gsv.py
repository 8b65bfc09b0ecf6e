"""Gaussian supervectors."""

from dataclasses import dataclass

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.data.sides import SideFeatures
from kaldiplug.errors import InputError
from kaldiplug.factor.map import RELEVANCE, map_adapt
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.io.store import serializable


@serializable("Gaussian supervectors")
@dataclass(frozen=True, eq=False)
class GaussianSupervectors:
    """MAP offsets of the UBM means, scaled so that distances bound the KL divergence.

    Attributes:
        ubm: Universal background model.
        relevance: MAP relevance factor, in frames.
        iterations: Number of MAP iterations.
        padding: Number of all-zero Gaussians appended, to equalize gender-dependent UBM sizes.
    """

    ubm: AcousticModel
    relevance: float = RELEVANCE
    iterations: int = 3
    padding: int = 0

    def __call__(self, speech: SideFeatures) -> tuple[Floats, float]:
        """Return the supervector of `speech` and its frame count."""
        return self.compute_vector(speech.features), float(len(speech.features))

    def compute_vector(self, features: Floats) -> Floats:
        """Return the supervector ((gaussian_count + padding) * dim,) of `features`.

        `features` has shape (frame_count, dim).
        """
        ubm = self.ubm
        if features.shape[1] != ubm.dim:
            raise InputError(
                f"the features have {features.shape[1]} dimensions, but the UBM {ubm.dim}"
            )
        adapted = map_adapt(ubm, features, self.relevance, self.iterations)
        scaled = (adapted.means - ubm.means) * np.sqrt(ubm.weights[:, None] / ubm.variances)
        return np.pad(scaled.astype(np.float32), ((0, self.padding), (0, 0))).ravel()
