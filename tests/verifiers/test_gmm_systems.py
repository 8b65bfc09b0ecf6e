"""GMM systems, gender-dependent models and score norms, on the miniature experiment."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import kaldiplug as kp
from kaldiplug import InputError, find_system, run
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.execution.cache import Cache
from kaldiplug.extraction.by_gender import assign_enrolment_genders
from kaldiplug.verifiers import gmm as gmm_verifier

pytestmark = pytest.mark.usefixtures("no_report_plots")

SMALL = {"front_end": "asr", "gaussians": 16}
SVM = {"classifier": "svm", "classes": "1t", "nap_rank": 5}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return Cache(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def train(tmp_path, cache):
    def train(name, **settings):
        system = find_system(name).with_settings(SMALL | settings)
        data = {"background": "data/background", "enroll": "data/dev", "trials": "data/dev/trials"}
        return run(tmp_path / "trained", system=system, cache=cache, **data)

    return train


@pytest.fixture
def rescore(tmp_path):
    def rescore(pairs, **options):
        (tmp_path / "pairs").write_text("".join(f"{pair}\n" for pair in pairs))
        paths = {"trained": tmp_path / "trained", "trials": tmp_path / "pairs"}
        return run(tmp_path / "again", enroll="data/dev", **paths, **options).scores

    return rescore


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in ("gmm-ubm", "mfcc-gmm", "plp-gmm", "eigenvoice-gmm", "jfa")),
        ("gmm-ubm", {"norm": "tz"}),
        ("gmm-ubm", SVM | {"norm": "zt"}),
        ("gmm-ubm", SVM | {"norm": "h", "gender_dependent": False}),
    ],
)
def test_stored_system_score_is_independent_of_trial_list(demo, train, rescore, name, settings):
    result = train(name, **settings)
    scores, labels = result.scores, result.trials.labels
    assert scores[labels].mean() > scores[~labels].mean() + 0.5 * scores[~labels].std()
    trial_indices = [len(scores) - 1, 7, 100]
    rescored = rescore(map(result.trials.format_trial, trial_indices), jobs=2)
    assert rescored == pytest.approx(scores[trial_indices], abs=1e-4)


def test_s_norm_is_mean_of_z_and_t_norm_and_as_norm_differs(demo, train):
    z, t, s, adaptive = (train("gmm-ubm", norm=norm) for norm in ("z", "t", "s", "as"))
    assert s.scores == pytest.approx((z.scores + t.scores) / 2, abs=1e-4)
    # The higher half of the cohort's scores has a higher mean, which lowers the impostors' scores.
    is_target = s.trials.labels
    assert adaptive.scores[~is_target].mean() < s.scores[~is_target].mean() - 0.5
    assert adaptive.scores[is_target].mean() > adaptive.scores[~is_target].mean() + 1


def test_scores_are_independent_of_model_batch_size(demo, train, monkeypatch):
    expected = train("gmm-ubm").scores
    monkeypatch.setattr(gmm_verifier, "BATCH_BYTES", 20_000)
    assert (train("gmm-ubm").scores == expected).all()


def test_speaker_is_enrolled_from_all_sides(demo, train, rescore):
    train("jfa")
    speakers = kp.DataDir.read("data/dev").speakers
    speaker = min(speakers)
    scores = rescore(f"{speaker} {speakers[other][0].key}" for other in sorted(speakers))
    assert scores.argmax() == 0


def test_svm_cohort_is_disjoint_from_impostors(demo, train):
    trained = train("gmm-ubm", **SVM, norm="t").trained
    sides = kp.DataDir.read("data/background").sides  # training renames their speakers
    cohort = {sides[side.key].speaker for side in trained.verifier.impostors.sides}
    others = [side for side in sides.values() if side.speaker not in cohort]
    assert len(trained.verifier.raw.impostors.values) == len(others) < len(sides)


@pytest.mark.parametrize("settings", [{}, SVM])
def test_only_enrolment_gender_is_used(demo_copy, train, rescore, settings):
    train("gmm-ubm", **settings)
    male, female = (
        [key for key, side in kp.DataDir.read("data/dev").sides.items() if side.gender == gender]
        for gender in "mf"
    )
    pairs = [f"{male[0]} {female[0]}", f"{female[1]} {female[0]}"]
    before, path = rescore(pairs), Path("data/dev/spk2gender")
    path.write_text(path.read_text().replace(f"{female[0]} f", f"{female[0]} m"))
    assert rescore(pairs) == pytest.approx(before, abs=1e-5)
    path.write_text(path.read_text().replace(f"{male[0]} m", f"{male[0]} f"))
    assert rescore(pairs)[0] != pytest.approx(before[0], abs=1e-5)
    path.unlink()
    with pytest.raises(InputError, match=r"no gender.*spk2gender"):
        rescore(pairs)


def test_test_side_is_labelled_once_per_enrolment_gender(demo):
    side = next(iter(kp.DataDir.read("data/dev").sides.values()))
    models = ["a", "b"], [[replace(side, gender=g)] for g in "mf"], np.array([0, 1, 0])
    keys, sides, trial_to_key = assign_enrolment_genders(
        models, (["x"], [[side]], np.zeros(3, int))
    )
    assert len(set(keys)) == 2
    assert [sides[key][0].gender for key in trial_to_key] == ["m", "f", "m"]


@pytest.mark.parametrize("directory", ["background", "dev"])
def test_genders_are_pooled_without_spk2gender(demo_copy, train, directory):
    Path("data", directory, "spk2gender").unlink()
    assert list(train("jfa").trained.verifier.raw.scorers.parts) == [""]


def test_h_norm_detects_handsets_that_are_not_given(demo_copy, train, rescore):
    result, path = train("gmm-ubm", norm="h"), Path("data/dev/side2handset")
    pairs = [result.trials.format_trial(trial) for trial in range(20)]
    path.unlink()
    unlabelled, data = rescore(pairs), kp.DataDir.read("data/dev")
    with CachedDataset(data) as dataset:
        sides = result.trained.verifier.labeller(dataset, list(data.sides.values()))
    assert len({side.handset for side in sides}) == 2
    path.write_text("".join(f"{side.key} {side.handset}\n" for side in sides))
    assert rescore(pairs) == pytest.approx(unlabelled)
    path.write_text("".join(f"{side.key} {sides[0].handset}\n" for side in sides))
    assert rescore(pairs) != pytest.approx(unlabelled)
    Path("data/background/side2handset").unlink()
    with pytest.raises(InputError, match="side2handset"):
        train("gmm-ubm", norm="h")
