"""Provenance of archives, which prevents mixing the outputs of different systems.

Archives stay plain Kaldi files; the provenance digest is in a hidden sidecar file. If that is
missing, or the archive has changed since, the provenance is empty and matches any system.
"""

from contextlib import suppress
from pathlib import Path

from kaldiplug.errors import InputError
from kaldiplug.io.output import atomic_output
from kaldiplug.io.specifier import Specifier


def write_provenance(wspecifier: str, provenance: str) -> None:
    """Record the system digest `provenance` for `wspecifier`, whose files must be closed."""
    for table in _list_table_files(wspecifier):
        with suppress(InputError, OSError), atomic_output(_get_sidecar_path(table)) as file:
            file.write(f"{_get_file_signature(table)} {provenance}\n".encode())


def read_provenance(rspecifier: str) -> str:
    """Return the provenance digest of `rspecifier`, or an empty string if it is unknown."""
    for table in _list_table_files(rspecifier):
        with suppress(OSError, ValueError):
            signature, provenance = _get_sidecar_path(table).read_text().split()
            return provenance if signature == _get_file_signature(table) else ""
    return ""


def require_provenance(rspecifier: str, expected: str, expected_source: str) -> None:
    """Raise InputError if the provenance of `rspecifier` is known and differs from `expected`.

    `expected_source` names the file that `expected` came from. An empty `expected` matches all.
    """
    if expected and read_provenance(rspecifier) not in ("", expected):
        raise InputError(
            f"{rspecifier}: these vectors come from another system than {expected_source}; "
            "make both with the same model, settings and back end"
        )


def _list_table_files(specifier: str) -> list[Path]:
    parsed = Specifier.parse(specifier)
    names = (name for name in (parsed.archive, parsed.script) if name and "|" not in name)
    return [Path(name).resolve() for name in names if name != "-" and Path(name).is_file()]


def _get_sidecar_path(table: Path) -> Path:
    return table.with_name(f".{table.name}.origin")  # hidden from recipes' globs, such as trans.*


def _get_file_signature(table: Path) -> str:
    status = table.stat()
    return f"{status.st_size}:{status.st_mtime_ns}"
