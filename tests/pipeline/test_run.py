"""`kaldiplug run` on the demo's data directories."""

import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from tables import (
    MODEL,
    assert_close,
    make_lattice_rspecifier,
    make_run_args,
    read_dict,
    read_rows,
    read_scores,
    write_dict,
    write_rows,
)

import kaldiplug as kp
from kaldiplug.cli.main import main
from kaldiplug.execution.executor import Executor

TRIALS = "data/dev/trials"


@pytest.fixture(scope="module")
def first(demo_directory, tmp_path_factory):
    """The output directory of a run without extra options."""
    out = tmp_path_factory.mktemp("first")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(demo_directory)
        assert main(list(map(str, make_run_args(out)))) == 0
    return out


@pytest.fixture
def rescore(cli, first, tmp_path):
    """Scores of the first run's system, and the messages."""

    def run(trials, *directories):
        table = write_rows(tmp_path / "trials", trials)
        directories = directories or ("--eval", "data/dev")
        outcome = cli(
            "run", "--trained", first, *directories, "--trials", table, tmp_path / "again"
        )
        return read_scores(tmp_path / "again/scores"), outcome.err

    return run


def test_scores_follow_trial_order_and_separate_speakers(cli, demo, first):
    assert [row[:2] for row in read_rows(first / "scores")] == [
        row[:2] for row in read_rows(TRIALS)
    ]
    assert json.loads(cli("evaluate", "--json", TRIALS, first / "scores").out)["eer"] < 15
    assert "<img" in (first / "report.html").read_text()


@pytest.mark.parametrize("system", ["mllr-2t", "mllr-2t-kl", "cmllr-1t-1best"])
@pytest.mark.usefixtures("no_report_plots")
def test_commands_give_scores_of_run(cli, demo, tmp_path, system):
    method, classes, *variant = system.split("-")
    kl, stats = variant == ["kl"], tmp_path / "stats"
    common = ("--method", method, "--classes", classes, "--lang", "data/lang", "--stats", stats)
    for part in ("background", "dev"):
        feats, transforms, vectors, compensated = (tmp_path / f"{part}.{step}" for step in "ftvr")
        speech = (
            "--lattices",
            make_lattice_rspecifier(part),
            *["--one-best"] * (variant == ["1best"]),
            MODEL,
        )
        cli("features", "--asr", "exp/tri", f"data/{part}", feats)
        if part == "background":
            cli("acc-stats", *speech, feats, stats)
        pooling = ("--prior-frames", 300 if kl else 10, "--spk2utt", f"data/{part}/spk2utt")
        cli("adapt", *common, *pooling, *speech, feats, transforms)
        cli("supervectors", *common, *("--kl", MODEL) * kl, transforms, vectors)
        if part == "background":
            learning = ("--side2spk", "data/background/side2spk", *("--scaling", "kl") * kl)
            cli("train-backend", *learning, vectors, tmp_path / "backend")
        cli("apply-backend", tmp_path / "backend", vectors, compensated)
    svm = ["--impostors", tmp_path / "background.r"]
    svm += ["--genders", "data/dev/spk2gender", "--genders", "data/background/spk2gender"]
    cli("enroll", *svm, compensated, tmp_path / "models")
    cli("score", "--fb", *svm, tmp_path / "models", compensated, TRIALS, tmp_path / "by-hand")
    cli(*make_run_args(tmp_path, "--set", "vad=false", system=system))
    assert_close(read_scores(tmp_path / "by-hand"), read_scores(tmp_path / "scores"), 1e-3)


def test_scores_are_independent_of_jobs_and_table_order(cli, demo_copy, first):
    for table in Path("data").glob("[bd]*/*"):
        lines = table.read_text().replace(" ", "\t").splitlines()
        table.write_bytes(("\ufeff" + "\r\n\r\n".join(lines[::-1])).encode())
    cli(*make_run_args("out", "--jobs", 3))
    assert_close(read_scores("out/scores")[::-1], read_scores(first / "scores"), 1e-5)


def test_run_score_is_independent_of_other_trials(demo, first, rescore):
    subset, _ = rescore([row[:2] for row in read_rows(TRIALS)[::50]])
    assert_close(subset, read_scores(first / "scores")[::50], 1e-5)


def write_subset(directory, prefixes):
    shutil.copytree("data/dev", directory)
    for table in Path(directory).iterdir():
        write_rows(table, [row for row in read_rows(table) if row[0].startswith(prefixes)])
    return directory


