"""LDA and MLLT, against Kaldi's est-lda and est-mllt."""

import numpy as np
from tables import FEATS, MODEL, assert_close, read_dict, read_rows

from kaldiplug.backend.scaling import normalize_length
from kaldiplug.feat import lda as lda_module
from kaldiplug.feat.lda import estimate_lda, estimate_mllt


def read_text_matrix(path):
    return np.loadtxt(path.read_text().strip(" []\n").splitlines())


def estimate_kaldi_mllt(kaldi, directory, counts, covariances):
    """Return est-mllt's update for one diagonal Gaussian per class, with ML variances."""
    dim = covariances.shape[1]
    lines = [f"<MlltAccs> {counts.sum()} {dim} <G>"]
    for row in range(dim):
        statistics = sum(
            count * covariance / covariance[row, row]
            for count, covariance in zip(counts, covariances, strict=True)
        )
        lines += ["[", " ".join(map(str, statistics[np.tril_indices(dim)])), "]"]
    (directory / "mllt.acc").write_text("\n".join([*lines, "</MlltAccs>\n"]))
    kaldi("est-mllt --binary=false mllt.mat mllt.acc", cwd=directory)
    return read_text_matrix(directory / "mllt.mat")


def test_lda_equals_est_lda_up_to_row_signs(demo, kaldi, tmp_path):
    kaldi(
        "ali-to-post ark:reference/best.ali ark:- | "
        f"acc-lda {MODEL} {FEATS} ark:- {tmp_path}/lda.acc; "
        f"est-lda --binary=false --dim=10 {tmp_path}/lda.mat {tmp_path}/lda.acc; "
        f"ali-to-pdf {MODEL} ark:reference/best.ali ark,t:{tmp_path}/pdfs"
    )
    pdfs_by_key = {key: np.array(pdfs, int) for key, *pdfs in read_rows(tmp_path / "pdfs")}
    features_by_key = read_dict(FEATS)
    features = np.concatenate([features_by_key[key] for key in pdfs_by_key], dtype=np.float64)
    pdfs = np.concatenate(list(pdfs_by_key.values()))
    indicators = np.eye(pdfs.max() + 2)[pdfs]  # at least one class has no frames

    actual = estimate_lda(indicators.sum(0), indicators.T @ features, features.T @ features, 10)
    expected = read_text_matrix(tmp_path / "lda.mat")
    assert_close(actual, expected * np.sign((actual * expected).sum(1))[:, None], 1e-3)
    assert (actual.max(1) == np.abs(actual).max(1)).all()


def test_mllt_equals_iterated_est_mllt(kaldi, tmp_path):
    rng, dim = np.random.default_rng(0), 5
    counts = rng.integers(200, 2000, 12)
    mixing = np.eye(dim) + rng.normal(0, 0.2, (dim, dim))
    factors = mixing @ (
        np.eye(dim) * rng.lognormal(0, 0.7, (12, 1, dim)) + rng.normal(0, 0.1, (12, dim, dim))
    )
    covariances = factors @ factors.mT
    expected = np.eye(dim)
    for _ in range(lda_module.MLLT_ITERATIONS):
        transformed = expected @ covariances @ expected.T
        expected = estimate_kaldi_mllt(kaldi, tmp_path, counts, transformed) @ expected

    # The likelihood does not depend on the scale of a row.
    actual = estimate_mllt(counts, covariances)
    assert_close(normalize_length(actual), normalize_length(expected), 1e-3)
    assert np.abs(normalize_length(actual) - np.eye(dim)).max() > 0.1
