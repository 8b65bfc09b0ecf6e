import pytest
import soundfile
from tables import read_rows

from kaldiplug.demo import unpack


@pytest.fixture(scope="module")
def demo_root(tmp_path_factory):
    directory = tmp_path_factory.mktemp("archive") / "new"
    unpack(directory)
    return directory


def test_speech_is_labelled_as_synthetic(demo_root):
    assert "synthetic" in (demo_root / "README.md").read_text()


def test_sets_are_speaker_disjoint(demo_root):
    background, dev = (
        {speaker for _, speaker in read_rows(demo_root / "data" / name / "side2spk")}
        for name in ("background", "dev")
    )
    assert (len(background), len(dev), len(background & dev)) == (20, 8, 0)


@pytest.mark.parametrize("name", ["background", "dev"])
def test_segments_lie_within_audio_that_soundfile_reads(demo_root, name):
    data = demo_root / "data" / name
    audio = {side: soundfile.info(demo_root / path) for side, path in read_rows(data / "wav.scp")}
    assert {info.samplerate for info in audio.values()} == {8000}
    for _, side, start, end in read_rows(data / "segments"):
        assert float(start) < float(end) <= audio[side].duration