def test_utterance_is_normalised_on_its_own_frames(demo_copy, rescore):
    trial = [["d00-0", "d00-1-0"]]
    single_side_directory = write_subset("data/alone", "d00-1")
    write_rows(
        f"{single_side_directory}/utt2spk", read_rows(f"{single_side_directory}/utt2spk")[:1]
    )
    expected, _ = rescore(trial, "--enroll", "data/dev", "--test", single_side_directory)
    assert_close(rescore(trial)[0], expected, 1e-5)
    assert_close(
        rescore([["d00-0", "d00-1"]], "--enroll", "data/dev", "--test", single_side_directory)[0],
        expected,
    )


def test_key_resolves_to_side_utterance_or_speaker(demo_copy, rescore):
    write_subset("data/enroll", ("d00-0", "d00-1", "d00-2"))
    trials = [[model, test] for model in ("d00", "d00-0") for test in ("d00-3", "d01-3", "d01")]
    directories = ("--enroll", "data/enroll", "--test", "data/dev")
    speaker, side = rescore(trials, *directories)[0].reshape(2, 3)
    assert speaker[0] > speaker[1:].max() and side[0] > side[1:].max()
    assert np.abs(speaker - side).min() > 1e-4


def test_without_side2spk_recordings_are_sides(cli, demo_copy, first):
    for directory in map(Path, ("data/background", "data/dev")):
        speaker = dict(read_rows(directory / "side2spk"))
        write_rows(
            directory / "utt2spk",
            [[key, speaker[side]] for key, side in read_rows(directory / "utt2spk")],
        )
        genders = {speaker[side]: gender for side, gender in read_rows(directory / "spk2gender")}
        write_rows(directory / "spk2gender", genders.items())
        (directory / "side2spk").unlink()
    stderr = cli(*make_run_args("out")).err
    assert "each recording is a side" in stderr and "8 speakers, 32 sides, 151 utterances" in stderr
    assert_close(read_scores("out/scores"), read_scores(first / "scores"), 1e-5)


def test_two_speakers_in_one_recording_are_two_sides(tmp_path):
    write_rows(tmp_path / "utt2spk", [["a", "ann"], ["b", "bob"], ["c", "ann"], ["d", "ann"]])
    write_rows(tmp_path / "segments", [[key, f"call{key > 'c':d}", 0, 1] for key in "abcd"])
    sides = {key: side.utterances for key, side in kp.DataDir.read(tmp_path).sides.items()}
    assert sides == {"call0-ann": ("a", "c"), "call0-bob": ("b",), "call1": ("d",)}


def test_without_spk2gender_impostors_are_pooled(cli, demo_copy):
    write_rows(
        "data/background/spk2gender",
        [[key, "F"] for key, _ in read_rows("data/background/side2spk")],
    )
    write_rows(
        "data/dev/spk2gender", [[key, "female"] for key, _ in read_rows("data/dev/side2spk")]
    )
    cli(*make_run_args("alike"))
    Path("data/background/spk2gender").unlink()
    cli(*make_run_args("pooled"))
    assert_close(read_scores("pooled/scores"), read_scores("alike/scores"), 1e-5)


def test_lattices_are_found_by_their_keys(cli, demo_copy, first):
    Path("exp/tri/decode_dev").rename("exp/tri/decode_tg_eval2000")
    shutil.copytree("exp/tri/decode_tg_eval2000", "exp/tri/decode_tg_eval2000.si")
    shutil.copy("exp/tri/decode_background/lat.1.gz", "exp/tri/decode_background/lat.3.gz")
    assert "lattices from " in cli(*make_run_args("out")).err
    assert_close(read_scores("out/scores"), read_scores(first / "scores"), 0)
    shutil.copytree("exp/tri/decode_tg_eval2000", "exp/tri/decode_fg_eval2000")
    assert "--eval-lattices" in cli(*make_run_args("out"), fails=True).err
    for location in ("exp/tri/decode_fg_eval2000", make_lattice_rspecifier("fg_eval2000")):
        cli(*make_run_args("out", "--eval-lattices", location))
        assert_close(read_scores("out/scores"), read_scores(first / "scores"), 0)


def test_missing_lattices_fall_back_to_alignments_with_warning(cli, demo_copy, first):
    shutil.rmtree("exp/tri/decode_background")
    assert "differ in kind" in cli(*make_run_args("out")).err
    assert np.corrcoef(read_scores("out/scores"), read_scores(first / "scores"))[0, 1] > 0.9


def test_chain_lattices_are_recognised(cli, demo, tmp_path):
    cli(*make_run_args(tmp_path, asr="exp/chain", system="mllr-1t-kl"))
    assert json.loads(cli("evaluate", "--json", TRIALS, tmp_path / "scores").out)["eer"] < 20


