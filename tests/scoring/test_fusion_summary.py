"""`fuse` prints each input's measures beside the fused ones."""

import numpy as np
import pytest
from tables import read_scores, write_rows

from kaldiplug.scoring.measures import evaluate


@pytest.fixture(autouse=True)
def score_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_trials(name):
    """Write a trial list and the scores of two systems. Return the labels."""
    pairs = [
        (f"{name}{a}-0", f"{name}{b}-{n}") for a in range(12) for b in range(12) for n in (1, 2)
    ]
    labels = np.array([model[:-2] == test[:-2] for model, test in pairs])
    words = np.where(labels, "target", "nontarget")
    write_rows(name, [(*pair, word) for pair, word in zip(pairs, words, strict=True)])
    for separation in (1, 2):
        scores = np.random.default_rng(separation).normal(separation * labels).round(3)
        rows = [(*pair, score) for pair, score in zip(pairs, scores, strict=True)]
        write_rows(f"{name}.{separation}", rows)
    return labels


def assert_table_matches_files(stderr, labels, name):
    rows = {line.split()[-1]: line.split()[:-1] for line in stderr.splitlines() if line.strip()}
    assert rows["Scores"] == ["EER", "%", "minDCF", "minCllr"]
    for row, path in {f"{name}.1": f"{name}.1", f"{name}.2": f"{name}.2", "(fused)": "out"}.items():
        measures = evaluate(read_scores(path), labels)
        expected = [f"{measures.eer:.2f}", f"{measures.min_dcf:.4f}", f"{measures.min_cllr:.3f}"]
        assert rows[row] == expected


def test_fuse_prints_measures_of_inputs_if_trials_have_both_labels(cli):
    labels = write_trials("dev")
    outcome = cli("fuse", "--save=fusion.npz", "dev", "dev.1", "dev.2", "-o", "out")
    assert_table_matches_files(outcome.err, labels, "dev")

    labels, args = write_trials("new"), ("fuse", "--model=fusion.npz", "-o", "out")
    assert_table_matches_files(cli(*args, "new", "new.1", "new.2").err, labels, "new")
    for label in ([], ["target"]):
        write_rows("partial", [("new0-0", "new0-1", *label)])
        assert "EER" not in cli(*args, "partial", "new.1", "new.2").err
