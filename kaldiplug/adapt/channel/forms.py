"""Parameterizations of a piecewise affine map. All-zero parameters give the identity.

Piece j adds the delta ((x - m_j) / s) W_j s + c_j s to x, where m_j is its Gaussian's mean and s
the average standard deviation. This normalization lets all pieces use one learning rate and one
weight decay.
"""

from abc import ABC, abstractmethod

import numpy as np

from kaldiplug.adapt.channel.piecewise import PiecewiseAffine
from kaldiplug.arrays import Floats
from kaldiplug.gmm.model import AcousticModel

type Parameters = list[Floats]

PER_GAUSSIAN_SCALE = 0.3  # per-Gaussian parameters are learned more slowly than shared ones
SUBSPACE_RANK = 40


class Form(ABC):
    """A parameterization of a map with one piece per Gaussian of the GMM `weighting`."""

    is_diagonal = False

    def __init__(self, weighting: AcousticModel) -> None:
        self._weighting = weighting
        self.gaussian_count, self.dim = weighting.means.shape
        self.row_count = 2 if self.is_diagonal else self.dim + 1
        self._means = weighting.means[:, :, None].astype(np.float32)
        self._stddevs = np.sqrt(weighting.weights @ weighting.variances).astype(np.float32)
        self._parameter_scales = np.ones((self.row_count, self.dim), np.float32)
        self._parameter_scales[-1] = self._stddevs
        if not self.is_diagonal:
            self._parameter_scales[:-1] = self._stddevs / self._stddevs[:, None]

    @abstractmethod
    def zeros(self) -> Parameters:
        """Return all-zero parameters, which give the identity map."""

    @abstractmethod
    def compute_deltas(self, parameters: Parameters) -> Floats:
        """Return W_j (or its diagonal) stacked above c_j, (gaussian_count, row_count, dim)."""

    @abstractmethod
    def backpropagate(self, parameters: Parameters, gradient: Floats) -> Parameters:
        """Return ∂Q/∂parameters, given `gradient` = ∂Q/∂deltas at `parameters`."""

    def build_map(self, parameters: Parameters, top: int) -> PiecewiseAffine:
        """Build the map for `parameters`, which interpolates `top` pieces per frame."""
        pieces = self.compute_deltas(parameters) * self._parameter_scales
        if self.is_diagonal:
            pieces[:, -1] -= pieces[:, 0] * self._means[:, :, 0]
            pieces[:, 0] += 1
        else:
            pieces[:, -1:] -= self._means.swapaxes(1, 2) @ pieces[:, :-1]
            pieces[:, :-1] += np.eye(self.dim, dtype=np.float32)
        return PiecewiseAffine(self._weighting, top, pieces)

    def compute_gradient(self, parameters: Parameters, piece_gradient: Floats) -> Parameters:
        """Return ∂Q/∂parameters, given `piece_gradient` = ∂Q/∂pieces at `parameters`."""
        means = self._means.swapaxes(1, 2) if self.is_diagonal else self._means
        centred = piece_gradient.copy()
        centred[:, :-1] -= means * piece_gradient[:, -1:]
        return self.backpropagate(parameters, centred * self._parameter_scales)


class Full(Form):
    """A full transform shared by all Gaussians, plus a full transform per Gaussian."""

    def zeros(self) -> Parameters:
        """Return zeros for the shared transform and for the per-Gaussian transforms."""
        return [
            np.zeros((count, self.row_count, self.dim), np.float32)
            for count in (1, self.gaussian_count)
        ]

    def compute_deltas(self, parameters: Parameters) -> Floats:
        """Return the sum of the shared and the scaled per-Gaussian `parameters`."""
        shared, per_gaussian = parameters
        return shared + PER_GAUSSIAN_SCALE * per_gaussian

    def backpropagate(self, parameters: Parameters, gradient: Floats) -> Parameters:
        """Return the shared and per-Gaussian gradients, given `gradient` = ∂Q/∂deltas."""
        return [gradient.sum(0, keepdims=True), PER_GAUSSIAN_SCALE * gradient]


class Diagonal(Full):
    """`Full` restricted to diagonal matrices."""

    is_diagonal = True


class Subspace(Form):
    """W_j = R_j + Σ_k θ_jk V_k and c_j = r_j + Σ_k φ_jk v_k, with diagonal R_j and k < `rank`."""

    def __init__(self, weighting: AcousticModel, rank: int = SUBSPACE_RANK) -> None:
        super().__init__(weighting)
        # θ and φ are initialized with a constant and the principal components of the means, so
        # that neighbouring Gaussians initially have similar transforms.
        centred = (weighting.means - weighting.means.mean(0)) / self._stddevs
        components = np.linalg.svd(centred, full_matrices=False)[0][:, : rank - 1]
        coordinates = PER_GAUSSIAN_SCALE * np.sqrt(self.gaussian_count) * components
        self._initial_coordinates = np.column_stack(
            [np.ones(self.gaussian_count), coordinates]
        ).astype(np.float32)
        self._diagonal_indices = np.arange(self.dim)

    def zeros(self) -> Parameters:
        """Return zeros for θ, V, φ, v and [R; r]; θ and φ are offsets from their initial values."""
        gaussian_count, dim, rank = (
            self.gaussian_count,
            self.dim,
            self._initial_coordinates.shape[1],
        )
        shapes = (
            (gaussian_count, rank),
            (rank, dim * dim),
            (gaussian_count, rank),
            (rank, dim),
            (gaussian_count, 2, dim),
        )
        return [np.zeros(shape, np.float32) for shape in shapes]

    def compute_deltas(self, parameters: Parameters) -> Floats:
        """Return [W_j; c_j] for `parameters`, (gaussian_count, dim + 1, dim)."""
        theta, matrices, phi, vectors, per_gaussian = parameters
        linear = ((self._initial_coordinates + theta) @ matrices).reshape(-1, self.dim, self.dim)
        linear[:, self._diagonal_indices, self._diagonal_indices] += (
            PER_GAUSSIAN_SCALE * per_gaussian[:, 0]
        )
        offsets = (self._initial_coordinates + phi) @ vectors + PER_GAUSSIAN_SCALE * per_gaussian[
            :, 1
        ]
        return np.concatenate([linear, offsets[:, None]], 1)

    def backpropagate(self, parameters: Parameters, gradient: Floats) -> Parameters:
        """Return the gradients of θ, V, φ, v and [R; r], given `gradient` = ∂Q/∂deltas."""
        theta, matrices, phi, vectors, _ = parameters
        linear, offsets = gradient[:, :-1].reshape(self.gaussian_count, -1), gradient[:, -1]
        return [
            linear @ matrices.T,
            (self._initial_coordinates + theta).T @ linear,
            offsets @ vectors.T,
            (self._initial_coordinates + phi).T @ offsets,
            PER_GAUSSIAN_SCALE
            * np.stack([gradient[:, self._diagonal_indices, self._diagonal_indices], offsets], 1),
        ]


FORMS: dict[str, type[Form]] = {"diagonal": Diagonal, "full": Full, "subspace": Subspace}
