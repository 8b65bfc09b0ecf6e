import numpy as np
import pytest
from scipy.optimize import lsq_linear
from tables import assert_close

import kaldiplug as kp
from kaldiplug.svm import trainer, working_set


def solve_exact_model(targets, impostors, cost):
    """[w, bias] of liblinear's L1-loss SVM, by bounded least squares on its dual.

    The hinge's conjugate, -Σα, joins the least squares as (εΣα - 1/ε)²/2. That adds ε²(Σα)²/2,
    which a few rounds of shifting the 1/ε take out again.
    """
    signed = np.vstack(
        [np.c_[targets, np.ones(len(targets))], -np.c_[impostors, np.ones(len(impostors))]]
    )
    small, total = 1e-3 * min(1, np.abs(signed).max()), 0.0
    for _ in range(30):
        right_hand_side = np.append(np.zeros(signed.shape[1]), 1 / small + small * total)
        system = np.vstack([signed.T, np.full(len(signed), small)])
        alphas = lsq_linear(system, right_hand_side, (0, cost), "bvls", tol=1e-15, max_iter=2000).x
        if abs(alphas.sum() - total) * small**2 < 1e-7:
            break
        total = alphas.sum()
    return alphas @ signed


def draw_vectors(case, rng):
    """Twelve targets' sides and 80 impostors, as rows."""
    dim = {"one value": 1, "low-dimensional": 3, "non-separable": 6}.get(case, 101)
    values = rng.normal(size=(92, dim)) / np.sqrt(dim)
    if case == "ill-conditioned":
        values = values * np.geomspace(10, 1e-3, dim) + values[:, :1]
    elif case == "unscaled":
        values = 30 * values + 20
    elif case == "non-separable":
        values[:12] *= 0.3
    elif case == "duplicated":
        values[52:], values[1], values[8] = values[12:52], values[0], values[20]
    elif case == "zeros":
        values[0] = values[12:20] = 0
    return values.astype(np.float32)


CASES = "plain ill-conditioned unscaled low-dimensional non-separable duplicated zeros"


@pytest.mark.parametrize("single", [True, False])
@pytest.mark.parametrize("gram", [True, False])
@pytest.mark.parametrize("cost", [1000, 1])
@pytest.mark.parametrize("case", [*CASES.split(), "one value"])
def test_scores_match_exact_optimum(monkeypatch, case, cost, gram, single):
    if single:
        monkeypatch.setattr(trainer, "MIN_SINGLE_PRECISION_SIZE", 0)
    if not gram:
        monkeypatch.setattr(trainer, "MAX_GRAM_SIZE", 0)
        monkeypatch.setattr(working_set, "GROWTH", 8)
    values = draw_vectors(case, np.random.default_rng(len(case)))
    speakers = {"a": values[:1], "b": values[:3], "c": values[3:8], "d": values[8:9]}
    actual = kp.Impostors(values[12:], cost=cost).enroll(speakers).score(values)
    for scores, sides in zip(actual, speakers.values(), strict=True):
        model = solve_exact_model(sides.astype(float), values[12:].astype(float), cost)
        np.testing.assert_allclose(scores, values @ model[:-1] + model[-1], atol=1e-3)


def test_models_depend_on_neither_order_nor_jobs():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(400, 150)).astype(np.float32) / 12
    speakers = {f"s{n}": vector for n, vector in enumerate(values[:200])}
    first = kp.Impostors(values[200:]).enroll(speakers).score(values)
    assert_close(kp.Impostors(values[200:]).enroll(speakers, jobs=3).score(values), first, 1e-7)
    shuffled = kp.Impostors(rng.permutation(values[200:])).enroll(dict(reversed(speakers.items())))
    assert_close(shuffled.score(values)[::-1], first, 1e-5)
    assert np.allclose(np.diag(first), 1, atol=1e-3) and first[:, 200:].max() < -0.999


def test_enroll_uses_impostors_of_same_gender():
    values = draw_vectors("plain", np.random.default_rng(0))
    speakers = {"she": values[0], "he": values[1], "unknown": values[2]}
    models = kp.Impostors(values[12:], ("f", "m") * 40).enroll(speakers, {"she": "f", "he": "m"})
    for row, impostors in enumerate([values[12::2], values[13::2], values[12:]]):
        expected = kp.Impostors(impostors).enroll({"x": values[row]})
        assert_close(models.weights[row], expected.weights[0], 1e-5)


@pytest.mark.parametrize("pairs", [30, 20_000])
def test_pairs_are_entries_of_full_matrix(pairs):
    rng = np.random.default_rng(0)
    weights, tests = rng.normal(size=(130, 8)), rng.normal(size=(1100, 7))
    models = kp.LinearModels(tuple(map(str, range(130))), weights, weights[:, 1:])
    model, test = rng.integers(130, size=pairs), rng.integers(1100, size=pairs)
    assert_close(models.score_pairs(tests, model, test, 2), models.score(tests)[model, test], 1e-6)
