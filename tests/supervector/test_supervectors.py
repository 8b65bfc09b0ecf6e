"""The thesis's vectors, representations and back ends, each against its definition."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist
from scipy.stats import percentileofscore

from kaldiplug._core import phone_loop
from kaldiplug.adapt.transforms import Transforms
from kaldiplug.backend.chain import BackEnd
from kaldiplug.backend.nap import fit_nap, subtract_group_means
from kaldiplug.backend.nap_variants import KernelExpansion, fit_discriminant_nap, fit_wccn
from kaldiplug.backend.scaling import SCALINGS
from kaldiplug.errors import InputError
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.supervector.cleaning import SessionSubspace
from kaldiplug.supervector.glds import MonomialMeans
from kaldiplug.supervector.gsv import GaussianSupervectors
from kaldiplug.supervector.representation import Representation
from kaldiplug.supervector.singular_values import describe_spectra, parse_function

SPEAKERS = [f"s{n // 4}" for n in range(48)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def transforms(rng):
    return Transforms(np.eye(5, 6) + 0.2 * rng.standard_normal((2, 5, 6)))


def simulate_background(rng, dim):
    return np.repeat(rng.standard_normal((12, dim)), 4, 0) + rng.standard_normal((48, dim))


def test_glds_equals_monomial_mean_over_stddev(rng):
    x = (rng.standard_normal((2500, 4)) + 0.3).astype(np.float32)
    ones = np.column_stack([np.ones(len(x)), x])
    triples = list(combinations_with_replacement(range(5), 3))[1:]
    expanded = np.array([ones[:, triple].prod(1) for triple in triples])
    assert_allclose(
        MonomialMeans().compute_vector(x), expanded.mean(1) / expanded.std(1), atol=1e-5
    )


def test_glds_has_19599_values_which_stay_finite_without_variation():
    for frames in (0, 1, 50):
        assert (
            MonomialMeans().compute_vector(np.full((frames, 47), 0.7, "f")).tolist() == [0] * 19599
        )
    with pytest.raises(InputError, match="at most 80"):
        MonomialMeans().compute_vector(np.ones((9, 400), "f"))


@pytest.mark.parametrize("iterations", [1, 3])
def test_gsv_is_scaled_shift_of_map(rng, iterations):
    weights, means = np.array([0.2, 0.3, 0.5]), rng.standard_normal((3, 4))
    variances, x = rng.uniform(0.5, 2, (3, 4)), rng.standard_normal((200, 4)) + 0.5
    adapted = means
    for _ in range(iterations):
        distances = ((x[:, None] - adapted) ** 2 / variances + np.log(variances)).sum(2)
        gamma = weights * np.exp(-distances / 2)
        gamma /= gamma.sum(1, keepdims=True)
        adapted = (gamma.T @ x + 10 * means) / (gamma.sum(0)[:, None] + 10)
    gsv = GaussianSupervectors(AcousticModel.ubm(weights, means, variances), 10, iterations)
    expected = np.sqrt(weights[:, None] / variances) * (adapted - means)
    assert_allclose(gsv.compute_vector(x.astype(np.float32)), expected.ravel(), atol=1e-4)


def extract_linear_parts(transforms, **options):
    """Classes × bands × rows × columns, after checking that b follows each class."""
    rows = Representation(**options)(transforms).reshape(len(transforms), -1)
    assert_allclose(rows[:, -5:], transforms.offsets[..., 0], atol=1e-6)
    return rows[:, :-5].reshape(len(transforms), -1, 5, 5)


def test_cmllr_coefficients_in_either_space(transforms):
    feature, model, both = (
        Representation("cmllr", coefficients=space)(transforms)
        for space in ("feature", "model", "both")
    )
    assert_allclose(feature, transforms.matrices.ravel(), atol=1e-6)
    composed = Transforms(model.reshape(2, 5, 6)).after(transforms)
    assert_allclose(composed.matrices, Transforms.identity(5, 2).matrices, atol=1e-5)
    assert both.tolist() == [*feature, *model]


def test_powers_of_singular_values(transforms):
    a, transposed = transforms.linear, transforms.linear.swapaxes(1, 2)
    power = {
        n: extract_linear_parts(transforms, singular_values=f"power:{n}")[:, 0]
        for n in (-1, 0, 1, 3)
    }
    assert_allclose(power[-1], np.linalg.inv(transposed), atol=1e-5)
    assert_allclose(power[0] @ power[0].swapaxes(1, 2), [np.eye(5)] * 2, atol=1e-5)
    assert_allclose(power[1], a, atol=1e-5)
    assert_allclose(power[3], a @ transposed @ a, atol=1e-5)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("max:2", [4, 1, 16]),
        ("top:2", [2, 1, 0]),
        ("power:.5", [2**0.5, 1, 0.5]),
        ("log", np.log([2, 1, 0.25])),
        ("exp", np.exp([2, 1, 0.25])),
    ],
)
def test_functions_of_singular_values(rng, text, expected):
    u, v = np.linalg.qr(rng.standard_normal((2, 3, 3)))[0]
    matrix = np.column_stack([u * [2, 1, 0.25] @ v, np.zeros(3)])
    values = Representation(singular_values=text)(Transforms(matrix[None]))
    assert_allclose(values[:9], (u * expected @ v).ravel(), atol=1e-5)


@pytest.mark.parametrize("text", ["power", "power:x", "power:99", "top:0", "sqrt", "max:1,5"])
def test_other_functions_are_refused(text):
    with pytest.raises(InputError, match="power:X"):
        parse_function(text)


def test_sub_bands_sum_to_matrix(transforms):
    bands = extract_linear_parts(transforms, sub_bands=2)
    assert_allclose(bands.sum(1), transforms.linear, atol=1e-5)
    expected, parts = (np.linalg.svd(m, compute_uv=False) for m in (transforms.linear, bands))
    assert_allclose(np.hstack([parts[:, 0, :3], parts[:, 1, :2]]), expected, atol=1e-5)
    with pytest.raises(InputError, match="cannot fill 6"):
        Representation(sub_bands=6)(transforms)


def test_symmetric_and_skew_parts():
    transforms = Transforms(np.array([[[1.0, 2, 9], [6, 4, 8]]]))
    expected = {"symmetric": [1, 4, 4, 9, 8], "skew": [2, 9, 8], "both": [1, 4, 2, 4, 9, 8]}
    for name, values in expected.items():
        assert Representation(symmetry=name)(transforms).tolist() == values


def test_statistics_of_spectra(transforms):
    a = transforms.linear
    actual = describe_spectra(np.linalg.svd(a, compute_uv=False))
    residuals = np.linalg.norm(a @ a.swapaxes(1, 2) - np.eye(5), 2, (1, 2))
    assert actual["condition"] == pytest.approx(np.linalg.cond(a).mean())
    assert actual["non-orthogonality"] == pytest.approx(residuals.mean())


def test_rank_and_mean_variance_scaling(rng):
    training_values, new = (
        rng.integers(9, size=(30, 4)).astype(float),
        rng.integers(-2, 12, (7, 4)) * 1.0,
    )
    ranks = [percentileofscore(training_values[:, n], new[:, n], "mean") / 100 for n in range(4)]
    assert_allclose(SCALINGS["rank"](training_values)(new), np.transpose(ranks) - 0.5, atol=1e-6)
    assert_allclose(
        SCALINGS["meanvar"](training_values)(new),
        (new - training_values.mean(0)) / training_values.std(0) / 2,
    )


@pytest.mark.parametrize("dim", [10, 70])
def test_discriminant_nap_takes_eigenvectors_of_scatter_difference(rng, dim):
    values = simulate_background(rng, dim)
    within = subtract_group_means(values, SPEAKERS)
    between = values - values.mean(0) - within
    leading = np.linalg.eigh(within.T @ within - 0.3 * between.T @ between)[1][:, -3:]
    nap = fit_discriminant_nap(values, SPEAKERS, 3, 0.3)
    assert_allclose(nap(np.eye(dim)), np.eye(dim) - leading @ leading.T, atol=1e-6)
    baseline = fit_discriminant_nap(values, SPEAKERS, 3, 0)
    assert_allclose(baseline(values), fit_nap(values, SPEAKERS, 3)(values), atol=1e-6)


@pytest.mark.parametrize("dim", [10, 70])
def test_wccn_whitens_smoothed_scatter(rng, dim):
    values = simulate_background(rng, dim)
    scatter = (within := subtract_group_means(values, SPEAKERS)).T @ within
    smoothed = np.eye(dim) + scatter * np.linalg.matrix_rank(scatter) / np.trace(scatter)
    root = fit_wccn(values, SPEAKERS)(np.eye(dim))
    assert_allclose(root @ smoothed @ root, np.eye(dim), atol=1e-6)


def test_kernel_nap_is_dual_solution_on_its_kernel(rng):
    values, new = simulate_background(rng, 20), rng.standard_normal((5, 20))
    width = 2 * pdist(values, "sqeuclidean").sum() / 48**2
    assert KernelExpansion.fit(values).width == pytest.approx(width)

    all_values = np.vstack([values, new])
    gaussian = np.exp(-cdist(all_values, values, "sqeuclidean") / width)
    eigenvalues, basis = np.linalg.eigh(gaussian[:48])
    inverse = basis[:, -12:] / eigenvalues[-12:] @ basis[:, -12:].T
    kernel = all_values @ all_values.T + width / 2 * gaussian @ inverse @ gaussian.T
    centring = subtract_group_means(np.eye(48), SPEAKERS)
    eigenvalues, u = np.linalg.eigh(centring @ kernel[:48, :48] @ centring)
    nap_basis = kernel[48:, :48] @ centring @ u[:, -4:] / np.sqrt(eigenvalues[-4:])
    expected = kernel[48:, 48:] - nap_basis @ nap_basis.T

    expand, nap, _ = BackEnd.fit(values, SPEAKERS, compensation="knap", nap_rank=4).steps
    assert_allclose(nap(expand(new)) @ nap(expand(new)).T, expected, atol=1e-3)


def test_session_compensation_separates_speakers_and_sessions(rng):
    basis = np.linalg.qr(rng.standard_normal((12, 5)))[0].T
    speaker_offsets = np.repeat(0.1 * rng.standard_normal((12, 3)) @ basis[:3], 4, 0).reshape(
        48, 1, 3, 4
    )
    calls = (0.1 * rng.standard_normal((48, 2)) @ basis[3:]).reshape(48, 1, 3, 4)
    speaker_offsets, calls = speaker_offsets - speaker_offsets.mean(0), calls - calls.mean(0)
    observed = [Transforms(np.eye(3, 4) + change) for change in speaker_offsets + calls]
    subspace = SessionSubspace.fit([transform.inverse() for transform in observed], SPEAKERS, 2)
    neutral = rng.standard_normal((9, 3))
    for transform, speaker_offset, call in zip(observed, speaker_offsets, calls, strict=True):
        for remove, expected in (
            (subspace.remove_session, speaker_offset),
            (subspace.remove_speaker, call),
        ):
            cleaned = remove(transform.inverse()).apply(transform.apply(neutral))
            assert_allclose(cleaned, Transforms(np.eye(3, 4) + expected).apply(neutral), atol=1e-4)


@pytest.mark.parametrize(("frames", "states"), [(1, 3), (12, 1), (40, 3)])
def test_phone_loop_is_forward_backward(rng, frames, states):
    scores, size = 3 * rng.standard_normal((frames, 4)).astype(np.float32), 4 * states
    moves = 0.6 * np.eye(size) + 0.4 * np.kron(np.eye(4), np.eye(states, k=1))
    moves[states - 1 :: states, ::states] += 0.4 / 4
    likelihoods = np.repeat(np.exp(scores.astype(float)), states, 1)
    alphas, betas = [likelihoods[0]], [np.ones(size)]
    for t in range(1, frames):
        alphas.append(alphas[-1] @ moves * likelihoods[t])
        betas.insert(0, moves @ (likelihoods[-t] * betas[0]))
    expected = np.multiply(alphas, betas).reshape(frames, 4, states).sum(2)
    actual = phone_loop.compute_posteriors(scores, states, 0.6)
    assert_allclose(actual, expected / expected.sum(1, keepdims=True), atol=1e-5)
