"""Copied and augmented data directories, and the channels of stereo recordings."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from tables import read_rows, write_rows

from kaldiplug.data.datadir import DataDir
from kaldiplug.datasets.recipe_channels import RecipeChannels
from kaldiplug.errors import InputError
from kaldiplug.io.audio import read_audio
from kaldiplug.io.text import read_script

pytestmark = pytest.mark.usefixtures("demo")


def copy_data_dir(destination, templates=("{}",), has_utt2uniq=False):
    """As Kaldi's scripts: one copy per template of a key, and none of kaldiplug's own tables."""
    destination.mkdir(parents=True)
    for name, key_count in (("utt2spk", 2), ("segments", 2), ("spk2gender", 1)):
        table = [
            [*map(template.format, row[:key_count]), *row[key_count:]]
            for template in templates
            for row in read_rows(f"data/dev/{name}")
        ]
        write_rows(destination / name, table)
    if has_utt2uniq:
        keys = [key for key, _ in read_rows("data/dev/utt2spk")]
        write_rows(destination / "utt2uniq", [[t.format(k), k] for t in templates for k in keys])
    return destination


@pytest.mark.parametrize(
    "name, templates, has_utt2uniq",
    [
        ("dev_hires", ["{}"], False),
        ("dev/split2/1", ["{}"], False),
        ("dev_sp", ["sp0.9-{}", "{}", "sp1.1-{}"], True),
        ("dev_sp_hires", ["sp0.9-{}", "sp1.0-{}"], False),
        ("dev_sp_rvb", ["rev1-sp0.9-{}", "rev2_{}"], False),
        ("dev_aug", ["{}", "{}-babble"], False),
        ("dev_custom", ["x-{}-y"], True),
    ],
)
def test_copies_get_labels_of_their_source(tmp_path, name, templates, has_utt2uniq):
    source = DataDir.read(shutil.copytree("data/dev", tmp_path / "dev"))
    data = DataDir.read(copy_data_dir(tmp_path / name, templates, has_utt2uniq))
    assert len(data.sides) == len(templates) * len(source.sides)
    for template in templates:
        for key, expected in source.sides.items():
            assert data.to_original(data.sides[template.format(key)]) == expected
    assert str(tmp_path / "dev" / "side2spk") in str(data)


def test_directory_of_other_speakers_is_not_source(tmp_path):
    shutil.copytree("data/background", tmp_path / "dev")
    assert not DataDir.read(copy_data_dir(tmp_path / "dev_hires")).has_side2spk


def test_side2spk_argument(tmp_path):
    directory = copy_data_dir(tmp_path / "copy", ["sp0.9-{}"])
    data = DataDir.read(directory, "data/dev/side2spk")
    assert data.speakers.keys() == DataDir.read("data/dev").speakers.keys()
    with pytest.raises(InputError, match=r"background/side2spk.*sp0\.9-d00-0"):
        DataDir.read(directory, "data/background/side2spk")


@pytest.mark.parametrize(
    "speakers, message",
    [
        ("103-1240 103-1241 1034-121119", "103-1240 and 103-1241"),
        ("lbi-19-198 lbi-19-227 lbi-26-495", "chapters"),
        ("sw02001-A sw02005-B", "sides of calls"),
        ("fe_03_00001-A fe_03_00001-B fe_03_00002-A", "sides of calls"),
        ("ann bob", None),
        ("spk-1 spk-2 spk-3", None),
        ("m_01 m_02 f_01 f_02", None),
        (" ".join(f"sre0{year}-{n}" for year in (4, 5) for n in range(50)), None),
    ],
)
@pytest.mark.parametrize("prefix", ["", "sp0.9-"])
def test_speakers_that_are_not_people_are_refused(tmp_path, speakers, message, prefix):
    keys = [prefix + speaker for speaker in speakers.split()]
    write_rows(tmp_path / "utt2spk", [[f"{key}-000{n}", key] for key in keys for n in (0, 1)])
    if message:
        with pytest.raises(InputError, match=f"{message}.*side2spk"):
            DataDir.read(tmp_path).require_speaker_labels()
        write_rows(tmp_path / "side2spk", [[key, key] for key in keys])
    DataDir.read(tmp_path).require_speaker_labels()


def test_segments_name_channels_in_any_spelling(tmp_path):
    names = ["0", "a", "Left", "1", "B", "right"]
    write_rows(tmp_path / "utt2spk", [[f"u{name}", "ann"] for name in names])
    write_rows(tmp_path / "segments", [[f"u{name}", "call", 0, 1, name] for name in names])
    segments = DataDir.read(tmp_path).segments
    assert [segments[f"u{name}"].channel for name in names] == [0, 0, 0, 1, 1, 1]


def read_side(key):
    samples = read_audio(f"audio/dev/{key}.wav", 8000)
    return np.pad(samples, (0, 200_000 - len(samples)))


def test_stored_features_identify_channel(tmp_path):
    speech, other = read_side("d00-0"), read_side("d01-0")
    second_microphone = np.roll(speech, 5) / 2 + np.random.default_rng(0).normal(0, 9, len(speech))
    channels = RecipeChannels(DataDir.read("data/dev"))
    for columns, expected in (
        ((speech, second_microphone), 0),
        ((speech, other), 0),
        ((other, speech), 1),
        ((other, 0 * other), None),
    ):
        assert channels.infer_channel("d00-0", np.stack(columns, 1), 8000) == expected


def test_no_channel_is_inferred_for_two_party_call_or_without_features(tmp_path):
    samples = np.c_[read_side("d00-0"), read_side("d01-0")]
    directory = shutil.copytree("data/dev", tmp_path / "dev")
    segments = Path("data/dev/segments").read_text().replace(" d01-0 ", " d00-0 ")
    (directory / "segments").write_text(segments)
    assert RecipeChannels(DataDir.read(directory)).infer_channel("d00-0", samples, 8000) is None
    (directory / "feats.scp").unlink()
    assert RecipeChannels(DataDir.read(directory)).infer_channel("d00-1", samples, 8000) is None


@pytest.mark.parametrize("end", [-1, 3])
@pytest.mark.parametrize("suffix", ["wav", "caf"])
def test_segment_needs_channel_for_stereo(cli, tmp_path, end, suffix):
    samples = np.c_[read_side("d00-0"), read_side("d01-0")]
    soundfile.write(tmp_path / f"call.{suffix}", samples.astype(np.int16), 8000)
    write_rows(tmp_path / "wav.scp", [["call", tmp_path / f"call.{suffix}"]])
    write_rows(tmp_path / "segments", [["u", "call", 0, end]])
    write_rows(tmp_path / "utt2spk", [["u", "ann"]])
    stderr = cli("segment", tmp_path, tmp_path / "out", fails=True).err
    assert "key call" in stderr and "--channel" in stderr and not (tmp_path / "out").exists()
    cli("segment", "--channel", "b", tmp_path, tmp_path / "out")
    entry = read_script(tmp_path / "out/wav.scp")["call"]
    np.testing.assert_array_equal(read_audio(entry, 8000), samples[:, 1])
