"""The SQLite file of a speaker database: its schema, transactions and erasure.

`secure_delete` zeroes the pages that a row frees, but not the stale copies that B-tree rebalancing
leaves in other pages. Every row therefore starts with a page of padding, which puts all its content
in overflow pages, and those are never copied. No index holds a name.
"""

import json
import os
import sqlite3
import stat
import threading
import unicodedata
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from weakref import finalize

from kaldiplug.errors import InputError
from kaldiplug.inference.batch import BatchError
from kaldiplug.io.keys import normalize_nfc
from kaldiplug.io.output import PRIVATE_FILE_MODE, PathLike
from kaldiplug.memo import get_or_compute
from kaldiplug.scoring.reliability import FRAMES_PER_SECOND

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"kpsd")
PAGE_BYTES = 4096
LOCK_TIMEOUT_SECONDS = 120
MAX_NAME_LENGTH = 500
NAME_BUCKET_COUNT = 256  # too few for a bucket to identify a name

# A changed speaker gets a new id, so the content of an id never changes. Arrays are little-endian.
SCHEMA = (
    "CREATE TABLE system (fingerprint TEXT NOT NULL) STRICT",
    """CREATE TABLE speakers (
        id INTEGER PRIMARY KEY AUTOINCREMENT, bucket INTEGER NOT NULL, padding BLOB,
        name TEXT, gender TEXT, frames REAL, distances BLOB, moments BLOB, codes BLOB) STRICT""",
    "CREATE INDEX speakers_by_bucket ON speakers (bucket)",
    """CREATE TABLE models (
        speaker_id INTEGER PRIMARY KEY REFERENCES speakers ON DELETE CASCADE, padding BLOB,
        weights BLOB, mean_vector BLOB) STRICT""",
    """CREATE TABLE recordings (
        id INTEGER PRIMARY KEY, speaker_id INTEGER REFERENCES speakers ON DELETE CASCADE,
        padding BLOB, source TEXT, digest TEXT, gender TEXT, frames REAL, distances BLOB,
        speech_frames BLOB, frame_codes BLOB, peak_frames BLOB, peak_bins BLOB, vector BLOB
    ) STRICT""",
    "CREATE INDEX recordings_by_speaker ON recordings (speaker_id)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)

# Closing any descriptor of a file releases this process's POSIX locks on it, so a new file is
# closed before any thread connects to it.
_CREATION_LOCK = threading.Lock()


class DatabaseError(BatchError):
    """The database as a whole cannot be used, so a batch cannot go on."""


class EmptyDatabaseError(DatabaseError):
    """No transaction has been committed to the file yet."""


@dataclass(frozen=True)
class SpeakerSummary:
    """An enrolled speaker. Fields are JSON keys.

    Attributes:
        name: The speaker's name.
        gender: "m" or "f", given or detected; None if the system uses none.
        seconds: The speech in the model.
        recordings: The file name or key of each recording.
    """

    name: str
    gender: str | None
    seconds: float
    recordings: tuple[str, ...]


@dataclass
class _Session:
    connection: sqlite3.Connection
    lock: threading.Lock = field(default_factory=threading.Lock)


class DatabaseFile:
    """The database at `path`. A nonempty `fingerprint` must be that of the database's system.

    Threads share one connection, and each process opens its own.
    """

    def __init__(self, path: PathLike, fingerprint: str = "") -> None:
        self.path, self._absolute_path = os.fspath(path), Path(path).absolute()
        self._fingerprint = fingerprint

    @contextmanager
    def open_transaction(self, *, writes: bool = False) -> Iterator[sqlite3.Connection]:
        """Yield the connection inside a transaction, which commits unless the block raises.

        With `writes` and a fingerprint, a missing database is created.
        """
        creates = writes and bool(self._fingerprint)
        try:
            session = get_or_compute(self, os.getpid(), lambda: self._connect(creates))
            with session.lock, session.connection as connection:
                connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                self._check_format(connection, creates)
                yield connection
        except sqlite3.Error as error:
            raise DatabaseError(f"{self.path}: {error}") from None

    def is_created(self) -> bool:
        """Return whether the file has any content."""
        return self._absolute_path.exists() and self._absolute_path.stat().st_size > 0

    def require_speaker_id(self, connection: sqlite3.Connection, name: str) -> int:
        """Return the id of the speaker `name`, in the transaction of `connection`."""
        if (speaker_id := find_speaker_id(connection, name)) is None:
            raise InputError(f"{self.path}: there is no speaker {name}")
        return speaker_id

    def _connect(self, creates: bool) -> _Session:
        path = self._absolute_path
        with _CREATION_LOCK:
            if creates and not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                os.close(os.open(path, os.O_CREAT, PRIVATE_FILE_MODE))
            if not path.is_file():
                raise DatabaseError(f"{self.path}: there is no such speaker database")
            connection = sqlite3.connect(
                f"{path.as_uri()}?mode=rw",
                timeout=LOCK_TIMEOUT_SECONDS,
                isolation_level=None,
                check_same_thread=False,
                uri=True,
            )
        session = _Session(connection)
        finalize(session, connection.close)
        for setting in (f"page_size = {PAGE_BYTES}", "secure_delete = ON", "foreign_keys = ON"):
            connection.execute(f"PRAGMA {setting}")
        connection.execute("PRAGMA synchronous = EXTRA")  # a commit survives a power failure too
        connection.execute("PRAGMA temp_store = MEMORY")
        return session

    def _check_format(self, connection: sqlite3.Connection, creates: bool) -> None:
        if not connection.execute("SELECT count(*) FROM sqlite_schema").fetchone()[0]:
            if not creates:
                raise EmptyDatabaseError(f"{self.path}: is empty; add a speaker first")
            if (mode := self._absolute_path.stat().st_mode) & stat.S_IRWXO:
                self._absolute_path.chmod(stat.S_IMODE(mode) & ~stat.S_IRWXO)
            for statement in SCHEMA:
                connection.execute(statement)
            connection.execute("INSERT INTO system VALUES (?)", (self._fingerprint,))
        application_id, version, journal_mode = (
            connection.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "journal_mode")
        )
        if application_id != APPLICATION_ID:
            raise DatabaseError(f"{self.path}: is not a kaldiplug speaker database")
        if version > FORMAT_VERSION:
            raise DatabaseError(f"{self.path}: a newer kaldiplug wrote it; upgrade to read it")
        if journal_mode == "wal":
            raise DatabaseError(
                f"{self.path}: uses a write-ahead log, which would keep removed speakers; set "
                "PRAGMA journal_mode = DELETE"
            )
        stored = connection.execute("SELECT fingerprint FROM system").fetchall()
        if self._fingerprint and stored != [(self._fingerprint,)]:
            raise DatabaseError(
                f"{self.path}: its speakers were enrolled by another system; use that system, or "
                "enrol them again in a new database"
            )


