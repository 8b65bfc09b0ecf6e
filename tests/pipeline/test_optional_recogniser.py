"""The default system uses a recogniser's output where it is given, and needs none."""

import gzip
import json
import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from tables import make_lattice_rspecifier, read_dict, read_rows, read_scores, write_rows

import kaldiplug as kp
from kaldiplug.io.records import MIN_SHARED_BYTES

pytestmark = pytest.mark.usefixtures("no_report_plots")

WAVS = ("audio/dev/d00-0.wav", "audio/dev/d00-1.wav")
SEGMENTS = "--segments=data/dev/segments"


@pytest.fixture
def verify(cli, demo):
    return lambda *args: json.loads(cli("verify", "--json", "--jobs=1", *args).out)["score"]


def test_system_trained_with_lattices_scores_audio_without_recogniser(
    cli, verify, trained, tmp_path
):
    system = kp.TrainedSystem.load(trained("joined"))
    recogniser = replace(system.recogniser, directory=str(tmp_path / "deleted"))
    replace(system, recogniser=recogniser).save(tmp_path)
    audio_score = verify(tmp_path, *WAVS, SEGMENTS)
    lattice_score = verify(tmp_path, *WAVS, SEGMENTS, "--lattices=exp/tri/decode_dev")
    assert lattice_score == pytest.approx(read_scores(trained("joined") / "scores")[0], abs=1e-3)
    assert 1e-2 < abs(lattice_score - audio_score) < 2

    trials = write_rows(tmp_path / "trials", read_rows("data/dev/trials")[:1])
    sets = "--eval=data/dev", f"--trials={trials}", tmp_path / "out"
    assert "the phone model serves alone" in cli("run", "--trained", tmp_path, *sets).err
    assert read_scores(tmp_path / "out/scores") == pytest.approx([audio_score], abs=1e-3)


@pytest.mark.parametrize("is_named", [False, True])
def test_partial_lattices_of_data_directory_are_refused(cli, demo, trained, tmp_path, is_named):
    asr = shutil.copytree("exp/tri", tmp_path / "tri")
    for path in asr.glob("decode_dev/lat.*.gz"):  # renames the keys of six of the eight speakers
        archive = re.sub(rb"d(0[2-7]-\d-\d+ )", rb"x\1", gzip.decompress(path.read_bytes()))
        path.write_bytes(gzip.compress(archive))
    source = f"--eval-lattices={asr}/decode_dev" if is_named else f"--asr={asr}"
    sets = "--eval=data/dev", "--trials=data/dev/trials", tmp_path / "out"
    error = cli("run", "--trained", trained("joined"), source, *sets, fails=True).err
    assert "lattice" in error.splitlines()[-1]


@pytest.mark.parametrize("option", ["--eval-lattices", "--asr"])
def test_misspelled_path_is_refused(cli, demo, trained, tmp_path, option):
    sets = "--eval=data/dev", "--trials=data/dev/trials", tmp_path
    arguments = "--trained", trained("joined"), option, "exp/typo", *sets
    assert "exp/typo" in cli("run", *arguments, fails=True).err


def test_recogniser_setting_without_recogniser_is_refused(cli, demo, tmp_path):
    sets = "--background=data/background", "--eval=data/dev", "--trials=data/dev/trials"
    assert (
        "needs a recogniser"
        in cli("run", "--set=posteriors=1best", *sets, tmp_path, fails=True).err
    )


def test_recording_with_partial_lattices_is_refused(demo, trained):
    lattice = read_dict(make_lattice_rspecifier(), kp.LATTICE).popitem()[1]
    recording = kp.Recording(WAVS[0], [kp.Utterance(lattice, end=3), kp.Utterance(start=3)])
    with pytest.raises(kp.InputError, match=r"d00-0.wav\[1\] has no lattice"):
        kp.verify(kp.TrainedSystem.load(trained("joined")), recording, kp.Recording(WAVS[1]))


def test_arrays_that_subsystems_share_are_stored_once(trained):
    path = Path(trained("joined"), "system.npz")
    with zipfile.ZipFile(path) as archive:
        checksums = [
            each.CRC for each in archive.infolist() if each.file_size > 2 * MIN_SHARED_BYTES
        ]
    assert len(checksums) == len(set(checksums)) > 0
    first, second = (
        subsystem.extractor.front_end.phone_model.network.weights[1]
        for subsystem in kp.TrainedSystem.load(path).verifier.subsystems
    )
    assert np.shares_memory(first, second)
