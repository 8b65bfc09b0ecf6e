import numpy as np
import pytest
import soundfile

from kaldiplug.errors import InputError
from kaldiplug.feat.augmentations import SPEED_FACTORS, compute_speed_perturbed
from kaldiplug.feat.cepstra import Cepstra
from kaldiplug.feat.pitch import VOICING_THRESHOLD, track_pitch


def synthesize_harmonics(f0, rate):
    """The harmonics from 300 to 3400 Hz of a pitch given for each sample, at unit power."""
    phase = 2 * np.pi * np.cumsum(f0) / rate
    wave = sum((abs(k * f0 - 1850) < 1550) * np.sin(k * phase) / k for k in range(1, 60))
    return wave / wave.std()


@pytest.mark.parametrize("rate", [8000, 16000])
@pytest.mark.parametrize("middle", [80, 120, 210, 360])
def test_tracks_noisy_gsm_speech_without_fundamental(tmp_path, rate, middle):
    f0 = middle * np.exp(0.15 * np.sin(2 * np.pi * 1.5 * np.arange(2 * rate) / rate))
    noisy = synthesize_harmonics(f0, rate) + 0.3 * np.random.default_rng(0).standard_normal(len(f0))
    soundfile.write(tmp_path / "a.wav", noisy / 20, rate, "GSM610")
    track = track_pitch(soundfile.read(tmp_path / "a.wav", len(f0))[0] * 32768, rate, 198)
    error = abs(track[:, 0] - np.log(f0[rate // 80 :: rate // 100][:198]))
    assert error.max() < 0.05
    assert np.median(error) < 0.005
    assert (track[:, 1] > VOICING_THRESHOLD).mean() > 0.95


def test_interpolates_over_unvoiced_frames():
    noise = np.random.default_rng(0).standard_normal(4000)
    parts = (
        synthesize_harmonics(np.full(4000, 100.0), 8000),
        noise,
        synthesize_harmonics(np.full(4000, 140.0), 8000),
    )
    log_f0, voicing = track_pitch(1000 * np.concatenate(parts), 8000, 148).T
    np.testing.assert_allclose(np.exp(log_f0[[20, 120]]), [100, 140], rtol=0.005)
    assert abs(np.diff(log_f0)).max() < 0.03
    assert voicing[52:96].max() < VOICING_THRESHOLD < voicing[2:46].min() <= voicing.max() <= 1


def test_dominant_harmonic_is_not_tracked():
    samples = synthesize_harmonics(np.full(24000, 150.0), 8000)
    samples[8000:12000] += 10 * np.sin(2 * np.pi * 450 / 8000 * np.arange(4000))
    np.testing.assert_allclose(np.exp(track_pitch(1000 * samples, 8000, 298)[:, 0]), 150, rtol=0.05)


@pytest.mark.parametrize("size, frames", [(0, 0), (1, 1), (8000, 98)])
@pytest.mark.parametrize("offset", [0, 3000])
def test_silence_is_unvoiced(size, frames, offset):
    track = track_pitch(np.full(size, offset, np.float32), 8000, frames)
    assert track.shape == (frames, 2)
    assert np.isfinite(track).all()
    assert (track[:, 1] < 0.1).all()


def test_invalid_arguments_are_refused():
    with pytest.raises(InputError, match="pitch range"):
        track_pitch(np.zeros(800), 8000, 8, min_f0=300, max_f0=200)
    with pytest.raises(InputError, match="cannot extract 8 frames from 0 samples"):
        track_pitch(np.zeros(0), 8000, 8)


@pytest.mark.parametrize("rate", [11025, 22050])
def test_frames_keep_kaldi_shift_in_long_file(rate):
    f0 = np.repeat([100.0, 140.0], [60 * rate, rate])
    cepstra, samples = Cepstra(sample_frequency=rate), 1000 * np.sin(2 * np.pi * f0.cumsum() / rate)
    track = track_pitch(samples, rate, len(cepstra.compute(samples)))
    change = np.argmax(np.exp(track[100:, 0]) > 120) + 100
    assert change == pytest.approx((60 - 0.0125) * rate / cepstra.shift_samples, abs=2)


@pytest.mark.parametrize("rate", [8000, 22050, 44100])
@pytest.mark.parametrize("speed", SPEED_FACTORS.values())
def test_speed_perturbation_keeps_frame_count(rate, speed):
    cepstra = Cepstra(sample_frequency=rate)
    samples = np.random.default_rng(0).standard_normal(30 * rate, np.float32)
    expected = len(cepstra.compute(samples))
    assert len(compute_speed_perturbed(samples, cepstra, 25.0, speed)) == pytest.approx(
        expected, abs=1
    )
