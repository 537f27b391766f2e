"""The model's file, the versions of it that the store knows, and the base."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..._io.sources import naming
from ..._loading import load
from ..._persistence.atomic import delete_draft
from ..._protocol import OnlineEventModel, OnlineTextClassifier
from ..._utils.messages import warn
from .database import Database

#: This many checksums of the model's file are kept, so that a file from a backup is known too.
_MAX_CHECKSUMS = 10_000
#: The base is stored in parts of this size, so that requests can be served between reads.
_BASE_PART_BYTES = 2**22


class SnapshotStore:
    """The model's file, the position in the label store of each version of it, and the base.

    A file and a database cannot change in one step. So a new file's checksum is committed with its
    position before it replaces the old file, and whichever is there after a kill is known.
    """

    def __init__(self, database: Database, path: Path) -> None:
        self.path = path
        self._database = database
        self._file_identity = _file_identity(path)
        self._draft_folder = path.with_name(f".{path.name}.draft")
        self._draft = self._draft_folder / "model"
        self.discard_draft()  # which a kill may have left

    def knows(self, checksum: str) -> bool:
        return bool(self._database.scalar("SELECT 1 FROM snapshots WHERE checksum = ?", checksum))

    def position_of(self, checksum: str) -> int | None:
        """Return how far a file has learned, or None if it is unknown or has been invalidated."""
        return self._database.scalar("SELECT position FROM snapshots WHERE checksum = ?", checksum)

    def register(self, checksum: str, position: int | None) -> None:
        cursor = self._database.execute(
            "REPLACE INTO snapshots VALUES (?, ?)", (checksum, position)
        )
        oldest_kept = (cursor.lastrowid or 0) - _MAX_CHECKSUMS
        self._database.execute("DELETE FROM snapshots WHERE rowid < ?", (oldest_kept,))

    def invalidate_from(self, position: int) -> None:
        """Mark every file that has learned the label at this position, which has changed."""
        query = "UPDATE snapshots SET position = NULL WHERE position >= ?"
        self._database.execute(query, (position,))

    def write_draft(self, model: OnlineTextClassifier | OnlineEventModel) -> str:
        """Save a model beside the model's file, and return its checksum. Any thread may call it."""
        with naming(str(self.path)):
            self._draft_folder.mkdir(0o700, exist_ok=True)
            model.save(self._draft)
        return file_checksum(str(self._draft))

    def publish_draft(self, checksum: str, position: int) -> None:
        """Put the draft in the model's place, unless another program has put a file there."""
        identity = _file_identity(self.path)
        if identity and identity != self._file_identity:
            warn(
                f"{self.path} was changed by another program, so it is not saved over; no label "
                "is lost, and a restart takes up the new file"
            )
            return
        with self._database.durable_transaction():
            self.register(checksum, position)
        self.put_draft_in_place()

    def put_draft_in_place(self) -> None:
        """Replace the model's file by a draft whose checksum is committed."""
        if self.path.exists():
            shutil.copymode(self.path, self._draft)
        try:
            os.replace(self._draft, self.path)
        except PermissionError as error:  # Windows replaces no such file
            problem = f"{error.strerror}; is it read-only, or open in another program?"
            raise PermissionError(error.errno, problem, str(self.path)) from None
        self._file_identity = _file_identity(self.path)

    def discard_draft(self) -> None:
        with suppress(OSError):
            delete_draft(self._draft)
        shutil.rmtree(self._draft_folder, ignore_errors=True)

    def forget_files(self) -> None:
        """Treat every earlier version of the model's file as another model."""
        self._database.execute("DELETE FROM snapshots")

    def set_base(self, model: OnlineTextClassifier | OnlineEventModel) -> None:
        """Replace the base. Call it inside a transaction."""
        self._database.execute("DELETE FROM base")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "base")
            model.save(path)
            with path.open("rb") as file:
                while part := file.read(_BASE_PART_BYTES):
                    self._database.execute("INSERT INTO base (bytes) VALUES (?)", (part,))

    @property
    def has_base(self) -> bool:
        return bool(self._database.scalar("SELECT count(*) FROM base"))

    def base(self, encoder: Any = None) -> Any:
        return load_base(list(self.base_parts()), encoder)

    def base_parts(self) -> Iterator[bytes]:
        """Yield the bytes of the base, for `load_base`."""
        for (part,) in self._database.execute("SELECT part FROM base ORDER BY part").fetchall():
            yield self._database.scalar("SELECT bytes FROM base WHERE part = ?", part)


def load_base(parts: list[bytes], encoder: Any) -> Any:
    """Return the model whose file has these bytes. Any thread may call it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "base")
        with path.open("wb") as file:
            file.writelines(parts)
        return load(path, encoder)


def _file_identity(path: Path) -> tuple[int, int, int] | None:
    """Return something that changes whenever the file does, or None if it is missing."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def file_checksum(path: str) -> str:
    """Return a file's SHA-256, or an empty string if it is missing."""
    if not Path(path).exists():
        return ""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
