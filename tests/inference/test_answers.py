"""verify, identify, explain and audit, on the demo's synthetic speakers."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from tables import make_lattice_rspecifier, read_dict, read_rows, read_scores, write_rows

import kaldiplug as kp
from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.extraction.screening import SideAnalysis
from kaldiplug.inference.audit import find_label_errors
from kaldiplug.inference.explanation import explain_trial
from kaldiplug.pipeline.screened_operand import ScreenedOperand
from kaldiplug.supervector.vectors import Vectors

DATA = ("--data", "data/dev")
TRIALS = "data/dev/trials"
WAVS = ("audio/dev/d00-0.wav", "audio/dev/d00-1.wav")
DECODED = ("--segments", "data/dev/segments", "--lattices", "exp/tri/decode_dev")
MFCC = ("--mfcc-config", "conf/mfcc.conf")


@pytest.fixture
def run_json(cli, demo):
    return lambda command_name, *args: json.loads(cli(command_name, "--json", *args).out)


def read_first_score(directory):
    assert read_rows(TRIALS)[0][:2] == ["d00-0", "d00-1"]
    return read_scores(directory / "scores")[0]


@pytest.mark.parametrize("system", ["joined", "mllr-2t-kl", "gmm-ubm"])
def test_verify_gives_score_of_run(run_json, trained, system):
    result = run_json("verify", trained(system), *DATA, "d00-0", "d00-1")
    assert result["score"] == pytest.approx(read_first_score(trained(system)), abs=1e-4)
    assert result["same"] is (True if system == "joined" else None)


def test_decision_follows_costs(run_json, trained):
    trial = (trained("joined"), *DATA, "d00-0", "d01-0")
    assert not run_json("verify", *trial)["same"]
    low_threshold = run_json("verify", *trial, "--c-miss", 1e30, "--p-target", 0.5)
    assert low_threshold["same"]
    assert low_threshold["threshold"] == pytest.approx(np.log(1e-30))


@pytest.mark.parametrize("system", ["joined", "mllr-2t-kl"])
def test_files_with_lattices_score_as_data_directory(run_json, trained, system):
    result = run_json("verify", trained(system), *WAVS, *DECODED, *MFCC)
    # The data directory's stored features are compressed.
    assert result["score"] == pytest.approx(read_first_score(trained(system)), rel=0.02)
    assert [entry["gender"] for entry in result["recordings"]] == ["f", "f"]


@pytest.mark.parametrize("system", ["joined-ubm", "gmm-ubm"])
def test_ubm_system_needs_two_files_and_detects_their_gender(run_json, trained, system):
    genders = dict(read_rows("data/dev/spk2gender"))
    for side in ("d00-0", "d01-0"):
        entry, other = (f"audio/dev/{key}.wav" for key in (f"{side[:3]}-1", "d03-1"))
        same, different = (
            run_json("verify", trained(system), f"audio/dev/{side}.wav", test)
            for test in (entry, other)
        )
        assert same["score"] > different["score"]
        assert same["recordings"][0]["gender"] == genders[side]


@pytest.mark.parametrize("seconds", [0.005, 0.3])
def test_short_speech_scores_near_zero(demo, trained, seconds):
    samples, rate = soundfile.read(WAVS[0], dtype="int16")
    short_recording = kp.Recording((samples[rate : rate + int(seconds * rate) + 300], rate))
    assert (
        abs(
            kp.verify(
                kp.TrainedSystem.load(trained("joined-ubm")), short_recording, short_recording
            )
        )
        < 0.05
    )


def test_arrays_score_as_data_directory(run_json, trained, tmp_path):
    """Without audio, the VAD runs on the features at both ends of the comparison."""
    features, decoded = (
        read_dict("scp:data/dev/feats.scp"),
        read_dict(make_lattice_rspecifier("dev"), kp.LATTICE),
    )
    sides = kp.DataDir.read("data/dev").sides
    first, second = (
        kp.Recording(
            utterances=[kp.Utterance(decoded[key], features[key]) for key in sides[side].utterances]
        )
        for side in ("d00-0", "d00-1")
    )
    system = kp.TrainedSystem.load(trained("mllr-2t-kl"))
    data_directory = shutil.copytree("data/dev", tmp_path / "dev")
    (data_directory / "wav.scp").unlink()
    lattice_options = ("--data-lattices", "exp/tri/decode_dev")
    trial = ("--data", data_directory, *lattice_options, "d00-0", "d00-1")
    expected = run_json("verify", trained("mllr-2t-kl"), *trial)["score"]
    assert kp.verify(system, first, second) == pytest.approx(expected, abs=1e-4)
    assert kp.explain(system, first, second).score == pytest.approx(expected, abs=1e-4)


def test_identify_ranks_speakers_and_rejects_unknown(run_json, trained):
    enrolled = ("--enroll", "ann=d00-0", "--enroll", "ann=d00-2", "--enroll", "raj=d01-0")
    results = run_json("identify", trained("joined"), *DATA, *enrolled, "d00-1", "d01-1", "d05-1")
    assert [result["speaker"] for result in results.values()] == ["ann", "raj", None]
    assert list(results["d01-1"]["scores"]) == ["raj", "ann"]
    closed = run_json("identify", trained("joined"), *DATA, *enrolled, "--p-none", 0, "d05-1")[
        "d05-1"
    ]
    assert closed["speaker"]
    assert sum(closed["probabilities"].values()) == pytest.approx(1)


def test_identify_enrols_directory(run_json, trained):
    """The test recording is itself an enrolled side, so only its speaker's other sides count."""
    system, test = trained("joined-ubm"), "audio/dev/d01-1.wav"
    (result,) = run_json("identify", system, "--enroll", "data/dev", *DECODED[:2], test).values()
    assert result["speaker"] == "d01"
    assert len(result["scores"]) == 8
    other_sides = [f"--enroll=d01=d01-{index}" for index in (0, 2, 3)]
    (expected,) = run_json("identify", system, *DATA, *other_sides, "d01-1").values()
    assert result["scores"]["d01"] == pytest.approx(expected["scores"]["d01"], abs=1e-3)


