import numpy as np
import pytest
from numpy.random import default_rng
from scipy.signal import correlate

from kaldiplug.errors import InputError
from kaldiplug.feat.augment import CHAIN, add_noise, augment, change_speed

PARTS = [augment, *(part for part, _ in CHAIN)]
NOISE = 1000 * default_rng(99).standard_normal(16001, np.float32)
NOISE.flags.writeable = False


@pytest.mark.parametrize("corrupt", PARTS)
@pytest.mark.parametrize("rate", [8000, 44100])
def test_augmentation_preserves_timing_and_level(corrupt, rate):
    for seed in range(5):
        out = corrupt(NOISE, rate, default_rng(seed))
        assert (out.shape, out.dtype) == (NOISE.shape, np.float32)
        assert correlate(out, NOISE).argmax() == len(NOISE) - 1
        assert out.std() == pytest.approx(NOISE.std(), rel=0.15)
        assert (out - NOISE).std() > 1
        np.testing.assert_array_equal(out, corrupt(NOISE, rate, default_rng(seed)))


@pytest.mark.parametrize("corrupt", PARTS)
@pytest.mark.parametrize("size", [0, 1, 500])
def test_silence_stays_silent(corrupt, size):
    out = corrupt(np.zeros(size, np.float32), 8000, default_rng(0))
    np.testing.assert_allclose(out, np.zeros(size), atol=1e-6)


def test_noise_has_given_snr():
    noise = add_noise(NOISE, 8000, default_rng(0), snr=(20, 20)) - NOISE
    assert noise.std() / NOISE.std() == pytest.approx(0.1, rel=0.01)


@pytest.mark.parametrize("factor", [0.9, 1.0, 1.1])
def test_speed_scales_time(factor):
    out = change_speed(np.sin(0.3 * np.arange(9900)), factor)
    expected = np.sin(0.3 * factor * np.arange(round(9900 / factor)))
    np.testing.assert_allclose(out[200:-200], expected[200:-200], atol=1e-3)


def test_out_of_range_speed_is_refused():
    with pytest.raises(InputError, match="speed factor is 0"):
        change_speed(NOISE, 0)
