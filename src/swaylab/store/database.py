"""The SQLite file of a results folder: its schema, its version, and its one writer."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any, Self

from filelock import FileLock, Timeout

from swaylab.errors import InputError, StorageError

FORMAT = 2
FILE = "journal.sqlite"
_SCHEMA = (
    "CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE blobs (digest TEXT, part INTEGER, data BLOB, PRIMARY KEY (digest, part))",
    """CREATE TABLE runs (
        run INTEGER PRIMARY KEY, identity TEXT UNIQUE, condition TEXT, seed INTEGER, control TEXT,
        "values" TEXT, settings TEXT, phases TEXT, status TEXT)""",
    "CREATE TABLE rounds (run INTEGER, round INTEGER, data BLOB, PRIMARY KEY (run, round))",
    """CREATE TABLE calls (
        id INTEGER PRIMARY KEY, key TEXT, run INTEGER, round INTEGER, agent INTEGER, purpose TEXT,
        role TEXT, model TEXT, attempt INTEGER, prompt TEXT, asked TEXT, sent REAL, status TEXT,
        reply TEXT, input_tokens INTEGER, output_tokens INTEGER, cost REAL, reserved REAL,
        answered_by TEXT, finish TEXT, logprobs TEXT, details TEXT, inherited INTEGER DEFAULT 0)""",
    "CREATE INDEX calls_by_key ON calls (key)",
    "CREATE INDEX calls_by_run ON calls (run)",
    f"PRAGMA user_version = {FORMAT}",
)


def address(path: PurePath, writing: bool) -> str:
    """SQLite's URI for a file. It wants a Windows share's server in the path, not as the host."""
    uri = path.as_uri()
    if uri.startswith("file:///"):
        return uri
    if writing:
        raise StorageError(
            f"{path.parent} is on a network disk, where SQLite can damage a journal. Choose a "
            "local folder with --out, and copy it there afterwards."
        )
    return uri.replace("file://", "file:////", 1)


class Database:
    def __init__(self, folder: Path, *, write: bool = False) -> None:
        self.folder = folder
        self._mutex = threading.RLock()
        self._lock = FileLock(folder / ".lock", thread_local=False) if write else None
        path = folder / FILE
        if not write and not path.is_file():
            raise InputError(f"{folder} is not a results folder: it has no {FILE}.")
        try:
            with self._explained():
                self._open(path)
        except BaseException:
            self._release()
            raise

    def _open(self, path: Path) -> None:
        if self._lock:
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(timeout=0)
            except Timeout:
                raise StorageError(
                    f"{self.folder} is in use by another swaylab process. Wait for it, or choose "
                    "another folder with --out."
                ) from None
        mode = "rwc" if self._lock else "ro"
        if not self._lock and not os.access(self.folder, os.W_OK):
            mode += "" if Path(f"{path}-wal").exists() else "&immutable=1"
        self._connection = sqlite3.connect(
            f"{address(path.resolve(), writing=bool(self._lock))}?mode={mode}",
            uri=True,
            timeout=30,
            isolation_level=None,
            check_same_thread=False,
        )
        self._connection.row_factory = sqlite3.Row
        self.format = version = self.query("PRAGMA user_version")[0][0]
        if version > FORMAT:
            raise StorageError(
                f"{self.folder} is in results format {version}, from a newer swaylab; this one "
                f"reads up to {FORMAT}. Upgrade swaylab to open it."
            )
        if version == 0 and (not self._lock or self.query("SELECT 1 FROM sqlite_master")):
            raise InputError(f"{path} holds no swaylab results.")
        if self._lock:
            for pragma in ("page_size = 16384", "journal_mode = WAL", "synchronous = FULL"):
                self.query(f"PRAGMA {pragma}")
        if version == 0:
            with self.transaction():
                for statement in _SCHEMA:
                    self.execute(statement)
            self.format = FORMAT

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            reason = getattr(error, "strerror", None) or str(error)
            if any(sign in reason for sign in ("full", "I/O", "space", "too large")):
                raise StorageError(
                    f"{self.folder} cannot be written ({reason}). What was stored is intact: "
                    "make room on the disk, then run the same command again."
                ) from error
            raise StorageError(f"{self.folder / FILE} cannot be used: {reason}.") from error

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[sqlite3.Row]:
        with self._mutex, self._explained():
            return self._connection.execute(sql, values).fetchall()

    def execute(self, sql: str, values: Sequence[Any] = ()) -> int:
        """Commits at once, unless inside `transaction`. Gives the id of a row that it inserts."""
        with self._mutex, self._explained():
            return self._connection.execute(sql, values).lastrowid or 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._mutex:
            if self._connection.in_transaction:
                yield
                return
            try:
                self.execute("BEGIN IMMEDIATE")
                yield
                self.execute("COMMIT")
            except BaseException:
                with suppress(sqlite3.Error):
                    self._connection.rollback()
                raise

    def close(self) -> None:
        with self._mutex:
            if self._lock:  # leave one file, which can be copied or read anywhere
                with suppress(sqlite3.Error):
                    self._connection.execute("PRAGMA busy_timeout = 0")
                    self._connection.execute("PRAGMA journal_mode = DELETE")
            self._release()

    def _release(self) -> None:
        if hasattr(self, "_connection"):
            self._connection.close()
        if self._lock:
            self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
