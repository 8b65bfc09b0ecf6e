"""Recordings with two parties."""

import json

import numpy as np
import pytest
from audio_fixtures import read_side, write_wav

import kaldiplug as kp
from kaldiplug.extraction.screening import exclude_spans

ANN, RAJ = (kp.Recording(f"audio/dev/{key}.wav") for key in ("d00-0", "d01-0"))


@pytest.fixture
def system(demo, trained):
    return kp.TrainedSystem.load(trained("joined", audio_only=True))


def write_stereo(path, *channels):
    length = max(map(len, channels))
    return write_wav(path, np.column_stack([np.pad(x, (0, length - len(x))) for x in channels]))


@pytest.fixture
def call(demo, tmp_path):
    """Raj is on channel A, and Ann on channel B."""
    return write_stereo(tmp_path / "call.wav", read_side("d01-1"), read_side("d00-1"))


def test_verify_tries_both_channels_and_averages_their_ratios(cli, trained, system, call):
    llrs = [kp.verify(system, ANN, kp.Recording(call, channel=n)) for n in (0, 1)]
    command = ("verify", trained("joined", audio_only=True), ANN.name, call)
    result = json.loads(cli(*command, "--json").out)
    assert result["score"] == pytest.approx(np.log(np.exp(llrs).mean()))
    assert (result["same"], result["party"], result["channel"]) == (True, "channel B", 1)
    assert [party["score"] for party in result["parties"]] == pytest.approx(llrs)
    assert "Matched: channel B" in cli(*command).out
    explanation = kp.explain(system, ANN, kp.Recording(call))
    assert (explanation.party, explanation.score) == ("channel B", pytest.approx(llrs[1], abs=1e-4))


def test_identify_names_both_parties(system, call):
    enrolment = kp.Enrolment(system, {"ann": ANN, "raj": RAJ})
    result = enrolment.identify(kp.Recording(call))
    assert [(party.channel, party.speaker) for party in result.parties] == [(0, "raj"), (1, "ann")]
    assert result.speaker == result.parties[result.channel].speaker
    alone = enrolment.scores(kp.Recording(call, channel="B"))["ann"]
    assert result.parties[1].scores["ann"] == pytest.approx(alone - np.log(2))


def test_false_accept_rate_is_shared_among_tries(system, call):
    enrolment = kp.Enrolment(system, {"ann": ANN})
    result = enrolment.verify("ann", kp.Recording(call), max_false_accept_rate=0.4)
    assert result.threshold == system.operating_points.find_point(0.2).threshold - np.log(2)


@pytest.mark.parametrize("gain", [0, 1], ids=["idle", "copy"])
def test_idle_or_copied_channel_is_no_try(system, tmp_path, gain):
    samples = read_side("d00-1")
    call = write_stereo(tmp_path / "call.wav", gain * samples, samples)
    expected = kp.verify(system, ANN, kp.Recording("audio/dev/d00-1.wav"))
    assert kp.verify(system, ANN, kp.Recording(call)) == pytest.approx(expected)


def test_stereo_enrolment_needs_channel(system, call):
    with pytest.raises(kp.InputError, match="2 channels that differ"):
        kp.Enrolment(system, {"ann": kp.Recording(call)})


def test_extract_writes_vector_of_each_channel(cli, trained, call, tmp_path):
    cli("extract", trained("joined", audio_only=True), call, tmp_path / "vectors.npz")
    assert list(kp.read_speaker_vectors(tmp_path / "vectors.npz")) == ["call-A", "call-B"]


@pytest.fixture
def mix(demo, tmp_path):
    """A mono call in which Raj speaks first, and then alternates with Ann."""
    turns = [np.array_split(read_side(key), 3) for key in ("d01-1", "d00-1")]
    samples = np.concatenate([turn for pair in zip(*turns, strict=True) for turn in pair])
    return write_wav(tmp_path / "mix.wav", samples)


def test_mono_test_is_diarized(system, mix):
    enrolment = kp.Enrolment(system, {"ann": ANN, "raj": RAJ})
    parties = enrolment.identify(kp.Recording(mix)).parties
    assert [(x.party, next(iter(x.scores))) for x in parties] == [
        ("party 0", "raj"),
        ("party 1", "ann"),
    ]
    assert not enrolment.identify(kp.Recording(mix, single_speaker=True)).parties


def test_party_keeps_shared_audio_protection(system, mix):
    result = kp.Enrolment(system, {"ann": kp.Recording("audio/dev/d00-1.wav")}).verify(
        "ann", kp.Recording(mix)
    )
    assert "apart from audio that both ends share" in result.parties[1].reason
    assert not result.same


def test_mix_is_enrolled_only_by_party(cli, trained, system, mix, tmp_path):
    result = kp.Enrolment(system, {"ann": kp.Recording(mix)}).verify("ann", ANN)
    assert (result.score, result.same) == (0, None)
    assert "holds two speakers" in result.reason
    command = (
        "speakers",
        "add",
        trained("joined", audio_only=True),
        tmp_path / "speakers.db",
        "ann",
        mix,
    )
    assert "holds two speakers" in cli(*command, fails=True).err
    cli(*command, "--party", 1)
    database = kp.SpeakerDatabase(tmp_path / "speakers.db", system)
    assert database.verify("ann", ANN).score > 0 > database.verify("ann", RAJ).score


def test_doubtful_split_enrols_longer_party(system, monkeypatch, caplog):
    def split_off_start(trained, dataset, side):
        (screened,) = trained.screener.screen(dataset, [side])
        spans = np.array([[[400, 9999]], [[0, 400]]])
        return [exclude_spans(screened, each) for each in spans]

    monkeypatch.setattr("kaldiplug.inference.parties.split_parties", split_off_start)
    enrolment = kp.Enrolment(system, {"ann": ANN})
    assert "only its party 1 is enrolled" in caplog.text
    assert enrolment.scores(kp.Recording("audio/dev/d00-1.wav", single_speaker=True))["ann"] > 0
    assert "both ends share" in enrolment.find_undecided(ANN)["ann"]
