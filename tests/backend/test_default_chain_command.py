"""The default system's chain, and its score norms, through the stage commands."""

import numpy as np
import pytest
from tables import assert_close, read_scores, write_rows

import kaldiplug as kp
from kaldiplug.backend.cosine_chain import fit_cosine_chain


def test_train_backend_builds_default_chain(cli, tmp_path):
    rng, indices = np.random.default_rng(0), np.repeat(np.arange(20), 4)
    values = (rng.normal(size=(20, 24))[indices] + rng.normal(3, 0.5, (80, 24))).astype(np.float32)
    keys, speakers = [f"side{row:02}" for row in range(80)], [f"p{index}" for index in indices]
    genders = ["fm"[index % 2] for index in indices]
    with kp.write_table(f"ark:{tmp_path}/vectors.ark") as table:
        for key, vector in zip(keys, values, strict=True):
            table.write(key, vector)
    cli(
        *("train-backend", "--compensation", "default", "--transform-rows", 3),
        *("--side2spk", write_rows(tmp_path / "side2spk", zip(keys, speakers, strict=True))),
        *("--genders", write_rows(tmp_path / "genders", zip(keys, genders, strict=True))),
        *(f"ark:{tmp_path}/vectors.ark", tmp_path / "backend.npz"),
    )
    actual = kp.load(tmp_path / "backend.npz", kp.BackEnd).transform(values)
    assert_close(actual, fit_cosine_chain(values, speakers, genders, row_count=3).transform(values))
    assert_close(np.linalg.norm(actual, axis=1), np.ones(80))


@pytest.mark.parametrize(("norm", "top_count"), [("s", 8), ("as", 4)])
def test_symmetric_norms_equal_their_formula(cli, tmp_path, norm, top_count):
    z_scores, t_scores = np.random.default_rng(0).normal(size=(2, 8))
    z_rows = [["model", f"c{index}", score] for index, score in enumerate(z_scores)]
    t_rows = [[f"c{index}", "test", score] for index, score in enumerate(t_scores)]
    cli(
        *("normalize", "--norm", norm, "-o", tmp_path / "normalized"),
        *("--z-scores", write_rows(tmp_path / "z", z_rows)),
        *("--t-scores", write_rows(tmp_path / "t", t_rows)),
        write_rows(tmp_path / "trials", [["model", "test"]]),
        write_rows(tmp_path / "scores", [["model", "test", 2.5]]),
    )
    cohorts = [np.sort(cohort)[-top_count:] for cohort in (z_scores, t_scores)]
    expected = np.mean([(2.5 - cohort.mean()) / cohort.std() for cohort in cohorts])
    assert_close(read_scores(tmp_path / "normalized"), [expected])
