"""The weights of subsystems and embeddings, on simulated Gaussian scores."""

import numpy as np
import pytest

from kaldiplug.training.subsystem_weights import (
    MIN_SUPERVECTOR_WEIGHT,
    fit_embedding_weights,
    fit_subsystem_weights,
)

IS_TARGET = np.arange(20_000) % 4 == 0


def simulate_scores(separations):
    noise = np.random.default_rng(0).normal(size=(len(IS_TARGET), len(separations)))
    return noise + np.outer(IS_TARGET, separations)


def test_weights_of_independent_scores_equal_separation_over_variance():
    weights = fit_subsystem_weights(simulate_scores([4, 2, 2]) * [1, 1, 0.5], IS_TARGET, 40)
    assert weights == pytest.approx([1.2, 0.6, 1.2], rel=0.05)


@pytest.mark.parametrize("separation", [0, -3])
def test_uninformative_or_reversed_subsystem_gets_almost_no_weight(separation):
    weights = fit_subsystem_weights(simulate_scores([3, separation]), IS_TARGET, 40)
    assert 0 < weights[1] < 0.03 * weights[0]


def test_duplicated_subsystem_shares_its_weight():
    weights = fit_subsystem_weights(simulate_scores([3, 3])[:, [0, 0, 1]], IS_TARGET, 200)
    assert weights == pytest.approx([0.75, 0.75, 1.5], rel=0.05)


@pytest.mark.parametrize(("separation", "expected"), [(3, 10), (0, 10 / MIN_SUPERVECTOR_WEIGHT)])
def test_embedding_factor_is_limited_by_supervector_floor(separation, expected):
    scores, cosines = np.hsplit(simulate_scores([separation, 3]) * [1, 0.1], 2)
    factors = fit_embedding_weights(scores[:, 0], cosines, IS_TARGET, 40)
    assert factors == pytest.approx([expected], rel=0.05)
