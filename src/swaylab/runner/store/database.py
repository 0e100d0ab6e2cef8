"""The SQLite file of a results folder: its schema, its one writer, and its metadata."""

import hashlib
import json
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path, PurePath
from typing import Any, Generic, Self, TypeVar
from urllib.parse import quote

from filelock import FileLock, SoftFileLock, Timeout
from pydantic import BaseModel, Field, TypeAdapter
from typing_extensions import TypedDict

from swaylab.errors import InputError, StorageError
from swaylab.io.write import is_local
from swaylab.spec.schema import Design
from swaylab.wording import either, option

FORMAT = 4
FILE = "journal.sqlite"
_PART = 2**27  # bytes; SQLite holds at most a gigabyte in one value
_SCHEMA = (
    "CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE blobs (digest TEXT, part INTEGER, data BLOB, PRIMARY KEY (digest, part))",
    """CREATE TABLE runs (
        run INTEGER PRIMARY KEY, identity TEXT UNIQUE, condition TEXT, seed INTEGER, control TEXT,
        "values" TEXT, settings TEXT, phases TEXT, status TEXT, swept TEXT)""",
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
# A call is listed once in `calls`, under one run. This table holds the further runs that use it.
_SHARED = "shared (call INTEGER, run INTEGER, agent INTEGER, PRIMARY KEY (run, call)) WITHOUT ROWID"
# This view has a row for each call and each run that uses the call.
_USES = """uses AS SELECT id, run, agent, 0 AS borrowed FROM calls
    UNION ALL SELECT call, run, agent, 1 FROM shared"""


def address(path: PurePath) -> str:
    """Return SQLite's URI for a file. A Windows share's server goes in the path, not the host."""
    return f"file://{'' if path.as_posix().startswith('/') else '/'}{quote(path.as_posix(), '/:')}"


def how_to_fork(folder: Path) -> str:
    """Return advice for a folder that cannot be added to."""
    how = either(f"swaylab fork {folder} --round N --out NEW", "results.fork(N, out, {})")
    return f"To go on from round N: {how}"


class Database:
    """A Database is the SQLite file of a results folder, with at most one writer.

    On a network disk, neither a write-ahead log's shared memory nor `flock` can be trusted.

    There the file has a rollback journal, and its writer is whoever created the lock file.
    """

    def __init__(self, folder: Path, *, write: bool = False) -> None:
        self.folder = folder
        self.writing = write
        self._mutex = threading.RLock()
        self._local = is_local(folder)
        kind = FileLock if self._local else SoftFileLock
        self._lock = kind(folder / (".lock" if self._local else ".writer"), thread_local=False)
        path = folder / FILE
        if not write and not path.is_file():
            raise InputError(f"{folder} is not a results folder: it has no {FILE}.")
        try:
            with self._explained():
                self._open(path)
        except BaseException:
            self._release()
            raise

    def _claim(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            stale = "" if self._local else f" If that one has died, delete {self._lock.lock_file}."
            raise StorageError(
                f"{self.folder} is in use by another swaylab process. Wait for it, or choose "
                f"another folder with {option('out')}.{stale}"
            ) from None

    def _mode(self, path: Path) -> str:
        if self.writing:
            return "rwc"
        if not os.access(self.folder, os.W_OK):
            return "ro" if Path(f"{path}-wal").exists() else "ro&immutable=1"
        # Only a connection that may write can undo the half of a commit that a crash has left.
        return "rw" if Path(f"{path}-journal").exists() and self._writer_is_gone() else "ro"

    def _writer_is_gone(self) -> bool:
        with suppress(Timeout), self._lock.acquire(timeout=0):
            return True
        return False

    def _open(self, path: Path) -> None:
        if self.writing:
            self._claim()
        self._connection = sqlite3.connect(
            f"{address(path.resolve())}?mode={self._mode(path)}",
            uri=True,
            timeout=30,
            isolation_level=None,
            check_same_thread=False,
        )
        self._connection.row_factory = sqlite3.Row
        self._synced = True
        self.format = version = self.query("PRAGMA user_version")[0][0]
        if version > FORMAT:
            raise StorageError(
                f"{self.folder} is in results format {version}, from a newer swaylab; this one "
                f"reads up to {FORMAT}. Upgrade swaylab to open it."
            )
        if version == 0 and (not self.writing or self.query("SELECT 1 FROM sqlite_master")):
            raise InputError(f"{path} holds no swaylab results.")
        if version == 1 and self.writing:
            raise InputError(
                f"{self.folder} is in results format 1, which is read-only. "
                f"{how_to_fork(self.folder)}"
            )
        if self.writing:
            log = "WAL" if self._local else "DELETE"
            for pragma in ("page_size = 16384", f"journal_mode = {log}", "synchronous = FULL"):
                self.query(f"PRAGMA {pragma}")
        if version == 0:
            with self.transaction():
                for statement in _SCHEMA:
                    self.execute(statement)
            self.format = FORMAT
        self.execute("PRAGMA temp_store = MEMORY")
        if not self.query("SELECT 1 FROM sqlite_master WHERE name = 'shared'"):
            self.execute(f"CREATE {'' if self.writing else 'TEMP'} TABLE {_SHARED}")
            self.execute("CREATE INDEX shared_by_call ON shared (call)")
        self.execute(f"CREATE TEMP VIEW {_USES}")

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
        """Return all the rows that a statement gives."""
        with self._mutex, self._explained():
            return self._connection.execute(sql, values).fetchall()

    def execute(self, sql: str, values: Sequence[Any] = (), synced: bool = True) -> int:
        """Run a statement, and return the id of any new row. It commits unless in a `transaction`.

        Unless `synced`, it does not wait for the disk: a power cut can undo it, and a kill cannot.
        """
        with self._mutex, self._explained():
            connection = self._connection
            if synced != self._synced and self._local and not connection.in_transaction:
                connection.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
                self._synced = synced
            return connection.execute(sql, values).lastrowid or 0

    @contextmanager
    def transaction(self, synced: bool = True) -> Iterator[None]:
        """Commit all that is done within, or none of it."""
        with self._mutex:
            if self._connection.in_transaction:
                yield
                return
            try:
                self.execute("BEGIN IMMEDIATE" if self.writing else "BEGIN", synced=synced)
                yield
                self.execute("COMMIT")
            except BaseException:
                with suppress(sqlite3.Error):
                    self._connection.rollback()
                raise

    def get(self, key: str, default: Any = None) -> Any:
        """Return a value of the folder's metadata."""
        rows = self.query("SELECT value FROM meta WHERE key = ?", [key])
        return json.loads(rows[0][0]) if rows else default

    def set(self, key: str, value: Any) -> None:
        """Store a value of the metadata, as JSON."""
        self.execute("REPLACE INTO meta VALUES (?, ?)", [key, json.dumps(value)])

    def put(self, data: bytes) -> str:
        """Store bytes once, under their digest."""
        digest = hashlib.sha256(data).hexdigest()[:32]
        with self.transaction():
            if not self.query("SELECT 1 FROM blobs WHERE digest = ?", [digest]):
                for part, start in enumerate(range(0, len(data), _PART)):
                    piece = memoryview(data)[start : start + _PART]
                    self.execute("INSERT INTO blobs VALUES (?, ?, ?)", [digest, part, piece])
        return digest

    def blob(self, digest: str) -> bytes:
        """Return the bytes that `put` stored under a digest."""
        rows = self.query("SELECT data FROM blobs WHERE digest = ? ORDER BY part", [digest])
        if not rows:
            raise StorageError(f"{self.folder} is damaged: part of its journal is missing.")
        return b"".join(row[0] for row in rows)

    def close(self) -> None:
        """Close the file, and release the folder for other writers."""
        with self._mutex:
            if self.writing:  # leave one file, which can be copied or read anywhere
                with suppress(sqlite3.Error):
                    self._connection.execute("PRAGMA busy_timeout = 0")
                    self._connection.execute("PRAGMA journal_mode = DELETE")
            self._release()

    def _release(self) -> None:
        if hasattr(self, "_connection"):
            self._connection.close()
        self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


Value = TypeVar("Value")
TEMPLATES = "templates"  # the key under which the templates that were sent are stored


class MadeBy(StrEnum):
    """MadeBy names the command that made a results folder."""

    RUN = "run"
    FORK = "fork"
    AUDIT = "audit"
    IMPORT = "import"


class About(BaseModel):
    """About says what a results folder holds, and where the folder's study came from."""

    made_by: MadeBy | None = Field(default=None, alias="origin")
    name: str = "Results"
    base: str = ""  # where the study's relative paths start
    design: dict[str, Any] = Field(default_factory=lambda: Design().model_dump())
    files: dict[str, str] = {}  # a digest of each file that the study names
    warnings: list[str] = []
    defaults: dict[str, Any] = {}  # the defaults that the folder began with, by dotted key


class ModelRecord(TypedDict):
    """A ModelRecord lists the settings that a model was asked for in a role, and really applied."""

    role: str
    model: str
    answered_by: str | None
    asked: dict[str, Any]
    applied: dict[str, Any] | None
    differences: list[str]


class Sitting(TypedDict):
    """A Sitting is one occasion on which a job wrote to the folder."""

    date: str
    versions: dict[str, str]


class Ancestor(BaseModel):
    """An Ancestor is a folder from which a fork descends. Only a fork has a `source`."""

    models: list[ModelRecord] = []
    source: str | None = None
    round: int = 0
    changes: dict[str, str] = {}


class Compared(BaseModel):
    """Compared holds the original runs' outcomes, in the last round that their fork also has."""

    round: int
    rounds: dict[str, int] = {}  # by run, where the run is compared in a later round
    rows: list[tuple[int, str, str | None, dict[str, float | None]]]  # by run, topic and group


class ForkTerms(BaseModel):
    """ForkTerms record what a fork changed, and what the fork needs from its original."""

    source: str
    round: int
    changes: dict[str, str]
    original: dict[str, list[list[float | None]]]  # mean opinions, by run, round and topic
    reached: dict[str, dict[str, list[int]]] = {}  # by run, argument and round
    outcomes: Compared
    earlier: list[Ancestor] = []


class ImportTerms(BaseModel):
    """ImportTerms record where imported runs came from."""

    digest: str
    source: str
    notes: list[str]
    keep: list[str] = []
    scale: tuple[float, float] = (0, 1)  # the data's values for "against" and "for"


class AuditTerms(BaseModel):
    """AuditTerms record what a finished audit sampled."""

    topics: list[dict[str, Any]]
    tau: dict[str, float]  # by appraiser
    simulated: bool


class KeptAnalysis(BaseModel):
    """A KeptAnalysis stores a user's measures, so that they open without the user's code."""

    title: str
    measures: list[str]
    values: dict[str, dict[str, float]] = {}

    def add(self, run: int, topic: str, last_round: int, values: dict[str, float]) -> None:
        """Store the measures of one topic of one run.

        Args:
            run: The run's number.
            topic: The topic's name.
            last_round: The round in which the run ended when it was measured.
            values: Each measure's value, by name.
        """
        self.values[json.dumps([run, topic, last_round])] = values

    def of(self, run: int, topic: str, last_round: int) -> dict[str, float]:
        """Return the stored measures of one topic of one run, by name.

        Args:
            run: The run's number.
            topic: The topic's name.
            last_round: The run's last round. Measures taken with another last round are not
                returned.
        """
        return self.values.get(json.dumps([run, topic, last_round]), {})


class Stored(Generic[Value]):
    """Stored is an attribute of a journal that is kept as JSON, and validated when it is read.

    Args:
        key: The attribute's key in the journal's table of metadata.
        shape: The type that the value must have.
        absent: The value of the attribute in a journal that lacks the key.
    """

    def __init__(self, key: str, shape: Any, absent: object = None) -> None:
        self._key = key
        self._adapter: TypeAdapter[Value] = TypeAdapter(shape)
        self._absent = absent

    def __get__(self, database: Database, _: object = None) -> Value:
        return self._adapter.validate_python(database.get(self._key, self._absent))

    def __set__(self, database: Database, value: Value) -> None:
        database.set(self._key, self._adapter.dump_python(value, by_alias=True))