def normalize_name(name: str) -> str:
    """Return the speaker's `name` in NFC. Raises InputError unless it is one line of text."""
    has_controls = any(unicodedata.category(each) in ("Cc", "Cs", "Zl", "Zp") for each in name)
    if has_controls or not name.strip() or len(name) > MAX_NAME_LENGTH:
        raise InputError(
            f"a name must be one line of 1 to {MAX_NAME_LENGTH} characters, without control "
            f"characters, got {name[:60]!r}"
        )
    return normalize_nfc(name)


def compute_bucket(name: str) -> int:
    """Return the index key of the normalized `name`."""
    return zlib.crc32(name.encode()) % NAME_BUCKET_COUNT


def find_speaker_id(connection: sqlite3.Connection, name: str) -> int | None:
    """Return the id of the speaker `name` in the database of `connection`, or None."""
    name = normalize_name(name)
    query = "SELECT id FROM speakers WHERE bucket = ? AND name = ?"
    row = connection.execute(query, (compute_bucket(name), name)).fetchone()
    return int(row[0]) if row else None


def insert_row(connection: sqlite3.Connection, table: str, values: Mapping[str, object]) -> int:
    """Insert the padded row `values`, by column name, into `table`, and return its id."""
    columns, placeholders = ", ".join(values), ", ".join("?" * len(values))
    cursor = connection.execute(
        f"INSERT INTO {table} (padding, {columns}) VALUES (zeroblob({PAGE_BYTES}), {placeholders})",
        tuple(values.values()),
    )
    return cursor.lastrowid or 0


def delete_speaker(connection: sqlite3.Connection, speaker_id: int) -> None:
    """Delete the speaker `speaker_id`, with the model and the recordings."""
    connection.execute("DELETE FROM speakers WHERE id = ?", (speaker_id,))


def remove_speaker(database: PathLike, name: str) -> None:
    """Erase all data of the speaker `name` from the file `database`. It needs no system."""
    file = DatabaseFile(database)
    with file.open_transaction(writes=True) as connection:
        delete_speaker(connection, file.require_speaker_id(connection, name))


def list_speakers(database: PathLike) -> list[SpeakerSummary]:
    """Return the speakers of the file `database`, sorted by name. It needs no system."""
    query = """SELECT name, gender, frames, (SELECT json_group_array(source) FROM recordings
        WHERE speaker_id = speakers.id) FROM speakers"""
    with DatabaseFile(database).open_transaction() as connection:
        rows = sorted(connection.execute(query))
    return [
        SpeakerSummary(
            name, gender or None, round(frames / FRAMES_PER_SECOND, 1), tuple(json.loads(sources))
        )
        for name, gender, frames, sources in rows
    ]
