"""Scoring trials with stored speaker models and a table of vectors, as the stage commands do."""

from collections.abc import Mapping, Sequence

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.data.sides import Side
from kaldiplug.supervector.vectors import Vectors
from kaldiplug.svm.models import Impostors, LinearModels
from kaldiplug.verifiers.linear import EnrolledVectors, LinearVerifier
from kaldiplug.verifiers.protocol import TrialOperand, compute_raw_scores


def make_test_operand(
    keys: Sequence[str],
    values: Floats,
    groups: Mapping[str, Sequence[int]],
    genders: Mapping[str, str],
    trial_to_key: Ints,
) -> TrialOperand:
    """Return the tests of some trials, whose speech frame counts are unknown.

    Args:
        keys: The key of each row of `values`.
        values: The vectors, shape (vector_count, dim).
        groups: Each test's rows of `values`, by test key.
        genders: The gender by test key, which selects a test's impostors in backward scoring.
        trial_to_key: Each trial's index into `groups`, shape (trial_count,).
    """
    row_to_gender = {groups[key][0]: gender for key, gender in genders.items()}
    sides = tuple(Side(key, gender=row_to_gender.get(row, "")) for row, key in enumerate(keys))
    vectors = Vectors(sides, values, np.full(len(keys), np.inf))
    return TrialOperand(vectors, list(groups), list(groups.values()), trial_to_key)


def score_enrolled_models(
    models: LinearModels,
    trial_to_model: Ints,
    tests: TrialOperand,
    impostors: Impostors | None,
    jobs: int,
) -> Floats:
    """Return the score of each trial, shape (trial_count,).

    Args:
        models: The enrolled speakers.
        trial_to_model: Each trial's index into `models.keys`, shape (trial_count,).
        tests: The other operand, from `make_test_operand`.
        impostors: If given, each test is enrolled against them too, and the forward and backward
            scores are averaged.
        jobs: The thread count.
    """
    count = len(models.keys)
    vectors = EnrolledVectors(
        tuple(map(Side, models.keys)), models.vectors, np.full(count, np.inf), models=models
    )
    operand = TrialOperand(vectors, models.keys, [[row] for row in range(count)], trial_to_model)
    verifier = LinearVerifier((), Impostors(models.vectors[:0]) if impostors is None else impostors)
    return compute_raw_scores(verifier, impostors is not None, operand, tests, jobs)
