"""Files of format version 1, as they were first written, must always open."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from tables import assert_close, read_rows, read_scores, write_rows

import kaldiplug as kp
from kaldiplug.inference.recordings import Recordings
from kaldiplug.io.provenance import read_provenance
from kaldiplug.scoring.domain import ConditionModel
from kaldiplug.scoring.reliability import MIN_SPEECH_FRAMES

SAMPLES = Path(__file__).parents[1] / "stored/v1"
SYSTEM_NAMES = ["default", "joined", "svm", "kernel", "hnorm", "znorm", "jfa", "mapped"]


def disable_screening(trained):
    """Return `trained` without the VAD and the condition limits, which version 1 lacked."""
    screener = replace(trained.screener, vad=False)
    return replace(trained, screener=screener, background_conditions=ConditionModel({}, {}))


def test_stored_back_end_loads():
    back_end = kp.load(SAMPLES / "back_end.npz", kp.BackEnd)  # NAP of the first axis, then min-max
    assert_close(back_end.transform(np.array([9.0, 4.0])), [0, np.sqrt(0.5)])


def test_stored_speaker_models_load():
    models = kp.load(SAMPLES / "speaker_models.npz", kp.LinearModels)
    assert models.keys == ("ann",)
    assert_close(models.score(np.eye(2)), [[1, -1]])


def test_stored_statistics_load():
    stats = kp.load(SAMPLES / "statistics.npz", kp.GaussStats)
    assert_close(np.hstack([stats.counts, *stats.sums, *stats.squares]), [2, 4, 6, 10, 20])


def test_stored_fusion_loads(cli, tmp_path):
    trials = write_rows(tmp_path / "trials", [["c", "d"]])
    raw = write_rows(tmp_path / "scores", [["c", "d", 3]])
    cli("fuse", "--model", SAMPLES / "fusion.npz", trials, raw, "-o", tmp_path / "fused")
    assert_close(read_scores(tmp_path / "fused"), [2 * 3 - 1])


def test_stored_channel_maps_load():
    maps = kp.load(SAMPLES / "channel_maps.npz", kp.ChannelMaps)
    frames = np.array([[3.0]], np.float32)
    assert_close(maps.apply(frames, "carbon"), [[2 * 3 + 1]])
    assert_close(maps.apply(frames, maps.reference), frames)


def test_stored_library_objects_load():
    stats, transforms, posteriors = kp.load(SAMPLES / "library_objects.npz", tuple)
    assert_close(stats.counts, [2])
    assert_close(transforms.matrices, [np.eye(2, 3)])
    assert_close(posteriors.weights, [1, 1, 1])


@pytest.mark.parametrize("resaved", [False, True])
@pytest.mark.parametrize("name", SYSTEM_NAMES)
def test_stored_system_reproduces_recorded_scores(demo, tmp_path, name, resaved):
    sample, expected = (SAMPLES / f"system_{name}.{kind}" for kind in ("npz", "scores"))
    if resaved:
        kp.TrainedSystem.load(sample).save(sample := tmp_path / "resaved")
    trained = disable_screening(kp.TrainedSystem.load(sample))
    trials = write_rows(tmp_path / "trials", [row[:2] for row in read_rows(expected)])
    result = kp.run(tmp_path / "out", trained=trained, enroll="data/dev", trials=trials)
    assert_close(result.scores, read_scores(expected), 1e-2)


@pytest.mark.parametrize("name", SYSTEM_NAMES)
def test_version_1_system_gets_vad(demo, name):
    trained = kp.TrainedSystem.load(SAMPLES / f"system_{name}.npz")
    samples, rate = soundfile.read("audio/dev/d00-0.wav", dtype="int16")
    tone = 8000 * np.sin(2 * np.pi * 440 * np.arange(5 * rate) / rate)
    cepstra = kp.Cepstra.from_kaldi_config("mfcc", "conf/mfcc.conf")
    recordings = [kp.Recording((signal, rate), cepstra=cepstra) for signal in (samples, tone)]
    dataset = Recordings({"speaker": recordings}, trained)
    speech, non_speech = trained.screener.analyze(dataset, dataset.data.speakers["speaker"])
    assert speech.frame_count >= MIN_SPEECH_FRAMES
    assert non_speech.frame_count == 0


def test_default_sample_has_lda_pitch_and_version_1_constants():
    trained = kp.load(SAMPLES / "system_default.npz", kp.TrainedSystem)
    front_end = trained.verifier.subsystems[0].extractor.front_end
    assert front_end.has_pitch and front_end.chain.dim == 4
    assert (trained.calibration.half_reliable_frames, trained.verifier.cosine.cohort_share) == (
        1000,
        0.5,
    )


def test_origins_match_those_of_version_1(cli, demo_copy):
    for command in (SAMPLES.parent / "origin_commands.txt").read_text().splitlines():
        cli(*(word.format(samples=SAMPLES) for word in command.split()))
    cli("apply-backend", SAMPLES / "gsv_back_end.npz", "gsv.ark", "compensated.ark")
    cli("score", SAMPLES / "gsv_models.npz", "compensated.ark", "data/dev/trials", "scores")
    expected = json.loads((SAMPLES / "origins.json").read_text())
    assert all(expected.values())
    assert {name: read_provenance(name) for name in expected} == expected
