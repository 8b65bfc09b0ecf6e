import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from miniature_corpora import mix_sides

import kaldiplug as kp
from kaldiplug.inference import diarization
from kaldiplug.inference.recordings import Recordings


@pytest.fixture(scope="module")
def system_directory(trained):
    return trained("joined", audio_only=True)


@pytest.fixture(scope="module")
def system(system_directory):
    return kp.TrainedSystem.load(system_directory)


@pytest.fixture
def call(demo, tmp_path):
    soundfile.write(path := tmp_path / "a call.wav", mix_sides("d00-1", "d03-1"), 8000)
    return path


def test_turns_follow_the_speakers(system, call):
    result = kp.diarize(system, kp.Recording(call))
    durations = [soundfile.info(f"audio/dev/{key}.wav").duration / 2 for key in ("d00-1", "d03-1")]
    times = np.concatenate([np.arange(turn.start, turn.end, 0.01) for turn in result.turns])
    actual = [
        next(t.party for t in result.turns if t.start <= time < t.end + 1e-6) for time in times
    ]
    assert result.speaker_count == 2
    assert np.mean(actual == (times % sum(durations) >= durations[0])) > 0.95
    assert result == kp.diarize(system, kp.Recording(call))


def test_turn_times_include_start_of_utterance(system, call):
    utterances = [kp.Utterance(start=5.0), kp.Utterance(start=1.0, end=3.0)]
    turns = kp.diarize(system, kp.Recording(call, utterances)).turns
    assert all(1 <= turn.start < turn.end <= 3 or 5 <= turn.start < turn.end for turn in turns)
    assert turns[-1].end > soundfile.info(call).duration - 1


def test_one_speaker_stays_whole_and_silence_has_none(system, demo):
    dataset = Recordings(
        {"test": [kp.Recording(f"audio/dev/d0{n}-2.wav") for n in range(8)]}, system
    )
    for side in dataset.data.sides.values():
        assert diarization.split_parties(system, dataset, side) == [side]
    for sample_count in (0, 79, 40_000):
        result = kp.diarize(system, kp.Recording((np.zeros(sample_count), 8000)))
        assert (result.speaker_count, result.turns) == (0, ())


def test_system_decides_doubtful_split(system, call, monkeypatch):
    monkeypatch.setattr(diarization, "LLR_WEIGHT", 10)
    monkeypatch.setattr(diarization, "DOUBTFUL_SEPARATION", 0)
    monkeypatch.setattr(diarization, "CERTAIN_SEPARATION", np.inf)
    assert kp.diarize(system, kp.Recording(call)).speaker_count == 2
    assert kp.diarize(system, kp.Recording("audio/dev/d00-2.wav")).speaker_count == 1


def test_system_without_frame_embedding_does_not_split(system, call):
    older = replace(system, frame_embedding=None)
    enrolment = kp.Enrolment(older, {"ann": kp.Recording("audio/dev/d00-0.wav")})
    assert not enrolment.identify(kp.Recording(call)).parties
    with pytest.raises(kp.InputError, match="no frame embedding for diarization; retrain"):
        kp.diarize(older, kp.Recording(call))
    with pytest.raises(kp.InputError, match="no frame embedding for diarization; retrain"):
        enrolment.identify(kp.Recording(call, party=1))


def test_command_prints_rttm_with_enrolled_names(system_directory, call, cli, tmp_path):
    database = tmp_path / "speakers.db"
    cli("speakers", "add", system_directory, database, "Ráj Rao", "audio/dev/d03-0.wav")
    output = cli("diarize", system_directory, "--speakers", database, call).out
    rows = [line.split(" ") for line in output.splitlines()]
    assert {(len(row), *row[:3]) for row in rows} == {(10, "SPEAKER", "a_call", "1")}
    assert list(dict.fromkeys(row[7] for row in rows)) == ["party0", "Ráj_Rao"]
    result = json.loads(cli("diarize", system_directory, "--json", call).out)[str(call)]
    expected = [(turn["start"], turn["end"] - turn["start"]) for turn in result["turns"]]
    np.testing.assert_allclose([(float(row[3]), float(row[4])) for row in rows], expected)


def test_batch_survives_unreadable_file_and_repeated_stem(system_directory, call, cli, tmp_path):
    (bad := tmp_path / "bad.wav").write_text("not audio")
    (tmp_path / "other").mkdir()
    outcome = cli(
        "diarize", system_directory, call, bad, shutil.copy(call, tmp_path / "other"), fails=True
    )
    assert len({line.split()[1] for line in outcome.out.splitlines()}) == 2
    assert "bad.wav" in outcome.err and "Done 2 calls" in outcome.err
