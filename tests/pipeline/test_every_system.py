"""The contract that every named system keeps, on the demo data."""

import numpy as np
import pytest

from kaldiplug.config.presets import SYSTEMS, find_system, format_toml
from kaldiplug.pipeline.run import run

TRIALS = {"trials": "data/dev/trials", "enroll": "data/dev"}
RECOGNISER = {"asr": "exp/tri", "lang": "data/lang"}


@pytest.fixture
def cache(stage_cache):
    return stage_cache


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    """Its plots would take longer than the systems do."""
    monkeypatch.setattr("kaldiplug.pipeline.run.write_report", lambda *_, **__: None)


def check_contract(system, out, cache):
    recogniser = RECOGNISER if system.uses_posteriors else {}
    first = run(
        out, system=system, background="data/background", cache=cache, **TRIALS, **recogniser
    )
    labels = first.trials.labels
    in_order = first.scores[labels, None] > first.scores[~labels]
    assert np.isfinite(first.scores).all()
    assert in_order.mean() > 0.7

    reloaded = run(out / "again", trained=out, cache=cache, **TRIALS)
    np.testing.assert_allclose(reloaded.scores, first.scores, atol=1e-6)
    assert reloaded.trained.system == system
    (out / "system.toml").write_text(format_toml(system))
    assert find_system(out / "system.toml") == system
    return first.scores


@pytest.mark.parametrize("name", SYSTEMS)
def test_preset_separates_speakers_and_reloads(name, demo, tmp_path, cache):
    check_contract(SYSTEMS[name], tmp_path, cache)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("cmh15-1t2t-sat", {"coefficients": "both", "singular_values": "log", "symmetry": "both"}),
        ("cmh15-1t2t-sat", {"scaling": "kl"}),
        ("mg15", {"sub_bands": 2, "scaling": "rank", "compensation": "knap"}),
        ("mg15", {"classes": "2c", "scaling": "meanvar", "compensation": "wccn"}),
        ("gsv-svm", {"front_end": "conf/mfcc.conf", "warp": True, "compensation": "dnap"}),
        ("mllr-2t", {"cleaning": True, "cleaning_gaussians": 16}),
    ],
)
def test_options_satisfy_contract(name, settings, demo, tmp_path, cache):
    check_contract(SYSTEMS[name].with_settings(settings), tmp_path, cache)