def test_rerun_resumes_from_corrupt_cache(cli, demo, first, tmp_path, monkeypatch):
    passes, run = [], Executor.run
    monkeypatch.setattr(
        Executor, "run", lambda *args, **kwargs: passes.append(1) or run(*args, **kwargs)
    )
    cli(*make_run_args(tmp_path))
    passes.clear()
    cli(*make_run_args(tmp_path))
    assert not passes
    damaged = next(tmp_path.glob("cache/vectors-*"))
    os.truncate(damaged, damaged.stat().st_size // 2)
    cli(*make_run_args(tmp_path))
    assert len(passes) == 1
    assert_close(read_scores(tmp_path / "scores"), read_scores(first / "scores"), 0)


# Dies by SIGKILL when its Nth file is written but not yet renamed.
DYING_RUN = """
import itertools, os, signal, sys
from kaldiplug.cli.main import main

renames = itertools.count(1)
sys.addaudithook(
    lambda event, details: event == "os.rename"
    and str(details[0]).endswith(".partial")
    and next(renames) == int(sys.argv[1])
    and os.kill(os.getpid(), signal.SIGKILL)
)
main(sys.argv[2:])
"""


def test_repeatedly_killed_run_resumes_and_removes_temporary_files(cli, demo, first, tmp_path):
    for files in (2, 4, 4, 2):
        command = [sys.executable, "-c", DYING_RUN, *map(str, [files, *make_run_args(tmp_path)])]
        earlier = set(tmp_path.rglob("*.partial"))
        assert subprocess.run(command, stderr=subprocess.DEVNULL).returncode == -signal.SIGKILL
        assert len(set(tmp_path.rglob("*.partial")) - earlier) == 1
    cli(*make_run_args(tmp_path))
    assert (tmp_path / "scores").read_bytes() == (first / "scores").read_bytes()
    assert not list(tmp_path.rglob("*.partial"))


def rewrite_in_place(path, content):
    """Write `content` to `path` and preserve its modification time, as `cp -p` does."""
    before = Path(path).stat()
    Path(path).write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def change_features():
    data = bytearray(Path("mfcc/dev.ark").read_bytes())
    data[500:1500] = data[500:1500][::-1]
    rewrite_in_place("mfcc/dev.ark", data)


def change_lattices():
    path = Path("exp/tri/decode_dev/lat.1.gz")
    data = gzip.decompress(path.read_bytes())
    rewrite_in_place(path, gzip.compress(data[data.index(b"d00-0-1 ") :]))


def change_model():
    old = kp.read_model(MODEL)
    model = old.gaussians
    moved = kp.AcousticModel(model.offsets, model.weights, model.means * 0.8, model.variances)
    kp.write_model(MODEL, moved, old)


def change_row(path, value):
    table = read_rows(path)
    write_rows(path, [[table[0][0], value], *table[1:]])


CHANGES = {
    "features": change_features,
    "lattices": change_lattices,
    "model": change_model,
    "scp": lambda: change_row("data/dev/feats.scp", "mfcc/dev.ark:8[1:337]"),
    "utt2spk": lambda: change_row("data/dev/utt2spk", "d00-1"),
    "side2spk": lambda: change_row("data/background/side2spk", "someone"),
    "gender": lambda: change_row("data/dev/spk2gender", "m"),
    "cmvn": lambda: Path("exp/tri/cmvn_opts").write_text("--norm-vars=true"),
    "silence": lambda: Path("data/lang/phones/silence.csl").write_text(
        ":".join(map(str, range(1, 23)))
    ),
    "settings": lambda: Path("own.toml").write_text('classes = "classes"\nacoustic_scale = 0.02'),
    "classes": lambda: write_rows("classes", [["a", "AA", "IY", "S"], ["b", "T", "N", "AH"]]),
}


def change_segments():
    table = read_rows("data/dev/segments")
    write_rows("data/dev/segments", [[*table[0][:2], 1.0, table[0][3]], *table[1:]])


def change_audio(path):
    samples, rate = soundfile.read(path, dtype="int16")
    soundfile.write(path, np.roll(samples, rate), rate)


AUDIO_CHANGES = {
    "audio": lambda: change_audio("audio/dev/d00-0.wav"),
    "wav.scp": lambda: change_row("data/dev/wav.scp", "cat copy.wav |"),
    "audio behind a pipe": lambda: change_audio("copy.wav"),
    "segments": change_segments,
    "conf": lambda: Path("mfcc.conf").write_text(f"{SMALL_MFCC}--low-freq=300"),
}
LOOP_CHANGES = {"cmvn": CHANGES["cmvn"]}
SMALL_MFCC = "--sample-frequency=8000\n--num-ceps=3\n"
ON_AUDIO = 'front_end = "mfcc.conf"\nclasses = "1t"\ngaussians = 2\n'


@pytest.mark.parametrize(
    ("settings", "changes"),
    [
        pytest.param("", CHANGES, id="features"),
        pytest.param(f'{ON_AUDIO}model = "ubm"', AUDIO_CHANGES, id="audio"),
        pytest.param(
            f'{ON_AUDIO}model = "states"\nposteriors = "phone-loop"', LOOP_CHANGES, id="loop"
        ),
    ],
)
@pytest.mark.usefixtures("no_report_plots")
def test_changed_input_invalidates_cache(cli, demo_copy, settings, changes):
    write_rows("classes", [["a", "AA", "IY", "S"], ["b", "T", "N", "AH", "R"]])
    Path("own.toml").write_text(settings)
    Path("mfcc.conf").write_text(SMALL_MFCC)
    shutil.copy("audio/dev/d00-0.wav", "copy.wav")
    # The changes leave d00-0 too little speech for a decision, so other sides are scored too.
    write_rows(TRIALS, [row[:2] for row in read_rows(TRIALS)[:8] + read_rows(TRIALS)[-2:]])
    keeping_frames = make_run_args("kept", "--cache", "cache", system="own.toml")
    cli(*keeping_frames)
    for name, change in changes.items():
        before = read_scores("kept/scores")
        change()
        cli(*keeping_frames)
        assert np.abs(read_scores("kept/scores") - before).max() > 1e-5, name
    cli(*make_run_args("fresh", system="own.toml"))
    assert_close(read_scores("kept/scores"), read_scores("fresh/scores"), 0)


def test_near_empty_recordings_do_not_match_each_other(demo_copy, rescore):
    entries = read_rows("data/dev/feats.scp")
    short = {"d00-0": "d00-0-0", "d01-0": "d01-0-0"}
    features, alignments = read_dict("scp:data/dev/feats.scp"), {}
    best = read_dict("ark:gunzip -c exp/tri_ali_dev/ali.*.gz |", kp.ALIGNMENT)
    for key, _ in entries:
        length = 0 if key[:5] in short else None
        length = 40 if key in short.values() else length
        features[key], alignments[key] = features[key][:length], best[key][:length]
    write_dict("ark,scp:short.ark,data/dev/feats.scp", features)
    table = write_rows("ali", [[key, *ids] for key, ids in alignments.items()])
    trials = [
        ["d00-0", "d01-0"],
        *([f"d00-{n}", "d00-1"] for n in (2, 3)),
        *read_rows(TRIALS)[-60:],
    ]
    actual, stderr = rescore(
        [row[:2] for row in trials], "--eval", "data/dev", "--eval-alignments", table
    )
    assert np.isfinite(actual).all() and actual[0] < actual[1:3].min() and "d00-0, d01-0" in stderr


def test_non_ascii_keys_and_paths_with_spaces_are_supported(cli, demo_copy, first):
    for table in Path("data/dev").iterdir():
        renamed = {"d00-0": "zoë<b>", "d01": "語"}
        write_rows(table, [[renamed.get(word, word) for word in row] for row in read_rows(table)])
    Path("exp").rename("my éxp [1]")
    Path("mfcc").rename("my mfcc")
    for script in Path("data").glob("*/feats.scp"):
        script.write_text(script.read_text().replace(" mfcc/", " my mfcc/"))
    cli(*make_run_args("an öut |", asr="my éxp [1]/tri"))
    assert_close(read_scores("an öut |/scores"), read_scores(first / "scores"), 1e-5)
    assert read_rows("an öut |/scores")[0][0] == "zoë<b>"
    assert "zoë<b>" not in Path("an öut |/report.html").read_text()


def test_library_coexists_with_another_blas(demo, first, tmp_path):
    program = f"""if True:
        import sklearn.svm, threadpoolctl, kaldiplug
        before = threadpoolctl.threadpool_info()
        kaldiplug.run({str(tmp_path)!r}, system="mllr-2t", asr="exp/tri", lang="data/lang", jobs=2,
                      background="data/background", enroll="data/dev", trials={TRIALS!r})
        assert threadpoolctl.threadpool_info() == before
    """
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    assert_close(read_scores(tmp_path / "scores"), read_scores(first / "scores"), 1e-4)
