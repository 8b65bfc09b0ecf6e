"""Intervals, fusion, plots and the report, on one small simulated evaluation."""

import json
import subprocess
import sys
from statistics import NormalDist

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from kaldiplug._core import scoring
from kaldiplug.errors import InputError
from kaldiplug.io import store
from kaldiplug.scoring import plots
from kaldiplug.scoring.bootstrap import intervals, paired_intervals
from kaldiplug.scoring.fusion import Fusion, cross_validate, fit_fusion
from kaldiplug.scoring.measures import SRE06, evaluate
from kaldiplug.scoring.report import write_report
from kaldiplug.scoring.speakers import trial_speakers
from kaldiplug.scoring.trials import Trials, read_scores, write_scores


def simulate_trials(prefix, seed):
    """Trials among 20 speakers, and two systems whose ideal fusion is 2a + 2b - 4."""
    keys = [f"{prefix}{speaker:02}-{side}" for speaker in range(20) for side in range(4)]
    pairs = [(a, b) for a in keys for b in keys if a != b]
    trials = Trials.from_pairs(pairs, [a[:3] == b[:3] for a, b in pairs])
    noise = np.random.default_rng(seed).normal(size=(len(trials), 2))
    return trials, noise + 2 * trials.labels[:, None]


TRIALS, SCORES = simulate_trials("s", 0)
LABELS, SPEAKERS = TRIALS.labels, trial_speakers(TRIALS)


def test_speakers_come_from_targets_and_table():
    assert SPEAKERS.max() == 19
    assert np.array_equal(SPEAKERS[:, 0] == SPEAKERS[:, 1], LABELS)
    trials = Trials.from_pairs([("a", "b"), ("c", "b"), ("c", "d"), ("e", "a")], [1, 1, 0, 0])
    assert trial_speakers(trials).tolist() == [[0, 0], [0, 0], [0, 2], [1, 0]]
    assert trial_speakers(trials, {"d": "x", "e": "x"}).tolist()[2:] == [[0, 1], [1, 0]]


def test_weighting_equals_repeating_trials():
    scores = SCORES[:, 0].round(1)
    draws = np.random.default_rng(0).multinomial(20, [1 / 20] * 20, 35)
    order = np.argsort(scores)
    t, n = order[LABELS[order]], order[~LABELS[order]]
    rows = scoring.compute_bootstrap_metrics(
        scores[t], SPEAKERS[t], scores[n], SPEAKERS[n], SRE06.weights, draws
    )
    for row, counts in zip(rows, draws, strict=True):
        repeats = counts[SPEAKERS[:, 0]] * np.where(LABELS, 1, counts[SPEAKERS[:, 1]])
        naive = evaluate(scores.repeat(repeats), LABELS.repeat(repeats))
        assert row == pytest.approx((naive.eer / 100, naive.min_dcf, naive.min_cllr))


def test_intervals_are_seeded_and_surround_estimate():
    actual = intervals(SCORES[:, 0], LABELS, SPEAKERS)
    assert actual == intervals(SCORES[:, 0], LABELS, SPEAKERS)
    assert actual != intervals(SCORES[:, 0], LABELS, SPEAKERS, seed=1)
    measures = evaluate(SCORES[:, 0], LABELS)
    assert all(low < getattr(measures, name) < high for name, (low, high) in actual.items())


def test_paired_intervals():
    one, both = SCORES[:, 0], SCORES.sum(axis=1)
    assert paired_intervals(one, 3 * one, LABELS, SPEAKERS)["eer"] == (0, 0)
    assert paired_intervals(both, one, LABELS, SPEAKERS)["eer"].high < 0
    low, high = paired_intervals(both, one, LABELS, SPEAKERS, ratio=True)["eer"]
    assert 0 < low < high < 1


def test_fusion_matches_scikit_learn():
    weights = np.random.default_rng(1).random(len(LABELS))
    shares = weights * np.where(LABELS, 0.2 / weights[LABELS].sum(), 0.8 / weights[~LABELS].sum())
    expected = LogisticRegression(alpha=0, tol=1e-10).fit(SCORES, LABELS, shares)
    fusion = fit_fusion(SCORES, LABELS, 0.2, weights)
    np.testing.assert_allclose(fusion.weights, expected.coef_[0], rtol=5e-3)
    assert fusion.offset == pytest.approx(expected.intercept_[0] - np.log(0.25), rel=5e-3)


def test_fusion_ignores_scale_constants_and_copies(tmp_path):
    expected = fit_fusion(SCORES, LABELS).apply(SCORES)
    moved = np.column_stack([SCORES * [1e6, -1e-6] + 3, np.full(len(SCORES), 0.1)])
    store.save(tmp_path / "fusion", fit_fusion(moved, LABELS))
    fused = store.load(tmp_path / "fusion", Fusion).apply(moved)
    np.testing.assert_allclose(fused, expected, atol=1e-6)
    copied = SCORES[:, [0, 1, 1]]
    np.testing.assert_allclose(fit_fusion(copied, LABELS).apply(copied), expected, atol=0.05)


def test_separable_scores_stay_finite():
    scores = np.array([0.0, 1, 5, 6])
    fused = fit_fusion(scores, [0, 0, 1, 1]).apply(scores)
    assert np.sign(fused).tolist() == [-1, -1, 1, 1]
    assert np.abs(fused).max() < 20


