"""A sox command is skipped only where the file itself gives the same samples."""

import shutil
import subprocess

import numpy as np
import pytest
import soundfile

from kaldiplug.errors import InputError
from kaldiplug.io.audio import decode_audio
from kaldiplug.io.sox_pipe import resolve_sox_pipe

OPTIONS = "-t wav -e signed -b 16"
needs_sox = pytest.mark.skipif(not shutil.which("sox"), reason="needs sox")


@pytest.fixture(autouse=True)
def noise_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples = np.random.default_rng(0).normal(0, 5000, (2000, 2)).astype(np.int16)
    soundfile.write("noise.wav", samples, 8000)


@needs_sox
@pytest.mark.parametrize("sample_count", [960, 1000, 1601])
@pytest.mark.parametrize("coding", ["signed", "u-law", "a-law", "gsm-full-rate -c 1"])
def test_file_gives_samples_of_sox(coding, sample_count):
    subprocess.check_call(f"sox noise.wav -e {coding} a.wav trim 0 {sample_count}s".split())
    entry = f"sox a.wav {OPTIONS} - |"
    assert resolve_sox_pipe(entry) == "a.wav"
    (actual, actual_rate), (expected, rate) = decode_audio(entry), decode_audio(f"env {entry}")
    np.testing.assert_array_equal(actual, expected)
    assert actual_rate == rate


def test_options_may_repeat_format_of_file():
    entry = "sox noise.wav -b 16 -r 8000 -c 2 -e signed-integer -t wav -|"
    assert resolve_sox_pipe(entry) == "noise.wav"


@pytest.mark.parametrize(
    "command",
    [
        f"sox noise.wav {OPTIONS} -r 16000 -",
        f"sox noise.wav {OPTIONS} -c 1 -",
        f"sox noise.wav {OPTIONS} -e u-law -",
        f"sox noise.wav {OPTIONS} - remix 1",
        f"sox noise.wav {OPTIONS} - | cat",
        f"sox -v 0.5 noise.wav {OPTIONS} -",
        f"sox noise.wav noise.wav {OPTIONS} -",
        f"sox n*.wav {OPTIONS} -",
        f"sox missing.wav {OPTIONS} -",
        "sox noise.wav -t wav -",
    ],
)
def test_other_commands_are_kept(command):
    assert resolve_sox_pipe(f"{command} |") == f"{command} |"


def test_dithered_and_incomplete_files_go_through_sox(tmp_path):
    entry, content = f"sox a.wav {OPTIONS} - |", (tmp_path / "noise.wav").read_bytes()
    soundfile.write("a.wav", np.zeros(100), 8000, "PCM_24")
    assert resolve_sox_pipe(entry) == entry
    for size in (0, 20, 1000):
        (tmp_path / "a.wav").write_bytes(content[:size])
        assert resolve_sox_pipe(entry) == entry


def test_missing_file_is_reported_with_command():
    with pytest.raises(InputError, match=r"sox missing\.wav"):
        decode_audio(f"sox missing.wav {OPTIONS} - |")
