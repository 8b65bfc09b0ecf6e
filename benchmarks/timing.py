"""Timing whole commands on given cores."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

PYTHON = shlex.quote(sys.executable)
KALDIPLUG_COMMAND = f"{PYTHON} -P -m kaldiplug"
AVX2 = "KALDIPLUG_SIMD=avx2 OPENBLAS_CORETYPE=Haswell"
MAX_REPEATED_SECONDS = 8.0
SINGLE_THREAD_PREFIX = "export OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1; "


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    megabytes: float  # the peak of the largest process
    output: str


def measure(command: str, cores: int = 1, directory: Path | None = None, runs: int = 3) -> Cost:
    """Return the cost of a shell `command` on `cores` cores; if short, the minimum of `runs`."""
    costs = [_run_once(command, cores, directory)]
    while len(costs) < runs and costs[0].seconds < MAX_REPEATED_SECONDS:
        costs.append(_run_once(command, cores, directory))
    return min(costs)


def prepare(command: str, directory: Path | None = None) -> str:
    """Run a command that is not timed."""
    return _run_once(command, None, directory).output


def _run_once(command: str, cores: int | None, directory: Path | None) -> Cost:
    cpu_ids = sorted(os.sched_getaffinity(0))[:cores]
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        # A child's peak memory starts at that of its parent, so GNU time runs the command.
        args = ["time", "-f", "%M", "bash", "-eo", "pipefail", "-c", SINGLE_THREAD_PREFIX + command]
        start = time.perf_counter()
        status = subprocess.call(
            args,
            cwd=directory,
            stdout=stdout,
            stderr=stderr,
            preexec_fn=lambda: os.sched_setaffinity(0, cpu_ids),
        )
        seconds = time.perf_counter() - start
        stdout.seek(0), stderr.seek(0)
        *messages, kilobytes = stderr.read().splitlines()
        if status:
            sys.exit("\n".join([f"Command failed: {command}", *messages[-10:]]))
        return Cost(seconds, int(kilobytes) / 1024, stdout.read())


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a Markdown table, flushing each row as it is measured."""
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def shown(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds < 1000 else f"{seconds:,.0f} s"