def test_cross_validation_excludes_test_speakers_from_training():
    involved = (SPEAKERS == 7).any(axis=1)
    test_indices = np.flatnonzero(involved)[::5]
    corrupted = np.where(involved[:, None], -SCORES, SCORES)
    corrupted[test_indices] = SCORES[test_indices]
    clean, perturbed = (cross_validate(scores, LABELS, SPEAKERS) for scores in (SCORES, corrupted))
    np.testing.assert_array_equal(clean[test_indices], perturbed[test_indices])
    assert not np.allclose(clean[~involved], perturbed[~involved])
    is_selected = (SPEAKERS < 2).all(axis=1)
    with pytest.raises(InputError, match="too few speakers"):
        cross_validate(SCORES[is_selected], LABELS[is_selected], SPEAKERS[is_selected])


def test_det_curve_crosses_diagonal_at_eer():
    axes = plots.plot_det({"_$a": (SCORES[:, 0], LABELS)}).axes[0]
    x, y = axes.lines[0].get_data()
    crossing = 100 * NormalDist().cdf(x[np.argmin(np.abs(x - y))])
    assert crossing == pytest.approx(evaluate(SCORES[:, 0], LABELS).eer, abs=1.5)
    assert axes.get_legend().get_texts()[0].get_text() == "_$a"


def render_report(path, trials, scores, **options):
    text = {"title": "<b>$x", "descriptions": [("<b>", "<b>")], "skipped": [("<b>", "no lattice")]}
    measures = write_report(path, trials, scores, key_to_speaker={}, **text, **options)
    page = path.read_text()
    assert "<b>" not in page and "&lt;b&gt;$x" in page and "no lattice" in page
    return measures, page


def test_report(tmp_path):
    genders = {key: "f" if key < "s10" else "<b>" for key in TRIALS.model_keys}
    measures, page = render_report(tmp_path / "r", TRIALS, SCORES[:, 0], key_to_gender=genders)
    assert measures == evaluate(SCORES[:, 0], LABELS)
    female = TRIALS.model < 40
    assert f"<td>{evaluate(SCORES[female, 0], LABELS[female]).eer:.2f}<" in page.split("Female")[1]
    assert page.count("<img") == 2 and "Actual DCF" not in page


@pytest.mark.parametrize(
    ("labels", "expected_message"), [(None, "no target and"), ([1], "no non-target")]
)
def test_report_without_measures(tmp_path, labels, expected_message):
    trials = Trials.from_pairs([("a", "b")], labels)
    measures, page = render_report(tmp_path / "r", trials, np.array([0.5]), key_to_gender={})
    assert measures is None and expected_message in page


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, (trials, scores) in {"dev": (TRIALS, SCORES), "new": simulate_trials("t", 1)}.items():
        lines = (f"{trials.labels[i]:d} {trials.format_trial(i)}\n" for i in range(len(trials)))
        (tmp_path / name).write_text("".join(lines))
        write_scores(f"{name}.a", trials, scores[:, 0])
        write_scores(f"{name}.b", trials, scores[:, 1])
    return tmp_path


def test_evaluate_command(cli, files):
    actual = json.loads(cli("evaluate", "--json", "dev", "dev.a").out)
    expected = evaluate(SCORES[:, 0], LABELS)
    assert (actual["eer"], actual["min_dcf"]) == pytest.approx((expected.eer, expected.min_dcf))
    assert actual["min_dcf_norm"] == pytest.approx(10 * actual["min_dcf"]) and "hter" not in actual
    options = ["--intervals", "--preset=sre10", "--c-fa=2", "--threshold=1", "--report=r.html"]
    out = cli("evaluate", *options, "dev", "dev.a").out
    assert all(part in out for part in ("Ptarget 0.001, Cmiss 1, Cfa 2", " to ", "HTER"))
    assert "HTER" in (files / "r.html").read_text()
    assert "no score for" in cli("evaluate", "dev", "new.a", fails=True).err
    assert "prior" in cli("evaluate", "--p-target=1", "dev", "dev.a", fails=True).err
    (files / "spk").write_text("s00-0 x\n")
    assert "no speaker for" in cli("evaluate", "--speakers=spk", "dev", "dev.a", fails=True).err


def test_evaluate_starts_without_heavy_imports(files):
    script = (
        "import sys; from kaldiplug.cli.main import main;"
        "assert main(['evaluate', '--intervals', 'dev', 'dev.a']) == 0;"
        "assert not {'scipy', 'matplotlib', 'jinja2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_fuse_command(cli, files):
    cli("fuse", "--save=f.npz", "dev", "dev.a", "dev.b", "-o", "dev.llr")
    expected = cross_validate(SCORES, LABELS, SPEAKERS)
    np.testing.assert_allclose(read_scores("dev.llr", TRIALS), expected, atol=1e-4)
    cli("fuse", "--model=f.npz", "new", "new.a", "new.b", "-o", "new.llr")
    fused = json.loads(cli("evaluate", "--json", "--calibrated", "new", "new.llr").out)
    assert fused["eer"] < 11 and fused["cllr"] < fused["min_cllr"] + 0.04
    for args, message in [
        ("--model=f.npz dev dev.a dev.b -o out", "was trained on both sides"),
        ("--model=f.npz new new.a -o out", "2 system(s), not of 1"),
        ("dev dev.a dev.b", "required: -o"),
    ]:
        assert message in cli("fuse", *args.split(), fails=True).err
    assert not (files / "out").exists()


def test_plot_command(cli, files):
    cli("plot", "--names=$a,b$", "--title=$^$", "dev", "dev.a", "dev.b", "det.svg")
    cli("plot", "--kind=constellation", "dev", "dev.a", "dev.b", "all.png")
    assert "<svg" in (files / "det.svg").read_text()
    assert (files / "all.png").read_bytes().startswith(b"\x89PNG")
    assert "must end in" in cli("plot", "dev", "dev.a", "dev.b", fails=True).err
