"""Distribution of a pipeline's passes over cluster jobs.

Every job replays the pipeline from the cache up to the first pass that has no result. There, each
parallel job stores its shard and exits. The update job merges the shards and continues, to the end
or to the next such pass, whose name it writes to the plan file. It runs a pass itself if that is
too short to justify a job submission. Kaldi's run.pl, queue.pl or slurm.pl starts the jobs.
"""

import itertools
import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kaldiplug.errors import InputError
from kaldiplug.execution.cache import Cache, generate_run_token, save_entry
from kaldiplug.execution.cache import ShardComplete as ShardComplete
from kaldiplug.execution.executor import Executor, sum_statistics
from kaldiplug.io import store
from kaldiplug.io.output import atomic_output

UPDATE_JOB = 0
NEXT_PASS = "next_pass"
MIN_SHARDED_SECONDS = 5.0
MIN_ITEM_SECONDS = 1e-3

# The directory of the stage being computed, and a counter of its passes.
_current_stage: ContextVar[tuple[Path, Iterator[int]] | None] = ContextVar("stage", default=None)


@dataclass(frozen=True, kw_only=True)
class ShardExecutor(Executor):
    """The executor of one cluster job.

    Attributes:
        job: The 1-based job number, which takes every `count`th item of a pass; or `UPDATE_JOB`.
        count: The number of parallel jobs.
        plan: The file in which the update job names the next pass.
        min_sharded_seconds: The update job itself runs a pass whose estimated time is below this.
    """

    job: int
    count: int
    plan: Path
    min_sharded_seconds: float = MIN_SHARDED_SECONDS

    def run(
        self, work: Callable[[Any], Any], items: Sequence[Any], label: str, summed: bool
    ) -> Any:
        """As `Executor.run`, but raise `ShardComplete` if the pass needs other jobs to finish."""
        if (stage := _current_stage.get()) is None or not items:
            return super().run(work, items, label, summed)
        result_path = stage[0] / f"{next(stage[1])}.npz"
        shard_paths = [
            result_path.with_suffix(f".{job + 1}of{self.count}.npz")
            for job in range(min(self.count, len(items)))
        ]
        name = f"{re.sub(r'[^a-z0-9]+', '_', label.lower())} {stage[0].name}/{result_path.stem}\n"

        def save_shard(job: int) -> None:
            if job <= len(shard_paths) and not shard_paths[job - 1].exists():
                with _set_current_stage(None):
                    shard = Executor.run(self, work, items[job - 1 :: self.count], label, summed)
                save_entry(shard_paths[job - 1], shard)

        if result_path.exists():
            pass
        elif self.job != UPDATE_JOB:
            if not self.plan.exists() or self.plan.read_text() != name:
                raise InputError(
                    f"{self.plan}: the update job asked for another pass than '{label}'. Did an "
                    "input change, or does this machine have another copy of kaldiplug?"
                )
            save_shard(self.job)
            raise ShardComplete(f"shard {self.job} of {self.count} of the pass '{label}'")
        elif all(path.exists() for path in shard_paths) or self._is_short_pass(work, items):
            # Always summing by shard keeps the rounding independent of which job ran the pass.
            for job in range(1, len(shard_paths) + 1):
                save_shard(job)
            parts = map(_load_pass_result, shard_paths)
            save_entry(
                result_path, sum_statistics(parts) if summed else _interleave_shards(list(parts))
            )
            for path in shard_paths:
                path.unlink()
        else:
            with atomic_output(self.plan) as file:
                file.write(name.encode())
            raise ShardComplete(f"all stages before the pass '{label}'")
        return _load_pass_result(result_path) if summed else list(_load_pass_result(result_path))

    def _is_short_pass(self, work: Callable[[Any], Any], items: Sequence[Any]) -> bool:
        max_item_seconds = self.min_sharded_seconds * self.jobs / len(items)
        if max_item_seconds < MIN_ITEM_SECONDS:
            return False
        with _set_current_stage(None):
            work(items[0])  # warm-up: opens the tables
            start = time.perf_counter()
            work(items[len(items) // 2])
        return time.perf_counter() - start < max_item_seconds


@dataclass(frozen=True)
class SharedCache(Cache):
    """The cache of cluster jobs. It identifies a pass by its stage's digest and its number."""

    @classmethod
    def from_executor(cls, directory: Path, executor: ShardExecutor) -> SharedCache:
        """Return the cache in `directory` for the job that `executor` represents."""
        return cls(directory, executor)

    @property
    def is_parallel_job(self) -> bool:
        """Whether this is one of the jobs that work on a pass at the same time."""
        return self._shard_executor.job != UPDATE_JOB

    @contextmanager
    def open_run(self, token: str = "") -> Iterator[Cache]:
        """As `Cache.open_run`. The jobs of one run share their `token` through a file.

        An update job that finds no plan starts a new run. Any job's failure ends the run.
        """
        plan = self._shard_executor.plan
        token_path = plan.with_name(f".{plan.name}.token")
        with suppress(FileNotFoundError):
            token = token_path.read_text(errors="replace")
        if not self.is_parallel_job and not _remove_plan(plan):
            self.drop_transient_entries(token)
            token = ""
        token = token or generate_run_token()
        is_paused = False
        try:
            with super().open_run(token) as cache:
                yield cache
        except ShardComplete:
            is_paused = True
            if not self.is_parallel_job:
                with atomic_output(token_path) as file:
                    file.write(token.encode())
            elif not token_path.exists():  # another job has failed
                self.drop_frames()
                self.drop_transient_entries(token)
            raise
        finally:
            if not is_paused:
                token_path.unlink(missing_ok=True)

    @property
    def _shard_executor(self) -> ShardExecutor:
        assert isinstance(self.executor, ShardExecutor)
        return self.executor

    def run_stage[T](self, name: str, inputs: object, compute: Callable[[], T]) -> T:
        """As `Cache.stage`; the passes inside `compute` are sharded."""
        pass_directory = self.get_path("passes", name, inputs).with_suffix("")
        with _set_current_stage((pass_directory, itertools.count(1))):
            result = super().run_stage(name, inputs, compute)
        shutil.rmtree(pass_directory, ignore_errors=True)
        return result


def _remove_plan(plan: Path) -> bool:
    """Remove the previous update job's `plan`, and return whether there was one."""
    if not plan.exists():
        return False
    if not re.fullmatch(rb"\w* .+-[0-9a-f]{20}/\d+\n", plan.read_bytes()):
        raise InputError(
            f"{plan}: `kaldiplug run` did not write this file, and does not overwrite it; move it, "
            "or choose another output directory"
        )
    plan.unlink()
    return True


@contextmanager
def _set_current_stage(stage: tuple[Path, Iterator[int]] | None) -> Iterator[None]:
    token = _current_stage.set(stage)
    try:
        yield
    finally:
        _current_stage.reset(token)


def _load_pass_result(path: Path) -> Any:
    try:
        return store.load(path, object)
    except InputError as error:
        path.unlink(missing_ok=True)
        raise InputError(f"{error}; it is removed, so a rerun makes it again") from None


def _interleave_shards[T](shards: Sequence[Sequence[T]]) -> list[T]:
    count = sum(map(len, shards))
    return [shards[index % len(shards)][index // len(shards)] for index in range(count)]
