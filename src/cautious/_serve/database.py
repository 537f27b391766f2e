"""The SQLite file beside a model. It holds all that is needed to make the model again."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

APPLICATION = 0x43415554  # "CAUT"
#: A release that changes the schema raises this, and must go on opening every earlier version.
VERSION = 1
_LONGEST_JOURNAL = 2**24  # bytes, to which it is cut back after a large transaction

#: `x`, `label` and the like are ASCII JSON, since a text may hold NUL or a lone surrogate. The five
#: columns from `answer` on are a `Verdict`.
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
PRAGMA application_id = {APPLICATION};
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
        self.execute, self.executemany = self._connection.execute, self._connection.executemany
        self.close = self._connection.close
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        if is_used := self.value("SELECT count(*) FROM sqlite_master"):
            if self.value("PRAGMA application_id") != APPLICATION:
                raise ValueError(f"{self.path} is not a database that cautious wrote")
            if (version := self.value("PRAGMA user_version")) > VERSION:
                problem = f"has the newer schema {version}, and this release reads up to {VERSION}"
                raise ValueError(f"{self.path} {problem}; upgrade cautious")
        self.execute("PRAGMA journal_mode = WAL")
        self.execute(f"PRAGMA journal_size_limit = {_LONGEST_JOURNAL}")
        self.execute("PRAGMA synchronous = NORMAL")
        self.execute("PRAGMA secure_delete = FAST")
        if not is_used:
            self._connection.executescript(_SCHEMA)

    def value(self, query: str, *parameters: Any) -> Any:
        """The first cell, or None if there is no row."""
        row = self.execute(query, parameters).fetchone()
        return row and row[0]

    def transaction(self) -> sqlite3.Connection:
        """For `with`: all or nothing. It survives a kill, but perhaps not a power cut."""
        self.execute("BEGIN IMMEDIATE")
        return self._connection

    @contextmanager
    def durably(self) -> Iterator[None]:
        """A transaction that is on the disk when it ends."""
        self.execute("PRAGMA synchronous = FULL")
        try:
            with self.transaction():
                yield
        finally:
            self.execute("PRAGMA synchronous = NORMAL")

    def setting(self, name: str) -> Any:
        return json.loads(self.value("SELECT value FROM settings WHERE name = ?", name) or "null")

    def set(self, name: str, value: Any) -> None:
        self.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))
