from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.special import logsumexp, softmax

from kaldiplug.errors import InputError
from kaldiplug.factor import subspace
from kaldiplug.factor.analysis import FactorModel
from kaldiplug.factor.gaussian_selection import GaussianSelection, compute_score_weights
from kaldiplug.factor.map import map_adapt
from kaldiplug.factor.scorers import Scorer
from kaldiplug.gmm.model import AcousticModel


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def make_random_ubm(rng, size=12, dim=5, mean_stddev=1.0):
    means, variances = mean_stddev * rng.normal(size=(size, dim)), rng.uniform(0.5, 2, (size, dim))
    arrays = rng.dirichlet(np.full(size, 20)), means, variances
    return AcousticModel.ubm(*(array.astype(np.float32) for array in arrays))


def draw_frames(rng, ubm, frames, shifts=0):
    ids = rng.integers(len(ubm), size=frames)
    noise = rng.normal(size=(frames, ubm.dim)) * np.sqrt(ubm.variances[ids])
    return ((ubm.means + shifts)[ids] + noise).astype(np.float32)


def compute_joint_log_likelihoods(ubm, features, shifts=0):
    distances = (features[:, None].astype(float) - ubm.means - shifts) ** 2 / ubm.variances
    return np.log(ubm.weights) - (distances + np.log(2 * np.pi * ubm.variances)).sum(2) / 2


def simulate_stats(rng, offsets, frames=30):
    counts = rng.uniform(0.5, 1.5, offsets.shape[:2]) * frames
    noise = rng.normal(size=offsets.shape) * np.sqrt(counts)[..., None]
    return counts, counts[..., None] * offsets + noise


def compute_max_principal_angle(a, b):
    return np.degrees(subspace_angles(*(x.reshape(-1, x.shape[2]) for x in (a, b))).max())


@pytest.mark.parametrize("iterations", [1, 3])
def test_map_follows_its_formula(rng, iterations):
    ubm = make_random_ubm(rng)
    features, means = draw_frames(rng, ubm, 300, 0.5), ubm.means
    for _ in range(iterations):
        posteriors = softmax(compute_joint_log_likelihoods(ubm, features, means - ubm.means), 1)
        means = (posteriors.T @ features + 7 * ubm.means) / (posteriors.sum(0) + 7)[:, None]
    assert map_adapt(ubm, features, 7, iterations).means == pytest.approx(means, abs=1e-4)
    shifts, _ = FactorModel.from_ubm(ubm, 7).adapt(
        [GaussianSelection.from_features(ubm, features)], iterations
    )
    assert ubm.means + shifts == pytest.approx(means, abs=1e-4)


def test_map_iterations_never_lower_posterior(rng):
    ubm = make_random_ubm(rng)
    features, objectives = draw_frames(rng, ubm, 500, 0.7), []
    for iterations in range(6):
        shifts = map_adapt(ubm, features, 10, iterations).means - ubm.means
        prior = -10 * (shifts**2 / ubm.variances).sum() / 2
        objectives.append(
            logsumexp(compute_joint_log_likelihoods(ubm, features, shifts), 1).sum() + prior
        )
    assert (np.diff(objectives) > 0).all()


@pytest.mark.parametrize(
    ("top", "dim", "frames", "scale"),
    [(1, 5, 200, 1), (5, 16, 200, 1), (20, 47, 33, 1), (99, 3, 8300, 1), (5, 5, 50, 300)],
)
def test_top_gaussian_scores_match_naive_sum(rng, top, dim, frames, scale):
    ubm = make_random_ubm(rng, 24, dim)
    features, shifts = scale * draw_frames(rng, ubm, frames), 0.3 * rng.normal(size=(40, 24, dim))
    best = np.argsort(-compute_joint_log_likelihoods(ubm, features), 1)[:, :top]

    def naive(shift):
        return logsumexp(
            np.take_along_axis(compute_joint_log_likelihoods(ubm, features, shift), best, 1), 1
        ).mean()

    models, chosen = (
        np.array([compute_score_weights(ubm, shift) for shift in shifts]),
        rng.permutation(40)[:35],
    )
    selection = GaussianSelection.from_features(ubm, features, top)
    scores = selection.scores(models, chosen)
    assert scores == pytest.approx([naive(shifts[n]) - naive(0) for n in chosen], 1e-4, 1e-4)
    assert selection.scores(models, chosen[-1:]) == scores[-1]


@pytest.mark.parametrize("linear", [False, True])
def test_empty_features_score_zero(rng, linear):
    ubm = make_random_ubm(rng)
    scorer = Scorer(FactorModel(ubm, rng.normal(size=(12, 5, 3)), 1), 2, linear=linear)
    empty, speech = draw_frames(rng, ubm, 0), draw_frames(rng, ubm, 50)
    for enrolment, test in ((empty, speech), (speech, empty)):
        score = scorer.score(scorer.prepare(test), scorer.enroll([enrolment])[None], np.array([0]))
        assert score == pytest.approx(0, abs=1e-6)


