"""Score normalisation by a cohort of impostors."""

from collections.abc import Sequence

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.errors import InputError

NORMS = ("z", "t", "h", "zt", "tz", "s", "as")
AS_NORM_SHARE = 0.5  # of the cohort, the highest-scoring, that AS-norm uses
MIN_STDDEV = 1e-9  # a side without speech scores the same against the whole cohort


def needs_cohort_tests(norm: str) -> bool:
    """Return whether `norm` needs the models scored against the cohort's tests."""
    return norm != "t"


def needs_cohort_models(norm: str) -> bool:
    """Return whether `norm` needs the cohort's models scored against the tests."""
    return norm not in ("z", "h")


def needs_cohort_scores(norm: str) -> bool:
    """Return whether `norm` needs the cohort's models scored against the cohort's tests."""
    return norm in ("zt", "tz")


def compute_cohort_moments(scores: Floats, top_share: float = 1.0) -> tuple[Floats, Floats]:
    """Return the mean and standard deviation of the highest `top_share` of each row of `scores`.

    `scores` has shape (key_count, cohort_size), and NaN marks a pair that is left out.
    """
    if top_share < 1:
        scores = np.sort(scores)  # NaN comes last
        counts = np.isfinite(scores).sum(1, keepdims=True)
        first = np.minimum((counts * (1 - top_share)).astype(int), counts - 2)
        scores[np.arange(scores.shape[1]) < first] = np.nan
    return np.nanmean(scores, 1), np.nanstd(scores, 1)


def normalise(
    norm: str,
    scores: Floats,
    model: Ints,
    test: Ints,
    *,
    z_scores: Floats | None = None,
    t_scores: Floats | None = None,
    cohort_scores: Floats | None = None,
    test_handsets: Sequence[str] = (),
    cohort_handsets: Sequence[str] = (),
    top_share: float = AS_NORM_SHARE,
) -> Floats:
    """Normalise the scores of model `model[n]` against test `test[n]`.

    `z_scores` are models × cohort tests, `t_scores` cohort models × tests, and `cohort_scores`
    cohort models × cohort tests. NaN marks a pair that is left out. "zt" is Z and then T.
    "s" (S-norm) averages Z-norm and T-norm, and "as" (AS-norm) does so with only the highest
    `top_share` of each key's cohort scores. H-norm reads the two lists of handsets.
    """
    if norm not in NORMS:
        raise InputError(f"the norm is '{norm}', but must be one of {', '.join(NORMS)}")
    if norm == "h":
        handsets, normed = np.array(test_handsets)[test], np.empty(len(scores))
        for handset in np.unique(handsets):
            trials = handsets == handset
            cohort = _require_scores(z_scores)[:, np.array(cohort_handsets) == handset]
            normed[trials] = _standardize(scores[trials], cohort, model[trials])
        return normed
    if norm == "z":
        return _standardize(scores, _require_scores(z_scores), model)
    if norm == "t":
        return _standardize(scores, _require_scores(t_scores).T, test)
    if norm in ("s", "as"):
        if not 0 < top_share <= 1:
            raise InputError(f"top_share must be in (0, 1], got {top_share}")
        share = top_share if norm == "as" else 1.0
        z_normed = _standardize(scores, _require_scores(z_scores), model, share)
        return (z_normed + _standardize(scores, _require_scores(t_scores).T, test, share)) / 2
    by_model, by_test, by_cohort = (
        _require_scores(z_scores),
        _require_scores(t_scores).T,
        _require_scores(cohort_scores),
    )
    if norm == "tz":
        model, test, by_model, by_test, by_cohort = test, model, by_test, by_model, by_cohort.T
    # The second step's cohort scores go through the first step, as the trials' do.
    by_test = _standardize(by_test, by_cohort, np.arange(len(by_cohort)))
    return _standardize(_standardize(scores, by_model, model), by_test, test)


def _standardize(scores: Floats, cohort: Floats, rows: Ints, top_share: float = 1.0) -> Floats:
    """By the mean and deviation of the cohort's row `rows[n]`, along the scores' last axis."""
    used, rows = np.unique(rows, return_inverse=True)
    cohort = cohort[used]
    if (min_count := np.isfinite(cohort).sum(1).min()) < 2:
        raise InputError(
            f"normalising needs two or more cohort scores for each key, not {min_count}"
        )
    means, stddevs = compute_cohort_moments(cohort, top_share)
    return (scores - means[rows]) / np.where(stddevs > MIN_STDDEV, stddevs, np.inf)[rows]


def _require_scores(scores: Floats | None) -> Floats:
    if scores is None:
        raise InputError("Z and H-norm need z_scores, T-norm t_scores, and ZT and TZ all three")
    return scores