@pytest.mark.parametrize(
    ("system", "classes"),
    [
        ("joined", ["vowels", "consonants"]),
        ("mllr-2t-kl", ["vowels", "consonants"]),
        ("joined-ubm", ["speech"]),
    ],
)
def test_explanation_parts_sum_to_score(run_json, trained, system, classes, tmp_path):
    plot = tmp_path / "trial.svg"
    result = run_json("explain", trained(system), *DATA, "d00-0", "d00-1", "--plot", plot)
    parts = [part for streams in result["parts"].values() for part in streams.values()]
    assert result["baseline"] + sum(parts) == pytest.approx(
        read_first_score(trained(system)), abs=1e-4
    )
    assert list(result["parts"]) == classes
    assert "<svg" in plot.read_text()


def test_identical_class_has_largest_contribution(demo, trained):
    """Vowels' values are the vector's first half."""
    system = kp.TrainedSystem.load(trained("mllr-2t-kl"))
    impostors = system.verifier.impostors.values
    values = np.random.default_rng(0).normal(0, impostors.std(), impostors[:2].shape)
    half = values.shape[1] // 2
    values[1, :half] = values[0, :half]
    vectors = Vectors((Side("a"), Side("b")), values, np.full(2, 1000.0))
    dataset = CachedDataset(kp.DataDir.read("data/dev"), "test", system.recogniser)
    analyses = [SideAnalysis((), (), (), {}, {})] * 2
    screening = dataset, vectors.sides, analyses, np.zeros((2, 0))
    ends = (
        ScreenedOperand(vectors, [key], [[row]], np.zeros(1, int), *screening)
        for row, key in enumerate("ab")
    )
    parts = explain_trial(system, *ends).by_class
    assert parts["vowels"] > 5 * abs(parts["consonants"])


