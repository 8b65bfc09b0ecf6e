"""Trials with too little speech, or outside the background's conditions, have no decision."""

import json

import numpy as np
import pytest
from audio_fixtures import RATE, read_side, write_audio_directory, write_wav
from tables import read_rows, read_scores, write_rows

from kaldiplug.scoring.metadata import read_undecided
from kaldiplug.scoring.trials import read_trials

ENROLMENT = "audio/dev/d00-0.wav"
REASONS = {
    "silence": "has too little speech: 0.0 s",
    "empty": "has too little speech: 0.0 s",
    "copy": "has too little speech apart from audio that both ends share",
}


@pytest.fixture
def system(demo, trained):
    return trained("joined", audio_only=True)


@pytest.fixture
def recordings(demo):
    """Samples that allow no decision against `ENROLMENT`, by the keys of `REASONS`."""
    return {"silence": np.zeros(5 * RATE), "empty": np.zeros(0), "copy": read_side("d00-0")}


@pytest.fixture(params=REASONS)
def undecidable(request, recordings, tmp_path):
    """The path of a test recording, and the reason that is expected for it."""
    return write_wav(tmp_path / "test.wav", recordings[request.param]), REASONS[request.param]


@pytest.mark.parametrize("options", [(), ("--threshold=-1000",), ("--threshold=1000",)])
def test_verify_json_has_no_decision_at_any_threshold(cli, system, undecidable, options):
    path, reason = undecidable
    result = json.loads(cli("verify", "--json", *options, system, ENROLMENT, path).out)
    assert result["same"] is None
    assert result["score"] == 0
    assert reason in result["reason"]


def test_verify_text_states_reason_without_verdict(cli, system, undecidable):
    path, reason = undecidable
    output = cli("verify", system, ENROLMENT, path).out
    (sentence,) = (line for line in output.splitlines() if line.startswith("No decision: "))
    assert reason in sentence
    assert sentence.endswith("a decision needs 2 s.")
    assert "same speaker" not in output


def test_identify_returns_no_name_in_closed_set(cli, system, undecidable):
    path, reason = undecidable
    arguments = ("identify", system, "--p-none", 0, "--enroll", f"ann={ENROLMENT}", path)
    (result,) = json.loads(cli(*arguments, "--json").out).values()
    assert result["speaker"] is None
    assert reason in result["undecided"]["ann"]
    (line,) = cli(*arguments).out.splitlines()
    assert line.startswith(f"{path}: no decision: ")


def test_run_lists_undecided_trials_with_neutral_score(cli, system, recordings, tmp_path):
    sides = {key: read_side(key) for key in ("d00-0", "d00-1")}
    sides |= {f"{name}-0": samples for name, samples in recordings.items()}
    data = write_audio_directory(tmp_path / "data", sides)
    pairs = [["d00-0", f"{name}-0"] for name in REASONS]
    trials = write_rows(tmp_path / "trials", [*pairs, ["d00-0", "d00-1"]])
    log = cli("run", "--trained", system, "--eval", data, "--trials", trials, tmp_path / "out").err

    *neutral_scores, target_score = read_scores(tmp_path / "out/scores")
    assert neutral_scores == [0, 0, 0]
    assert target_score > 0
    assert "No decision on 3 of 4 trials" in log
    assert [row[:2] for row in read_rows(tmp_path / "out/undecided")] == pairs
    undecided = read_undecided(tmp_path / "out/undecided", read_trials(trials))
    for index, reason in enumerate(REASONS.values()):
        assert reason in undecided[index]


@pytest.mark.parametrize(
    ("gain", "rate", "remedy"),
    [(1, RATE // 2, "check the sample rate in its header"), (16, RATE, "record at a lower gain")],
    ids=["half_speed", "clipping"],
)
def test_distorted_pair_has_no_decision_and_names_remedy(cli, system, tmp_path, gain, rate, remedy):
    paths = [
        write_wav(tmp_path / f"{key}.wav", gain * read_side(key), rate)
        for key in ("d00-0", "d02-0")
    ]
    result = json.loads(cli("verify", "--json", system, *paths).out)
    assert result["same"] is None
    assert result["score"] == 0
    assert remedy in result["reason"]
