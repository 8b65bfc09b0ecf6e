"""Estimating MLLR and CMLLR transforms."""

from dataclasses import dataclass

import numpy as np

from kaldiplug._core import regression
from kaldiplug.adapt.regression import RegressionStats, compute_prior_stats
from kaldiplug.adapt.transforms import Transforms
from kaldiplug.arrays import Floats, Ints
from kaldiplug.errors import InputError
from kaldiplug.gmm.classes import Classes
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.io.store import serializable
from kaldiplug.memo import memoized_property
from kaldiplug.posterior.posteriors import Posteriors

METHODS = ("mllr", "cmllr")
PRIOR_FRAMES = 300.0
SWEEPS = 40  # row-by-row CMLLR iterations; the default of gmm-est-fmllr
MIN_PIVOT = 1e-5  # smaller pivots are within the rounding error of float32 statistics


@serializable("estimator")
@dataclass(frozen=True, eq=False)
class Estimator:
    """Estimates MLLR transforms of the model means, or CMLLR (fMLLR) transforms of the features.

    Attributes:
        method: `mllr` or `cmllr`.
        model: The speaker-independent acoustic model or UBM.
        classes: The regression classes, each of which gets one transform.
        prior_frames: The weight of the identity prior, in frames per class; 0 disables it.
        occupancy: The distribution of the prior's frames, (gaussian_count,). The default is the
            mixture weights, which weights all pdfs equally.
        blocks: The sizes of the diagonal blocks of A; empty for a full matrix.
        pdf_weights: Scale factors for the pdf posteriors, (pdf_count,).
        sweeps: The number of row-by-row CMLLR iterations.
        rounded: Allows int16 accumulation, which is faster and changes a transform by about 1e-4.
    """

    method: str
    model: AcousticModel
    classes: Classes
    prior_frames: float = PRIOR_FRAMES
    occupancy: Floats | None = None
    blocks: tuple[int, ...] = ()
    pdf_weights: Floats | None = None
    sweeps: int = SWEEPS
    rounded: bool = False

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"method must be mllr or cmllr, got '{self.method}'")
        if self.blocks and sum(self.blocks) != self.model.dim:
            raise InputError(
                f"blocks={self.blocks} must sum to the model's {self.model.dim} dimensions"
            )
        if self.occupancy is not None and len(self.occupancy) != len(self.model):
            raise InputError("the prior's statistics were accumulated with another model")

    def __call__(self, features: Floats, posteriors: Posteriors | None = None) -> Transforms:
        """Estimate transforms from `features` and `posteriors`; see `accumulate`."""
        return self.solve(self.accumulate(features, posteriors))

    def accumulate(self, features: Floats, posteriors: Posteriors | None = None) -> RegressionStats:
        """Accumulate statistics from `features` (frame_count, dim) and their pdf `posteriors`.

        `posteriors` is optional for a UBM.
        """
        if posteriors is None:
            posteriors = Posteriors.single_state(len(features))
        kernel, classes = self.model.kernel, (self.classes.gaussian_to_class, len(self.classes))
        if self.method == "cmllr":
            sums = regression.accumulate_cmllr_stats(
                kernel, *classes, features, posteriors.arrays, self._pdf_weights, self.rounded
            )
        else:
            stats = self.model.stats(features, posteriors, pdf_weights=self._pdf_weights)
            sums = regression.accumulate_mllr_stats(
                kernel, *classes, stats.gaussians, stats.moments, self.rounded
            )
        return RegressionStats(*sums)

    def solve(self, stats: RegressionStats) -> Transforms:
        """Return one transform per class from `stats` and the prior.

        Raises `InputError` if the statistics of a class are singular.
        """
        total = stats + self._prior if self.prior_frames else stats
        matrices = []
        for index, name in enumerate(self.classes.names):
            matrix = regression.solve_transform(
                self.method == "cmllr",
                total.quadratic[index],
                total.linear[index],
                total.counts[index],
                self._row_to_block,
                0.0 if self.prior_frames else MIN_PIVOT,
                self.sweeps,
            )
            if matrix is None or not np.isfinite(matrix).all():
                raise InputError(
                    f"class {name} has singular statistics, from {stats.counts[index]:.0f} frames; "
                    "increase prior_frames, or use fewer classes"
                )
            matrices.append(matrix)
        return Transforms(np.stack(matrices))

    @memoized_property
    def _pdf_weights(self) -> Floats:
        class_mask = self.classes.pdf_weights(self.model)
        return class_mask if self.pdf_weights is None else class_mask * self.pdf_weights

    @memoized_property
    def _row_to_block(self) -> Ints:
        blocks = self.blocks or (self.model.dim,)
        return np.repeat(np.arange(len(blocks), dtype=np.int32), blocks)

    @memoized_property
    def _prior(self) -> RegressionStats:
        occupancy = self.model.weights if self.occupancy is None else self.occupancy
        occupancy = occupancy * self._pdf_weights[self.model.gaussian_to_pdf]
        constrained = self.method == "cmllr"
        return compute_prior_stats(
            self.model, self.classes, occupancy, self.prior_frames, constrained
        )
