import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kaldiplug as kp
from kaldiplug.scoring.operating_points import MAX_POINT_COUNT, OperatingPoints


def make_trials(nontarget_count, seed=0, decimals=10):
    labels = np.arange(nontarget_count + 200) < 200
    return np.random.default_rng(seed).normal(3.0 * labels).round(decimals), labels


@given(st.integers(0, 99), st.floats(0.002, 0.9), st.sampled_from([0, 10]))
def test_point_meets_rate_and_states_its_misses(seed, rate, decimals):
    scores, labels = make_trials(5000, seed, decimals)
    point = OperatingPoints.fit(scores, labels).find_point(rate)
    is_accepted = scores >= point.threshold
    assert is_accepted[~labels].mean() <= point.false_accept_rate <= rate
    assert point.false_accept_rate > 0.9 * rate
    assert point.miss_rate == pytest.approx(1 - is_accepted[labels].mean())


def test_size_is_bounded_and_comparisons_share_rate(tmp_path):
    kp.save(tmp_path / "points.npz", OperatingPoints.fit(*make_trials(100_000)))
    points = kp.load(tmp_path / "points.npz", OperatingPoints)
    assert len(points.points) <= MAX_POINT_COUNT
    assert points.find_point(0.04, trial_count=4) == points.find_point(0.01)


@pytest.mark.parametrize(
    ("nontarget_count", "rate", "message"),
    [
        (999, 0.01, "needs 1,000 cross-validated non-target trials, and the system has 999"),
        (3, 0.5, "the system has 3"),
        (999, 0, "between 0 and 1"),
        (999, 1, "between 0 and 1"),
        (999, float("nan"), "between 0 and 1"),
    ],
)
def test_unsupported_rate_is_refused(nontarget_count, rate, message):
    with pytest.raises(kp.InputError, match=message):
        OperatingPoints.fit(*make_trials(nontarget_count)).find_point(rate)
