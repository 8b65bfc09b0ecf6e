"""A posterior-weighted sum of affine transforms: y = Σ_j p(j | x) (A_j x + b_j)."""

from dataclasses import dataclass

import numpy as np

from kaldiplug._core import channel, get_padded_size
from kaldiplug.arrays import Floats, Ints
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.io.store import serializable
from kaldiplug.memo import memoized_property

# Frames (frame_count, dim), and their top Gaussians' indices and posteriors (frame_count, top).
type WeightedFrames = tuple[Floats, Ints, Floats]


@serializable("piecewise affine map")
@dataclass(frozen=True, eq=False)
class PiecewiseAffine:
    """A feature transform with one affine piece per Gaussian.

    Attributes:
        weighting: The GMM that gives the posteriors p(j | x).
        top: The number of pieces that are interpolated per frame.
        pieces: The rows of A_jᵀ followed by b_j, (gaussian_count, dim + 1, dim); or the diagonal of
            A_j followed by b_j, (gaussian_count, 2, dim).
    """

    weighting: AcousticModel
    top: int
    pieces: Floats

    def __call__(self, features: Floats) -> Floats:
        """Return the mapped `features`, (frame_count, dim)."""
        return self.apply(compute_piece_weights(self.weighting, features, self.top))

    def apply(self, weighted: WeightedFrames) -> Floats:
        """Map the frames of `weighted` with its precomputed posteriors; (frame_count, dim)."""
        return channel.apply_affine_map(*weighted, self._padded_pieces)

    def compute_gradient(self, weighted: WeightedFrames, frame_gradient: Floats) -> Floats:
        """Return ∂Q/∂pieces for `weighted`, given `frame_gradient` = ∂Q/∂y (frame_count, dim)."""
        padded_gradient = channel.compute_map_gradient(
            *weighted, self._padded_pieces, frame_gradient
        )
        return padded_gradient[:, :, : self.weighting.dim]

    @memoized_property
    def _padded_pieces(self) -> Floats:
        padding = (0, get_padded_size(self.weighting.dim) - self.weighting.dim)
        return np.pad(self.pieces.astype(np.float32, copy=False), ((0, 0), (0, 0), padding))


def compute_piece_weights(weighting: AcousticModel, features: Floats, top: int) -> WeightedFrames:
    """Return `features` with the posteriors of their `top` Gaussians, renormalized to sum to 1."""
    gaussians, scores = weighting.best_gaussians(features, top)
    weights = np.exp(np.maximum(scores - scores[:, :1], -40))
    return features, gaussians, weights / weights.sum(1, keepdims=True)
