"""The output directory of `run`: one run at a time, and no overwriting of other programs' files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kaldiplug.errors import InputError
from kaldiplug.io import store
from kaldiplug.io.locks import hold_lock
from kaldiplug.io.output import list_partial_files
from kaldiplug.pipeline.trained import FILE_NAME as SYSTEM_NAME

SCORES_NAME = "scores"
UNDECIDED_NAME = "undecided"
REPORT_NAME = "report.html"
LOCK_NAME = ".kaldiplug.lock"
_REPORT_SIGNATURE = b"<h2>Skipped</h2>"  # which every version's report has


@contextmanager
def claim_output_directory(directory: Path, *, shared: bool, writes_system: bool) -> Iterator[None]:
    """Lock `directory`, and refuse it if a run would overwrite a file that no run wrote.

    A cluster run's parallel jobs hold the lock as `shared`. `writes_system` is whether the run
    saves a system. After success, the partial outputs of killed runs are removed.
    """
    with hold_lock(directory / LOCK_NAME, shared=shared):
        _require_replaceable_outputs(directory, writes_system)
        yield
        for name in (SYSTEM_NAME, SCORES_NAME, UNDECIDED_NAME, REPORT_NAME):
            for path in list_partial_files(directory, name):
                path.unlink(missing_ok=True)


def _require_replaceable_outputs(directory: Path, writes_system: bool) -> None:
    system, scores, report = (directory / name for name in (SYSTEM_NAME, SCORES_NAME, REPORT_NAME))
    has_system = system.is_file() and store.is_stored_file(system)
    has_report = report.is_file() and _REPORT_SIGNATURE in report.read_bytes()
    # Score files of all toolkits look alike, but `run` writes its report before its scores.
    is_replaceable = {
        system: has_system or not writes_system,
        report: has_report,
        scores: has_report or has_system,
        directory / UNDECIDED_NAME: has_report,
    }
    for path, replaceable in is_replaceable.items():
        if not replaceable and path.is_file() and path.stat().st_size:
            raise InputError(
                f"{path}: `kaldiplug run` did not write this file, and does not overwrite it; "
                "move it, or choose another output directory"
            )
