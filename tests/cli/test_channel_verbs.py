import numpy as np
import pytest

import kaldiplug as kp
from kaldiplug.adapt.channel.maps import ChannelMaps
from kaldiplug.gmm.train import make_flat_model


def read_features(rspecifier):
    return dict(kp.read_table(rspecifier, kp.MATRIX))


@pytest.fixture
def trained(demo_copy, cli):
    cli(
        "train-channel-map",
        "--objective=cmllr",
        "--gaussians=8",
        "--reference=Electret",
        "data/background",
        "scp:data/background/feats.scp",
        "map.npz",
    )
    return kp.load("map.npz", ChannelMaps)


def test_only_non_reference_handset_is_mapped(trained, cli):
    cli("apply-channel-map", "--data=data/dev", "map.npz", "scp:data/dev/feats.scp", "ark:y.ark")
    before, after = read_features("scp:data/dev/feats.scp"), read_features("ark:y.ark")
    assert list(after) == list(before)
    for key, side in kp.DataDir.read("data/dev").utterance_to_side.items():
        assert np.array_equal(after[key], before[key]) == (side.handset == "electret")
        np.testing.assert_allclose(after[key], trained.apply(before[key], side.handset), atol=1e-3)


def test_kaldi_reads_mapped_features_from_pipe(trained, cli, kaldi):
    rspecifier = "ark:copy-feats scp:data/dev/feats.scp ark:- |"
    outcome = cli("apply-channel-map", "map.npz", rspecifier, "ark:| copy-feats ark:- ark:y.ark")
    assert "(detected)" in outcome.err
    lengths = kaldi("feat-to-len scp:data/dev/feats.scp ark,t:-")
    assert kaldi("feat-to-len ark:y.ark ark,t:-") == lengths


def test_input_incompatible_with_map_is_refused(trained, cli, demo_copy):
    dim = trained.detector.root.dim
    for name, frames in ("wide", np.ones((9, dim + 1))), ("narrow", np.ones((9, dim))):
        with kp.write_table(f"ark:{name}.ark") as out:
            out.write("odd", frames.astype(np.float32))
    for args, message in (
        (["ark:wide.ark"], f"key odd has {dim + 1} dimensions"),
        (["ark:narrow.ark", "--data=data/dev"], "key odd is not in data/dev/utt2spk"),
        (["ark:narrow.ark", "--handset=gsm"], "electret, carbon, not 'gsm'"),
    ):
        assert message in cli("apply-channel-map", "map.npz", *args, "ark:y.ark", fails=True).err
        assert not (demo_copy / "y.ark").exists()


def test_training_reports_gain_and_requires_labels(demo_copy, cli):
    args = ["train-channel-map", "--gaussians=8", "--weighting=2", "--passes=2", "data/background"]
    args += ["scp:data/background/feats.scp", "map.npz"]
    assert "held-out speakers" in cli(*args).err
    (demo_copy / "data/background/side2handset").unlink()
    assert "two kinds of handset" in cli(*args, fails=True).err


def test_ubm_type_and_dimension_are_validated(trained, cli):
    args = ["train-channel-map", "--passes=1", "data/background", "scp:data/background/feats.scp"]
    kp.write_model("own.dubm", trained.detector.root)
    kp.write_model("narrow.dubm", make_flat_model(1, 2))
    assert "held-out speakers" in cli(*args, "own.npz", "--ubm=own.dubm").err
    for ubm, message in ("narrow.dubm", "narrow.dubm has 2"), ("exp/tri/final.mdl", "final.dubm"):
        assert message in cli(*args, "bad.npz", f"--ubm={ubm}", fails=True).err


def test_system_maps_only_trials_between_handsets(demo_copy):
    system = kp.find_system("mllr-2t-kl")
    common = {"trials": "data/dev/trials", "enroll": "data/dev", "asr": "exp/tri"}
    training = common | {"background": "data/background", "lang": "data/lang"}
    baseline = kp.run("out", system=system, **training)
    mapped_system = system.with_settings({"channel_map": "cmllr", "gaussians": 8})
    mapped = kp.run("out", system=mapped_system, **training)
    sides, trials = kp.DataDir.read("data/dev").sides, baseline.trials
    models, tests = (
        np.array([sides[key].handset for key in keys])
        for keys in (trials.model_keys, trials.test_keys)
    )
    same = np.isclose(mapped.scores, baseline.scores, rtol=0, atol=1e-5)
    matched = models[trials.model] == tests[trials.test]
    assert same[matched].all()
    assert same[~matched].mean() < 0.02

    (demo_copy / "data/dev/side2handset").unlink()
    detected = kp.run("again", trained="out", **common)
    agrees = np.isclose(detected.scores, mapped.scores, rtol=0, atol=1e-5)
    assert agrees[matched].any()
    assert agrees[~matched].any()
