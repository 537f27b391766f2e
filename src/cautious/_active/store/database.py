"""The SQLite file beside a model. It holds all that is needed to rebuild the model."""

import asyncio
import json
import sqlite3
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self

from .rows import row_key

#: The path of a database that has no file.
IN_MEMORY = Path(":memory:")
#: A release that changes the schema raises this, and must go on opening every earlier version.
VERSION = 2
_APPLICATION_ID = 0x43415554  # "CAUT"
#: The write-ahead log is truncated to this size after a large transaction.
_MAX_JOURNAL_BYTES = 2**24
#: A write waits this long for another program to release the database, and looks this often.
_LOCK_WAIT_SECONDS = 5.0
_LOCK_POLL_SECONDS = 0.01

#: `x`, `label`, `guess` (the model's prediction) and `note` are ASCII JSON, since a text may hold
#: NUL or a lone surrogate. A question's `doubt` is its priority in the review queue. The five
#: columns from `answer` on are a `PackedDecision`.
_SCHEMA_1 = f"""
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE base (part INTEGER PRIMARY KEY, bytes BLOB NOT NULL);
CREATE TABLE snapshots (checksum TEXT NOT NULL UNIQUE, position INTEGER);
CREATE TABLE decisions (id INTEGER PRIMARY KEY, x TEXT NOT NULL);
CREATE TABLE questions (
    id INTEGER PRIMARY KEY, doubt REAL, x TEXT NOT NULL,
    answer TEXT, reason TEXT, uncertainty REAL, weight REAL, scores BLOB
);
CREATE TABLE labels (
    position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, time REAL NOT NULL,
    source TEXT NOT NULL, in_base INTEGER NOT NULL, n_decided INTEGER NOT NULL,
    label TEXT NOT NULL, guess TEXT NOT NULL, note TEXT NOT NULL, x TEXT NOT NULL,
    answer TEXT, reason TEXT, uncertainty REAL, weight REAL, scores BLOB
);
CREATE TABLE history (time REAL NOT NULL, coverage REAL, error REAL, low REAL, high REAL);
PRAGMA application_id = {_APPLICATION_ID};
"""
#: A decision's `name` is the client's own id for it, and comes with the `response` that was sent.
#: `StoredLabel` describes the columns of the labels, `Draws` those of the draws and the trials,
#: and `EventLog` those of the events. A label's `key` is the `row_key` of its row.
_TO_SCHEMA_2 = """
ALTER TABLE decisions ADD COLUMN name TEXT;
ALTER TABLE decisions ADD COLUMN response TEXT;
ALTER TABLE questions ADD COLUMN name TEXT;
ALTER TABLE questions ADD COLUMN response TEXT;
CREATE UNIQUE INDEX decision_names ON decisions (name) WHERE name NOTNULL;
CREATE UNIQUE INDEX question_names ON questions (name) WHERE name NOTNULL;
ALTER TABLE labels ADD COLUMN method TEXT;
ALTER TABLE labels ADD COLUMN annotator TEXT;
ALTER TABLE labels ADD COLUMN probability REAL;
ALTER TABLE labels ADD COLUMN row_in_base INTEGER NOT NULL DEFAULT 0;
ALTER TABLE labels ADD COLUMN dropped TEXT NOT NULL DEFAULT '[]';
ALTER TABLE labels ADD COLUMN earlier TEXT NOT NULL DEFAULT '[]';
ALTER TABLE labels ADD COLUMN key TEXT;
UPDATE labels SET row_in_base = in_base, key = row_key(x), method = CASE source
    WHEN 'asked' THEN 'answer' WHEN 'drawn' THEN 'sample' WHEN 'sought' THEN 'picked'
    ELSE source END;
CREATE INDEX label_annotators ON labels (annotator);
CREATE INDEX label_keys ON labels (key);
CREATE TABLE draws (
    turn INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, number INTEGER NOT NULL UNIQUE,
    weight REAL NOT NULL, probability REAL NOT NULL, state TEXT NOT NULL, position INTEGER
);
CREATE INDEX draw_positions ON draws (position);
CREATE TABLE trials (
    id TEXT PRIMARY KEY, ood_score REAL NOT NULL, is_repeat INTEGER NOT NULL,
    answer TEXT NOT NULL, reason TEXT, uncertainty REAL NOT NULL, scores BLOB NOT NULL
);
CREATE TABLE events (
    position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL, label TEXT NOT NULL, x TEXT,
    confidence REAL, reason TEXT, ask INTEGER, risk REAL, evidence TEXT
);
CREATE INDEX event_ids ON events (id);
"""
#: A new database takes every step, and an older one those that it lacks.
_STEPS = _SCHEMA_1, _TO_SCHEMA_2


def database_path(model_path: str) -> Path:
    """Return where a model's labels are kept. Links to one model share one database."""
    if Path(model_path).is_symlink():
        model_path = str(Path(model_path).resolve())
    return Path(f"{model_path}.sqlite")


