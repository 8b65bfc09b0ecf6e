"""The default system's scoring and back end against naive formulas, and its size limits."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power
from tables import assert_close

from kaldiplug.backend import cosine_chain, nap
from kaldiplug.backend.cosine_chain import (
    MAX_WHITENED_DIRECTIONS,
    SPEAKER_EMPHASIS,
    fit_cosine_chain,
)
from kaldiplug.backend.scaling import normalize_length
from kaldiplug.data.datadir import DataDir
from kaldiplug.data.sides import Side
from kaldiplug.supervector.vectors import Vectors
from kaldiplug.svm import trainer
from kaldiplug.svm.models import IMPOSTOR_SCORE, Impostors
from kaldiplug.training import calibration as train_calibration
from kaldiplug.training.subsystems import subsample_speakers
from kaldiplug.verifiers import linear as linear
from kaldiplug.verifiers.linear import CosineFusion, LinearVerifier

CLASS_COUNT, ROW_COUNT, NAP_RANK = 2, 4, 3
SPEAKER_INDICES = np.repeat(np.arange(30), 4)


@pytest.fixture(scope="module")
def transforms():
    """Supervectors of `CLASS_COUNT` affine transforms, whose rows have correlated noise."""
    rng, shape = np.random.default_rng(0), (CLASS_COUNT, ROW_COUNT, ROW_COUNT + 1)
    mixing = np.eye(ROW_COUNT) + rng.normal(0, 0.3, (CLASS_COUNT, ROW_COUNT, ROW_COUNT))
    values = 5 * np.eye(*shape[1:]) + rng.normal(size=(30, *shape))[SPEAKER_INDICES]
    values += mixing @ rng.normal(size=values.shape)
    sides = tuple(
        Side(str(row), speaker=f"{index:02}") for row, index in enumerate(SPEAKER_INDICES)
    )
    flattened = values.reshape(len(sides), -1).astype(np.float32)
    return Vectors(sides, flattened, np.full(len(sides), 1000))


def split_transforms(values):
    return values.reshape(len(values), CLASS_COUNT, ROW_COUNT, ROW_COUNT + 1)


@pytest.mark.parametrize("uses_genders", [False, True])
@pytest.mark.parametrize("is_large", [False, True])
def test_score_is_weighted_svm_plus_as_norm_cosine(monkeypatch, uses_genders, is_large):
    rng = np.random.default_rng(0)
    values, tests = (normalize_length(rng.normal(size=(count, 30))) for count in (40, 6))
    speakers = {
        f"s{count}": normalize_length(rng.normal(size=(count, 30))) for count in range(1, 6)
    }
    genders = dict(zip(speakers, "fmfff", strict=True))
    impostor_genders = tuple("fm" * 20) if uses_genders else ()
    svm_scores = Impostors(values, impostor_genders).enroll(speakers, genders).score(tests)
    expected = 1.5 * (svm_scores - IMPOSTOR_SCORE)
    for row, (key, sides) in enumerate(speakers.items()):
        model = sides.mean(0) / np.linalg.norm(sides.mean(0))
        cohort = values[np.array(impostor_genders) == genders[key]] if uses_genders else values
        nearest = sorted(cohort @ model)[-len(cohort) // 4 :]
        expected[row] += (tests @ model - np.mean(nearest)) / np.std(nearest)

    if is_large:
        monkeypatch.setattr(linear, "BLOCK", 2)
        monkeypatch.setattr(trainer, "MAX_GRAM_SIZE", 5)
    verifier = LinearVerifier((), Impostors(values, impostor_genders), CosineFusion(1.5, 0.25))
    assert_close(verifier.enroll(speakers, genders, 1).score(tests), expected, 1e-3)


def test_as_norm_stddev_has_floor():
    impostors = Impostors(np.tile([0.6, 0.8], (4, 1)))
    verifier = LinearVerifier((), impostors, CosineFusion(0.0, min_cohort_stddev=0.1))
    models = verifier.enroll({"ann": np.array([[1.0, 0]])}, {}, 1)
    assert models.score(np.array([1.0, 0])) == pytest.approx([(1 - 0.6) / 0.1])


@pytest.mark.parametrize("kept_row_count", [ROW_COUNT, ROW_COUNT - 1])
@pytest.mark.parametrize("is_large", [False, True])
def test_back_end_equals_nap_then_row_whitening_with_emphasis(
    monkeypatch, transforms, is_large, kept_row_count
):
    mean = transforms.values.mean(0, np.float64)
    normalized = normalize_length(transforms.values - mean)
    between = np.array([normalized[index == SPEAKER_INDICES].mean(0) for index in range(30)])
    within = normalized - between[SPEAKER_INDICES]
    nap_basis = np.vstack([np.linalg.svd(within)[2][:NAP_RANK], mean])
    projection = np.eye(len(mean)) - np.linalg.pinv(nap_basis) @ nap_basis

    def compute_row_scatter(values, class_index):
        return sum(each @ each.T for each in split_transforms(values @ projection)[:, class_index])

    def raise_to_power(scatter, exponent):
        return fractional_matrix_power(scatter * ROW_COUNT / np.trace(scatter), exponent).real

    expected = split_transforms((transforms.values - mean) @ projection)
    for index in range(CLASS_COUNT):
        whitening = raise_to_power(compute_row_scatter(within, index), -0.5)
        speaker_scatter = whitening @ compute_row_scatter(between, index) @ whitening
        emphasis = raise_to_power(speaker_scatter, SPEAKER_EMPHASIS)
        axes = np.linalg.svd(speaker_scatter)[0][:, :kept_row_count]
        expected[:, index] = axes @ axes.T @ emphasis @ whitening @ expected[:, index]

    # The leading principal components are scaled down to the next one.
    expected = expected.reshape(len(expected), -1)
    _, singular_values, directions = np.linalg.svd(normalize_length(expected), full_matrices=False)
    scales = np.minimum(1, singular_values[MAX_WHITENED_DIRECTIONS] / singular_values)
    expected = expected @ directions.T * scales @ directions

    if is_large:
        monkeypatch.setattr(nap, "MAX_DENSE_EIGH_SIZE", 0)
    monkeypatch.setattr(cosine_chain, "MAX_ROW_COUNT", kept_row_count)
    actual, gender_scores = fit_cosine_chain(
        transforms.values,
        [side.speaker for side in transforms.sides],
        row_count=ROW_COUNT,
        nap_rank=NAP_RANK,
    ).transform_and_score_genders(transforms.values)
    expected = normalize_length(expected)
    assert actual.shape[1] == CLASS_COUNT * kept_row_count * (ROW_COUNT + 1)
    assert_close(actual @ actual.T, expected @ expected.T, 1e-3)
    if kept_row_count == ROW_COUNT:  # truncation also rotates the rows
        assert_close(actual, expected, 1e-3)
    assert not gender_scores.any()


@pytest.mark.parametrize(("max_side_count", "step"), [(300, 1), (299, 2), (100, 3), (10, 5)])
def test_large_background_keeps_at_least_20_evenly_spaced_whole_speakers(max_side_count, step):
    sides = [Side(f"{index:03}", speaker=f"{index // 3:03}") for index in range(300)]
    data = DataDir("background", {side.key: side for side in sides}, {}, True)
    expected = [side for side in sides if int(side.speaker) % step == 0]
    assert subsample_speakers(SimpleNamespace(data=data), max_side_count) == expected


def test_calibration_folds_respect_speaker_and_side_limits(demo, monkeypatch):
    monkeypatch.setattr(train_calibration, "MAX_SPEAKERS", 10)
    monkeypatch.setattr(train_calibration, "MAX_SIDES", 2)
    folds = train_calibration.make_calibration_folds(
        DataDir.read("data/background"), has_excerpts=False
    )
    sides = [side for fold in folds for side in fold.sides]
    _, side_counts = np.unique([side.speaker for side in sides], return_counts=True)
    assert side_counts.tolist() == [2] * 10
