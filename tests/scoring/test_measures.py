import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llreval.quick_eval import scoreslabels_2_eer_cllr_mincllr

from kaldiplug.errors import InputError
from kaldiplug.scoring.measures import PRESETS, Costs, evaluate


def test_eer_is_on_convex_hull():
    measures = evaluate(np.array([1, 3, 0, 2]), np.array([1, 1, 0, 0]))
    assert (measures.eer, measures.act_dcf, measures.hter) == (25, None, None)


@pytest.mark.parametrize(("scores", "eer"), [([1, 0], 0), ([0, 0], 50), ([0, 1], 50)])
def test_measures_at_extremes(scores, eer):
    measures = evaluate(scores, [True, False])
    assert (measures.eer, measures.min_dcf_norm, measures.min_cllr) == (eer, eer / 50, eer / 50)


@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_matches_llreval(decimals):
    rng = np.random.default_rng(decimals)
    labels = rng.random(5000) < 0.1
    scores = (rng.normal(size=5000) * 2 + 4 * labels - 2).round(decimals)
    measures = evaluate(scores, labels)
    expected = scoreslabels_2_eer_cllr_mincllr(scores, labels.astype(int))
    assert (measures.eer / 100, measures.cllr, measures.min_cllr) == pytest.approx(expected, 1e-5)


small_scores = st.lists(st.integers(-5, 5), min_size=1)


@given(small_scores, small_scores, st.sampled_from([*PRESETS.values(), Costs(0.9, 1, 1)]))
def test_costs_follow_their_definition(targets, nontargets, costs):
    def dcf(threshold):
        miss = np.mean(np.array(targets) < threshold)
        false_alarm = np.mean(np.array(nontargets) >= threshold)
        return (
            costs.c_miss * costs.p_target * miss + costs.c_fa * (1 - costs.p_target) * false_alarm
        )

    scores, labels = targets + nontargets, [True] * len(targets) + [False] * len(nontargets)
    measures = evaluate(scores, labels, costs, threshold=1)
    assert measures.min_dcf == pytest.approx(min(map(dcf, range(-5, 7))))
    assert measures.act_dcf == pytest.approx(dcf(1))
    bayes = np.log(costs.c_fa * (1 - costs.p_target) / (costs.c_miss * costs.p_target))
    assert evaluate(scores, labels, costs, calibrated=True).act_dcf == pytest.approx(dcf(bayes))


def test_hter():
    assert evaluate([1, 3, 0, 2], [1, 1, 0, 0], threshold=1).hter == 25


@pytest.mark.parametrize(
    ("scores", "labels", "message"),
    [
        ([1, 2], None, "no target and nontarget labels"),
        ([1, 2], [1, 1], "no non-target"),
        ([1, 2], [1, -1], "labels must be"),
        ([1, 2], ["target", "nontarget"], "labels must be"),
        ([1, np.nan], [1, 0], "score 1 is not finite"),
        ([1], [1, 0], "2 labels"),
    ],
)
def test_invalid_input_is_refused(scores, labels, message):
    with pytest.raises(InputError, match=message):
        evaluate(scores, labels)
