"""The SQLite file beside a model. It holds all that is needed to rebuild the model."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

#: A release that changes the schema raises this, and must go on opening every earlier version.
VERSION = 1
_APPLICATION_ID = 0x43415554  # "CAUT"
#: The write-ahead log is truncated to this size after a large transaction.
_MAX_JOURNAL_BYTES = 2**24

#: `x`, `label`, `guess` (the model's prediction) and `note` are ASCII JSON, since a text may hold
#: NUL or a lone surrogate. A question's `doubt` is its priority in the review queue. The five
#: columns from `answer` on are a `PackedDecision`.
_SCHEMA = f"""
BEGIN;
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
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Database:
    """One connection, for one thread at a time."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            path.touch(0o600)  # it holds users' texts
        self.path = path
        self._connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self.execute = self._connection.execute
        self.executemany = self._connection.executemany
        self.close = self._connection.close
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        is_new = not self.scalar("SELECT count(*) FROM sqlite_master")
        if not is_new:
            self._check_readable()
        self.execute("PRAGMA journal_mode = WAL")
        self.execute(f"PRAGMA journal_size_limit = {_MAX_JOURNAL_BYTES}")
        self.execute("PRAGMA synchronous = NORMAL")
        self.execute("PRAGMA secure_delete = FAST")
        if is_new:
            self._connection.executescript(_SCHEMA)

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

    def transaction(self) -> sqlite3.Connection:
        """Begin a transaction, for `with`. It survives a kill, but perhaps not a power cut."""
        self.execute("BEGIN IMMEDIATE")
        return self._connection

    @contextmanager
    def durable_transaction(self) -> Iterator[None]:
        """Run a transaction that is on the disk when it ends."""
        self.execute("PRAGMA synchronous = FULL")
        try:
            with self.transaction():
                yield
        finally:
            self.execute("PRAGMA synchronous = NORMAL")

    def get_setting(self, name: str) -> Any:
        """Return a setting's value, or None if it was never set."""
        return json.loads(self.scalar("SELECT value FROM settings WHERE name = ?", name) or "null")

    def set_setting(self, name: str, value: Any) -> None:
        self.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))
