"""`BasisMllr` and `ResidualCovariances` against naive per-frame formulas."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm
from tables import assert_close, to_dense

from kaldiplug.data.sides import Side, SideFeatures
from kaldiplug.gmm.classes import Classes
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.posterior.posteriors import Posteriors
from kaldiplug.supervector.basis import BasisMllr
from kaldiplug.supervector.covariance import ResidualCovariances

DIM, PDF_COUNT, PRIOR_FRAMES = 3, 13, 7.0
PDF_TO_CLASS = np.array([-1] + [0, 1] * 6, np.int32)


def simulate_speech(model, frame_count, rng):
    gaussians = rng.integers(len(model), size=frame_count)
    mixing = np.eye(DIM) + rng.normal(0, 0.3, (DIM, DIM))
    features = model.means[gaussians] + rng.normal(0.2, 1, (frame_count, DIM)) @ mixing
    ids = np.append(model.gaussian_to_pdf[gaussians], rng.integers(PDF_COUNT, size=frame_count))
    frames, weights = np.tile(np.arange(frame_count), 2), np.repeat([0.9, 0.1], frame_count)
    posteriors = Posteriors.from_entries(frame_count, frames, ids, weights)
    return SideFeatures(Side("side"), features.astype(np.float32), posteriors)


def compute_gaussian_posteriors(model, speech):
    """Return shape (frame_count, gaussian_count). The mixture weights are uniform."""
    log_densities = norm.logpdf(speech.features[:, None], model.means).sum(2)
    shares = softmax(log_densities.reshape(len(log_densities), PDF_COUNT, -1), 2)
    return (to_dense(speech.posteriors, PDF_COUNT)[..., None] * shares).reshape(len(shares), -1)


@pytest.fixture(params=[1, 2], ids=["one Gaussian per pdf", "mixtures"])
def case(request):
    rng, size = np.random.default_rng(0), request.param * PDF_COUNT
    model = AcousticModel(
        np.arange(0, size + 1, request.param, np.int32),
        np.full(size, 1 / request.param, np.float32),
        rng.normal(0, 2, (size, DIM)).astype(np.float32),
        np.ones((size, DIM), np.float32),
    )
    background, side = (simulate_speech(model, count, rng) for count in (2000, 200))
    classes = Classes(("a", "b"), PDF_TO_CLASS[model.gaussian_to_pdf])
    stats = model.stats(background.features, background.posteriors)
    arguments = model, classes, stats, background.features.T @ background.features, PRIOR_FRAMES
    return SimpleNamespace(
        model=model, classes=classes, background=background, side=side, arguments=arguments
    )


def test_whitening_and_basis_are_orthonormal_on_background(case):
    mllr, features = BasisMllr.fit(*case.arguments), case.background.features
    posteriors = compute_gaussian_posteriors(case.model, case.background)
    means = posteriors.T @ features / posteriors.sum(0)[:, None]
    residuals = (features[:, None] - means) @ mllr.whitening
    covariance = np.einsum("tg,tgi,tgj->ij", posteriors, residuals, residuals) / len(features)
    assert_close(covariance, np.eye(DIM), 1e-3)
    for index in range(2):
        occupancy = posteriors.mean(0) * (case.classes.gaussian_to_class == index)
        assert_close(mllr.basis.T * occupancy @ mllr.basis, np.eye(DIM + 1), 1e-3)


def test_supervector_equals_ridge_regression_of_whitened_residuals(case):
    mllr, expected = BasisMllr.fit(*case.arguments), []
    posteriors = compute_gaussian_posteriors(case.model, case.side)
    residuals = (case.side.features[:, None] - case.model.means) @ mllr.whitening
    for index in range(2):
        weights = posteriors * (case.classes.gaussian_to_class == index)
        gram = np.einsum("tg,gi,gj->ij", weights, mllr.basis, mllr.basis)
        linear = np.einsum("tg,tgi,gj->ij", weights, residuals, mllr.basis)
        expected.append(linear @ np.linalg.inv(gram + PRIOR_FRAMES * np.eye(DIM + 1)))
    actual, frame_count = mllr(case.side)
    assert_close(actual.reshape(mllr.shape), expected, 1e-3)
    assert frame_count == pytest.approx(posteriors[:, case.classes.gaussian_to_class >= 0].sum())


def test_squared_norm_is_twice_kl_divergence_of_affine_transform(case):
    mllr = replace(BasisMllr.fit(*case.arguments), prior_frames=0)
    model = case.model
    if len(model) > PDF_COUNT:  # wide Gaussians would share the frames
        mllr = replace(mllr, model=replace(model, variances=model.variances * 1e-3))
    shifts = np.insert(model.means, 0, 1, 1) @ np.random.default_rng(1).normal(0, 0.01, (4, DIM))
    posteriors = Posteriors.from_alignment(model.gaussian_to_pdf)
    vector, _ = mllr(SideFeatures(Side("side"), np.float32(model.means + shifts), posteriors))
    occupancy = compute_gaussian_posteriors(model, case.background).mean(0)
    distances = ((shifts @ mllr.whitening) ** 2).sum(1) * (case.classes.gaussian_to_class >= 0)
    assert vector @ vector == pytest.approx(occupancy @ distances, rel=1e-2)


def test_covariance_supervector_equals_matrix_logarithm(case):
    initial = ResidualCovariances.initialize(*case.arguments)
    covariances = initial.normalize(*initial.accumulate(case.background))

    def compute_scatter(speech, index):
        posteriors = to_dense(speech.posteriors, PDF_COUNT)
        means = posteriors @ case.model.means.reshape(PDF_COUNT, -1, DIM).mean(1)
        residuals = (speech.features - means) @ covariances.projection
        shares = posteriors[:, index == PDF_TO_CLASS].sum(1)
        return shares.sum(), np.einsum("t,ti,tj->ij", shares, residuals, residuals)

    background, expected = [compute_scatter(case.background, index) for index in range(2)], []
    mean_count = (background[0][0] + background[1][0]) / 2
    for index, (background_count, background_scatter) in enumerate(background):
        prior = (background_scatter + np.eye(DIM)) / (background_count + 1)
        count, scatter = compute_scatter(case.side, index)
        smoothed = (scatter + PRIOR_FRAMES * prior) / (count + PRIOR_FRAMES)
        whitening = np.linalg.inv(np.linalg.cholesky(prior))
        scale = np.sqrt(background_count / mean_count)
        variances, axes = np.linalg.eig(whitening @ smoothed @ whitening.T)
        expected.append(scale * axes @ np.diag(np.log(variances)) @ np.linalg.inv(axes))
    assert_close(covariances(case.side)[0].reshape(covariances.shape), expected, 1e-3)


def test_side_without_frames_has_zero_supervectors(case):
    initial = ResidualCovariances.initialize(*case.arguments)
    for describe in (BasisMllr.fit(*case.arguments), initial):
        vector, frame_count = describe(case.side.select(np.zeros(0, int)))
        assert frame_count == 0 and np.abs(vector).max() < 1e-6
