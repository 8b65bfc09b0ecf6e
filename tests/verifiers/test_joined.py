"""The default system, its calibration, and fusion with external embeddings."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from recipe_tools import assert_same_scores, read_rows

import kaldiplug as kp
from kaldiplug.backend.cosine_chain import fit_cosine_chain
from kaldiplug.scoring.calibration import HALF_RELIABLE_FRAMES, Calibration
from kaldiplug.training.calibration import make_calibration_folds

pytestmark = pytest.mark.usefixtures("no_report_plots")

SETS = ("--background", "data/background", "--eval", "data/dev", "--trials", "data/dev/trials")
ASR = ("--asr", "exp/tri", "--lang", "data/lang")


def test_calibration_recovers_ratio_of_gaussian_scores():
    rng = np.random.default_rng(0)
    labels, frames = rng.random(60_000) < 0.3, tuple(rng.uniform(250, 9000, (2, 60_000)))
    gap = 5 * np.sqrt(np.prod([count / (count + HALF_RELIABLE_FRAMES) for count in frames], 0))
    noise = rng.standard_normal(len(labels)) + gap * labels
    scores = 3 * noise - 2
    calibration = Calibration.fit(scores, frames, labels, np.ones(len(labels)))
    assert (
        np.abs(calibration(scores, frames) - (gap * noise - gap**2 / 2)).mean() < 0.3
    )  # of about 8
    short_frames = np.array([0, 10]), np.array([6000, 6000])
    assert np.abs(calibration(np.array([30, 30]), short_frames)).max() < 0.05


def test_folds_are_speaker_disjoint(demo):
    folds = make_calibration_folds(kp.DataDir.read("data/background"), has_excerpts=False)
    speakers = [speaker for fold in folds for speaker in {side.speaker for side in fold.sides}]
    assert len(folds) > 1 and len(speakers) == len(set(speakers))


def test_streams_back_end_removes_channel_and_gender():
    rng, speaker_count, each, size = np.random.default_rng(0), 60, 6, 2 * 8 * 9
    speaker, is_male = np.repeat(np.arange(speaker_count), each), np.arange(speaker_count) % 2
    speaker_offsets = rng.normal(size=(speaker_count, size)) + 3 * np.outer(
        is_male, rng.normal(size=size)
    )
    speaker_offsets += 20 * rng.normal(size=size)  # as transforms lie round the identity
    channels = 3 * rng.normal(size=(len(speaker), 4)) @ rng.normal(size=(4, size))
    values = (speaker_offsets[speaker] + channels + rng.normal(0, 0.3, channels.shape)).astype(
        np.float32
    )
    background = speaker[speaker < 50]
    labels = [str(index) for index in background], ["fm"[index % 2] for index in background]
    back_end = fit_cosine_chain(values[speaker < 50], *labels, row_count=8, nap_rank=4)

    unseen = speaker[speaker >= 50]
    cleaned, gender_scores = back_end.transform_and_score_genders(values[speaker >= 50])
    cosines, same = cleaned @ cleaned.T, unseen[:, None] == unseen
    assert cosines[same].min() > 0.7 and np.abs(cosines[~same]).max() < 0.45
    np.testing.assert_array_equal(gender_scores > 0, is_male[unseen])


@pytest.mark.parametrize(
    ("removed_files", "recogniser", "name"),
    [("wav.scp", ASR, "joined-features"), ("feats.scp", (), "joined")],
)
def test_default_system_depends_on_available_inputs(
    cli, demo_copy, removed_files, recogniser, name
):
    for table in Path("data").glob(f"*/{removed_files}"):
        table.unlink()
    assert f"System {name}:" in cli("run", *recogniser, *SETS, "out").err
    trials = kp.read_trials("data/dev/trials")
    assert kp.evaluate(kp.read_scores("out/scores", trials), trials.labels).eer < 20


def test_score_is_independent_of_other_trials(cli, demo, trained, tmp_path):
    expected = read_rows(trained("joined") / "scores")[5::60]
    (tmp_path / "expected").write_text("".join(" ".join(row) + "\n" for row in expected))
    (tmp_path / "trials").write_text("".join(f"{model} {test}\n" for model, test, _ in expected))
    sets = "--eval", "data/dev", "--trials", tmp_path / "trials"
    cli("run", "--trained", trained("joined"), *sets, tmp_path / "out")
    assert_same_scores(tmp_path / "out/scores", tmp_path / "expected")


def test_external_embeddings_are_compensated_and_fused(cli, demo_copy, trained):
    rng = np.random.default_rng(0)
    for part in ("background", "dev"):
        key_to_speaker = dict(read_rows(f"data/{part}/side2spk"))
        speaker_offsets = {
            speaker: rng.normal(size=60) for speaker in sorted(set(key_to_speaker.values()))
        }
        with kp.write_table(f"ark:{part}.ark") as out:
            for side, speaker in key_to_speaker.items():
                out.write(side, 5 + speaker_offsets[speaker] + rng.normal(size=60))
    shutil.copy(trained("joined") / "scores", "ours")
    for command in (
        "train-backend --scaling length --side2spk data/background/side2spk ark:background.ark b",
        "apply-backend b ark:background.ark ark:impostors.ark",
        "apply-backend b ark:dev.ark ark:ready.ark",
        "enroll --impostors ark:impostors.ark ark:ready.ark models",
        "score models ark:ready.ark data/dev/trials theirs",
        "fuse data/dev/trials ours theirs -o fused",
    ):
        cli(*command.split())
    trials = kp.read_trials("data/dev/trials")
    internal, external, fused = (
        kp.evaluate(kp.read_scores(name, trials), trials.labels).min_cllr
        for name in ("ours", "theirs", "fused")
    )
    assert external < 0.4 and fused < max(internal, external)
