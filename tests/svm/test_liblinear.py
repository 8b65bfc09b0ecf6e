"""liblinear's solution is the model, and its own tools reproduce the scores."""

import ctypes
import logging

import numpy as np
import pytest
from liblinear import liblinearutil

import kaldiplug as kp
from kaldiplug.svm import dual, liblinear_solver, trainer, working_set

VECTORS = (np.random.default_rng(0).normal(size=(220, 300)) / 300**0.5).astype(np.float32)
IMPOSTORS = VECTORS[20:]
SPEAKERS = {"a": VECTORS[:1], "b": VECTORS[1:2], "c": VECTORS[2:6]}


@pytest.fixture(params=["gram", "working_set"])
def method(request, monkeypatch):
    if request.param == "working_set":
        monkeypatch.setattr(trainer, "MAX_GRAM_SIZE", 0)
        monkeypatch.setattr(working_set, "GROWTH", 16)


@pytest.fixture
def get_counts(caplog):
    caplog.set_level(logging.DEBUG, "kaldiplug")
    return lambda: (caplog.records[-1].svm_count, caplog.records[-1].fallback_count)


def predict_values(model, vectors):
    values = liblinearutil.predict([], vectors.astype(float), model, "-q")[2]
    return np.ravel(values) * model.get_labels()[0]


def scale_liblinear_weights(monkeypatch, factor):
    call_liblinear = liblinear_solver._call_liblinear
    monkeypatch.setattr(
        liblinear_solver, "_call_liblinear", lambda *args: factor * call_liblinear(*args)
    )


@pytest.mark.parametrize("cost", [1000, 1])
def test_scores_match_plain_liblinear(method, get_counts, cost):
    actual = kp.Impostors(IMPOSTORS, cost=cost).enroll(SPEAKERS).score(VECTORS)
    assert get_counts() == (3, 0)
    for scores, sides in zip(actual, SPEAKERS.values(), strict=True):
        labels = np.r_[np.ones(len(sides)), -np.ones(len(IMPOSTORS))]
        vectors = np.vstack([sides, IMPOSTORS], dtype=float)
        model = liblinearutil.train(labels, vectors, f"-s 3 -c {cost} -e 1e-6 -B 1 -q")
        np.testing.assert_allclose(scores, predict_values(model, VECTORS), atol=1e-4)


def test_liblinear_solution_is_used_unchanged(method, monkeypatch, get_counts):
    expected = kp.Impostors(IMPOSTORS).enroll(SPEAKERS).weights
    scale_liblinear_weights(monkeypatch, 1 + 1e-6)
    actual = kp.Impostors(IMPOSTORS).enroll(SPEAKERS).weights
    np.testing.assert_allclose(actual, (1 + 1e-6) * expected, rtol=0, atol=1e-10)
    assert get_counts() == (3, 0)


@pytest.mark.parametrize("factor", [0.999, 1.001, np.nan])
def test_fallback_replaces_suboptimal_solution(method, monkeypatch, get_counts, factor):
    expected = kp.Impostors(IMPOSTORS).enroll(SPEAKERS).score(VECTORS)
    scale_liblinear_weights(monkeypatch, factor)
    actual = kp.Impostors(IMPOSTORS).enroll(SPEAKERS).score(VECTORS)
    np.testing.assert_allclose(actual, expected, atol=2e-5)
    assert get_counts() == (3, 3)


def test_kkt_check_covers_impostors_outside_working_set(monkeypatch, get_counts):
    expected = kp.Impostors(IMPOSTORS).enroll(SPEAKERS).score(VECTORS)
    monkeypatch.setattr(dual, "SCREENING_TOLERANCE", 0.2)
    actual = kp.Impostors(IMPOSTORS).enroll(SPEAKERS).score(VECTORS)
    np.testing.assert_allclose(actual, expected, atol=2e-5)
    assert get_counts() == (3, 3)


def test_models_are_bitwise_independent_of_jobs_and_libc_seed(monkeypatch):
    monkeypatch.setattr(trainer, "BATCH_SIZE", 2)
    speakers, libc = {str(n): VECTORS[n] for n in range(20)}, ctypes.CDLL(None)
    expected = kp.Impostors(IMPOSTORS).enroll(speakers).weights
    libc.srand(7)
    first_random_value = libc.rand()
    libc.srand(7)
    actual = kp.Impostors(IMPOSTORS).enroll(speakers, jobs=4).weights
    np.testing.assert_array_equal(actual, expected)
    assert libc.rand() == first_random_value


def test_enroll_writes_models_that_liblinear_reads(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file_names = {"ann": "ann.model", "../b%": "%2E.%2Fb%25.model"}
    for name, keys, vectors in [
        ("targets", file_names, VECTORS[:2]),
        ("impostors", map(str, range(200)), IMPOSTORS),
    ]:
        with kp.write_table(f"ark:{name}") as writer:
            for key, vector in zip(keys, vectors, strict=True):
                writer.write(key, vector)
    cli("enroll", "--impostors=ark:impostors", "--liblinear-models=svms", "ark:targets", "models")
    models = kp.load("models", kp.LinearModels)
    assert {path.name for path in (tmp_path / "svms").iterdir()} == set(file_names.values())
    for key, expected in zip(models.keys, models.score(VECTORS), strict=True):
        model = liblinearutil.load_model(f"svms/{file_names[key]}")
        np.testing.assert_allclose(predict_values(model, VECTORS), expected, atol=1e-9)


@pytest.mark.parametrize("cost", [0, -1, np.inf, np.nan])
def test_invalid_cost_is_refused(cost):
    with pytest.raises(kp.InputError, match="cost must be positive"):
        kp.Impostors(IMPOSTORS, cost=cost).enroll(SPEAKERS)
