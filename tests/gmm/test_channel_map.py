from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm

from kaldiplug.adapt.channel.fit import Group, MapSettings, compute_objective, run_epochs
from kaldiplug.adapt.channel.forms import FORMS
from kaldiplug.adapt.channel.gmms import ChannelGmms
from kaldiplug.adapt.channel.maps import choose_reference, train_channel_maps
from kaldiplug.adapt.channel.objectives import (
    OBJECTIVES,
    Alignment,
    SideStats,
    SpeakerPosterior,
)
from kaldiplug.adapt.channel.piecewise import PiecewiseAffine, compute_piece_weights
from kaldiplug.data.sides import Side, SideFeatures, SideFeatureSet
from kaldiplug.errors import InputError
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.posterior.posteriors import Posteriors

SIZE, DIM = 4, 3


def make_random_ubm(rng, spacing, size=SIZE, dim=DIM):
    means = spacing * rng.standard_normal((size, dim))
    return AcousticModel.ubm(np.full(size, 1 / size), means, rng.uniform(0.5, 2, (size, dim)))


def draw_frames(rng, ubm, offsets, count):
    chosen = rng.integers(len(ubm), size=count)
    noise = offsets[chosen] + rng.standard_normal((count, ubm.dim))
    return (ubm.means[chosen] + noise * ubm.variances[chosen] ** 0.5).astype(np.float32)


def make_small_group(spacing):
    """Three speakers, each with two models and two utterances."""
    rng = np.random.default_rng(1)
    ubm, sides = make_random_ubm(rng, spacing), [Side(str(n), speaker=str(n % 3)) for n in range(6)]
    offsets = 0.3 * rng.standard_normal((6, SIZE, DIM)).astype(np.float32)
    sources = {
        side: compute_piece_weights(ubm, draw_frames(rng, ubm, offsets[0], 30), 3) for side in sides
    }
    counts = rng.uniform(5, 20, (6, SIZE)).astype(np.float32)
    return Group(ubm, SideStats(sides, counts, offsets * (counts[:, :, None] + 10)), sources)


@pytest.mark.parametrize(("dim", "rows"), [(3, 2), (3, 4), (1, 2), (21, 2), (21, 22)])
@pytest.mark.parametrize("top", [1, 3, 9])
def test_map_is_weighted_sum_of_its_transforms(dim, rows, top):
    rng = np.random.default_rng(0)
    ubm, pieces = make_random_ubm(rng, 0.5, 5, dim), rng.standard_normal((5, rows, dim))
    x = draw_frames(rng, ubm, np.zeros((5, dim)), 400)
    weights = norm.pdf(x[:, None], ubm.means, ubm.variances**0.5).prod(2)
    weights *= (-weights).argsort(1).argsort(1) < top
    linear = x[:, None] * pieces[:, 0] if rows == 2 else np.einsum("td,jde->tje", x, pieces[:, :-1])
    naive = np.einsum("tj,tje->te", weights / weights.sum(1)[:, None], linear + pieces[:, -1])
    np.testing.assert_allclose(PiecewiseAffine(ubm, top, pieces)(x), naive, atol=2e-3)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_initialized_to_identity(form):
    group = make_small_group(1)
    x = next(iter(group.sources.values()))[0]
    identity = next(run_epochs(group.ubm, [group], MapSettings(form=form)))
    np.testing.assert_allclose(identity(x), x, atol=1e-5)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(("scored", "spacing"), [(1, 12), (SIZE, 1)])
@pytest.mark.parametrize("tests_only", [False, True])
def test_gradients_agree_with_finite_differences(form, objective, scored, spacing, tests_only):
    group, rng = make_small_group(spacing), np.random.default_rng(2)
    form, settings = (
        FORMS[form](group.ubm),
        MapSettings(objective, top=3, scored=scored, tests_only=tests_only),
    )
    start = [0.05 * rng.standard_normal(part.shape) for part in form.zeros()]

    def at(parameters):
        sides = list(group.sources)
        return compute_objective(form, parameters, settings, group, sides)

    for index, gradient in enumerate(at(start)[1]):
        for direction in gradient, rng.standard_normal(gradient.shape):
            step = 3e-3 * direction / np.linalg.norm(direction)
            up, down = (
                at([p + sign * step if n == index else p for n, p in enumerate(start)])[0]
                for sign in (1, -1)
            )
            assert (up - down) / 2 == pytest.approx((gradient * step).sum(), rel=0.02, abs=2e-6)


