"""End-to-end error rates of the default systems on the demo's trials."""

import pytest
from tables import read_scores

from kaldiplug.scoring.measures import evaluate
from kaldiplug.scoring.trials import read_trials


# The bounds on EER and minimum Cllr are at most 1.5 times the measured values. minDCF cannot exceed
# 0.1, the cost of rejecting every trial, so its bound is halfway from the measured value to 0.1.
@pytest.mark.parametrize(
    ("system", "max_eer", "max_min_dcf", "max_min_cllr"),
    [("joined", 9.375, 0.0805, 0.345), ("joined-ubm", 18.3, 0.0925, 0.57)],
)
def test_default_system_error_is_within_bounds(
    demo, trained, system, max_eer, max_min_dcf, max_min_cllr
):
    actual = evaluate(
        read_scores(trained(system) / "scores"), read_trials("data/dev/trials").labels
    )
    assert actual.eer < max_eer
    assert actual.min_dcf < max_min_dcf
    assert actual.min_cllr < max_min_cllr
