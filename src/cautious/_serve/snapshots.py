"""The model's file, and how far into the log of labels it has learned.

A file and a database cannot change in one step. So a new file's checksum is committed with its
position before the file takes the old one's place, and whichever is there after a kill is known.
The database also holds the *base*: the model before it learned any of the log.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._active.renames import checksum_of
from .._io.sources import naming
from .._loading import load
from .._utils.messages import warn
from .database import Database

_REMEMBERED = 10_000  # checksums, so that a file from a backup is known too
_PART = 2**22  # bytes of the base in a row


def _stamp_of(path: Path) -> tuple[int, ...] | None:
    found = path.stat() if path.exists() else None
    return found and (found.st_ino, found.st_size, found.st_mtime_ns)


class Snapshots:
    def __init__(self, database: Database, path: Path) -> None:
        self._database, self.path, self._stamp = database, path, _stamp_of(path)
        self._folder = path.with_name(f".{path.name}.draft")
        self._draft = self._folder / "model"
        self.discard()  # what a kill left

    def knows(self, checksum: str) -> bool:
        return bool(self._database.value("SELECT 1 FROM snapshots WHERE checksum = ?", checksum))

    def position_of(self, checksum: str) -> int | None:
        """None for a file that is unknown, or that learned a label which was since corrected."""
        return self._database.value("SELECT position FROM snapshots WHERE checksum = ?", checksum)

    def note(self, checksum: str, position: int | None) -> None:
        row = self._database.execute("REPLACE INTO snapshots VALUES (?, ?)", (checksum, position))
        oldest = (row.lastrowid or 0) - _REMEMBERED
        self._database.execute("DELETE FROM snapshots WHERE rowid < ?", (oldest,))

    def outdate(self, position: int) -> None:
        """The lesson at this position has changed."""
        query = "UPDATE snapshots SET position = NULL WHERE position >= ?"
        self._database.execute(query, (position,))

    def write_draft(self, model: Any) -> str:
        """Returns its checksum. It may run in any thread."""
        with naming(str(self.path)):
            self._folder.mkdir(0o700, exist_ok=True)
            model.save(self._draft)
        return checksum_of(str(self._draft))

    def publish(self, checksum: str, position: int) -> None:
        """Put the draft in the model's place, unless another program has put its own file there."""
        if (stamp := _stamp_of(self.path)) and stamp != self._stamp:
            warn(
                f"{self.path} was changed by another program, so it is not saved over; no label "
                "is lost, and a restart takes up the new file"
            )
            return
        with self._database.durably():
            self.note(checksum, position)
        if stamp:
            shutil.copymode(self.path, self._draft)
        os.replace(self._draft, self.path)
        self._stamp = _stamp_of(self.path)

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def set_base(self, model: Any) -> None:
        """Inside a transaction. Every earlier snapshot is forgotten."""
        self._database.execute("DELETE FROM snapshots")
        self._database.execute("DELETE FROM base")
        self.write_draft(model)
        with self._draft.open("rb") as file:
            parts = ((part,) for part in iter(lambda: file.read(_PART), b""))
            self._database.executemany("INSERT INTO base (bytes) VALUES (?)", parts)
        self.discard()

    def base_parts(self) -> Iterator[bytes]:
        for (part,) in self._database.execute("SELECT part FROM base ORDER BY part").fetchall():
            yield self._database.value("SELECT bytes FROM base WHERE part = ?", part)


def model_from(parts: list[bytes], encoder: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "base")).open("wb") as file:
            file.writelines(parts)
        return load(path, encoder)
