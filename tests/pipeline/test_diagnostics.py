"""Error rates at the threshold, the calibration verdict and the per-trial diagnostics."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from kaldiplug.errors import InputError
from kaldiplug.scoring.diagnostics import diagnose_trials
from kaldiplug.scoring.measures import evaluate
from kaldiplug.scoring.metadata import read_undecided, write_undecided
from kaldiplug.scoring.report import write_report
from kaldiplug.scoring.summary import format_summary
from kaldiplug.scoring.trials import Trials, write_scores

PAIRS = [("a1", "a2"), ("a1", "a3"), ("b1", "b2"), ("a", "a3")]
PAIRS += [("a1", "b1"), ("a2", "b1"), ("a3", "b1"), ("a1", "b2"), ("a2", "b2")]
TRIALS = Trials.from_pairs(PAIRS, [model[0] == test[0] for model, test in PAIRS])
SCORES = np.array([5.0, 1, 3, 4, -2, 3.5, 0, -1, -3])


def simulate_llrs(count=4000):
    """Return exact log-likelihood ratios, N(±4, 8), and their labels."""
    labels = np.arange(count) % 2 == 0
    return np.random.default_rng(0).normal(np.where(labels, 4, -4), 8**0.5), labels


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sides = ["a1", "a2", "a3", "b1", "b2"]
    tables = {
        "trials": [f"{int(model[0] == test[0])} {model} {test}" for model, test in PAIRS],
        "data/utt2spk": [f"{side}-{n} {side}" for side in sides for n in (0, 1)],
        "data/side2spk": [f"{side} {side[0]}" for side in sides],
        "data/side2chapter": ["a1 x", "a2 x", "a3 y", "b1 z", "b2 w"],
        "data/segments": [
            f"{side}-{n} {side} {10 * n} {10 * n + index}"
            for index, side in enumerate(sides, 1)
            for n in (0, 1)
        ],
    }
    Path("data").mkdir()
    for name, lines in tables.items():
        Path(name).write_text("\n".join(lines) + "\n")
    write_scores("scores", TRIALS, SCORES)
    write_scores("distances", TRIALS, -SCORES)


def test_rates_at_threshold():
    measures = evaluate(SCORES, TRIALS.labels, threshold=3)
    assert (measures.miss_rate, measures.false_accept_rate) == (25, 20)
    lines = format_summary(measures).splitlines()
    assert "Misses %             25.00" in lines and "False accepts %     20.000" in lines
    assert evaluate(SCORES, TRIALS.labels).miss_rate is None


def test_undecided_trials_are_not_accepted_at_any_threshold():
    is_undecided = np.isin(np.arange(9), [0, 4, 5])
    measures = evaluate(SCORES, TRIALS.labels, threshold=-100, is_undecided=is_undecided)
    assert (measures.miss_rate, measures.false_accept_rate) == (25, 60)


def test_auc_matches_scikit_learn_with_ties():
    scores, labels = simulate_llrs()
    expected = roc_auc_score(labels, scores.round())
    assert evaluate(scores.round(), labels).auc == pytest.approx(expected)


@pytest.mark.parametrize(
    ("transform", "expected", "sentence"),
    [
        (lambda llrs: llrs, "good", "is good"),
        (lambda llrs: llrs + 4, "too_many_false_accepts", "too many impostors"),
        (lambda llrs: llrs - 4, "too_many_misses", "too many target speakers"),
        (lambda llrs: 5 * (llrs - np.log(9.9)) + np.log(9.9), "high_cllr", "is fair"),
    ],
)
def test_calibration_verdict(transform, expected, sentence):
    scores, labels = simulate_llrs()
    measures = evaluate(transform(scores), labels, calibrated=True)
    assert measures.calibration == expected and sentence in format_summary(measures, True)
    assert evaluate(transform(scores), labels, threshold=9, calibrated=True).calibration == expected


def test_calibration_is_not_assessed_for_raw_scores_or_few_trials():
    assert evaluate(*simulate_llrs()).calibration is None
    assert evaluate(*simulate_llrs(58), calibrated=True).calibration == "too_few_trials"


def test_placeholder_scores_are_neither_worst_nor_reversed():
    scores = np.where(np.arange(9) < 3, -10, SCORES)
    measures = evaluate(scores, TRIALS.labels)
    assert diagnose_trials(TRIALS, scores, measures).scores_reversed
    actual = diagnose_trials(TRIALS, scores, measures, undecided=dict.fromkeys(range(3), "short"))
    assert not actual.scores_reversed
    assert [trial.score for trial in actual.worst_targets] == [4]
    with pytest.raises(InputError, match="undecided has index 9"):
        diagnose_trials(TRIALS, scores, measures, undecided={9: "short"})


def test_undecided_file_round_trip(tmp_path):
    trials = Trials.from_pairs([("Ann Lee", '"x'), ("b", "c"), ("b", '"x'), ("b", "c")])
    for undecided in ({0: 'only 0.2 s, "short"', 1: "noise", 3: "noise"}, {}):
        write_undecided(tmp_path / "undecided", trials, undecided)
        assert read_undecided(tmp_path / "undecided", trials) == undecided


def test_evaluate_reads_data_directory(cli, working_directory):
    actual = json.loads(cli("evaluate", "--json", "--data=data", "trials", "scores").out)
    assert actual["speech_seconds"] == {"key_count": 6, "minimum": 2, "median": 7, "maximum": 12}
    assert actual["same_session_targets"] == 2
    assert actual["warnings"][0].startswith("2 of 4 target trials share a session")
    worst = {"model": "a1", "test": "a3", "score": 1, "model_seconds": 2, "test_seconds": 6}
    assert actual["worst_targets"][0] == worst
    assert [trial["score"] for trial in actual["worst_nontargets"]] == [3.5, 0, -1, -2, -3]
    Path("data/side2chapter").unlink()
    Path("data/segments").unlink()
    Path("data/utt2dur").write_text("a1-0 1.5\na1-1 2\n")
    stdout = cli("evaluate", "--data=data", "trials", "scores").out
    assert "No sessions were given" in stdout and "from 3.5 to 3.5, over 1 keys" in stdout


def test_evaluate_reads_tables(cli, working_directory):
    Path("sessions").write_text("a1 x\na2 y\na3 z\n")
    Path("seconds").write_text("a1 1.5\na3 20\n")
    Path("undecided").write_text("a1 a2 too little speech\nother pair ignored\n")
    args = ["--sessions=sessions", "--speech-seconds=seconds", "--undecided=undecided"]
    stdout = cli("evaluate", *args, "--threshold=3", "trials", "scores").out
    assert "Misses %             50.00" in stdout and "1  a1 a3  (1.5 s, 20.0 s)" in stdout
    assert "no decision: 1;" in stdout and "a1 a2: too little speech" in stdout
    assert "2 of 4 target trials may share a session" in stdout and "reversed" not in stdout


@pytest.mark.parametrize(
    ("option", "content", "message"),
    [
        ("--speech-seconds", "a1 long\n", "key a1: expected non-negative seconds"),
        ("--speech-seconds", "a1 nan\n", "key a1: expected non-negative seconds"),
        ("--sessions", "other x\n", "names none of the trial keys"),
        ("--undecided", "a1 a2\n", "line 1: expected 'model test reason'"),
    ],
)
def test_evaluate_refuses_invalid_table(cli, working_directory, option, content, message):
    Path("table").write_text(content)
    assert message in cli("evaluate", option, "table", "trials", "scores", fails=True).err


def test_evaluate_warns_about_reversed_scores(cli, working_directory):
    warning = "targets score lower than non-targets in 90% of pairs"
    assert warning in cli("evaluate", "--report=report.html", "trials", "distances").out
    assert warning in Path("report.html").read_text()
    outcome = cli("evaluate", "--json", "trials", "distances")
    assert json.loads(outcome.out)["scores_reversed"] and warning in outcome.err


@pytest.mark.parametrize("labels", [TRIALS.labels, None])
def test_report_lists_diagnostics_and_escapes_text(tmp_path, labels):
    trials = Trials.from_pairs([(f"<i>{model}", test) for model, test in PAIRS], labels)
    write_report(
        tmp_path / "report.html",
        trials,
        SCORES,
        title="{{ 6 * 7 }}",
        key_to_speaker={},
        key_to_gender={},
        descriptions=[],
        skipped=[],
        threshold=3,
        speech_seconds={"<i>a1": 2.5, "a3": 7.5},
        undecided={0: "<script>short"},
    )
    page = (tmp_path / "report.html").read_text()
    assert "<i>" not in page and "<script>" not in page and "<h1>{{ 6 * 7 }}</h1>" in page
    assert "<td>&lt;i&gt;a1</td><td>a2</td><td>&lt;script&gt;short</td>" in page
    assert "median 5.0, from 2.5 to 7.5" in page and "Trials with no decision: 1" in page
    for text in ("50.00 %", "20.000 %", "Worst trials", "No sessions were given", "Calibration"):
        assert (text in page) == (labels is not None)
