"""Writing into a directory without replacing files that the same command did not write."""

import hashlib
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from kaldiplug.errors import InputError, format_key_list
from kaldiplug.io.output import PathLike, atomic_output

# Contents by relative path. None marks a file that must not remain once its directory changes.
type FileContents = Mapping[str, bytes | None]


class FileConflictError(InputError):
    """An output would replace or invalidate a file that its command did not write."""


def get_manifest_path(directory: PathLike, owner: str) -> Path:
    """Return the file that lists what `owner`, a command's name, wrote under `directory`."""
    return Path(directory, f".kaldiplug-{owner}")


def write_owned_files(
    directory: PathLike,
    files: FileContents,
    owner: str,
    *,
    remove_stale: bool = True,
    force: bool = False,
) -> None:
    """Write `files` under `directory`, and record their SHA-256 digests in `owner`'s manifest.

    An existing file is replaced or removed only if it still has a digest that the manifest lists,
    or with `force`. Otherwise FileConflictError is raised before any write. A file that already
    has its content keeps its modification time, so cached stages stay valid. `remove_stale` also
    removes the unmodified files of an earlier run that are not in `files`.
    """
    directory, manifest = Path(directory), get_manifest_path(directory, owner)
    recorded = _read_manifest(manifest)
    contents = {name: content for name, content in files.items() if content is not None}
    expected = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    names = [*files, *(name for name, _ in recorded if remove_stale)]
    actual = {n: _hash_file(directory / n) for n in names if os.path.lexists(directory / n)}
    owned = {name for name, digest in actual.items() if (name, digest) in recorded}
    changed = [name for name in contents if actual.get(name) != expected[name]]
    stale = owned - contents.keys()

    if not force:
        if foreign := [name for name in changed if name in actual and name not in owned]:
            raise _make_conflict_error(directory, foreign, "would be overwritten")
        changed_directories = {Path(name).parent for name in (*changed, *stale)}
        unowned = (files.keys() - contents.keys()) & (actual.keys() - owned)
        if foreign := [name for name in unowned if Path(name).parent in changed_directories]:
            raise _make_conflict_error(directory, foreign, "would not match the new tables")

    # Both versions are listed during the update, so an interrupted run can be repeated.
    _write_manifest(manifest, recorded | set(expected.items()))
    for name in stale:
        (directory / name).unlink()
    for name in changed:
        with atomic_output(directory / name) as file:
            file.write(contents[name])
    for parent in {(directory / name).parent for name in stale}:
        with suppress(OSError):  # it is not empty
            parent.rmdir()
    kept = {entry for entry in recorded if not remove_stale and entry[0] not in files}
    _write_manifest(manifest, kept | set(expected.items()))


def _make_conflict_error(
    directory: Path, names: Collection[str], consequence: str
) -> FileConflictError:
    paths = format_key_list([str(directory / name) for name in sorted(names)])
    return FileConflictError(
        f"{paths} {consequence}: not written by this command, or modified since. Move or delete "
        "these files, or name another output"
    )


def _hash_file(path: Path) -> str:
    """Return the SHA-256 digest of `path`, or an empty string if it is not a regular file."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_manifest(path: Path) -> set[tuple[str, str]]:
    """Return the (name, digest) pairs of a manifest, which has the format of `sha256sum`."""
    lines = os.fsdecode(path.read_bytes()).splitlines() if path.is_file() else []
    entries = (line.partition("  ") for line in lines)
    return {(name, digest) for digest, _, name in entries if name and digest}


def _write_manifest(path: Path, entries: Collection[tuple[str, str]]) -> None:
    with atomic_output(path) as file:
        file.writelines(os.fsencode(f"{digest}  {name}\n") for name, digest in sorted(entries))
