"""Only a person's speech counts as evidence, and inputs are read as training read them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from audio_fixtures import RATE, copy_speakers, read_side, write_audio_directory, write_wav
from hypothesis import example, given
from hypothesis import strategies as st
from recipe_tools import assert_same_scores
from tables import make_run_args, read_dict, read_rows, read_scores, write_rows

import kaldiplug as kp
from benchmarks.nonspeech import GENERATORS
from kaldiplug.data.sides import Side, encode_speech_runs
from kaldiplug.feat.cepstra import Cepstra

TARGET_PAIR, IMPOSTOR_PAIR = ("d00-0", "d00-1"), ("d00-0", "d04-1")
TARGET_PATHS = [f"audio/dev/{key}.wav" for key in TARGET_PAIR]
DECODING = ("--segments", "data/dev/segments", "--lattices", "exp/tri/decode_dev")
SMALL_DEFAULT = ("--jobs=1", "--set=streams=stream-ubm-means", "--system=joined-ubm")
SMALL_DEFAULT += ("--set=gaussians=4", "--set=augment=0")
BACKGROUND_SPEAKERS = [f"b{index:02}" for index in range(6)]
BACKGROUND_SIDES = [f"{speaker}-{index}" for speaker in BACKGROUND_SPEAKERS for index in range(2)]


@pytest.fixture
def verify(cli, demo):
    """A function that returns the parsed output of `verify --json`."""
    return lambda *arguments: json.loads(cli("verify", "--json", "--jobs=1", *arguments).out)


@pytest.fixture
def evaluation_options(demo, tmp_path):
    """The options of `run` for one target trial and one impostor trial."""
    trials = write_rows(tmp_path / "trials", [TARGET_PAIR, IMPOSTOR_PAIR])
    return "--eval", "data/dev", "--trials", trials


@pytest.fixture
def announcement(demo):
    """Five seconds of a speaker who is in neither pair nor in `BACKGROUND_SPEAKERS`."""
    return read_side("d05-0")[: 5 * RATE]


def get_speech_seconds(result):
    return [recording["seconds"] for recording in result["recordings"]]


def generate_sound(kind, seconds, seed=0):
    return GENERATORS[kind](np.random.default_rng(seed), seconds)


def write_pair(directory, keys, transform):
    return [write_wav(directory / f"{key}.wav", transform(read_side(key))) for key in keys]


@given(st.lists(st.lists(st.booleans(), max_size=30), min_size=1, max_size=5))
@example([[], [True], [False]])
def test_speech_runs_round_trip(utterance_masks):
    masks = {f"u{index}": np.array(mask, bool) for index, mask in enumerate(utterance_masks)}
    joined = np.concatenate(list(masks.values()))
    runs = encode_speech_runs({key: len(mask) for key, mask in masks.items()}, joined)
    side = Side("side", tuple(masks), speech_runs=runs)
    np.testing.assert_array_equal(side.get_joined_speech_mask(), joined)
    for key, mask in masks.items():
        np.testing.assert_array_equal(side.get_speech_mask(key, len(mask)), mask)
        assert side.has_speech(key) == mask.any()
    assert side.get_speech_mask("unlisted", 3).all()


@pytest.mark.parametrize(("snip_edges", "align_to"), [(True, None), (False, None), (False, 25.0)])
@given(
    run_lengths=st.lists(st.integers(1, 12), min_size=2, max_size=6),
    starts_kept=st.booleans(),
    extra_samples=st.integers(0, 79),
)
def test_cut_frames_gives_uncut_row_for_each_kept_frame(
    snip_edges, align_to, run_lengths, starts_kept, extra_samples
):
    cepstra = Cepstra("mfcc", RATE, snip_edges=snip_edges)
    is_kept = np.repeat(np.arange(len(run_lengths)) % 2 != starts_kept, run_lengths)
    min_samples = 80 * len(is_kept) + (120 if snip_edges or align_to else -40)
    samples = np.random.default_rng(0).normal(0, 1000, min_samples + extra_samples)
    samples = samples.astype(np.float32)
    uncut = cepstra.compute(samples, align_to)
    assert len(uncut) == len(is_kept)

    actual = cepstra.compute(cepstra.cut_frames(samples, is_kept, align_to), align_to)
    assert len(actual) == is_kept.sum()
    # A window of 25 ms overlaps the frame shifts of two neighbors on each side, at most.
    is_near_cut = np.convolve(~is_kept, np.ones(5))[2:-2] > 0
    np.testing.assert_allclose(actual[~is_near_cut[is_kept]], uncut[~is_near_cut], atol=1e-3)


@pytest.mark.parametrize("kind", ["ring", "melody", "digital_silence"])
@pytest.mark.parametrize("is_before", [True, False])
def test_non_speech_leaves_impostor_rejected(verify, trained, tmp_path, kind, is_before):
    def add_sound(samples):
        sound = generate_sound(kind, 8)
        return np.concatenate([sound, samples] if is_before else [samples, sound])

    expected = verify(
        trained("joined", audio_only=True), *write_pair(tmp_path, IMPOSTOR_PAIR, np.copy)
    )
    actual = verify(
        trained("joined", audio_only=True), *write_pair(tmp_path, IMPOSTOR_PAIR, add_sound)
    )
    assert actual["same"] is False
    assert actual["score"] == pytest.approx(expected["score"], abs=1.5)
    assert get_speech_seconds(actual) == pytest.approx(get_speech_seconds(expected), abs=0.5)


@pytest.mark.parametrize("kind", ["ring", "melody", "digital_silence"])
@pytest.mark.parametrize("utterance_index", [0, -1])
def test_non_speech_is_dropped_although_lattice_has_words(
    verify, trained, tmp_path, kind, utterance_index
):
    segments, paths = read_rows("data/dev/segments"), []
    for key in IMPOSTOR_PAIR:
        replaced = [row for row in segments if row[1] == key][utterance_index]
        segments.remove(replaced)
        samples = read_side(key)
        span = samples[round(float(replaced[2]) * RATE) : round(float(replaced[3]) * RATE)]
        span[:] = generate_sound(kind, 8)[: len(span)]
        paths.append(write_wav(tmp_path / f"{key}.wav", samples))
    remaining = write_rows(tmp_path / "segments", segments)

    expected = verify(trained("joined"), *paths, *DECODING, "--segments", remaining)
    actual = verify(trained("joined"), *paths, *DECODING)
    assert actual["same"] is False
    assert actual["score"] == pytest.approx(expected["score"], abs=1.5)
    assert get_speech_seconds(actual) == pytest.approx(get_speech_seconds(expected), abs=0.3)


def test_background_prompt_is_stored_and_dropped(
    cli, verify, trained, announcement, evaluation_options, tmp_path
):
    sides = {key: np.concatenate([announcement, read_side(key)]) for key in BACKGROUND_SIDES}
    background = write_audio_directory(tmp_path / "background", sides)
    system = tmp_path / "out"
    cli("run", *SMALL_DEFAULT, "--background", background, *evaluation_options, system)
    assert kp.TrainedSystem.load(system).screener.prompt_arrays
    assert not kp.TrainedSystem.load(trained("joined", audio_only=True)).screener.prompt_arrays

    # Only the test recording has the prompt, so it is not shared audio.
    path = write_wav(tmp_path / "test.wav", np.concatenate([announcement, read_side("d00-1")]))
    expected = get_speech_seconds(verify(system, *TARGET_PATHS))
    actual = get_speech_seconds(verify(system, TARGET_PATHS[0], path))
    assert actual == pytest.approx(expected, abs=0.5)
    unfiltered = get_speech_seconds(
        verify("--single-speaker", trained("joined", audio_only=True), TARGET_PATHS[0], path)
    )
    assert unfiltered[1] > expected[1] + 2


def test_shared_announcement_is_dropped_by_verify_identify_and_run(
    cli, verify, trained, announcement, tmp_path
):
    system = trained("joined", audio_only=True)
    sides = {key: np.concatenate([announcement, read_side(key)]) for key in IMPOSTOR_PAIR}
    data = write_audio_directory(tmp_path / "data", sides)
    enrolment, test = (data / f"{key}.wav" for key in IMPOSTOR_PAIR)
    expected = verify(system, *write_pair(tmp_path, IMPOSTOR_PAIR, np.copy))
    actual = verify(system, enrolment, test)
    assert actual["same"] is False
    assert actual["score"] == pytest.approx(expected["score"], abs=1.5)
    assert get_speech_seconds(actual) == pytest.approx(get_speech_seconds(expected), abs=0.7)

    output = cli("identify", "--json", system, f"--enroll=ann={enrolment}", test).out
    (identification,) = json.loads(output).values()
    assert identification["speaker"] is None
    assert identification["scores"]["ann"] == pytest.approx(actual["score"], abs=1e-3)

    trials = write_rows(tmp_path / "trials", [IMPOSTOR_PAIR])
    cli("run", "--trained", system, "--eval", data, "--trials", trials, tmp_path / "out")
    undiarized = verify("--single-speaker", system, enrolment, test)["score"]
    assert undiarized == pytest.approx(expected["score"], abs=1.5)
    assert read_scores(tmp_path / "out/scores") == pytest.approx([undiarized], abs=1e-3)


def test_scores_are_independent_of_background_keys(cli, evaluation_options, tmp_path):
    renamed = [f"{index // 2 * 5 % 6}x-{1 - index % 2}" for index in range(len(BACKGROUND_SIDES))]
    for name, keys in (("original", BACKGROUND_SIDES), ("renamed", renamed)):
        sides = dict(zip(keys, map(read_side, BACKGROUND_SIDES), strict=True))
        background = write_audio_directory(tmp_path / name, sides)
        options = (*SMALL_DEFAULT, "--set=augment=1", *evaluation_options)
        cli("run", *options, "--background", background, background / "out")
    assert np.ptp(read_scores(tmp_path / "original/out/scores")) > 1
    assert_same_scores(tmp_path / "renamed/out/scores", tmp_path / "original/out/scores", 1e-6)


@pytest.mark.parametrize(
    ("key", "original_key", "message"),
    [
        ("sp1.0-d00-0", None, "trials share speaker d00"),
        ("copy-0", "d00-0", "trials share side d00-0"),
        ("copy-0", None, "trials share the audio of d00-0"),
    ],
)
def test_copy_of_evaluated_side_in_background_is_overlap(
    cli, demo, tmp_path, key, original_key, message
):
    sides = {side: read_side(side) for side in BACKGROUND_SIDES} | {key: read_side("d00-0")}
    background = write_audio_directory(tmp_path / "background", sides)
    if original_key:
        write_rows(background / "utt2uniq", [(key, original_key)])
    data = write_audio_directory(tmp_path / "data", {side: read_side(side) for side in TARGET_PAIR})
    trials = write_rows(tmp_path / "trials", [TARGET_PAIR])
    options = ("--background", background, "--eval", data, "--trials", trials)
    assert message in cli("run", *SMALL_DEFAULT, *options, tmp_path / "out", fails=True).err


def test_trained_system_refuses_background_audio_under_other_keys(cli, demo, trained, tmp_path):
    data = copy_speakers("data/background", tmp_path / "data", ["b00"])
    for table in data.iterdir():
        write_rows(
            table,
            [
                [x.replace("b00", "z00") if "/" not in x else x for x in row]
                for row in read_rows(table)
            ],
        )
    trials = write_rows(tmp_path / "trials", [("z00-0", "z00-1")])
    arguments = (
        "run",
        "--trained",
        trained("joined", audio_only=True),
        "--eval",
        data,
        "--trials",
        trials,
    )
    assert "share the audio of z00-0" in cli(*arguments, tmp_path / "out", fails=True).err
    cli(*arguments, "--allow-overlap", tmp_path / "out")


def test_default_refuses_unreadable_audio(cli, demo, tmp_path):
    background = shutil.copytree("data/background", tmp_path / "background")
    entries = [(key, tmp_path / "absent.wav") for key, _ in read_rows(background / "wav.scp")]
    write_rows(background / "wav.scp", entries)
    arguments = make_run_args(tmp_path / "out", "--background", background, system="joined")
    error = cli(*arguments, fails=True).err
    assert "the audio cannot be read" in error
    assert "--system joined-features" in error


def test_other_mfcc_config_is_refused(cli, demo, trained, tmp_path):
    config = tmp_path / "mfcc.conf"
    config.write_text(Path("conf/mfcc.conf").read_text() + "--low-freq=200\n")
    arguments = ("verify", trained("mllr-2t-kl"), *TARGET_PATHS, *DECODING, "--mfcc-config", config)
    assert "low-freq is 200.0, not 20.0" in cli(*arguments, fails=True).err


def test_mfcc_config_defaults_to_that_of_training(verify, trained):
    arguments = (trained("mllr-2t-kl"), *TARGET_PATHS, *DECODING)
    assert verify(*arguments) == verify(*arguments, "--mfcc-config", "conf/mfcc.conf")


def test_energy_detector_keeps_same_frames_with_c0(cli, demo, tmp_path):
    data, masks = copy_speakers("data/dev", tmp_path / "data", ["d00"]), {}
    for use_energy in ("true", "false"):
        config = tmp_path / "mfcc.conf"
        config.write_text(f"--sample-frequency=8000\n--dither=0\n--use-energy={use_energy}\n")
        options = ("--front-end", config, "--speech=energy", f"--write-speech=ark:{tmp_path}/vad")
        cli("features", *options, data, f"ark:{tmp_path}/features")
        masks[use_energy] = np.concatenate([*read_dict(f"ark:{tmp_path}/vad", kp.VECTOR).values()])
    assert 0.5 < masks["true"].mean() < 0.95
    np.testing.assert_array_equal(masks["false"], masks["true"])


def test_channel_is_selected_for_each_file(cli, verify, trained, tmp_path):
    system = trained("joined", audio_only=True)
    left, right = (read_side(key)[: 10 * RATE] for key in TARGET_PAIR)
    other = read_side("d02-1")[: 10 * RATE]
    signals = {"left": left, "right": right, "first": np.c_[left, other]}
    signals["second"] = np.c_[other, right]
    paths = {name: write_wav(tmp_path / f"{name}.wav", each) for name, each in signals.items()}
    expected = pytest.approx(verify(system, paths["left"], paths["right"])["score"], abs=1e-4)

    stereo_pair, mixed_pair = (paths["first"], paths["second"]), (paths["left"], paths["second"])
    assert verify(system, *stereo_pair, "--channel=A", "--channel=right")["score"] == expected
    assert verify(system, *mixed_pair, "--channel=1")["score"] == expected
    assert "channel" in cli("verify", system, *reversed(mixed_pair), fails=True).err


def test_verify_reads_acoustic_scale_from_decode_log(verify, trained, kaldi, tmp_path):
    (tmp_path / "log").mkdir()
    kaldi(
        "gunzip -c exp/tri/decode_dev/lat.*.gz | "
        f"lattice-scale --acoustic-scale=0.1 ark:- ark:- | gzip -1 > {tmp_path}/lat.1.gz"
    )
    arguments = (trained("joined"), *TARGET_PATHS, *DECODING[:2], "--lattices")
    expected = verify(*arguments, "exp/tri/decode_dev")["score"]
    assert verify(*arguments, tmp_path)["score"] != pytest.approx(expected, abs=0.01)
    (tmp_path / "log/decode.1.log").write_text(
        "# Running on node7\n# nnet3-latgen-faster --acoustic-scale=1.0 final.mdl 'ark:|gzip -c'\n"
    )
    assert verify(*arguments, tmp_path)["score"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("command_name", ["check", "run"])
def test_background_of_short_clips_is_refused_with_remedy(
    cli, evaluation_options, tmp_path, command_name
):
    sides = {key: read_side(key)[: 3 * RATE // 2] for key in BACKGROUND_SIDES}
    options = ("--background", write_audio_directory(tmp_path / "background", sides))
    error = cli(
        command_name, *SMALL_DEFAULT, *options, *evaluation_options, tmp_path / "o", fails=True
    ).err
    assert "the recordings are too short" in error
    assert "side2spk" in error


def test_check_refuses_clips_too_short_after_frame_selection(cli, evaluation_options, tmp_path):
    sides = {key: read_side(key)[: 2 * RATE] for key in BACKGROUND_SIDES}
    options = ("--background", write_audio_directory(tmp_path / "background", sides))
    error = cli("check", *SMALL_DEFAULT, *options, *evaluation_options, tmp_path, fails=True).err
    assert "the recordings are too short" in error


@pytest.mark.parametrize("female_count", [1, 2])
def test_background_with_few_speakers_of_one_gender_trains(
    cli, evaluation_options, tmp_path, female_count
):
    genders = {side[:3]: gender for side, gender in read_rows("data/background/spk2gender")}
    females, males = ([key for key in genders if genders[key] == gender] for gender in "fm")
    speakers = females[:female_count] + males[:5]
    options = ("--background", copy_speakers("data/background", tmp_path / "background", speakers))
    for command_name in ("check", "run"):
        cli(command_name, *SMALL_DEFAULT, *options, *evaluation_options, tmp_path / "out")
    target_score, impostor_score = read_scores(tmp_path / "out/scores")
    assert target_score > impostor_score


@pytest.fixture
def ringing_data(demo, tmp_path):
    """A data directory with one side as it is, and again after 6 s of ring tone."""
    speech = read_side("d00-0")
    sides = {"plain-0": speech, "ringing-0": np.concatenate([generate_sound("ring", 6), speech])}
    return write_audio_directory(tmp_path / "data", sides)


def test_segment_excludes_ring_tone(cli, ringing_data, tmp_path):
    cli("segment", ringing_data, tmp_path / "out")
    baseline, ringing = (
        np.array([row[2:] for row in read_rows(tmp_path / "out/segments") if row[1] == key], float)
        for key in ("plain-0", "ringing-0")
    )
    assert ringing.min() == pytest.approx(6 + baseline.min(), abs=0.3)
    assert np.diff(ringing).sum() == pytest.approx(np.diff(baseline).sum(), abs=0.5)


def test_speech_only_features_exclude_ring_tone(cli, ringing_data, tmp_path):
    options = ("--front-end=mfcc19", "--speech-only", f"--write-speech=ark:{tmp_path}/vad")
    cli("features", *options, ringing_data, f"ark:{tmp_path}/features")
    features, masks = (
        read_dict(f"ark:{tmp_path}/features"),
        read_dict(f"ark:{tmp_path}/vad", kp.VECTOR),
    )
    assert not masks["ringing-0"][:590].any()
    assert len(features["ringing-0"]) == masks["ringing-0"].sum()
    assert len(features["ringing-0"]) == pytest.approx(len(features["plain-0"]), rel=0.05)
