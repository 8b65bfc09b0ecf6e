"""Adapting a trained system to a new background."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from tables import read_rows, write_rows

import kaldiplug as kp
from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset

SETS = {"enroll": "data/dev", "trials": "data/dev/trials"}
STORED_SAMPLES = Path(__file__).parents[1] / "stored/v1"
STREAM_NAMES = ["stream-means", "stream-covariances"]
RETRAINED_NAMES = [*STREAM_NAMES, *(f"{name}-retrained" for name in STREAM_NAMES)]


def copy_background(directory, speaker_count=20, is_labelled=True):
    """Copy the tables of the demo background's first `speaker_count` speakers to `directory`."""
    directory.mkdir()
    labels = ("side2spk", "spk2gender") if is_labelled else ()
    for name in ("wav.scp", "feats.scp", "segments", "utt2spk", *labels):
        rows = read_rows(f"data/background/{name}")
        write_rows(directory / name, [row for row in rows if int(row[0][1:3]) < speaker_count])
    return directory


def list_names(trained):
    return [subsystem.name for subsystem in trained.verifier.subsystems]


@pytest.fixture(scope="module")
def adapt(demo_directory, tmp_path_factory, stage_cache):
    def run_adaptation(trained, background):
        output_directory = tmp_path_factory.mktemp("adapted")
        options = {"trained": trained, "background": background, "cache": stage_cache}
        with contextlib.chdir(demo_directory), pytest.MonkeyPatch.context() as patch:
            patch.setattr("kaldiplug.pipeline.run.write_report", lambda *_, **__: None)
            result = kp.run(output_directory, **options, **SETS)
        measures = kp.evaluate(result.scores, result.trials.labels)
        return kp.TrainedSystem.load(output_directory), measures

    return run_adaptation


@pytest.fixture(scope="module")
def original(trained):
    return kp.TrainedSystem.load(trained("joined"))


@pytest.fixture(scope="module")
def adapted(adapt, original):
    return adapt(original, "data/background")


def test_labelled_background_retrains_gaussians_and_calibration(original, adapted):
    system, measures = adapted
    assert list_names(system) == RETRAINED_NAMES
    assert not np.array_equal(
        system.calibration.fusion.weights, original.calibration.fusion.weights
    )
    assert measures.eer < 14 and measures.cllr < 0.75


def assert_detects_genders(system):
    data = kp.DataDir.read("data/dev")
    sides = [sides[0] for sides in data.speakers.values()]
    with CachedDataset(data) as dataset:
        unlabelled = [Side(side.key, side.utterances) for side in sides]
        vectors = system.verifier.represent_sides(dataset, unlabelled)
    assert [side.gender for side in vectors.sides] == [side.gender for side in sides]


@pytest.mark.parametrize(("speaker_count", "is_labelled"), [(5, True), (20, False)])
def test_few_labels_keep_calibration_and_replace_impostors(
    demo, adapt, original, tmp_path, speaker_count, is_labelled
):
    background = copy_background(tmp_path / "new", speaker_count, is_labelled)
    system, measures = adapt(original, background)
    assert list_names(system) == STREAM_NAMES
    np.testing.assert_array_equal(
        system.calibration.fusion.weights, original.calibration.fusion.weights
    )
    assert len(system.verifier.impostors.values) == len(kp.DataDir.read(background).sides)
    assert measures.eer < 18
    assert_detects_genders(system)


@pytest.mark.parametrize(("speaker_count", "is_labelled"), [(8, True), (20, False)])
def test_second_adaptation_keeps_subsystems_that_calibration_needs(
    demo, adapt, adapted, tmp_path, speaker_count, is_labelled
):
    system, measures = adapt(
        adapted[0], copy_background(tmp_path / "new", speaker_count, is_labelled)
    )
    assert list_names(system) == RETRAINED_NAMES
    assert measures.eer < 18


@pytest.mark.parametrize(("name", "max_eer"), [("default", 35), ("joined", 45)])  # tiny systems
def test_version_1_joined_system_is_adapted(demo, adapt, tmp_path, name, max_eer):
    path, background = STORED_SAMPLES / f"system_{name}.npz", copy_background(tmp_path / "new", 8)
    stored = kp.TrainedSystem.load(path)
    system, measures = adapt(stored, background)
    assert list_names(system) == list_names(stored)
    assert len(system.verifier.impostors.values) == len(kp.DataDir.read(background).sides)
    assert measures.eer < max_eer


def test_invalid_adaptations_are_refused(demo, adapt, original, trained, tmp_path):
    with pytest.raises(kp.InputError, match="only a joined system"):
        adapt(STORED_SAMPLES / "system_svm.npz", "data/background")
    with pytest.raises(kp.InputError, match="adaptation needs 10 sides"):
        adapt(original, copy_background(tmp_path / "small", 2))
    with pytest.raises(kp.InputError, match="--allow-overlap"):
        adapt(original, "data/dev")
    shutil.copy(trained("joined") / "system.npz", tmp_path)
    with pytest.raises(kp.InputError, match="would replace the old one"):
        kp.run(tmp_path, trained=tmp_path, background="data/background", **SETS)
