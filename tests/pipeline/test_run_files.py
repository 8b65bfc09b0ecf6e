"""What `run` leaves on disk: its privacy, its permissions, and other programs' files."""

import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from tables import assert_close, read_rows, read_scores, write_rows

import kaldiplug as kp
from kaldiplug.execution.cache import Cache
from kaldiplug.io.locks import hold_lock
from kaldiplug.pipeline.output_directory import LOCK_NAME
from kaldiplug.pipeline.overlap import OverlapIndex

SAMPLES = Path(__file__).parents[1] / "stored/v1"
SCORING = ["run", "--trained", SAMPLES / "system_kernel.npz", "--eval", "data/dev", "--jobs=1"]
SCORING += ["--trials", "trials"]
TRAINING = "run --system tiny.toml --background data/background --eval data/dev --trials trials"
TRAINING = [*TRAINING.split(), "--jobs=1"]


@pytest.fixture(autouse=True)
def experiment(demo_copy):
    write_rows("trials", [["d00-0", "d00-1"], ["d00-0", "d02-1"]])
    Path("mfcc.conf").write_text("--sample-frequency=8000\n--num-ceps=2\n")
    Path("tiny.toml").write_text(
        f'front_end = "{demo_copy}/mfcc.conf"\nmodel = "ubm"\ngaussians = 2\nvectors = "gsv"\n'
        'nap_rank = 2\nnorm = "t"\n'
    )


def list_frames(directory):
    return [path for name in ("audio", "cepstra") for path in Path(directory).rglob(f"*{name}-*")]


def assert_anonymous(path):
    content = Path(path).read_bytes()
    with np.load(path) as arrays:
        manifest = arrays["manifest"].tobytes().decode()
    for side, speaker in read_rows("data/background/side2spk"):
        assert f'"{speaker}' not in manifest and side.encode() not in content
    assert '"/' not in manifest and str(Path.cwd()) not in manifest


def test_system_stores_no_keys_or_absolute_paths(cli):
    for name in ("first", "second"):
        cli(*TRAINING, "--asr=exp/tri", "--lang=data/lang", "--cache=cache", name)
        assert_anonymous(f"{name}/system.npz")
    first, second = (kp.TrainedSystem.load(name) for name in ("first", "second"))
    assert first.system.front_end == "mfcc.conf"
    assert first.overlap_index.salt != second.overlap_index.salt
    assert read_rows("first/scores") == read_rows("second/scores")


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("system_*.npz")), ids=lambda path: path.stem)
def test_resaved_version_1_system_is_anonymous_and_detects_overlap(cli, path):
    kp.TrainedSystem.load(path).save("resaved")
    assert_anonymous("resaved/system.npz")
    for trained in (path, "resaved"):
        sets = ("--eval=data/background", "--trials", write_rows("trials", [["b00-0", "b01-0"]]))
        outcome = cli("run", "--trained", trained, *sets, "out", fails=True)
        assert "share speaker b00, b01," in outcome.err
        index = kp.TrainedSystem.load(trained).overlap_index
        assert index.find_shared("side", ["d00-0", "b00-0"]) == ["b00-0"]


def test_overlap_index_takes_further_identifier_types():
    index = OverlapIndex.from_identifiers({"recording": ["Zoe\u0308", "b"]})
    index.require_disjoint({"recording": ["c"], "unindexed": ["b"]})
    with pytest.raises(kp.InputError, match="share recording Zoë,"):
        index.require_disjoint({"recording": ["Zoë", "c"]})


def test_recogniser_is_found_after_move_from_any_working_directory(demo_copy, tmp_path):
    kp.TrainedSystem.load(SAMPLES / "system_joined.npz").save("exp/speakers")
    moved = shutil.copytree(demo_copy / "exp", tmp_path / "moved")
    with chdir(tmp_path):
        assert kp.TrainedSystem.load("moved/speakers").recogniser.directory == str(moved / "tri")


def test_system_and_cache_are_private_and_rerun_keeps_modes(cli):
    previous_umask = os.umask(0)
    try:
        cli(*TRAINING, "--cache=cache", "out")
        for path in (Path("out/system.npz"), Path("cache"), *Path("cache").rglob("*")):
            assert path.stat().st_mode & 0o077 == (0o070 if path.is_dir() else 0o060), path
        modes = {"out/system.npz": 0o644, "out/scores": 0o600, "out/report.html": 0o640}
        for name, mode in modes.items():
            Path(name).chmod(mode)
        cli(*TRAINING, "--cache=cache", "out")
    finally:
        os.umask(previous_umask)
    assert {name: stat.S_IMODE(Path(name).stat().st_mode) for name in modes} == modes


