"""A recogniser's evidence on the phone model's states, against dense formulas."""

from dataclasses import replace

import numpy as np
import pytest
from tables import assert_close, to_dense

from kaldiplug.phonetic.evidence import SMOOTHING_FRAMES, RecogniserEvidence, count_cooccurrences
from kaldiplug.posterior.posteriors import Posteriors

FRAME_COUNT, PDF_COUNT, STATE_COUNT = 3000, 40, 20
RNG = np.random.default_rng(0)
TRUE_PDFS = RNG.integers(PDF_COUNT, size=FRAME_COUNT)


def make_posteriors(true_ids, id_count, true_weight):
    """Return `true_weight` on each of `true_ids`, and the rest on a random id."""
    ids = np.append(true_ids, RNG.integers(id_count, size=FRAME_COUNT))
    weights = np.repeat([true_weight, 1 - true_weight], FRAME_COUNT)
    return Posteriors.from_entries(FRAME_COUNT, np.tile(np.arange(FRAME_COUNT), 2), ids, weights)


STATES = make_posteriors(TRUE_PDFS // 2, STATE_COUNT, 0.6)
PDFS = make_posteriors(TRUE_PDFS, PDF_COUNT, 0.9)
DENSE_STATES, DENSE_PDFS = to_dense(STATES, STATE_COUNT), to_dense(PDFS, PDF_COUNT)
COUNTS = DENSE_PDFS.T @ DENSE_STATES
EVIDENCE = RecogniserEvidence.fit(COUNTS)


def test_ratios_equal_smoothed_conditionals_over_priors():
    assert_close(count_cooccurrences(STATES, PDFS, COUNTS.shape), COUNTS)
    priors = (COUNTS.sum(0) + 1) / (FRAME_COUNT + STATE_COUNT)
    smoothed = COUNTS + SMOOTHING_FRAMES * priors
    assert_close(EVIDENCE.ratios, smoothed / smoothed.sum(1, keepdims=True) / priors, 1e-3)


@pytest.mark.parametrize(("full_agreement", "exponent"), [(0.92, 0.4), (1.2, 0.2)])
def test_reweighting_equals_dense_formula(full_agreement, exponent):
    ratios = DENSE_PDFS @ EVIDENCE.ratios
    assert ((DENSE_STATES * ratios).sum(1) > 1).all()  # the agreement is 1
    expected = DENSE_STATES * (ratios + EVIDENCE.floor) ** exponent
    actual = replace(EVIDENCE, full_agreement=full_agreement)(STATES, PDFS)
    assert_close(to_dense(actual, STATE_COUNT), expected / expected.sum(1, keepdims=True))


def test_shuffled_or_empty_posteriors_have_no_weight():
    shuffled = PDFS.select(np.random.default_rng(1).permutation(FRAME_COUNT))
    for pdfs in (shuffled, Posteriors.empty(FRAME_COUNT)):
        assert_close(EVIDENCE(STATES, pdfs).weights, STATES.weights, 1e-6)


def test_undecoded_frames_are_unchanged_and_do_not_lower_agreement():
    half = FRAME_COUNT // 2
    pdfs = Posteriors.concatenate([PDFS.select(np.arange(half)), Posteriors.empty(half)])
    actual = to_dense(EVIDENCE(STATES, pdfs), STATE_COUNT)
    assert_close(actual[:half], to_dense(EVIDENCE(STATES, PDFS), STATE_COUNT)[:half])
    assert_close(actual[half:], DENSE_STATES[half:])
