"""The default system, with one stream of each type: cluster jobs and cache invalidation."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from audio_fixtures import copy_speakers, read_side, write_wav
from recipe_tools import assert_same_scores
from tables import read_scores, write_rows

from kaldiplug.execution.cache import Cache
from kaldiplug.pipeline.run import run
from kaldiplug.training import front_end as train_front_end

pytestmark = pytest.mark.usefixtures("no_report_plots")

SETTINGS = "streams=stream-asr,stream-mfcc,stream-ubm,stream-covariances gaussians=2 lda_dim=8"
TRIALS = [("d00-0", "d00-1"), ("d00-0", "d02-1"), ("d02-0", "d02-1")]


@pytest.fixture
def run_default(cli, demo_copy, monkeypatch):
    """A function that runs the default on six background speakers, and returns the scores."""
    copy_speakers("data/background", "background", [f"b{index:02}" for index in range(6)])
    copy_speakers("data/dev", "dev", ["d00", "d02"])
    write_rows("trials", TRIALS)
    monkeypatch.setattr(train_front_end, "LDA_SIDES", 9)
    monkeypatch.setattr(train_front_end, "MLLT_CLASSES", 4)

    def run_command(output_directory, *options):
        cli(
            *("run", "--asr", "exp/tri", "--lang", "data/lang", "--jobs", 1, "--trials", "trials"),
            *("--background", "background", "--eval", "dev"),
            *(f"--set={setting}" for setting in SETTINGS.split()),
            *options,
            output_directory,
        )
        path = Path(output_directory, "scores")
        return read_scores(path) if path.exists() else None

    return run_command


def test_cluster_jobs_give_scores_of_one_process(run_default):
    plan, labels = Path("cluster/next_pass"), set()
    run_default("cluster", "--brief-pass=0", "--share=0/2")
    while plan.exists():
        labels.add(plan.read_text().split()[0].lower())
        for job in (2, 1, 0):
            run_default("cluster", "--brief-pass=0", f"--share={job}/2")
    assert np.ptp(run_default("single")) > 1
    assert {"detecting_speech", "lda", "mllt", "evidence", "scatter", "covariances"} <= labels
    assert "diarization" in labels
    assert_same_scores("cluster/scores", "single/scores")


def test_changed_audio_or_lattices_invalidate_cache(run_default):
    original = run_default("out")
    entries = set(Path("out/cache").glob("*.npz"))
    np.testing.assert_array_equal(run_default("out"), original)
    assert set(Path("out/cache").glob("*.npz")) == entries

    def assert_scores_are_fresh(previous):
        cached = run_default("out")
        uncached = run("fresh", trained="out", enroll="dev", trials="trials", cache=Cache())
        np.testing.assert_allclose(cached, uncached.scores, atol=1e-3)
        assert abs(cached[0] - previous[0]) > 0.01
        return cached

    samples = read_side("d00-1")
    write_wav("audio/dev/d00-1.wav", samples - 0.3 * np.roll(samples, 2))
    after_audio_change = assert_scores_are_fresh(original)
    assert after_audio_change[1:] == pytest.approx(original[1:], abs=1e-3)

    # The renamed key leaves one utterance without a lattice.
    for path in Path("exp/tri/decode_dev").glob("lat.*.gz"):
        archive = gzip.decompress(path.read_bytes())
        path.write_bytes(gzip.compress(archive.replace(b"d00-1-0 ", b"d00-0-9 ")))
    assert_scores_are_fresh(after_audio_change)
