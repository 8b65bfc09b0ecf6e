"""Validate the inputs of `run` in seconds, by a dry run.

Takes the arguments of `run`, and stops in its first pass over the speech. That checks the tables,
the trials, the models, all lattices, and that every feature and audio file exists, and reads one
side of each set in full. Nothing is written. `kaldiplug info` reads every entry of a feats.scp.

example:
  kaldiplug check --asr exp/tri --lang data/lang --background data/background \\
      --eval data/dev --trials data/dev/trials exp/speakers
"""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from kaldiplug.arrays import subsample
from kaldiplug.cli.commands import run as run_command
from kaldiplug.data.sides import Side
from kaldiplug.errors import InputError
from kaldiplug.execution.cache import Cache
from kaldiplug.execution.cluster import ShardComplete
from kaldiplug.execution.executor import Executor
from kaldiplug.extraction import screening
from kaldiplug.extraction.screening import SideAnalysis
from kaldiplug.log import log

add_arguments = run_command.add_arguments

MAX_SCREENED_SIDES = 100
SAMPLE_SIDES = 10


class DryRunExecutor(Executor):
    """Stops the run after one item of its first pass."""

    def run(
        self, work: Callable[[Any], Any], items: Sequence[Any], label: str, summed: bool
    ) -> Any:
        """Run the screening pass; in any other, apply `work` to one item and stop the run."""
        if label == screening.PASS_LABEL:
            return self._screen_sample(work, items)
        super().run(work, items[:1], label, summed)
        raise ShardComplete

    def _screen_sample(
        self, analyze: Callable[[Side], SideAnalysis], sides: Sequence[Side]
    ) -> list[SideAnalysis]:
        """Screen `sides`. In a large set, assume the conditions of the longest sampled side."""
        if len(sides) <= MAX_SCREENED_SIDES:
            return super().run(analyze, sides, screening.PASS_LABEL, summed=False)
        sample = map(analyze, sides[subsample(len(sides), SAMPLE_SIDES)])
        conditions = max(sample, key=lambda analysis: analysis.frame_count).conditions
        return [SideAnalysis(side.utterances, (), (), conditions, {}) for side in sides]


def run(args: argparse.Namespace) -> None:
    """Check the output directories in `args`, and run the pipeline with a `DryRunExecutor`."""
    for directory in filter(None, (args.out, args.cache)):
        _require_writable(Path(directory))
    with suppress(ShardComplete):
        run_command.run_pipeline(args, Cache(None, DryRunExecutor(args.jobs)))
    log.info("Found no fault.")


def _require_writable(directory: Path) -> None:
    existing_ancestor = next(
        path for path in (directory, *directory.absolute().parents) if path.exists()
    )
    try:
        with tempfile.TemporaryFile(dir=existing_ancestor) as file:
            file.write(b"write test")
    except OSError as error:
        raise InputError(f"{directory}: cannot write: {error.strerror}") from None
