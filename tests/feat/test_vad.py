"""The voice activity detector, on the demo's synthetic voices and on generated non-speech."""

import itertools

import numpy as np
import pytest
import soundfile

from benchmarks.nonspeech import CODECS, GENERATORS, apply_channel
from kaldiplug._core.vad import decode_segments
from kaldiplug.feat.cepstra import Cepstra
from kaldiplug.feat.spectrogram import compute_power_spectrogram
from kaldiplug.feat.vad import detect_speech_regions, detect_speech_regions_in_features
from kaldiplug.feat.vad_regions import extend_regions, find_runs

TONE = 4000 * np.sin(2 * np.pi * 425 * np.arange(24000) / 8000)
FEATURE_OPTIONS = [
    {"kind": kind, "use_energy": use_energy, "dither": dither}
    for kind, use_energy, dither in itertools.product(("mfcc", "plp"), (True, False), (0.0, 1.0))
]


def detect_regions(samples):
    return detect_speech_regions(samples, compute_power_spectrogram(samples))


def find_loud_frames(samples):
    power = samples.reshape(-1, 80).var(1)
    return power > np.percentile(power, 95) / 20


@pytest.fixture(scope="module")
def sides(demo_directory):
    """Six speakers' samples, trimmed to their first and last loud frame."""
    trimmed = []
    for path in sorted(demo_directory.glob("audio/dev/*-0.wav"))[:6]:
        samples = soundfile.read(path, dtype="int16")[0].astype(np.float32)
        first, last = np.flatnonzero(find_loud_frames(samples))[[0, -1]] // 2 * 160
        trimmed.append(samples[first:last])
    assert len(trimmed) == 6
    return trimmed


@pytest.mark.parametrize("kind", GENERATORS)
def test_non_speech_is_rejected(kind):
    rng = np.random.default_rng(11)
    for codec, noise_rms in zip(CODECS, (0, 60, 15), strict=True):
        samples = apply_channel(GENERATORS[kind](rng, 5), rng, noise_rms, codec)
        assert len(samples) == 40000
        assert not detect_regions(samples).any(), codec


@pytest.mark.parametrize(("gain", "snr"), [(1, 99), (0.03, 99), (1, 12)])
def test_speech_is_kept(sides, gain, snr):
    rng, decisions = np.random.default_rng(0), []
    for side in sides:
        samples = apply_channel(gain * side, rng, side.std() / 10 ** (snr / 20), "GSM610")
        decisions.append(detect_regions(samples)[find_loud_frames(side)])
    assert np.concatenate(decisions).mean() > 0.99


def test_speech_over_hum_is_kept(sides):
    hum = GENERATORS["hum"](np.random.default_rng(0), len(sides[0]) / 8000)
    regions = detect_regions(sides[0] + hum * sides[0].std() / hum.std() / 6)
    assert regions[find_loud_frames(sides[0])].mean() > 0.98


@pytest.mark.parametrize(
    ("sound", "max_leaked_frames"),
    [(np.zeros(24000), 0), (np.full(24000, 8.0), 0), (TONE, 4), (7 * TONE, 4)],
    ids=["zeros", "idle_code", "tone", "loud_tone"],
)
def test_padding_stops_at_adjacent_sound(sides, sound, max_leaked_frames):
    for side in sides:
        regions = detect_regions(np.concatenate([sound, side, sound]))
        assert max(regions[:300].sum(), regions[-300:].sum()) <= max_leaked_frames
        assert regions[300:-300][find_loud_frames(side)].mean() > 0.97


def test_padding_includes_part_of_pause(sides):
    samples = apply_channel(np.pad(sides[0], 24000), np.random.default_rng(0), 100, "ULAW")
    first, last = np.flatnonzero(detect_regions(samples))[[0, -1]]
    assert 15 <= 300 - first <= 40
    assert 15 <= last - (300 + len(sides[0]) // 80) <= 40


@pytest.mark.parametrize("kind", ["ring", "fax", "chords", "hammering", "fluctuating_noise"])
def test_loud_prefix_does_not_change_later_decisions(sides, kind):
    prefix = GENERATORS[kind](np.random.default_rng(3), 5.013)
    call = np.pad(sides[1] / 10, (24000 - len(prefix) % 80, 0))
    samples = np.concatenate([prefix * 30000 / np.abs(prefix).max(), call])
    expected = detect_regions(sides[1] / 10)
    assert np.mean(detect_regions(samples)[-len(expected) :] == expected) > 0.99


def test_frame_offset_does_not_change_decisions(sides):
    """The kernels split a signal into chunks, whose boundaries move with its start and length."""
    samples = np.concatenate([np.zeros(1600), sides[0], TONE, sides[1]])
    shifted = detect_regions(np.concatenate([np.zeros(34 * 160), samples]))
    np.testing.assert_array_equal(shifted[68:], detect_regions(samples))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("length", [0, 1, 2, 80, 81, 500])
@pytest.mark.parametrize("stddev", [0, 1000])
def test_short_input_has_no_speech(length, stddev):
    rng = np.random.default_rng(0)
    regions = detect_regions(rng.normal(0, stddev, length))
    assert regions.dtype == bool and regions.tolist() == [False] * -(-length // 80)
    regions = detect_speech_regions_in_features(rng.normal(0, stddev, (length, 13)))
    assert regions.dtype == bool and regions.tolist() == [False] * length


def test_mismatched_spectrogram_is_refused():
    with pytest.raises(ValueError, match="power has 300 frames, but samples has length 80"):
        detect_speech_regions(TONE[:80], compute_power_spectrogram(TONE))


@pytest.mark.parametrize("options", FEATURE_OPTIONS, ids=str)
def test_features_detector_drops_stationary_sounds(sides, options):
    cepstra = Cepstra(sample_frequency=8000.0, **options)
    idle_line = np.random.default_rng(0).normal(0, 20, 24000)
    for sound, max_leaked_frames in ((np.zeros(24000), 3), (TONE, 10), (idle_line, 40)):
        features = cepstra.compute(np.concatenate([sound, sides[2], sound]).astype(np.float32))
        regions = detect_speech_regions_in_features(features)
        assert max(regions[:298].sum(), regions[-298:].sum()) <= max_leaked_frames
        assert regions[299:-299][find_loud_frames(sides[2])].mean() > 0.98


def test_decode_segments_matches_exhaustive_search():
    rng = np.random.default_rng(0)
    masks = [np.array(mask) for mask in itertools.product((False, True), repeat=8)]
    costs = 1.2 * np.array([len(find_runs(mask)) for mask in masks])
    for evidence in rng.normal(size=(200, 8)):
        expected = masks[np.argmax(np.array(masks) @ evidence - costs)]
        np.testing.assert_array_equal(decode_segments(evidence, 1.2), expected)


def test_extend_regions_stops_at_limit_and_barrier():
    indices = np.arange(10)
    regions = extend_regions(indices == 5, indices != 7, 3)
    assert find_runs(regions).tolist() == [[2, 7]]