def test_models_of_different_ubm_are_refused(rng):
    ubm, small = make_random_ubm(rng), make_random_ubm(rng, 2)
    with pytest.raises(InputError, match="not adapted from this UBM"):
        GaussianSelection.from_features(ubm, draw_frames(rng, ubm, 9)).scores(
            compute_score_weights(small, small.means)[None], np.array([0])
        )


def test_em_never_lowers_likelihood_and_finds_simulated_subspace(rng):
    planted = 0.4 * rng.normal(size=(8, 4, 3))
    counts, sums = simulate_stats(rng, np.einsum("gdr,nr->ngd", planted, rng.normal(size=(400, 3))))
    bases = [subspace.fit_subspace(counts, sums, 3, steps) for steps in range(11)]
    likelihoods = [subspace.compute_posterior(basis, counts, sums)[2] for basis in bases]
    assert (np.diff(likelihoods) > -1e-6).all()
    assert likelihoods[-1] > subspace.compute_posterior(planted, counts, sums)[2]
    assert compute_max_principal_angle(bases[-1], planted) < 5


def test_likelihood_equals_marginal_gaussian(rng):
    from scipy.stats import multivariate_normal as normal

    basis = rng.normal(size=(3, 2, 2))
    counts, sums = simulate_stats(rng, rng.normal(size=(1, 3, 2)))
    means, noise = (sums / counts[..., None]).ravel(), np.diag(np.repeat(1 / counts, 2))
    covariance = noise + basis.reshape(6, 2) @ basis.reshape(6, 2).T
    gain = normal(cov=covariance).logpdf(means) - normal(cov=noise).logpdf(means)
    assert subspace.compute_posterior(basis, counts, sums)[2] == pytest.approx(gain)


def test_jfa_separates_speaker_and_channel_subspaces(rng):
    speaker_rank, channel_rank = 0.4 * rng.normal(size=(2, 16, 5, 2))
    speakers = np.repeat(np.arange(80), 6)
    offsets = speaker_rank @ rng.normal(size=(2, 80))[:, speakers] + channel_rank @ rng.normal(
        size=(2, 480)
    )
    stats = simulate_stats(rng, offsets.transpose(2, 0, 1), 100)
    model = FactorModel.fit(
        make_random_ubm(rng, 16), *stats, speakers, voice_rank=2, channel_rank=2
    )
    assert compute_max_principal_angle(model.basis[..., 2:], channel_rank) < 5
    assert compute_max_principal_angle(model.basis[..., :2], speaker_rank) < 15


@pytest.mark.parametrize(("speaker_rank", "channel_rank"), [(0, 0), (2, 0), (0, 3), (2, 3)])
@pytest.mark.parametrize("relevance", [4.0, np.inf])
def test_enrolment_is_joint_mode_of_all_factors(rng, speaker_rank, channel_rank, relevance):
    basis = rng.normal(size=(4, 5, speaker_rank + channel_rank))
    counts, sums = simulate_stats(rng, rng.normal(size=(3, 4, 5)))
    v, u = np.hsplit(basis.reshape(20, -1), [speaker_rank])
    speaker = np.hstack([v, np.eye(20) / np.sqrt(relevance)])
    design = np.hstack([np.tile(speaker, (3, 1)), np.kron(np.eye(3), u)])
    precision = np.eye(design.shape[1]) + design.T * np.repeat(counts, 5) @ design
    speaker_factors, sessions = np.split(
        np.linalg.solve(precision, design.T @ sums.ravel()), [speaker_rank + 20]
    )
    model_factors = FactorModel(make_random_ubm(rng, 4), basis, speaker_rank, relevance).solve(
        counts, sums
    )
    assert model_factors[0].ravel() == pytest.approx(speaker @ speaker_factors, abs=1e-8)
    assert model_factors[1].ravel() == pytest.approx(np.kron(np.eye(3), u) @ sessions, abs=1e-8)


def test_simulated_channel_is_removed_from_frames(rng):
    ubm = make_random_ubm(rng, mean_stddev=8)
    basis = 0.5 * rng.normal(size=(12, 5, 2))
    shifts = basis @ [1.0, -1.0] * np.sqrt(ubm.variances)
    clean, moved = (
        draw_frames(np.random.default_rng(1), ubm, 5000, shift) for shift in (0, shifts)
    )
    restored = FactorModel(ubm, basis).without_channel(GaussianSelection.from_features(ubm, moved))
    assert np.abs(restored - clean).mean() < 0.1 * np.abs(moved - clean).mean()


def test_linear_scores_equal_first_order_llr_term(rng):
    ubm = make_random_ubm(rng)
    scorer, enrolment, test = (
        Scorer(FactorModel.from_ubm(ubm, 1e4)),
        *draw_frames(rng, ubm, 800, 1).reshape(2, 400, 5),
    )
    exact, linear = (
        s.score(s.prepare(test), s.enroll([enrolment])[None], np.array([0]))
        for s in (scorer, replace(scorer, linear=True))
    )
    assert linear == pytest.approx(exact, rel=0.01)


def test_channels_need_repeated_speakers(rng):
    stats = simulate_stats(rng, np.zeros((3, 12, 5)))
    with pytest.raises(InputError, match=r"repeated sides.*side2spk"):
        FactorModel.fit(make_random_ubm(rng), *stats, ["a", "b", "c"])