def test_audit_finds_mislabeled_side_and_duplicate_speaker(run_json, trained, tmp_path):
    directory = shutil.copytree("data/dev", tmp_path / "dev")
    changes = {"d01-0": "d04", "d05-0": "again", "d05-1": "again"}
    labels = [
        [side, changes.get(side, speaker)] for side, speaker in read_rows(directory / "side2spk")
    ]
    write_rows(directory / "side2spk", labels)
    audit = run_json("audit", trained("joined"), directory)
    mislabeled = [
        (entry["side"], entry["labelled"], entry["sounds_like"]) for entry in audit["strays"]
    ]
    assert mislabeled == [("d01-0", "d04", "d01")]
    assert ("again", "d05") in [(entry["first"], entry["second"]) for entry in audit["twins"]]


def test_audit_of_simulated_ratios():
    true_speakers = np.repeat(np.arange(30), 4)
    sides = [
        Side(f"s{row}", speaker=f"p{true_speaker}")
        for row, true_speaker in enumerate(true_speakers)
    ]
    sides[0], sides[9] = replace(sides[0], speaker="p7"), replace(sides[9], speaker="alone")
    true_speakers[20] = 99
    noise = np.random.default_rng(0).normal(0, 1.5, (120, 120))
    audit = find_label_errors(
        np.where(true_speakers[:, None] == true_speakers, 10, -10) + noise + noise.T, sides
    )
    assert {
        mislabeled_side.side: mislabeled_side.sounds_like for mislabeled_side in audit.strays
    } == {"s0": "p0", "s20": None}
    assert [(pair.first, pair.second) for pair in audit.twins] == [("alone", "p2")]


@pytest.mark.parametrize(
    ("command_name", "system", "args", "expected_message"),
    [
        ("verify", "mllr-2t-kl", WAVS, "needs the recording's lattices"),
        ("verify", "mllr-2t-kl", (*WAVS, *MFCC), "needs the recording's lattices"),
        ("verify", "joined", (*WAVS, *MFCC, *DECODED[2:]), "no lattice for d00-0"),
        ("verify", "joined", ("d00-0", "d00-1"), "if it is a key, give --data"),
        ("verify", "joined", (*DATA, "d00-0", "nobody"), "nobody is not a side"),
        ("verify", "joined", ("--data", "data/background", "b00-0", "b00-1"), "--allow-overlap"),
        ("verify", "gmm-ubm", (WAVS[0], "conf/mfcc.conf"), "conf/mfcc.conf: is damaged"),
        ("identify", "gmm-ubm", ("--enroll", f"a={WAVS[0]}", WAVS[1]), "calibrated=true"),
        ("identify", "joined", ("--enroll", "d00-0", *DATA, "d00-1"), "NAME=RECORDING"),
        ("explain", "gmm-ubm", WAVS, "no sum over classes"),
        ("audit", "mllr-2t-kl", ("data/dev",), "calibrated=true"),
    ],
)
def test_invalid_requests_are_refused(
    cli, demo, trained, command_name, system, args, expected_message
):
    assert expected_message in cli(command_name, trained(system), *args, fails=True).err


def test_verify_defaults_to_training_mfcc_config_and_refuses_another(
    run_json, cli, trained, tmp_path
):
    trial = (trained("mllr-2t-kl"), *WAVS, *DECODED)
    assert run_json("verify", *trial)["score"] == run_json("verify", *trial, *MFCC)["score"]
    other_config = tmp_path / "mfcc.conf"
    other_config.write_text(f"{Path(MFCC[1]).read_text()}\n--low-freq=333\n")
    error = cli("verify", *trial, "--mfcc-config", other_config, fails=True).err
    assert "low-freq is 333" in error


def test_file_name_is_never_executed(cli, demo, trained, tmp_path, monkeypatch):
    system, audio_path = trained("gmm-ubm"), Path(WAVS[0]).absolute()
    monkeypatch.chdir(tmp_path)
    shutil.copy(audio_path, "touch ran |")
    cli("verify", system, "touch ran |", audio_path, fails=True)
    assert not Path("ran").exists()
