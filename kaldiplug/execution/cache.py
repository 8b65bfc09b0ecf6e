"""A disk cache of stage results, keyed by a digest of their inputs."""

import hashlib
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from kaldiplug.errors import InputError
from kaldiplug.execution.executor import Executor
from kaldiplug.io import store
from kaldiplug.io.locks import hold_lock, is_locked
from kaldiplug.io.output import PRIVATE_DIRECTORY_MODE, list_partial_files, unfinished
from kaldiplug.io.records import TRANSIENT_PREFIX

FRAMES = "frames"
TRANSIENT = "transient"
# Only files with these names are ever removed: the directory may hold other programs' files.
_ENTRY_PATTERN = f"*-{'[0-9a-f]' * 20}.npz"
_TOKEN_PATTERN = "[0-9a-f]" * 32
_LOCK_PATTERN = f".{_TOKEN_PATTERN}.*.lock"


class ShardComplete(Exception):
    """Raised when this process has finished its shard; another process continues the run."""


@dataclass
class RunState:
    """One process's state in the run `token`, with the frame and transient entries it wrote."""

    token: str
    temporary_files: set[Path] = field(default_factory=set)
    has_failed: bool = False


@dataclass(frozen=True)
class Cache:
    """A directory of results, keyed by their inputs. Thread-safe.

    An entry with a transient input fingerprint is stored only inside `open_run`, until it ends.

    Attributes:
        directory: The cache directory; with None, nothing is stored.
        executor: Runs the passes that compute the results.
        run_state: The state of the current run, set by `open_run`.
        stores_frames: Whether `load_frames` writes what it computes; a last pass need not.
    """

    directory: Path | None = None
    executor: Executor = Executor()  # noqa: RUF009
    run_state: RunState | None = None
    stores_frames: bool = True

    @property
    def run_token(self) -> str:
        """The identifier that all processes of the current run share; empty outside a run."""
        return self.run_state.token if self.run_state else ""

    @property
    def is_parallel_job(self) -> bool:
        """Whether other processes of the same run may be active."""
        return False

    def run_stage[T](self, name: str, inputs: object, compute: Callable[[], T]) -> T:
        """Return the result of stage `name` for the serializable `inputs`; `compute` on a miss."""
        return self._load_or_compute("", name, inputs, compute)

    def load_frames[T](self, name: str, inputs: object, compute: Callable[[], T]) -> T:
        """Like `stage`, for per-side features, which `drop_frames` removes."""
        return self._load_or_compute(FRAMES, name, inputs, compute)

    @contextmanager
    def open_run(self, token: str = "") -> Iterator[Cache]:
        """Yield the cache for one process of the run `token`, by default a new run.

        All frames are removed if the block fails or is interrupted, and at the start if an earlier
        process was killed. Any number of runs may share the directory.
        """
        if self.directory is None:
            yield self
            return
        state = RunState(token or generate_run_token())
        self._clean_killed_runs(state.token)
        lock_path = self.directory / f".{state.token}.{secrets.token_hex(4)}.lock"
        with hold_lock(lock_path, directory_mode=PRIVATE_DIRECTORY_MODE):
            try:
                yield replace(self, run_state=state)
            except ShardComplete:
                raise
            except BaseException:
                state.has_failed = True
                self._drop_frames(lock_path)
                self.drop_transient_entries(state.token)
                raise
            else:
                self.drop_transient_entries(state.token)
                for directory in (self.directory, self.directory / FRAMES):
                    self._drop_partial_files(directory, lock_path)
            finally:
                unfinished.difference_update(state.temporary_files.copy())

    def drop_frames(self) -> None:
        """Remove all cached features. They are recomputed on demand."""
        self._drop_frames(None)

    def _drop_frames(self, held_lock: Path | None) -> None:
        if self.directory is None:
            return
        for path in (self.directory / FRAMES).glob(_ENTRY_PATTERN):
            path.unlink(missing_ok=True)
        if self._drop_partial_files(self.directory / FRAMES, held_lock):
            with suppress(OSError):  # it holds other files
                (self.directory / FRAMES).rmdir()

    def drop_transient_entries(self, token: str) -> None:
        """Remove the entries that were valid only for the run `token`."""
        if self.directory and Path(token).full_match(_TOKEN_PATTERN):
            shutil.rmtree(self.directory / f"{TRANSIENT}-{token}", ignore_errors=True)

    def get_path(self, subdirectory: str, name: str, inputs: object) -> Path:
        """Return the path of the entry `name` for `inputs`; transient ones are stored per run."""
        assert self.directory is not None
        digest = store.compute_fingerprint(compute_code_fingerprint(), inputs)
        if digest.startswith(TRANSIENT_PREFIX):
            subdirectory = f"{TRANSIENT}-{self.run_token}"
        return self.directory / subdirectory / f"{name}-{digest.removeprefix(TRANSIENT_PREFIX)}.npz"

    def _load_or_compute[T](
        self, subdirectory: str, name: str, inputs: object, compute: Callable[[], T]
    ) -> T:
        if self.directory is None:
            return compute()
        path, state = self.get_path(subdirectory, name, inputs), self.run_state
        is_transient = path.parent != self.directory / subdirectory
        if is_transient and state is None:
            return compute()
        # An entry may be absent, damaged by a crash of the machine, or removed by another run.
        with suppress(InputError, FileNotFoundError, NotADirectoryError):
            cached: Any = store.load(path, object)
            return cached
        result = compute()
        if subdirectory == FRAMES and not self.stores_frames:
            return result
        if state is None or not (is_transient or subdirectory == FRAMES):
            save_entry(path, result)
        elif not state.has_failed:
            state.temporary_files.add(path)
            unfinished.add(path)
            save_entry(path, result)
            if state.has_failed:  # another thread has cleaned up in the meantime
                path.unlink(missing_ok=True)
        return result

    def _clean_killed_runs(self, current_token: str) -> None:
        assert self.directory is not None
        stale_locks = [path for path in self.directory.glob(_LOCK_PATTERN) if not is_locked(path)]
        if stale_locks:
            self.drop_frames()
        for path in stale_locks:
            if (token := path.name.split(".")[1]) != current_token:
                self.drop_transient_entries(token)
            path.unlink(missing_ok=True)

    def _drop_partial_files(self, directory: Path, held_lock: Path | None) -> bool:
        """Return False, and remove nothing, if another process may be writing them."""
        assert self.directory is not None
        partial_files = list_partial_files(directory, _ENTRY_PATTERN)  # before the locks are read
        if any(
            path != held_lock and is_locked(path) for path in self.directory.glob(_LOCK_PATTERN)
        ):
            return False
        for path in partial_files:
            path.unlink(missing_ok=True)
        return True


