"""`ConditionModel` and the trial confidence, against their formulas."""

import numpy as np
import pytest
from audio_fixtures import read_side
from hypothesis import given
from hypothesis import strategies as st

from kaldiplug.feat.conditions import compute_audio_conditions
from kaldiplug.feat.spectrogram import compute_power_spectrogram
from kaldiplug.feat.vad import detect_speech_regions
from kaldiplug.scoring import domain
from kaldiplug.scoring.domain import (
    NEARER_END_WEIGHT,
    RECORDING_DISTANCE_RANGE,
    SAMPLING_NOISE_FRAMES,
    TRIAL_DISTANCE_RANGE,
    ConditionModel,
    compute_confidence,
)

SPEAKER_INDICES = np.repeat(np.arange(20), 3)
FRAME_COUNT = 1500
TRIAL_MIDPOINT = np.mean(TRIAL_DISTANCE_RANGE)
DISTANCES = st.lists(st.floats(0, 10), min_size=3, max_size=3).map(lambda row: np.array([row]))


def fit_model(name, values):
    speakers = [f"{index:02}" for index in SPEAKER_INDICES]
    frames = np.full(len(values), FRAME_COUNT)
    return ConditionModel.fit([{name: row} for row in values], speakers, frames)


def compute_squared_mahalanobis(point, values, min_stddev):
    covariance = np.cov(values.T, bias=True) + min_stddev**2 * np.eye(values.shape[1])
    deviation = point - values.mean(0)
    return deviation @ np.linalg.solve(covariance, deviation)


@pytest.mark.parametrize("name", ["spectrum", "noise"])
@pytest.mark.parametrize("stddev", [0, 5])
def test_distance_is_mahalanobis_over_held_out_rms_and_tolerance(name, stddev):
    rng, condition = np.random.default_rng(0), domain._CONDITIONS[name]
    values = 3 + stddev * rng.normal(size=(len(SPEAKER_INDICES), 4)) @ rng.normal(size=(4, 4))
    folds = SPEAKER_INDICES % domain._FOLD_COUNT
    held_out = [
        compute_squared_mahalanobis(row, values[folds != fold], condition.min_stddev)
        for row, fold in zip(values, folds, strict=True)
    ]
    point = rng.normal(0, 10, 4)
    squared_distance = compute_squared_mahalanobis(point, values, condition.min_stddev)
    expected = np.sqrt(squared_distance / max(np.mean(held_out), 4)) / condition.tolerance
    actual = fit_model(name, values).measure_distances({name: point}, FRAME_COUNT)
    assert actual == pytest.approx([expected])


@given(frame_count=st.integers(1, 100_000))
def test_distance_is_divided_by_sampling_noise_and_zero_if_unmeasured(frame_count):
    names = ("noise", "spectrum")
    model = ConditionModel(dict.fromkeys(names, np.ones(2)), dict.fromkeys(names, np.eye(2)))
    actual = model.measure_distances({"spectrum": np.array([4, 5])}, frame_count)
    assert actual == pytest.approx([0, 5 / np.sqrt(1 + SAMPLING_NOISE_FRAMES / frame_count)])


@pytest.mark.parametrize(
    ("model_distances", "test_distances", "expected"),
    [
        ([], [], 1),
        ([TRIAL_DISTANCE_RANGE[0], 0], [TRIAL_DISTANCE_RANGE[0], 0], 1),
        ([TRIAL_MIDPOINT], [TRIAL_MIDPOINT], 0.5),
        (
            [TRIAL_MIDPOINT / 1.5 ** (1 - NEARER_END_WEIGHT)],
            [TRIAL_MIDPOINT * 1.5**NEARER_END_WEIGHT],
            0.5,
        ),
        ([TRIAL_DISTANCE_RANGE[1]], [TRIAL_DISTANCE_RANGE[1]], 0),
        ([RECORDING_DISTANCE_RANGE[0], 0], [0, RECORDING_DISTANCE_RANGE[0]], 1),
        ([np.mean(RECORDING_DISTANCE_RANGE)], [0], 0.5),
        ([0], [RECORDING_DISTANCE_RANGE[1]], 0),
    ],
)
def test_confidence_falls_linearly_between_limits(model_distances, test_distances, expected):
    actual = compute_confidence(np.array([model_distances]), np.array([test_distances]))
    assert actual == pytest.approx([expected])


@given(first=DISTANCES, second=DISTANCES, increase=DISTANCES)
def test_confidence_is_symmetric_and_never_rises_with_distance(first, second, increase):
    confidence = compute_confidence(first, second)
    assert confidence == compute_confidence(second, first)
    assert 0 <= compute_confidence(first + increase, second) <= confidence <= 1


def test_mismatch_description_names_largest_distance():
    model = ConditionModel.for_any_telephone_speech()
    for name, distances in zip(model.means, np.eye(len(model.means)), strict=True):
        assert domain._CONDITIONS[name].description in model.describe_mismatch(1 + distances)


def test_audio_conditions_are_independent_of_gain(demo):
    samples = read_side("d00-0")
    is_speech = detect_speech_regions(samples, compute_power_spectrogram(samples))
    expected, actual = (
        compute_audio_conditions(scaled, compute_power_spectrogram(scaled), is_speech)
        for scaled in (samples, samples / 2)
    )
    for name, values in expected.items():
        assert actual[name] == pytest.approx(values, abs=0.02), name
