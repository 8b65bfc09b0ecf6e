import numpy as np
import pytest
from scipy.signal import lfilter

from kaldiplug.feat.cepstra import Cepstra
from kaldiplug.feat.pitch import track_pitch
from kaldiplug.feat.speech import detect_speech


def detect_both_modes(samples):
    """Decisions by energy alone, and with voicing."""
    energy = Cepstra("mfcc", 8000).compute(samples)[:, 0]
    voicing = track_pitch(samples, 8000, len(energy))[:, 1]
    return detect_speech(energy), detect_speech(energy, voicing)


@pytest.mark.parametrize("gain", [0.1, 10])
@pytest.mark.parametrize("seconds", [4, 100])
def test_detects_vowel_and_fricative_at_any_level_and_proportion(gain, seconds):
    samples = 20 * np.random.default_rng(0).standard_normal(8000 * seconds)
    samples[8000:16000] += 20 * (np.arange(8000) % 64 - 32)
    samples[16000:20000] *= 10
    samples[28000:32000] = 0
    loud, voiced = map(np.flatnonzero, detect_both_modes(gain * samples))
    np.testing.assert_allclose([loud[0], loud[-1], len(loud)], [99, 248, 150], atol=3)
    np.testing.assert_allclose([voiced[0], voiced[-1], len(voiced)], [99, 198, 100], atol=3)


@pytest.mark.parametrize("gain, pole", [(0, 0), (300, 0), (300, 0.9)])
def test_silence_and_steady_noise_hold_no_speech(gain, pole):
    noise = lfilter([gain], [1, -pole], np.random.default_rng(0).standard_normal(80000))
    for samples in (noise, np.r_[np.zeros(40000), noise], noise[:100], noise[:200]):
        assert all(speech.sum() <= 0.01 * len(speech) for speech in detect_both_modes(samples))


def test_hum_is_not_speech():
    assert not np.any(detect_both_modes(3000 * np.sin(2 * np.pi * 120 / 8000 * np.arange(40000))))
