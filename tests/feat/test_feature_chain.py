import shutil

import numpy as np
import pytest
from tables import FEATS, MODEL, assert_close, read_dict, write_dict

import kaldiplug as kp

pytestmark = pytest.mark.usefixtures("demo")


def test_demo_features_match_kaldi(cli, tmp_path):
    cli("features", "--asr", "exp/tri", "data/dev", tmp_path / "x")
    actual, expected = read_dict(tmp_path / "x"), read_dict(FEATS)
    assert_close({key: actual[key] for key in expected}, expected)


@pytest.mark.parametrize(
    ("cmvn", "deltas", "splice", "columns"),
    [
        ("", "", None, 0),
        ("--norm-vars=true", "--delta-order=3 --delta-window=1", None, 0),
        ("--norm-means=false --norm-vars=false", "--delta-order=0", None, 0),
        ("--norm_vars", None, "", 117),
        ("--norm-vars=false", None, "--left-context=5 --right-context=0", 79),  # with an offset
    ],
)
def test_each_chain_matches_kaldi(cli, kaldi, tmp_path, cmvn, deltas, splice, columns):
    shutil.copy(MODEL, tmp_path)
    for name, options in (("cmvn", cmvn), ("delta", deltas), ("splice", splice)):
        if options:
            (tmp_path / f"{name}_opts").write_text(f"{options}\n")
    final_command = f"add-deltas {deltas}"
    if columns:
        write_dict(tmp_path / "mat", {"k": np.random.default_rng(0).normal(size=(17, columns))})
        (tmp_path / "final.mat").write_bytes((tmp_path / "mat").read_bytes()[2:])
        final_command = f"splice-feats {splice} ark:- ark:- | transform-feats {tmp_path}/final.mat"
    kaldi(
        f"apply-cmvn {cmvn} --utt2spk=ark:data/dev/utt2spk scp:data/dev/cmvn.scp "
        f"scp:data/dev/feats.scp ark:- | {final_command} ark:- ark:{tmp_path}/expected"
    )
    cli("features", "--asr", tmp_path, "--jobs", 2, "data/dev", tmp_path / "ours")
    assert_close(read_dict(tmp_path / "ours"), read_dict(tmp_path / "expected"))


@pytest.mark.parametrize("dim", [1, 5, 17])
@pytest.mark.parametrize("frames", [1, 2, 7, 131])
def test_splicing_repeats_edges(frames, dim):
    features = np.random.default_rng(0).normal(size=(frames, dim)).astype(np.float32)
    window = np.clip(np.arange(frames)[:, None] + np.arange(-3, 3), 0, frames - 1)
    (actual,) = kp.FeatureChain.spliced(dim, 3, 2)([features])
    expected = (features - features.mean(0))[window].reshape(frames, -1)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("has_cmvn_scp", [True, False])
def test_chain_model_gets_speaker_cmvn_and_no_deltas(cli, kaldi, tmp_path, has_cmvn_scp):
    experiment = shutil.copytree("exp/chain", tmp_path / "exp")
    (experiment / "cmvn_opts").write_text("--norm-vars=true\n")
    shutil.copy("exp/tri/final.mat", experiment / "lda.mat")  # in nnet3, part of the network
    for name in ("utt2spk", "feats.scp"):  # one file per utterance, and no side2spk
        shutil.copy(f"data/dev/{name}", tmp_path)
    if has_cmvn_scp:  # of a subset, so that the statistics are not those of its own frames
        kaldi(f"sed -i /-1\\ /d {tmp_path}/{{utt2spk,feats.scp}}; cp data/dev/cmvn.scp {tmp_path}")
    kaldi(
        "apply-cmvn --norm-vars=true --utt2spk=ark:data/dev/utt2spk scp:data/dev/cmvn.scp "
        f"scp:{tmp_path}/feats.scp ark:{tmp_path}/expected"
    )
    cli("features", "--asr", experiment, "--jobs", 2, tmp_path, tmp_path / "actual")
    assert_close(read_dict(tmp_path / "actual"), read_dict(tmp_path / "expected"))


def test_montreal_forced_aligner_model(cli, tmp_path):
    shutil.copy(MODEL, tmp_path)
    shutil.copy("exp/tri/final.mat", tmp_path / "lda.mat")
    cli("features", "--asr", tmp_path, "data/dev", tmp_path / "x")
    actual, expected = read_dict(tmp_path / "x"), read_dict(FEATS)
    assert_close({key: actual[key] for key in expected}, expected)
