from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from kaldiplug.adapt.channel.gmms import ChannelGmms, FeatureMapping, group_sides_by_channel
from kaldiplug.config.system import System
from kaldiplug.data.datadir import DataDir
from kaldiplug.data.sides import Side, SideFeatures, SideFeatureSet
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import InputError
from kaldiplug.extraction.front_end import Warping
from kaldiplug.posterior.posteriors import Posteriors
from kaldiplug.training.front_end import train_front_end

CENTRES = np.array([[-9, 0, 0], [9, 0, 0], [0, 9, 0], [0, -9, 0]])
SIDES = [
    Side(str(n), gender="fm"[n % 2], handset=("carbon", "electret")[n // 2 % 2]) for n in range(24)
]


def simulate_side_features(side):
    rng = np.random.default_rng(int(side.key))
    component_ids = rng.integers(4, size=500)
    noise = rng.standard_normal((500, 3))
    if side.handset == "carbon":
        noise = 0.6 * noise + (component_ids[:, None] - 1.5)
    frames = CENTRES[component_ids] + noise + [0, 0, side.gender == "f"]
    return SideFeatures(side, frames.astype(np.float32), Posteriors.single_state(500))


@pytest.fixture(scope="module")
def gmms():
    return ChannelGmms.train(SideFeatureSet(SIDES[:16], simulate_side_features), 3, gaussians=8)


def test_gender_and_handset_of_new_sides_are_detected(gmms):
    for side in SIDES[16:]:
        features = simulate_side_features(side).features
        assert gmms.detect(features) == (side.gender, side.handset)
        assert gmms.detect(features, "m")[0] == "m"


def test_likelihoods_use_top_gaussian_of_root_model(gmms):
    x = simulate_side_features(SIDES[0]).features
    best = gmms.root.best_gaussians(x, 1)[0][:, 0]
    naive = [
        np.log(m.weights[best]) + norm.logpdf(x, m.means[best], m.variances[best] ** 0.5).sum(1)
        for m in gmms.models
    ]
    np.testing.assert_allclose(gmms.log_likelihoods(x), np.mean(naive, 1), rtol=1e-4)


def test_mapping_reduces_channel_mismatch(gmms):
    def moments(frames):
        component_ids = np.linalg.norm(frames[:, None] - CENTRES, axis=2).argmin(1)
        return [
            (frames[component_ids == n].mean(0), frames[component_ids == n].std(0))
            for n in range(4)
        ]

    speech = [simulate_side_features(side) for side in SIDES[16:20]]
    before = np.std([moments(side.features) for side in speech], 0).mean((0, 2))
    after = np.std([moments(FeatureMapping(gmms)(side)) for side in speech], 0).mean((0, 2))
    assert (after < before * [0.5, 0.75]).all()  # means, deviations


def test_empty_side_maps_to_empty_features(gmms):
    assert FeatureMapping(gmms)(simulate_side_features(SIDES[0]).select(np.arange(0))).shape == (
        0,
        3,
    )


def test_unique_handset_per_side_is_refused():
    with pytest.raises(InputError, match="kind of handset"):
        group_sides_by_channel([Side(str(n), handset=str(n)) for n in range(101)])


@pytest.mark.parametrize(
    ("blanked", "setting", "steps", "warning"),
    [
        ({}, None, [FeatureMapping, Warping], ""),
        ({}, False, [Warping], ""),
        ({"handset": ""}, None, [FeatureMapping, Warping], "gender alone"),
        ({"handset": "", "gender": ""}, None, [Warping], "left out"),
    ],
)
def test_plp15n_maps_before_warping(demo, caplog, blanked, setting, steps, warning):
    data = DataDir.read("data/background")
    sides = {key: replace(side, **blanked) for key, side in list(data.sides.items())[::9]}
    system = System(front_end="plp15n", model="ubm", speech="energy", feature_mapping=setting)
    with CachedDataset(replace(data, sides=sides)) as background:
        assert [type(step) for step in train_front_end(system, background).steps] == steps
    assert warning in caplog.text
