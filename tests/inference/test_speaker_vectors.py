"""`extract`, the score of two vectors, and lists of recordings."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from audio_fixtures import RATE, write_wav

import kaldiplug as kp
from kaldiplug.inference.recording_lists import list_audio_files

KEYS = ("d00-0", "d00-1", "d01-0")


@pytest.fixture
def directory(demo, tmp_path):
    (tmp_path / "calls").mkdir()
    for key in KEYS:
        shutil.copy(f"audio/dev/{key}.wav", tmp_path / "calls")
    return tmp_path / "calls"


def test_vectors_score_as_their_recordings(cli, trained, directory, tmp_path):
    system = kp.TrainedSystem.load(trained("joined", audio_only=True))
    for destination in (tmp_path / "vectors.npz", f"ark:{tmp_path}/vectors.ark"):
        cli("extract", trained("joined", audio_only=True), directory, destination)
    vectors = kp.read_speaker_vectors(tmp_path / "vectors.npz")
    keys, values = kp.read_vectors(f"ark:{tmp_path}/vectors.ark")
    assert keys == list(vectors) == list(KEYS)
    assert np.array_equal(values, [vector.values for vector in vectors.values()])
    first, *others = (kp.Recording(directory / f"{key}.wav") for key in KEYS)
    for key, other in zip(KEYS[1:], others, strict=True):
        actual = kp.score_vectors(system, vectors[KEYS[0]], vectors[key])
        assert actual == pytest.approx(kp.verify(system, first, other), abs=1e-4)
    with pytest.raises(kp.InputError, match="another system"):
        kp.score_vectors(system, vectors[KEYS[0]], replace(vectors[KEYS[1]], system="other"))
    with pytest.raises(kp.InputError, match=r"not an \.npz file of `extract`"):
        kp.read_speaker_vectors(trained("joined", audio_only=True) / "system.npz")


def test_extract_reports_bad_files_and_writes_others(cli, trained, directory, tmp_path):
    (directory / "d00-0.wav").write_text("not audio")
    write_wav(directory / "d00-1.wav", np.zeros(RATE))
    output = tmp_path / "vectors.npz"
    result = json.loads(
        cli(
            "extract", "--json", trained("joined", audio_only=True), directory, output, fails=True
        ).out
    )
    assert [list(result[name]) for name in ("errors", "skipped", "seconds")] == [[k] for k in KEYS]
    assert list(kp.read_speaker_vectors(output)) == ["d01-0"]


def test_extract_refuses_repeated_key(cli, trained, directory, tmp_path):
    shutil.copy(directory / "d00-0.wav", directory / "d00-0.flac")
    error = cli(
        "extract", trained("joined", audio_only=True), directory, tmp_path / "v.npz", fails=True
    ).err
    assert "two recordings have the key d00-0" in error
    assert not (tmp_path / "v.npz").exists()


@pytest.mark.parametrize(
    ("content", "expected_channels"),
    [
        ("a b.wav\nc,d.wav\n", [None, None]),
        ('\ufeffFile\r\n"a b.wav"\r\n\r\n"c,d.wav"\r\n', [None, None]),
        ('when,file\n9:00,a b.wav\n9:05,"c,d.wav"\n', [None, None]),
        ("Calls\nFile;Channel;Agent\na b.wav;left;x\nc,d.wav;2\n", [0, 1]),
    ],
)
def test_list_names_files_beside_it(tmp_path, content, expected_channels):
    paths = [tmp_path / "a b.wav", tmp_path / "c,d.wav"]
    for path in paths:
        path.touch()
    (tmp_path / "calls.csv").write_bytes(content.encode())
    files = list_audio_files(str(tmp_path / "calls.csv"))
    assert [file.locate() for file in files] == list(map(str, paths))
    assert [file.channel for file in files] == expected_channels


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no audio files"),
        ("file,channel\na.wav,C\n", "line 2: the channel is 'c'"),
        ("file,channel\n,A\n", "line 2: the file is empty"),
        ("speaker,channel\nann,A\n", "must name the columns: file"),
    ],
)
def test_invalid_list_is_refused(tmp_path, content, message):
    (tmp_path / "calls.csv").write_text(content)
    with pytest.raises(kp.InputError, match=message):
        list_audio_files(str(tmp_path / "calls.csv"))
