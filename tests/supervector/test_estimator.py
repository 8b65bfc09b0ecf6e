"""Statistics, transforms and the KL kernel against their formulas, on random models."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.special import logsumexp
from tables import assert_close, to_dense

import kaldiplug as kp
from kaldiplug._core import get_instruction_set, regression
from kaldiplug.adapt.regression import RegressionStats

PDFS, FRAMES = 24, 700


class Problem:
    """Two classes, which share two pdfs and leave out one, and frames that a map has moved."""

    def __init__(self, dim):
        rng = np.random.default_rng(dim)
        sizes = np.concatenate([[1, 16, 17, 35, 137], rng.integers(4, 14, PDFS - 5)])
        offsets = np.concatenate([[0], sizes.cumsum()]).astype(np.int32)
        weights = np.concatenate([rng.dirichlet(np.full(size, 5)) for size in sizes])
        shape = (offsets[-1], dim)
        arrays = weights, rng.normal(size=shape), rng.uniform(0.5, 2, shape)
        self.model = kp.AcousticModel(offsets, *(array.astype(np.float32) for array in arrays))
        pdf = self.model.gaussian_to_pdf
        classes = np.where(np.isin(pdf, [3, 4]), np.arange(len(pdf)), pdf) % 2
        self.classes = kp.Classes(("a", "b"), np.where(pdf == 5, -1, classes).astype(np.int32))
        self.occupancy = rng.uniform(1, 9, len(pdf))
        self.features = (rng.normal(size=(FRAMES, dim)) * 1.5 + 0.3).astype(np.float32)
        self.posteriors = kp.Posteriors(
            np.arange(FRAMES + 1, dtype=np.int32) * 2,
            np.sort(rng.random((FRAMES, PDFS)).argsort(1)[:, :2]).ravel().astype(np.int32),
            rng.dirichlet([1, 1], FRAMES).ravel().astype(np.float32),
        )
        self.means, self.variances = self.model.means.astype(float), self.model.variances
        self.extended = np.column_stack([self.means, np.ones(len(pdf))])
        distances = (self.features[:, None] - self.means) ** 2 / self.variances
        self.joint = np.log(weights) - (distances + np.log(2 * np.pi * self.variances)).sum(2) / 2
        self.likelihoods = np.array([logsumexp(self.joint[:, pdf == p], 1) for p in range(PDFS)]).T
        self.gammas = to_dense(self.posteriors, PDFS)[:, pdf] * np.exp(
            self.joint - self.likelihoods[:, pdf]
        )

    def equations(self, method, index, prior):
        """G_i and k_i for each row i, and the count."""
        member = self.classes.gaussian_to_class == index
        gammas, precisions = self.gammas * member, 1 / self.variances.astype(float)
        extra = prior * self.occupancy * member / self.occupancy[member].sum()
        outer = self.extended[:, :, None] * self.extended[:, None]
        quadratic = np.tensordot(precisions.T * extra, outer, 1)
        linear = (precisions * self.means).T * extra @ self.extended
        if method == "mllr":
            quadratic += np.tensordot(precisions.T * gammas.sum(0), outer, 1)
            linear += (gammas.T @ self.features * precisions).T @ self.extended
        else:
            frames = np.column_stack([self.features, np.ones(FRAMES)])
            quadratic += np.tensordot(
                (gammas @ precisions).T, frames[:, :, None] * frames[:, None], 1
            )
            quadratic += [np.diag([*row, 0]) for row in precisions.T * extra @ self.variances]
            linear += (gammas @ (precisions * self.means)).T @ frames
        return quadratic, linear, gammas.sum() + prior

    def estimator(self, method, prior, blocks=()):
        return kp.Estimator(method, self.model, self.classes, prior, self.occupancy, blocks)


@pytest.fixture(scope="module", params=[1, 3, 15, 16, 17, 39])
def problem(request):
    return Problem(request.param)


def make_blocks_and_mask(form, dim):
    sizes = {"full": [dim], "diagonal": [1] * dim, "blocks": [dim // 3, dim - dim // 3]}[form]
    blocks = tuple(size for size in sizes if size)
    mask = block_diag(*(np.ones((size, size), bool) for size in blocks))
    return blocks, np.column_stack([mask, np.ones(dim, bool)])


def test_gaussian_statistics(problem):
    model, features, gammas = problem.model, problem.features, problem.gammas
    assert_close(model.log_likelihoods(features), problem.likelihoods, 1e-5)
    stats = model.stats(features, problem.posteriors, second_order=True)
    assert_close(stats.counts, gammas.sum(0))
    assert_close(stats.sums, gammas.T @ features)
    assert_close(stats.squares, gammas.T @ features**2)
    expected = (to_dense(problem.posteriors, PDFS) * problem.likelihoods).sum()
    assert stats.log_likelihood == pytest.approx(expected, 1e-5)
    first, second = (
        model.stats(features[part], problem.posteriors.select(part))
        for part in np.split(np.arange(FRAMES), [3])
    )
    assert_close((first + second).sums, stats.sums)


def test_ubm_gaussian_selection(problem):
    ubm = kp.AcousticModel.ubm(problem.model.weights, problem.model.means, problem.model.variances)
    best, values = ubm.best_gaussians(problem.features, 5)
    assert_close(values, -np.sort(-problem.joint)[:, :5], 1e-5)
    assert_close(np.take_along_axis(problem.joint, best, 1), values, 1e-5)


@pytest.mark.parametrize("method", ["mllr", "cmllr"])
def test_simulated_transform_is_recovered(method):
    rng, dim = np.random.default_rng(0), 5
    means, variances = 6 * rng.normal(size=(32, dim)), rng.uniform(0.5, 2, (32, dim))
    ubm = kp.AcousticModel.ubm(np.full(32, 1 / 32), means, variances)
    planted = np.eye(dim, dim + 1) + 0.03 * rng.normal(size=(dim, dim + 1))
    indices = rng.integers(32, size=200_000)
    noise = np.sqrt(variances[indices]) * rng.normal(size=(len(indices), dim))
    # MLLR transforms only the means; CMLLR also transforms the variances.
    inside, outside = (0, noise) if method == "mllr" else (noise, 0)
    features = (means[indices] + inside) @ planted[:, :dim].T + planted[:, dim] + outside
    one_class = kp.Classes(("all",), np.zeros(32, np.int32))
    actual = kp.Estimator(method, ubm, one_class, 0)(features.astype(np.float32))
    actual = actual.inverse() if method == "cmllr" else actual
    np.testing.assert_allclose(actual.matrices[0], planted, atol=0.01)


@pytest.mark.parametrize("prior", [0, 300])
@pytest.mark.parametrize("form", ["full", "blocks", "diagonal"])
def test_mllr_solves_its_normal_equations(problem, form, prior):
    blocks, mask = make_blocks_and_mask(form, problem.model.dim)
    actual = problem.estimator("mllr", prior, blocks)(problem.features, problem.posteriors)
    expected = np.zeros((2, *mask.shape))
    for index in range(2):
        quadratic, linear, _ = problem.equations("mllr", index, prior)
        for row, is_free in enumerate(mask):
            matrix = quadratic[row][np.ix_(is_free, is_free)]
            expected[index, row, is_free] = np.linalg.solve(matrix, linear[row, is_free])
    assert_close(actual.matrices, expected, 1e-3)


@pytest.mark.parametrize("prior", [0, 300])
@pytest.mark.parametrize("form", ["full", "blocks", "diagonal"])
def test_cmllr_gradient_is_zero_at_solution(problem, form, prior):
    blocks, mask = make_blocks_and_mask(form, problem.model.dim)
    estimator = replace(problem.estimator("cmllr", prior, blocks), sweeps=1500)
    for index, matrix in enumerate(estimator(problem.features, problem.posteriors).matrices):
        quadratic, linear, count = problem.equations("cmllr", index, prior)
        gradient = linear - np.einsum("iab,ib->ia", quadratic, matrix)
        gradient[:, :-1] += count * np.linalg.inv(matrix[:, :-1]).T
        assert np.abs(gradient[mask]).max() < 5e-3 * count
        assert not matrix[~mask].any()


@pytest.mark.parametrize("dim", [5, 40, 75])
@pytest.mark.parametrize("case", ["plain", "scaled", "collinear", "dominated", "repeated"])
def test_mllr_is_exact_with_many_gaussians(case, dim):
    """Thousands of them are summed in 16 bits, unless that would show."""
    rng, size = np.random.default_rng(dim), 3001
    means, variances = rng.normal(size=(size, dim)), rng.lognormal(size=(size, dim))
    counts = rng.lognormal(0, 1.5, size)
    if case == "scaled":
        scales = np.geomspace(1e-4, 1e4, dim)
        means, variances = (means + 5) * scales, variances * scales**2
    elif case == "collinear":
        means[:, 1] = means[:, 0] + 0.05 * means[:, 1]
    elif case == "dominated":
        counts[7] = 3000
    elif case == "repeated":
        means[:1500], variances[:1500], counts[:1500] = 3 * means[0], variances[0], 2
    means, variances = means.astype(np.float32), variances.astype(np.float32)
    deviations, extended = means.std(0), np.column_stack([means, np.ones(size)])
    moved = means + 0.3 * (means - means.mean(0)) + 0.3 * deviations * rng.normal(size=means.shape)
    moments = np.column_stack([counts[:, None] * moved, counts]).astype(np.float32)

    model, ids = kp.AcousticModel.ubm(np.ones(size), means, variances), np.arange(size)
    stats = RegressionStats(
        *regression.accumulate_mllr_stats(model.kernel, 0 * ids, 1, ids, moments, True)
    )
    (actual,) = kp.Estimator("mllr", model, kp.Classes(("all",), 0 * ids), 0).solve(stats).matrices
    for row, weights in enumerate(np.sqrt(counts / variances.T)):
        exact = np.linalg.lstsq(extended * weights[:, None], moved[:, row] * weights, None)[0]
        assert (abs(actual[row] - exact)[:-1] * deviations).max() < 3e-4 * deviations[row]


@pytest.mark.parametrize("method", ["mllr", "cmllr"])
def test_int16_is_used_only_on_request(method):
    rng = np.random.default_rng(0)
    means = rng.normal(size=(2000, 12)).astype(np.float32)
    model = kp.AcousticModel.ubm(np.ones(len(means)), means, np.full_like(means, 0.5))
    frames = rng.normal(0.2, 1.2, (6000, 12)).astype(np.float32)
    classes = kp.make_classes("1t", model, None)
    baseline = kp.Estimator(method, model, classes)(frames).matrices
    rounded = kp.Estimator(method, model, classes, rounded=True)(frames).matrices
    assert abs(rounded - baseline).max() < 2e-4
    assert (rounded == baseline).all() == (get_instruction_set() == "baseline")


@pytest.mark.parametrize("method", ["mllr", "cmllr"])
def test_empty_features_give_identity(problem, method):
    actual = problem.estimator(method, 10)(problem.features[:0], kp.Posteriors.single_state(0))
    assert_close(actual.matrices, kp.Transforms.identity(problem.model.dim, 2).matrices)


def test_kl_kernel_measures_mean_shift(problem):
    dim, classes = problem.model.dim, problem.classes.gaussian_to_class
    first, second = np.random.default_rng(0).normal(size=(2, 2, dim, dim + 1))
    kernel = kp.KlKernel.fit(problem.model, problem.classes, problem.occupancy)
    distance = ((kernel(kp.Transforms(first)) - kernel(kp.Transforms(second))) ** 2).sum()
    moves = np.einsum("gia,ga->gi", (first - second)[classes], problem.extended)
    shares = problem.occupancy * (classes >= 0)
    expected = shares @ (moves**2 / problem.variances).sum(1) / shares.sum()
    assert distance == pytest.approx(expected, 1e-4)


def test_transforms_invert_and_compose():
    rng = np.random.default_rng(0)
    first, second = (kp.Transforms(np.eye(3, 4) + rng.normal(0, 0.2, (1, 3, 4))) for _ in "ab")
    frames = rng.normal(size=(5, 3))
    assert_close(second.after(first).apply(frames), second.apply(first.apply(frames)))
    assert_close(first.inverse().apply(first.apply(frames)), frames)
    assert_close(kp.Representation("cmllr")(first), first.inverse().matrices.ravel())


@pytest.mark.parametrize("isa", ["baseline", "avx2"])  # the other tests run on the best there is
def test_fallback_instruction_sets_pass(isa):
    chosen = "from kaldiplug import _core; print(_core.get_instruction_set())"
    environment = os.environ | {"KALDIPLUG_SIMD": isa}
    used = subprocess.check_output([sys.executable, "-c", chosen], env=environment, text=True)
    if used.strip() != isa:
        pytest.skip(f"this processor has no {isa}")
    tests = [
        "supervector/test_estimator.py",
        "svm/test_svm.py::test_scores_match_exact_optimum",
        "feat/test_feature_chain.py::test_splicing_repeats_edges",
        "io/test_kaldi_io.py::test_binary_matrices_match_kaldi",
    ]
    completed = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-k", "not instruction_sets", *tests],
        cwd=Path(__file__).parents[1],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert completed.returncode == 0, completed.stdout