class Database:
    """One connection, for one thread at a time.

    Attributes
    ----------
    problem : str or None
        Why the latest write failed, until one succeeds.
    """

    def __init__(self, path: Path) -> None:
        if path != IN_MEMORY and not path.exists():
            path.touch(0o600)  # it holds users' texts
        self.path = path
        self.problem: str | None = None
        self._is_being_scrubbed = False
        self._connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self.execute = self._connection.execute
        self.executemany = self._connection.executemany
        self.rollback = self._connection.rollback
        self.close = self._connection.close
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    @classmethod
    def self_closing(cls, path: Path) -> Self:
        """Return a database that closes when it is freed."""
        database = cls(path)
        weakref.finalize(database, database.close)
        return database

    def __reduce__(self) -> tuple[Any, ...]:
        """A file is opened again, and a database in memory is copied."""
        contents = self._connection.serialize() if self.path == IN_MEMORY else None
        return self.self_closing, (self.path,), contents

    def __setstate__(self, contents: bytes) -> None:
        self._connection.deserialize(contents)

    def _open(self) -> None:
        is_new = not self.scalar("SELECT count(*) FROM sqlite_master")
        if not is_new:
            self._check_readable()
        self.execute("PRAGMA journal_mode = WAL")
        self.execute(f"PRAGMA journal_size_limit = {_MAX_JOURNAL_BYTES}")
        self.execute("PRAGMA synchronous = NORMAL")
        self.execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync outlasts no power cut
        self.execute("PRAGMA secure_delete = FAST")
        if steps := "".join(_STEPS[self.scalar("PRAGMA user_version") :]):
            script = f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {VERSION}; COMMIT;"
            self._connection.create_function("row_key", 1, lambda x: row_key(json.loads(x)))
            self._connection.executescript(script)

    def _check_readable(self) -> None:
        if self.scalar("PRAGMA application_id") != _APPLICATION_ID:
            raise ValueError(f"{self.path} is not a database that cautious wrote")
        version = self.scalar("PRAGMA user_version")
        if version > VERSION:
            raise ValueError(
                f"{self.path} has the newer schema {version}, and this release reads up to "
                f"{VERSION}; upgrade cautious"
            )

    def scalar(self, query: str, *parameters: Any) -> Any:
        """Return the first cell of a query's result, or None if it has no row."""
        row = self.execute(query, parameters).fetchone()
        return None if row is None else row[0]

    def never_block(self) -> None:
        """From now on, fail at once where another program has the lock. `writable` waits for it."""
        self.execute("PRAGMA busy_timeout = 0")

    def is_locked(self) -> bool:
        """Return whether another program is writing."""
        if self._is_being_scrubbed:
            return False
        try:
            self.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
        self.execute("ROLLBACK")
        return False

    @property
    def is_being_scrubbed(self) -> bool:
        return self._is_being_scrubbed

    async def writable(self) -> None:
        """Wait until a write may begin, or has had its time. Other tasks run meanwhile."""
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while self._is_being_scrubbed or (self.is_locked() and time.monotonic() < deadline):
            await asyncio.sleep(_LOCK_POLL_SECONDS)

    def transaction(self) -> "_Transaction":
        """Return a transaction, for `with`. It survives a kill, but perhaps not a power cut."""
        return _Transaction(self)

    @contextmanager
    def durable_transaction(self) -> Iterator[None]:
        """Run a transaction that is on the disk when it ends."""
        self.execute("PRAGMA synchronous = FULL")
        try:
            with self.transaction():
                yield
        finally:
            self.rollback()  # in case Ctrl-C kept the transaction from ending
            self.execute("PRAGMA synchronous = NORMAL")

    async def scrub(self) -> None:
        """Rewrite the file and empty its log, so that neither holds anything that was deleted.

        It works in a thread. Meanwhile the database can be read, but not written.
        """
        await self.writable()
        self._is_being_scrubbed = True
        try:
            await asyncio.to_thread(_scrub, self.path)
        finally:
            self._is_being_scrubbed = False

    def get_setting(self, name: str) -> Any:
        """Return a setting's value, or None if it was never set."""
        return json.loads(self.scalar("SELECT value FROM settings WHERE name = ?", name) or "null")

    def set_setting(self, name: str, value: Any) -> None:
        self.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))


class _Transaction:
    """A class, since a generator would add a tenth to the time of storing one decision."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def __enter__(self) -> None:
        if self._database.is_being_scrubbed:
            raise sqlite3.OperationalError("the database is being rewritten")
        try:
            self._database.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            self._database.problem = str(error)
            raise
        except KeyboardInterrupt:  # it may have begun, and `__exit__` will not run
            self._database.rollback()
            raise

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        try:
            if error is None:
                self._database.execute("COMMIT")
                self._database.problem = None
        except sqlite3.OperationalError as failure:
            error = failure
            raise
        finally:
            if isinstance(error, sqlite3.OperationalError):
                self._database.problem = str(error)
            self._database.rollback()  # which does nothing once it is committed


def _scrub(path: Path) -> None:
    with closing(sqlite3.connect(path, _LOCK_WAIT_SECONDS, isolation_level=None)) as connection:
        connection.execute("PRAGMA fullfsync = ON")
        connection.execute("VACUUM")
        is_blocked, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if is_blocked:
            raise sqlite3.OperationalError("another program is reading the database")