def save_entry(path: Path, value: object) -> None:
    """Write `value` to `path`, creating any missing directories with owner-only permissions."""
    for directory in reversed([parent for parent in path.parents if not parent.is_dir()]):
        try:
            directory.mkdir(PRIVATE_DIRECTORY_MODE, exist_ok=True)
        except OSError as error:
            raise InputError(f"{directory}: cannot write the cache: {error.strerror}") from None
    store.save(path, value)


def generate_run_token() -> str:
    """Return a random identifier for a run, of 32 hexadecimal digits."""
    return secrets.token_hex(16)


def stat_files(paths: Iterable[str | Path]) -> list[tuple[str, int, int, int]]:
    """Return the path, size, mtime and ctime (in ns) of each existing file among `paths`.

    The ctime detects a replacement by a copy that preserves the mtime.
    """
    file_stats = []
    for path in sorted(set(map(str, paths))):
        try:
            status = Path(path).stat()
        except OSError, ValueError:
            continue
        if not Path(path).is_dir():
            file_stats.append((path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return file_stats


@cache
def compute_code_fingerprint() -> str:
    """Return a digest of the package's code, so that another build invalidates the cache.

    It depends on content alone, so identical installations on several nodes share their results.
    """
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for path in sorted([*package.rglob("*.py"), *package.glob("_core.*")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()
