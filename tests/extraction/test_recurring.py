"""Audio fingerprints, shared spans and prompts, on the demo's audio."""

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from kaldiplug.feat import recurring
from kaldiplug.feat.landmarks import (
    HASH_BITS,
    compute_hashes,
    compute_landmarks,
    merge_spans,
    select_spans,
)
from kaldiplug.feat.recurring import find_prompt_spans, find_prompts, find_shared_spans
from kaldiplug.feat.spectrogram import compute_power_spectrogram

SPAN_LISTS = st.lists(st.tuples(st.integers(0, 1300), st.integers(0, 1300)), max_size=5)


@pytest.fixture(scope="module")
def sides(demo_directory):
    """The samples of the demo's background: three consecutive sides for each speaker."""
    paths = sorted(demo_directory.glob("audio/background/*.wav"))
    return [soundfile.read(path, dtype="float32")[0] * 32768 for path in paths]


@pytest.fixture(scope="module")
def announcement(sides):
    return sides[-1][4000:36000]


def compute_masked_power(samples):
    power = compute_power_spectrogram(samples)
    energy = power.sum(axis=1)
    return power, energy > energy.max(initial=0) / 1000


def fingerprint_samples(*parts):
    return compute_landmarks(*compute_masked_power(np.concatenate(parts)))


def match_pair(first, second):
    return find_shared_spans([first], [second], np.array([[0, 0]])).get((0, 0))


def make_mask(spans, frame_count):
    mask = np.zeros(frame_count, bool)
    for start, end in spans:
        mask[start:end] = True
    return mask


def assert_arrays_equal(actual, expected):
    for actual_array, expected_array in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(actual_array, expected_array, strict=True)


def assert_spans_cover(spans, landmarks, *sample_ranges):
    """Check that `spans` hold 95 % of the speech of `sample_ranges`, and at most 0.35 s more."""
    expected = np.array(sample_ranges) // 80
    speech = select_spans(landmarks, expected)
    assert len(select_spans(speech, spans).frames) >= 0.95 * len(speech.frames)
    frame_count = landmarks.frames[-1] + 1
    allowed = make_mask(np.maximum(expected + np.array([-35, 35]), 0), frame_count)
    assert not (make_mask(spans, frame_count) & ~allowed).any()


@settings(max_examples=15)
@given(offset=st.integers(0, 40000), gain=st.floats(0.01, 10), side_index=st.integers(3, 50))
def test_announcement_is_found_at_any_offset_and_gain(
    sides, announcement, offset, gain, side_index
):
    first = fingerprint_samples(announcement, sides[0])
    second = fingerprint_samples(gain * np.insert(sides[side_index], offset, announcement))
    first_spans, second_spans = match_pair(first, second)
    assert_spans_cover(first_spans, first, (0, len(announcement)))
    assert_spans_cover(second_spans, second, (offset, offset + len(announcement)))


@pytest.mark.parametrize("subtype", ["ULAW", "GSM610"])
def test_announcement_is_found_after_resampling_noise_and_coding(
    sides, announcement, subtype, tmp_path
):
    samples = np.insert(sides[3], 20037, announcement)
    samples = soxr.resample(soxr.resample(samples, 8000, 11025), 11025, 8000)
    samples += np.random.default_rng(0).normal(0, announcement.std() * 10**-0.75, len(samples))
    soundfile.write(tmp_path / "coded.wav", samples / 65536, 8000, subtype)
    first = fingerprint_samples(announcement, sides[0])
    second = fingerprint_samples(soundfile.read(tmp_path / "coded.wav")[0] * 32768)
    assert_spans_cover(match_pair(first, second)[0], first, (0, len(announcement)))


def test_repeated_and_partial_copies_are_found(sides, announcement):
    first = fingerprint_samples(announcement, sides[0])
    second = fingerprint_samples(announcement, sides[3][:40011], announcement[:14000], sides[4])
    assert_spans_cover(match_pair(first, second)[1], second, (0, 32000), (72011, 86011))


def test_every_period_of_loop_is_found(sides, announcement):
    loop = fingerprint_samples(np.tile(announcement[:16013], 60))
    single = fingerprint_samples(sides[0], announcement)
    assert_spans_cover(match_pair(loop, single)[0], loop, (0, 60 * 16013))
    assert_spans_cover(match_pair(single, loop)[1], loop, (0, 60 * 16013))


