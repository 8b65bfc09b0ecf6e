"""The back end: a chain of steps that compensates and scales supervectors before scoring."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.backend.nap import fit_nap
from kaldiplug.backend.nap_variants import (
    SPEAKER_WEIGHT,
    KernelExpansion,
    fit_discriminant_nap,
    fit_wccn,
)
from kaldiplug.backend.scaling import SCALINGS, normalize_length
from kaldiplug.errors import InputError
from kaldiplug.execution.parallel import ordered_map
from kaldiplug.io.store import serializable
from kaldiplug.memo import memoized_property
from kaldiplug.products import BLOCK

COMPENSATIONS = ("nap", "dnap", "knap", "wccn", "none")

# Maps vectors (count, input_dim) to (count, output_dim).
type Step = Callable[[Floats], Floats]


@serializable("gender projection")
@dataclass(frozen=True, eq=False)
class GenderProjection:
    """Removes `axis` (dim,), the unit vector from the female mean to the male mean."""

    axis: Floats

    def __call__(self, values: Floats) -> Floats:
        """Project `axis` out of `values` (count, dim)."""
        return values - np.outer(values @ self.axis, self.axis)

    def score_genders(self, values: Floats) -> Floats:
        """Return the cosine of each row of `values` with `axis`; positive means male."""
        return normalize_length(values) @ self.axis


@serializable("row transform")
@dataclass(frozen=True, eq=False)
class RowTransform:
    """Multiplies each class's matrix by one of `matrices` (class_count, output_rows, row_count)."""

    matrices: Floats

    def __call__(self, values: Floats) -> Floats:
        """Apply to supervectors (count, class_count * row_count * column_count)."""
        class_count, output_rows, row_count = self.matrices.shape
        column_count = values.shape[1] // (class_count * row_count)
        transforms = values.reshape(len(values), class_count, row_count, column_count)
        return (self.matrices @ transforms).reshape(-1, class_count * output_rows * column_count)


@serializable("back end", {"provenance": "origin"})
@dataclass(frozen=True, eq=False)
class BackEnd:
    """A chain of steps, such as mean subtraction, NAP, WCCN, scaling and length normalization.

    Attributes:
        dim: The dimension of the input vectors.
        steps: The steps, in the order in which they apply.
        provenance: The fingerprint of the system whose vectors it was fitted to; empty if unknown.
        single_precision: Whether the steps compute in float32, and not in float64.
    """

    dim: int
    steps: tuple[Step, ...] = ()
    provenance: str = ""
    single_precision: bool = False

    @classmethod
    def fit(
        cls,
        values: Floats,
        speakers: Sequence[str],
        *,
        compensation: str = "nap",
        nap_rank: int | None = None,
        speaker_weight: float = SPEAKER_WEIGHT,
        scaling: str = "minmax",
        jobs: int = 1,
    ) -> BackEnd:
        """Fit session compensation and then scaling to the background.

        Args:
            values: One supervector per side, shape (side_count, dim).
            speakers: The speaker of each side.
            compensation: One of `COMPENSATIONS`.
            nap_rank: The number of directions to remove; by default it follows the data.
            speaker_weight: The weight of the between-speaker scatter in discriminant NAP.
            scaling: A key of `SCALINGS`.
            jobs: The thread count.
        """
        if len(values) < 2:
            raise InputError("a back end needs at least two background vectors")
        steps: tuple[Step, ...] = ()
        expanded = values
        if compensation == "knap":
            steps = (KernelExpansion.fit(values),)
            expanded = cls(values.shape[1], steps).transform(values, jobs)
        if compensation == "none" or nap_rank == 0:
            pass
        elif compensation == "dnap":
            steps = (fit_discriminant_nap(values, speakers, nap_rank, speaker_weight, jobs),)
        else:
            fit = fit_wccn if compensation == "wccn" else fit_nap
            steps = (*steps, fit(expanded, speakers, nap_rank, jobs))
        compensated = cls(values.shape[1], steps).transform(values, jobs)
        return cls(values.shape[1], (*steps, SCALINGS[scaling](compensated)))

    @memoized_property
    def output_dim(self) -> int:
        """The dimension of the transformed vectors."""
        return int(self._apply_steps(np.zeros((1, self.dim)))[0].shape[1])

    def transform(self, values: Floats, jobs: int = 1) -> Floats:
        """Apply the steps to `values`, of shape (dim,) or (count, dim), on `jobs` threads."""
        transformed = self.transform_and_score_genders(np.atleast_2d(values), jobs)[0]
        return transformed if values.ndim == 2 else transformed[0]

    def transform_and_score_genders(self, values: Floats, jobs: int = 1) -> tuple[Floats, Floats]:
        """Return `values` (count, dim) transformed, as float32, and their gender scores (count,).

        A gender score is positive for a male voice, and 0 if the chain has no gender projection.
        """
        if values.shape[-1] != self.dim:
            raise InputError(
                f"the vectors have {values.shape[-1]} values, but the back end was trained on "
                f"{self.dim}; they come from another system"
            )
        output, gender_scores = (
            np.empty((len(values), self.output_dim), np.float32),
            np.empty(len(values)),
        )

        def transform_block(start: int) -> None:
            block = slice(start, start + BLOCK)
            output[block], gender_scores[block] = self._apply_steps(values[block])

        list(ordered_map(transform_block, range(0, len(values), BLOCK), jobs))
        return output, gender_scores

    def _apply_steps(self, values: Floats) -> tuple[Floats, Floats]:
        values = values.astype(np.float32 if self.single_precision else np.float64)
        gender_scores: Floats = np.zeros(len(values))
        # An adapted chain has a second projection, which sees only what the first leaves.
        detector = next((step for step in self.steps if isinstance(step, GenderProjection)), None)
        for step in self.steps:
            if detector and step is detector:
                gender_scores = detector.score_genders(values)
            values = step(values)
        return values, gender_scores