def test_objectives_equal_density_ratios():
    group = make_small_group(3)
    ubm, models = group.ubm, group.models
    side, (x, best, _) = next(iter(group.sources.items()))
    z = (x - ubm.means[best[:, 0]]) / ubm.variances[best[:, 0]] ** 0.5
    utterance = Alignment(ubm, x, np.array([0, len(x)]), 1).stats([side])
    logs = norm.logpdf(z, models.offsets[:, best[:, 0]]).sum((1, 2))
    is_target = np.array([model.speaker == side.speaker for model in models.sides])
    predictive = sum(
        multivariate_normal.logpdf(
            column - models.offsets[:, i, d].mean(),
            cov=np.eye(len(column)) + models.offsets[:, i, d].var(),
        )
        for i in np.unique(best[:, 0])
        for d, column in enumerate(z[best[:, 0] == i].T)
    )
    published_objective = SpeakerPosterior(sharpness=len(x), pooled=False)
    for objective, expected in (
        (OBJECTIVES["a"], logs[is_target] - predictive),
        (OBJECTIVES["ubm"], logs[is_target] - norm.logpdf(z).sum()),
        (
            published_objective,
            logs[is_target] - np.logaddexp(logs[is_target], logsumexp(logs[~is_target])),
        ),
        (OBJECTIVES["best-impostor"], np.minimum(logs[is_target] - logs[~is_target].max(), 0)),
    ):
        value = objective.as_tests(models, utterance)[0]
        assert value == pytest.approx(expected.mean() / len(x), abs=1e-4)


class SimulatedChannels:
    """Speakers on a clean handset, on one that distorts, and on one that has another name."""

    rng = np.random.default_rng(3)
    ubm = make_random_ubm(rng, 5)
    speaker_offsets = 0.35 * rng.standard_normal((60, SIZE, DIM))
    sides = tuple(
        Side(str(3 * n + k), speaker=str(n), handset=handset)
        for n in range(60)
        for k, handset in enumerate(("clean", "bent", "twin"))
    )

    def clean(self, side):
        rng = np.random.default_rng(int(side.key))
        return draw_frames(rng, self.ubm, self.speaker_offsets[int(side.speaker)], 400)

    def load(self, side):
        x = self.clean(side)
        x = (
            x * np.float32([0.9, 1.1, 1]) + np.float32([0.7, -0.5, 0.6])
            if side.handset == "bent"
            else x
        )
        return SideFeatures(side, x, Posteriors.single_state(len(x)))

    def train(self, handsets=("clean", "bent"), speakers=50, **settings):
        speech = SideFeatureSet(self.sides[: 3 * speakers], self.load).filter_sides(
            lambda s: s.handset in handsets
        )
        detector = ChannelGmms.train(speech, DIM, SIZE)
        return train_channel_maps(
            speech, "clean", lambda _: self.ubm, self.ubm, detector, MapSettings(**settings)
        )

    def compute_residual_shift(self, maps):
        """Return the per-Gaussian mean shift after mapping, relative to the simulated shift."""
        errors = []
        for side in self.sides[151::3]:
            clean, speech = self.clean(side), self.load(side)
            best = np.eye(SIZE)[self.ubm.best_gaussians(clean, 1)[0][:, 0]]
            errors.append([best.T @ (x - clean) for x in (maps(speech), speech.features)])
        after, before = np.linalg.norm(np.mean(errors, 0), axis=(1, 2))
        return after / before


@pytest.mark.parametrize(
    "settings",
    [
        *({"objective": objective, "form": form} for objective in "ab" for form in FORMS),
        {
            "objective": "a",
            "form": "diagonal",
            "optimiser": "ascent",
            "scored": 1,
            "top": 1,
            "tests_only": True,
        },
        {"objective": "cmllr"},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_simulated_distortion_is_inverted(settings):
    simulated = SimulatedChannels()
    assert (
        simulated.compute_residual_shift(simulated.train(**settings, weight_decay=0.0, passes=40))
        < 0.35
    )


def test_ineffective_map_falls_back_to_identity_and_is_reported(caplog):
    simulated = SimulatedChannels()
    maps = simulated.train(("clean", "bent", "twin"))
    maps.report()
    assert list(maps.maps) == ["bent"]
    assert "The map from twin is the identity" in caplog.text
    second_side = simulated.load(simulated.sides[2])
    assert maps(second_side) is second_side.features


def test_too_few_speakers_give_identity():
    maps = SimulatedChannels().train(speakers=5)
    assert not maps.maps
    assert "but there are 5" in maps.outcomes["bent"]


def test_missing_or_unknown_label_is_detected():
    simulated = SimulatedChannels()
    maps, speech = simulated.train(), simulated.load(simulated.sides[-2])
    for label in "", "mobile":
        unlabelled = replace(speech, side=replace(speech.side, handset=label))
        np.testing.assert_array_equal(maps(unlabelled), maps(speech))
    assert not np.allclose(maps(speech), speech.features)


def test_weight_decay_keeps_map_near_identity():
    group = make_small_group(1)
    unregularized, regularized = (
        list(islice(run_epochs(group.ubm, [group], MapSettings(weight_decay=weight_decay)), 30))
        for weight_decay in (0.0, 50.0)
    )
    unregularized, regularized = (
        np.linalg.norm(maps[-1].pieces - maps[0].pieces) for maps in (unregularized, regularized)
    )
    assert regularized < unregularized / 3


def test_reference_defaults_to_most_frequent_handset():
    sides = [Side(str(n), handset=handset) for n, handset in enumerate(["a", "b", "b", "", "", ""])]
    assert (choose_reference(sides), choose_reference(sides, "A")) == ("b", "a")
    with pytest.raises(InputError, match="side2handset has a, b"):
        choose_reference(sides, "c")
    with pytest.raises(InputError, match="two kinds of handset"):
        choose_reference(sides[1:])
