import numpy as np
import pytest
from tables import assert_close

import kaldiplug as kp
from kaldiplug.backend import nap


def simulate_background(dim, speakers=30):
    rng = np.random.default_rng(dim)
    speaker_indices = rng.permutation(np.arange(3 * speakers + 2) % speakers)
    values = rng.normal(size=(speakers, dim))[speaker_indices] + rng.normal(
        size=(len(speaker_indices), dim)
    )
    return values * np.geomspace(3, 0.3, dim), [f"s{n}" for n in speaker_indices]


@pytest.mark.parametrize(("dim", "iterative"), [(20, False), (200, False), (200, True)])
def test_back_end_applies_nap_then_min_max(monkeypatch, dim, iterative):
    if iterative:
        monkeypatch.setattr(nap, "MAX_DENSE_EIGH_SIZE", 0)
    values, speakers = simulate_background(dim)
    within = values - [values[np.array(speakers) == speaker].mean(0) for speaker in speakers]
    nap_basis = np.linalg.svd(within)[2][:4]
    projection = np.eye(dim) - nap_basis.T @ nap_basis
    low, high = (values @ projection).min(0), (values @ projection).max(0)
    tests = np.random.default_rng(1).normal(size=(5, dim))
    expected = (2 * (tests @ projection - low) / (high - low) - 1) / np.sqrt(dim)
    back_end = kp.BackEnd.fit(values, speakers, nap_rank=4)
    assert_close(back_end.transform(tests), expected)
    assert_close(back_end.transform(tests[0]), expected[0])


@pytest.mark.parametrize(("dim", "speakers", "rank"), [(200, 60, 50), (200, 4, 5), (5, 30, 2)])
def test_default_nap_rank_depends_on_data(dim, speakers, rank):
    assert len(nap.fit_nap(*simulate_background(dim, speakers)).directions) == rank


def test_constant_values_are_scaled_to_zero():
    values, speakers = simulate_background(20)
    values[:, 3], values[:, 4] = 0, 1
    compensated = kp.BackEnd.fit(values, speakers).transform(values + 1e-6)
    assert np.isfinite(compensated).all() and not compensated[:, 3:5].any()
