"""The default system with a pretrained embedding, or with embeddings from a script."""

import contextlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from onnx_models import write_model
from tables import read_rows, read_scores, write_rows

import kaldiplug as kp

pytestmark = pytest.mark.usefixtures("no_report_plots")

SETS = {"enroll": "data/dev", "trials": "data/dev/trials"}
DATA = ("--jobs=1", "--data=data/dev")


@pytest.fixture(scope="module")
def system_directory(demo_directory, tmp_path_factory, stage_cache):
    directory = tmp_path_factory.mktemp("embedding")
    options = {"embedding_model": write_model(directory / "model.onnx"), "cache": stage_cache}
    with contextlib.chdir(demo_directory):
        kp.run(directory / "out", background="data/background", **SETS, **options)
    return directory / "out"


@pytest.fixture
def run_json(cli, demo, system_directory):
    return lambda name, *args: json.loads(cli(name, "--json", system_directory, *args).out)


@pytest.fixture
def first_score(demo, system_directory):
    assert read_rows(SETS["trials"])[0][:2] == ["d00-0", "d00-1"]
    return read_scores(system_directory / "scores")[0]


def test_verify_identify_and_explain_give_score_of_run(run_json, first_score):
    expected = pytest.approx(first_score, abs=1e-3)
    assert run_json("verify", *DATA, "d00-0", "d00-1")["score"] == expected
    identified = run_json("identify", *DATA, "--enroll=ann=d00-0", "--enroll=raj=d01-0", "d00-1")
    assert identified["d00-1"]["scores"]["ann"] == expected
    explanation = run_json("explain", *DATA, "d00-0", "d00-1")
    parts = [item for streams in explanation["parts"].values() for item in streams.items()]
    assert explanation["baseline"] + sum(value for _, value in parts) == expected
    assert dict(parts)["embedding"] > 0


def test_audit_finds_mislabeled_side(run_json, tmp_path):
    directory = shutil.copytree("data/dev", tmp_path / "dev")
    labels = dict(read_rows(directory / "side2spk")) | {"d01-0": "d04"}
    write_rows(directory / "side2spk", labels.items())
    strays = run_json("audit", "--jobs=1", directory)["strays"]
    assert [(entry["side"], entry["sounds_like"]) for entry in strays] == [("d01-0", "d01")]


def test_database_scores_as_enrolment_after_model_moves(demo, system_directory, tmp_path):
    trained, path = kp.TrainedSystem.load(system_directory), tmp_path / "speakers.db"
    keys = {"ann": ["d00-0", "d00-1"], "raj": ["d01-0"]}
    speakers = {n: [kp.Recording(f"audio/dev/{key}.wav") for key in keys[n]] for n in keys}
    for name, recordings in speakers.items():
        for recording in recordings:
            kp.SpeakerDatabase(path, trained).add_speaker(name, recording)
    moved = trained.with_embedding_model(write_model(tmp_path / "moved.onnx"))
    test = kp.Recording("audio/dev/d00-2.wav")
    expected = kp.Enrolment(trained, speakers).identify(test).scores
    assert kp.SpeakerDatabase(path, moved).identify(test).scores == pytest.approx(
        expected, abs=1e-3
    )


def test_moved_model_is_accepted_and_another_is_refused(
    cli, system_directory, first_score, tmp_path
):
    system = kp.TrainedSystem.load(system_directory)
    system.with_embedding_model(write_model(tmp_path / "old.onnx")).save(tmp_path)
    moved = (tmp_path / "old.onnx").rename(tmp_path / "moved.onnx")
    trials = write_rows(tmp_path / "trials", read_rows(SETS["trials"])[:1])
    command = "run", "--trained", tmp_path, "--eval=data/dev", "--trials", trials, tmp_path / "out"
    assert "old.onnx" in cli(*command, fails=True).err
    other = write_model(tmp_path / "other.onnx", seed=1)
    assert "SHA-256" in cli(*command, "--embedding-model", other, fails=True).err
    cli(*command, "--embedding-model", moved)
    assert read_scores(tmp_path / "out/scores") == pytest.approx([first_score], abs=1e-3)


def test_system_without_embedding_refuses_model(trained, tmp_path):
    with pytest.raises(kp.InputError, match="trained without an embedding model"):
        kp.TrainedSystem.load(trained("joined")).with_embedding_model(tmp_path / "model.onnx")


def test_embedding_script_lowers_error(demo_copy, stage_cache):
    rng = np.random.default_rng(0)
    for part in ("background", "dev"):
        with kp.write_table(f"ark,scp:{part}.ark,data/{part}/xvector.scp") as table:
            for sides in kp.DataDir.read(f"data/{part}").speakers.values():
                speaker_mean = 5 + rng.normal(size=40)
                for side in sides:
                    table.write(side.key, speaker_mean + rng.normal(0, 0.5, 40))
    system = replace(kp.find_system(), embedding_script="xvector.scp", augment=0)
    result = kp.run("out", system=system, background="data/background", cache=stage_cache, **SETS)
    assert result.measures.eer < 1
    recording = kp.Recording("audio/dev/d00-0.wav")
    with pytest.raises(kp.InputError, match=r"reads embeddings from xvector\.scp"):
        kp.verify(kp.TrainedSystem.load("out"), recording, recording)
