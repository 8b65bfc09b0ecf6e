from pathlib import Path

import numpy as np
import pytest
from audio_fixtures import copy_speakers
from recipe_tools import assert_same_scores
from tables import read_rows, write_rows

from kaldiplug.errors import InputError
from kaldiplug.execution.cluster import ShardComplete, ShardExecutor, SharedCache

pytestmark = pytest.mark.usefixtures("no_report_plots")

RUN = "run --asr exp/tri --lang data/lang --eval data/dev --brief-pass 0 --jobs 1"


class Experiment:
    """Two passes in one stage, of which the second needs the first."""

    def __init__(self, directory, count, brief=0):
        self.directory, self.count, self.brief, self.worked = directory, count, brief, []

    def job(self, job, items=tuple(range(7))):
        plan = self.directory / "plan"
        share = ShardExecutor(job=job, count=self.count, plan=plan, min_sharded_seconds=self.brief)
        cache = SharedCache.from_executor(self.directory, share)

        def work(item):
            self.worked.append(item)
            return np.array([item])

        def compute():
            total = cache.executor.run(work, items, "sum", summed=True)
            return cache.executor.run(lambda item: work(item) + total, items, "shift", summed=False)

        try:
            return np.concatenate(cache.run_stage("toy", items, compute)).tolist()
        except ShardComplete:
            return None

    def finish(self, **inputs):
        while (result := self.job(0, **inputs)) is None:
            for job in range(1, self.count + 1):
                assert self.job(job, **inputs) is None
        return result


@pytest.mark.parametrize("count", [1, 3, 7, 9])
def test_each_item_is_processed_once_per_pass_for_any_job_count(tmp_path, count):
    experiment = Experiment(tmp_path, count)
    assert experiment.finish() == list(range(21, 28))
    assert sorted(experiment.worked) == sorted([*range(7)] * 2)
    assert not list((tmp_path / "passes").iterdir())


@pytest.mark.parametrize("count", [1, 3, 9])
def test_update_job_runs_short_passes_with_identical_results(tmp_path, count):
    items = tuple(np.random.default_rng(0).lognormal(0, 9, 7).tolist())
    single_process = Experiment(tmp_path / "alone", count, brief=1e6).job(0, items)
    assert single_process == Experiment(tmp_path / "spread", count).finish(items=items)


def test_rerun_reuses_only_shards_of_same_inputs(tmp_path):
    experiment = Experiment(tmp_path, 2)
    experiment.job(0), experiment.job(1)
    with pytest.raises(InputError, match="Did an input change"):
        experiment.job(2, items=(1, 2))
    assert experiment.finish(items=(1, 2)) == [4, 5]
    experiment.worked.clear()
    assert experiment.finish() == list(range(21, 28))
    assert experiment.worked[:3] == [1, 3, 5]


def test_corrupt_shard_is_recomputed(tmp_path):
    experiment = Experiment(tmp_path, 1)
    experiment.job(0), experiment.job(1)
    next(tmp_path.glob("passes/*/*.npz")).write_bytes(b"cut")
    with pytest.raises(InputError, match="rerun"):
        experiment.job(0)
    assert experiment.finish() == list(range(21, 28))


@pytest.mark.parametrize(
    ("system", "settings", "label"),
    [
        ("cmllr-1t", "model=ubm gaussians=4 sat_rounds=1", "cmllr"),
        ("mllr-2t", "front_end=plp12", "retraining"),
        ("jfa", "front_end=asr gaussians=2", "counting_frames"),
    ],
)
def test_training_in_jobs_gives_scores_of_one_process(demo, cli, tmp_path, system, settings, label):
    copy_speakers("data/background", tmp_path / "background", [f"b{n:02}" for n in range(6)])
    args = [*RUN.split(), "--system", system, "--background", tmp_path / "background"]
    trials = [row for row in read_rows("data/dev/trials") if max(row[:2]) < "d03"]
    args += ["--trials", write_rows(tmp_path / "trials", trials)]
    args += [f"--set={setting}" for setting in settings.split()]
    plan, passes = Path(tmp_path, "spread/next_pass"), []
    while cli(*args, plan.parent, "--share", "0/2") and plan.exists():
        passes.append(plan.read_text().split()[0])
        for share in ("2/2", "1/2"):
            cli(*args, plan.parent, "--share", share)
    cli(*args, tmp_path / "whole")
    assert label in passes
    assert_same_scores(tmp_path / "spread/scores", tmp_path / "whole/scores")