def test_run_keeps_files_that_it_did_not_write(cli):
    names = ["cache/frames/notes.txt", "cache/frames/a.npz", "cache/b.npz", ".c.0123abcd.partial"]
    Path("out/cache/frames").mkdir(parents=True)
    for name in [*names, "system.npz"]:
        Path("out", name).write_text("mine")
    for _ in range(2):
        cli(*SCORING, "out")
    assert all(Path("out", name).read_text() == "mine" for name in [*names, "system.npz"])
    assert not list_frames("out")


@pytest.mark.parametrize("name", ["scores", "report.html", "system.npz", "next_pass", "cache"])
def test_run_refuses_to_overwrite_another_programs_file(cli, name):
    Path("out").mkdir()
    Path("out", name).write_text("a b 1\n")
    assert f"out/{name}: " in cli(*TRAINING, "--share=0/2", "out", fails=True).err
    assert [path.read_text() for path in Path("out").iterdir()] == ["a b 1\n"]


@pytest.mark.parametrize("options", [[], ["--cache=cache"]])
@pytest.mark.parametrize("error", [kp.InputError("failure"), KeyboardInterrupt()], ids=repr)
def test_failed_run_leaves_no_frames(cli, monkeypatch, options, error):
    def fail(*_):
        assert list_frames(".")
        raise error

    monkeypatch.setattr("kaldiplug.pipeline.run.score_trials", fail)
    cli(*SCORING, *options, "out", fails=True)
    assert not list_frames(".")


@pytest.mark.parametrize("stop_signal", [signal.SIGKILL, signal.SIGTERM])
def test_frames_of_stopped_process_are_removed(stop_signal):
    program = f"""if True:
        import os, signal, sys, time, kaldiplug.pipeline.run
        from kaldiplug.cli.main import main

        def stop(*_):
            signal.signal(signal.SIGTERM, lambda *_: None)  # as in a long call to C++
            os.kill(os.getpid(), {int(stop_signal)})
            time.sleep(30)

        kaldiplug.pipeline.run.score_trials = stop
        main(sys.argv[1:])
    """
    subprocess.run([sys.executable, "-c", program, *SCORING, "--cache=cache", "out"], check=False)
    assert bool(list_frames("cache")) == (stop_signal == signal.SIGKILL)
    with Cache(Path("cache")).open_run():
        assert not list_frames("cache")


def test_second_run_waits_for_first():
    arguments = {"trained": SAMPLES / "system_kernel.npz", "enroll": "data/dev", "trials": "trials"}
    expected = kp.run("reference", **arguments).scores
    with ThreadPoolExecutor(1) as pool:
        with hold_lock(Path("out", LOCK_NAME)):
            second = pool.submit(kp.run, "out", **arguments)
            time.sleep(1)
            assert [path.name for path in Path("out").iterdir()] == [LOCK_NAME]
        assert_close(second.result().scores, expected, 1e-5)
    names = sorted(path.name for path in Path("out").iterdir())
    assert names == ["cache", "report.html", "scores", "undecided"]


def test_cluster_run_on_unknown_inputs_decodes_once_per_pass_and_is_never_stale(cli, monkeypatch):
    cli(*SCORING, "reference")
    expected = read_scores("reference/scores")
    monkeypatch.setenv("AUDIO", "audio/dev")
    entries = [(key, f"cat $AUDIO/{key}.wav |") for key, _ in read_rows("data/dev/wav.scp")]
    write_rows("data/dev/wav.scp", [(key, f"echo {key} >>log; {read}") for key, read in entries])

    def run_jobs():
        args = [*SCORING, "--brief-pass=0", "--cache=cache", "out"]
        while cli(*args, "--share=0/2") and Path("out/next_pass").exists():
            with hold_lock(Path("out", LOCK_NAME), shared=True):  # as a third job would
                cli(*args, "--share=1/2"), cli(*args, "--share=2/2")
        return read_scores("out/scores")

    assert_close(run_jobs(), expected, 1e-5)
    # The cache holds no audio, so screening and extraction each decode, as does the preflight.
    assert Counter(key for (key,) in read_rows("log")) == {"d00-0": 3, "d00-1": 2, "d02-1": 2}
    assert not list_frames("cache")
    shutil.copyfile("audio/dev/d00-1.wav", "audio/dev/d02-1.wav")
    cli(*SCORING, "fresh")
    assert abs(read_scores("fresh/scores")[1] - expected[1]) > 0.1
    assert_close(run_jobs(), read_scores("fresh/scores"), 1e-5)
