"""Enrolled speakers, each represented by the weight vector of a linear SVM."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.errors import InputError
from kaldiplug.io.store import serializable
from kaldiplug.memo import get_or_compute
from kaldiplug.products import compute_paired_products
from kaldiplug.svm.trainer import COST, SvmTrainer

IMPOSTOR_SCORE = -1.0  # the negative margin, near which impostors score


@serializable("speaker models", {"provenance": "origin"})
@dataclass(frozen=True, eq=False)
class LinearModels:
    """One linear SVM per enrolled speaker.

    Attributes:
        keys: The speakers' names.
        weights: A row [w, bias] per key, shape (model_count, dim + 1).
        vectors: Each key's mean enrolment vector, for backward scoring, shape (model_count, dim).
        provenance: Fingerprint of the system that produced the vectors; empty if unknown.
    """

    keys: tuple[str, ...]
    weights: Floats
    vectors: Floats
    provenance: str = ""

    def score(self, tests: Floats) -> Floats:
        """Score every model against `tests`, of shape (dim,) or (test_count, dim).

        The result has shape (model_count,) or (model_count, test_count).
        """
        self._check_dimension(tests)
        return (tests @ self.weights[:, :-1].T + self.weights[:, -1]).T

    def score_pairs(self, tests: Floats, model: Ints, test: Ints, jobs: int = 1) -> Floats:
        """Score model `model[n]` against `tests[test[n]]` for each n, on `jobs` threads.

        `tests` has shape (test_count, dim); `model`, `test` and the result have (trial_count,).
        """
        self._check_dimension(tests)
        return (
            compute_paired_products(self.weights[:, :-1], tests, model, test, jobs)
            + self.weights[model, -1]
        )

    def _check_dimension(self, tests: Floats) -> None:
        if tests.shape[-1] != self.vectors.shape[1]:
            raise InputError(
                f"the vectors have {tests.shape[-1]} values, but the models were enrolled with "
                f"{self.vectors.shape[1]}; they come from another system"
            )


@serializable("impostors")
@dataclass(frozen=True, eq=False)
class Impostors:
    """The background vectors against which speakers are enrolled. Thread-safe and picklable.

    Attributes:
        values: Shape (impostor_count, dim).
        genders: One gender per row of `values`, or empty.
        cost: liblinear's C.
    """

    values: Floats
    genders: tuple[str, ...] = ()
    cost: float = COST

    def enroll(
        self,
        speakers: Mapping[str, Floats],
        genders: Mapping[str, str] | None = None,
        jobs: int = 1,
    ) -> LinearModels:
        """Train one SVM per speaker.

        Args:
            speakers: Each speaker's vector (dim,) or matrix (side_count, dim), by name.
            genders: Gender by name. If the impostors have genders, a speaker with one is trained
                against the impostors of that gender only.
            jobs: Thread count.
        """
        keys = list(speakers)
        sides = [np.atleast_2d(speakers[key]) for key in keys]
        model_genders = [
            genders.get(key, "") if genders and any(self.genders) else "" for key in keys
        ]
        weights = np.empty((len(keys), self.values.shape[1] + 1))
        for gender in sorted(set(model_genders)):
            rows = [row for row, value in enumerate(model_genders) if value == gender]
            if gender and gender not in self.genders:
                raise InputError(
                    f"{keys[rows[0]]} has gender {gender}, but no impostor has; add some, "
                    "or leave out spk2gender to pool them"
                )
            models = self._get_trainer(gender).train([sides[row] for row in rows], jobs)
            for row, model in zip(rows, models, strict=True):
                weights[row] = model
        return LinearModels(tuple(keys), weights, np.array([x.mean(0) for x in sides]))

    def select_by_gender(self, gender: str) -> Floats:
        """Return the impostors of `gender`, or all if it is empty, shape (count, dim)."""
        return self._get_trainer(gender).impostors

    def _get_trainer(self, gender: str) -> SvmTrainer:
        def create_trainer() -> SvmTrainer:
            rows = np.array(self.genders) == gender if gender else slice(None)
            return SvmTrainer(self.values[rows], self.cost)

        return get_or_compute(self, ("trainer", gender), create_trainer)
