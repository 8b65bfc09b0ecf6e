import numpy as np
import pytest
from recipe_tools import read_rows

from kaldiplug.gmm.kaldi_model import read_model
from kaldiplug.gmm.stats import GaussStats
from kaldiplug.io import store

MODEL, FEATS, POSTERIORS = "exp/tri/final.mdl", "ark:reference/feats.ark", "ark:reference/post.ark"
ACC = ("acc-stats", "--posteriors", POSTERIORS, "--min-posterior", 0, MODEL)


def load_stats(path):
    return store.load(path, GaussStats)


def test_single_pass_retraining_agrees_with_kaldi(demo, cli, kaldi, tmp_path):
    raw = "scp:data/dev/feats.scp"
    cli(*ACC, "--summed-features", raw, FEATS, tmp_path / "stats")
    text = kaldi(f"gmm-acc-stats-twofeats --binary=false {MODEL} {FEATS} {raw} {POSTERIORS} -")
    actual = load_stats(tmp_path / "stats")
    for name, values in (("OCCUPANCY", actual.counts), ("MEANACCS", actual.sums)):
        parts = [part.split("]")[0].strip(" [") for part in text.split(f"<{name}>")[1:]]
        expected = np.array(" ".join(parts).split(), float)
        np.testing.assert_allclose(values.ravel(), expected, rtol=1e-3, atol=2e-2)
    cli("update-model", MODEL, tmp_path / "stats", tmp_path / "new.mdl")
    assert "feature dimension 13" in kaldi(f"gmm-info {tmp_path}/new.mdl")


def test_sat_statistics_equal_statistics_of_transformed_features(demo, cli, kaldi, tmp_path):
    keys = [row[0] for row in read_rows("reference/utts")]
    (tmp_path / "spk2utt").write_text(" ".join([keys[0].rsplit("-", 1)[0], *keys]))
    transforms = "ark:reference/fmllr.ark"
    cli(*ACC, "--spk2utt", tmp_path / "spk2utt", "--transforms", transforms, FEATS, tmp_path / "a")
    adapted = f"transform-feats --utt2spk=ark:data/dev/utt2spk {transforms} {FEATS} ark:- |"
    cli(*ACC, f"ark:{adapted}", tmp_path / "b")
    np.testing.assert_allclose(
        load_stats(tmp_path / "a").sums, load_stats(tmp_path / "b").sums, atol=1e-2
    )
    assert (
        "no entry" in cli(*ACC, "--transforms", transforms, FEATS, tmp_path / "c", fails=True).err
    )


def test_per_job_statistics_sum_to_total(demo, cli, tmp_path):
    ubm, feats = tmp_path / "final.dubm", "scp:data/dev/feats.scp"
    cli("train-ubm", "--gaussians", 4, feats, ubm)
    cli("split-data", "data/dev", 2, tmp_path)
    for job in "12":
        cli("acc-stats", ubm, f"scp:{tmp_path}/{job}/feats.scp", tmp_path / f"{job}.npz")
    cli("sum-stats", tmp_path / "sum", tmp_path / "1.npz", tmp_path / "2.npz")
    cli("acc-stats", ubm, feats, tmp_path / "whole")
    np.testing.assert_allclose(
        load_stats(tmp_path / "sum").squares, load_stats(tmp_path / "whole").squares
    )
    cli("update-model", ubm, tmp_path / "sum", tmp_path / "next.dubm")
    cli("acc-stats", tmp_path / "next.dubm", feats, tmp_path / "next")
    assert (
        load_stats(tmp_path / "next").log_likelihood > load_stats(tmp_path / "sum").log_likelihood
    )
    assert "Gaussians" in cli("update-model", MODEL, tmp_path / "sum", ubm, fails=True).err


@pytest.mark.parametrize("gender", "fm")
def test_gender_dependent_sat_ubm_loads_in_kaldi(demo, cli, kaldi, tmp_path, gender):
    options = "--gaussians 4 --spk2utt data/dev/spk2utt --genders data/dev/spk2gender --gender"
    variances = []
    for rounds in (0, 1):
        args = [*options.split(), gender, "--sat-rounds", rounds, "scp:data/dev/feats.scp"]
        completed = cli("train-ubm", *args, tmp_path / "ubm").err
        variances.append(np.log(read_model(tmp_path / "ubm").gaussians.variances).mean())
    assert f"{sum(row[1] == gender for row in read_rows('data/dev/spk2gender'))} sides" in completed
    assert variances[1] < variances[0]
    assert "number of gaussians 4" in kaldi(f"gmm-global-info {tmp_path}/ubm")