def test_different_sides_share_nothing(sides):
    recordings = [fingerprint_samples(side) for side in sides]
    pairs = np.column_stack(np.triu_indices(len(sides), 1))
    assert find_shared_spans(recordings, recordings, pairs) == {}
    speakers = [str(index // 3) for index in range(len(sides))]
    assert len(find_prompts(recordings, speakers).frames) == 0


@pytest.mark.parametrize("sample_count", [400, 800, 32000])
def test_identical_recordings_match_everywhere(announcement, sample_count):
    landmarks = fingerprint_samples(announcement[:sample_count])
    for spans in match_pair(landmarks, landmarks):
        assert_arrays_equal(select_spans(landmarks, spans), landmarks)


@pytest.mark.parametrize("sample_count", [0, 1, 8000])
def test_digital_silence_has_no_landmarks(announcement, sample_count):
    power = compute_power_spectrogram(np.zeros(sample_count))
    empty = compute_landmarks(power, np.ones(len(power), bool))
    speech = fingerprint_samples(announcement)
    assert not any(len(array) for array in empty)
    assert match_pair(empty, empty) is match_pair(empty, speech) is None
    assert find_prompt_spans(speech, empty).shape == (0, 2)
    assert_arrays_equal(find_prompts([empty] * 3, ["a", "b", "c"]), empty)
    assert_arrays_equal(find_prompts([], []), empty)


@pytest.mark.parametrize(
    "constants", [{}, {"_MAX_SHARD_PEAKS": 2000}, {"_MIN_TABLE_POSTINGS": 10_000}]
)
def test_pair_is_independent_of_other_pairs(sides, announcement, constants, monkeypatch):
    recordings = [
        fingerprint_samples(side[: 9001 + 13 * index], announcement[: index % 2 * 20000], side)
        for index, side in enumerate(sides[:12])
    ]
    pairs = list(np.ndindex(12, 12))
    expected = {(i, j): match_pair(recordings[i], recordings[j]) for i, j in pairs}
    for name, value in constants.items():
        monkeypatch.setattr(recurring, name, value)
    actual = find_shared_spans(recordings, recordings, np.array(pairs[::-1] + pairs))
    assert actual.keys() == {(i, j) for i, j in pairs if i == j or i % 2 == j % 2 == 1}
    for pair, spans in actual.items():
        assert_arrays_equal(spans, expected[pair])


@settings(max_examples=15)
@given(spans=SPAN_LISTS)
def test_select_spans_equals_masking(sides, spans):
    power, is_speech = compute_masked_power(sides[0])
    actual = select_spans(compute_landmarks(power, is_speech), np.array(spans))
    assert_arrays_equal(actual, compute_landmarks(power, is_speech & make_mask(spans, len(power))))


@given(spans=SPAN_LISTS)
def test_merge_spans_returns_sorted_union(spans):
    merged = merge_spans(np.array(spans))
    assert (np.diff(merged.ravel()) > 0).all()
    assert (make_mask(merged, 1300) == make_mask(spans, 1300)).all()


@pytest.fixture(scope="module")
def prompted_recordings(sides, announcement):
    return [
        fingerprint_samples(np.insert(side, 3011 * index, announcement))
        for index, side in enumerate(sides[:18:3])
    ]


def test_prompt_is_stored_once_and_found_in_new_call(sides, announcement, prompted_recordings):
    prompts = find_prompts(prompted_recordings, list("abcdef"))
    assert 0.9 < len(prompts.frames) / len(fingerprint_samples(announcement).frames) < 1.2
    call = fingerprint_samples(np.insert(sides[30], 12345, announcement))
    assert_spans_cover(find_prompt_spans(call, prompts), call, (12345, 44345))
    assert len(find_prompt_spans(fingerprint_samples(sides[0]), prompts)) == 0


def test_prompts_are_independent_of_order_and_speaker_names(prompted_recordings):
    expected = find_prompts(prompted_recordings, list("aabcde"))
    assert_arrays_equal(find_prompts(prompted_recordings[::-1], list("kzbqyy")), expected)


def test_prompt_needs_three_speakers(prompted_recordings):
    assert len(find_prompts(prompted_recordings, list("aaabbb")).frames) == 0
    assert len(find_prompts(prompted_recordings, list("aaabbc")).frames) > 0


def test_prompt_is_found_on_sample_of_hashes(prompted_recordings, monkeypatch):
    expected = len(find_prompts(prompted_recordings, list("abcdef")).frames)
    monkeypatch.setattr(recurring, "_MAX_UNSAMPLED_PEAKS", 1)
    actual = len(find_prompts(prompted_recordings, list("abcdef")).frames)
    assert actual == pytest.approx(expected, rel=0.05)


def test_highest_hash_value_does_not_overflow(prompted_recordings, monkeypatch):
    def compute_extreme_hashes(landmarks):
        hashes, frames = compute_hashes(landmarks)
        hashes[:2] = 0, (1 << HASH_BITS) - 1
        return hashes, frames

    expected = match_pair(*prompted_recordings[:2])
    monkeypatch.setattr(recurring, "compute_hashes", compute_extreme_hashes)
    assert_arrays_equal(match_pair(*prompted_recordings[:2]), expected)


def test_prompt_size_is_bounded(prompted_recordings, monkeypatch):
    monkeypatch.setattr(recurring, "MAX_PROMPT_FRAMES", 200)
    assert len(find_prompts(prompted_recordings, list("abcdef")).frames) == 200


def test_invalid_arguments_are_refused(prompted_recordings):
    with pytest.raises(ValueError, match="is_speech"):
        compute_landmarks(np.zeros((5, 257)), np.ones(4, bool))
    with pytest.raises(IndexError, match="pairs"):
        find_shared_spans(prompted_recordings, prompted_recordings, np.array([[0, 6]]))
    with pytest.raises(ValueError, match="speakers"):
        find_prompts(prompted_recordings, ["a"])
