import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm, rankdata

from kaldiplug.errors import InputError
from kaldiplug.feat.warp import warp


@given(st.integers(0, 50), st.integers(1, 35), st.integers(1, 60), st.sampled_from([1, 3, 1000]))
def test_warping_matches_definition(frames, dim, window, distinct):
    features = np.random.default_rng(frames).integers(distinct, size=(frames, dim)).astype("f")
    expected, size = np.empty((frames, dim)), min(window, frames)
    for t in range(frames):
        start = np.clip(t - size // 2, 0, frames - size)
        ranks = rankdata(features[start : start + size], axis=0)[t - start]
        expected[t] = norm.ppf((ranks - 0.5) / size)
    np.testing.assert_allclose(warp(features, window), expected, atol=1e-6)
    np.testing.assert_allclose(warp(-features, window), -expected, atol=1e-6)


def test_refuses_empty_window():
    with pytest.raises(InputError, match="at least 1"):
        warp(np.ones((5, 2)), 0)
