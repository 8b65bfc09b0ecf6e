"""Minimal programs that wrap the timed Python libraries: `programs.py FUNCTION ARGS...`.

Each imports only what it uses. The peers read their input with kaldi_native_io.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

LIBLINEAR = "-s 3 -c 1000 -e 0.001 -B 1 -q"


def read_with_kaldiplug(rspecifier: str) -> None:
    from kaldiplug import MATRIX, read_table

    print(sum(float(matrix[-1].sum()) for _, matrix in read_table(rspecifier, MATRIX)))


def read_with_native_io(rspecifier: str) -> None:
    print(sum(float(matrix[-1].sum()) for matrix in _read_native("Matrix", rspecifier)))


def accumulate_with_sklearn(model: str, rspecifier: str, out: str) -> None:
    """One E step and its sums, in single precision and in blocks that stay in the cache."""
    from sklearn.mixture import GaussianMixture

    ubm, gmm = np.load(model), GaussianMixture(covariance_type="diag")
    gmm.weights_, gmm.means_ = ubm["weights"], ubm["means"]
    gmm.precisions_cholesky_ = ubm["variances"] ** -0.5
    total = 0.0
    for frames in _read_native("Matrix", rspecifier):
        moments = np.column_stack([frames, np.ones(len(frames), np.float32), frames**2])
        total = total + (gmm.predict_proba(frames).T @ moments).astype(np.float64)
    np.save(out, total)


def train_with_liblinear(impostors: str, targets: str, count: str, out: str) -> None:
    """Print the training seconds per model, excluding problem construction."""
    from liblinear.liblinearutil import problem, train

    impostor_vectors, seconds, weights = _read_vectors(impostors), 0.0, []
    svm_problem = problem(
        [1] + [-1] * len(impostor_vectors),
        np.vstack([impostor_vectors[:1], impostor_vectors]),
        bias=1,
    )
    for target in _read_vectors(targets)[: int(count)]:
        for index, value in enumerate(target.tolist()):
            svm_problem.x[0][index].value = value
        start = time.perf_counter()
        model = train(svm_problem, LIBLINEAR)
        seconds += time.perf_counter() - start
        weights.append(np.append(*model.get_decfun()))
    np.save(out, weights)
    print(seconds / len(weights))


def train_with_svc(impostors: str, targets: str, out: str) -> None:
    """One shared Gram matrix, whose first row and column each target fills."""
    import sklearn
    from sklearn.svm import SVC

    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
    impostor_vectors, target_vectors = _read_vectors(impostors), _read_vectors(targets)
    gram, labels = (
        np.empty((len(impostor_vectors) + 1,) * 2),
        np.r_[1, -np.ones(len(impostor_vectors))],
    )
    gram[1:, 1:] = impostor_vectors @ impostor_vectors.T
    duals, biases = np.zeros((len(target_vectors), len(gram))), []
    for target, cross_products, dual in zip(
        target_vectors, target_vectors @ impostor_vectors.T, duals, strict=True
    ):
        gram[0] = gram[:, 0] = np.r_[target @ target, cross_products]
        svc = SVC(C=1000, kernel="precomputed").fit(gram, labels)
        dual[svc.support_] = svc.dual_coef_[0]
        biases.append(svc.intercept_[0])
    np.save(
        out,
        np.column_stack([duals[:, :1] * target_vectors + duals[:, 1:] @ impostor_vectors, biases]),
    )


def estimate_kalpy_cmllr(silence: str, out: str) -> None:
    from kalpy.feat.data import FeatureArchive
    from kalpy.feat.fmllr import FmllrComputer
    from kalpy.gmm.data import LatticeArchive

    rows = map(str.split, Path("spk2utt").read_text().splitlines())
    sides, phones = (
        {side: utterances for side, *utterances in rows},
        list(map(int, silence.split(":"))),
    )
    computer = FmllrComputer("final.mdl", "final.mdl", phones, sides, acoustic_scale=0.083333)
    computer.export_transforms(out, FeatureArchive("feats.scp"), LatticeArchive("lat.scp", False))


def compute_llreval_eer(labelled: str) -> None:
    from llreval.quick_eval import scoreslabels_2_eer_cllr_mincllr

    table = np.loadtxt(labelled, [("score", float), ("label", "S1")])
    labels = (table["label"] == b"t").astype(int)
    print(100 * scoreslabels_2_eer_cllr_mincllr(table["score"], labels)[0])


def _read_native(kind: str, rspecifier: str) -> Iterator[Any]:
    import kaldi_native_io

    with getattr(kaldi_native_io, f"SequentialFloat{kind}Reader")(rspecifier) as reader:
        yield from (value for _, value in reader)


def _read_vectors(rspecifier: str) -> Any:
    return np.array([vector.copy() for vector in _read_native("Vector", rspecifier)], np.float64)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
