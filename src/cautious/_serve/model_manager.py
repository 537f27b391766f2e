"""The served model: how it takes rows, how it follows the label store, and how it is saved.

There are two copies. The *live* model decides, and learns each label as it comes. The *checkpoint*
only learns, a little later. No request waits for it, so it can be saved or copied in a thread
however large it is. The correction of a recent label replays the later labels from the checkpoint.
That of an older one starts from the *base*: the model before it learned any stored label, which the
database holds.
"""

import asyncio
import copy
import math
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from .._active.loop import learn_sampled
from .._active.renames import file_checksum
from .._io.sources import naming
from .._loading import load
from .._protocol import OnlineTextClassifier
from .._utils.messages import warn
from ..selective._results import Decision
from ..selective._rules import ShortlistRule
from .database import Database
from .decision_store import ClassIndex
from .label_store import LabelStore, StoredLabel

#: The checkpoint learns a label after this many later ones, or this many seconds. That is time
#: enough for most undos.
_LAG_LABELS = 100
_LAG_SECONDS = 20.0
#: It is saved after this many labels, which bound the next start's work, or this many seconds.
_SAVE_EVERY_LABELS = 1000
_SAVE_EVERY_SECONDS = 20.0
#: Saves lie this many times their duration apart, so that a large model leaves the disk free.
_SAVE_PAUSE_FACTOR = 20

#: The share of shortlists that should hold the true label.
_SHORTLIST_COVERAGE = 0.95
#: The rule for shortlists takes longer to find than a label to learn, so it lasts for this many.
_RULE_LIFETIME = 25

#: This many checksums of the model's file are kept, so that a file from a backup is known too.
_MAX_CHECKSUMS = 10_000
#: The base is stored in parts of this size, so that requests can be served between reads.
_BASE_PART_BYTES = 2**22

#: Of a decision that did not ask for its label, a model needs to know only that there was one.
_UNASKED = Decision(label=(), abstain=False, ask=False, uncertainty=0.0)


def has_learned(model: OnlineTextClassifier) -> bool:
    return getattr(model, "n_learned_", 0) > 0


def text_of(x: Any) -> str:
    """Return a text as it is, or all the strings of a record, one on each line."""
    if type(x) is str:
        return x
    return "\n".join(value for value in x.values() if type(value) is str)


def truncated(x: Any, length: int) -> Any:
    """Return a text, or a record, with at most `length` characters in any string."""
    if type(x) is str:
        return x[:length]
    return {name: value[:length] if type(value) is str else value for name, value in x.items()}


class InputFormat(NamedTuple):
    """Whether a model takes texts or records."""

    columns: dict[Any, str] | None  # the kind of each column, for a model of records
    #: A new model reads anything as a text, until its first label fixes the format.
    is_undecided: bool = False

    @classmethod
    def of(cls, model: OnlineTextClassifier) -> Self:
        if has_learned(model):
            return cls(getattr(model, "columns_", None))
        declared = model.columns or {}
        columns = {name: kind for name, kind in declared.items() if kind != "ignore"}
        return cls(columns or None, is_undecided=not columns)

    def convert(self, x: Any) -> Any:
        """Return a text or record as the model takes it.

        It accepts any row, since the format may have changed since the row was stored.
        """
        if self.columns:
            record = {_text_column(self.columns): x} if type(x) is str else x
            return dict.fromkeys(self.columns) | record
        if type(x) is str:
            return x
        if type(x.get("text")) is str and not self.is_undecided:
            return x["text"]
        return text_of(x)


def _text_column(columns: dict[Any, str]) -> Any:
    """Return the column that takes a bare text."""
    if "text" in columns:
        return "text"
    text_columns = [name for name, kind in columns.items() if kind == "text"]
    return text_columns[0] if text_columns else next(iter(columns))


def labels_learned(model: OnlineTextClassifier, labels: Sequence[StoredLabel]) -> list[set[Any]]:
    """Return the classes under which the model has learned each label's very row."""
    if not labels:
        return []
    input_format = InputFormat.of(model)
    return model._labels_learned([input_format.convert(stored.x) for stored in labels])


class ModelManager:
    """Keeps the live model in line with the label store, and saves it now and then.

    `model` has learned the stored labels up to `position`, which is None if it has learned a label
    that was since corrected.

    Attributes
    ----------
    live : OnlineTextClassifier
        The model that decides. Relearning replaces it with another object.
    input_format : InputFormat
        That of the live model.
    n_decided : int
        The decisions that were made since the latest label.
    """

    def __init__(
        self,
        model: OnlineTextClassifier,
        position: int | None,
        labels: LabelStore,
        snapshots: "SnapshotStore",
        class_index: ClassIndex,
    ) -> None:
        self._labels = labels
        self._snapshots = snapshots
        self._class_index = class_index

        self.live = model
        self.input_format = InputFormat.of(model)
        self.n_decided = 0
        self._live_position = position or 0
        self._shortlist_rule: ShortlistRule | None = None
        self._n_labels_since_rule = 0

        self._checkpoint = copy.copy(model)
        self._checkpoint_position = self._live_position
        self._checkpoint_lock = asyncio.Lock()

        # The first position whose label has changed since the live model learned it, and the first
        # that has changed since the present relearning began.
        self._first_stale = 0 if position is None else math.inf
        self._first_stale_meanwhile = math.inf

        self._is_saved = position is not None and snapshots.path.exists()
        self._saved_position = self._live_position
        self._saved_at = time.monotonic()
        self._save_duration = 0.0

    # The live model.

    @property
    def is_relearning(self) -> bool:
        return self._first_stale < math.inf

    def shortlist_rule(self) -> ShortlistRule:
        """Return the rule for the shortlists of the live model, which must not be a tagger."""
        if self._shortlist_rule is None or self._n_labels_since_rule >= _RULE_LIFETIME:
            self._shortlist_rule = self.live._controller()._shortlist_rule(_SHORTLIST_COVERAGE)
            self._n_labels_since_rule = 0
        return self._shortlist_rule

    def as_inputs(self, X: Sequence[Any]) -> list[Any]:
        """Return texts or records as the live model takes them."""
        return list(map(self.input_format.convert, X))

    async def encode_ahead(self, X: Sequence[Any]) -> None:
        """Do an encoder's slow work in a thread, so that the model then finds it done."""
        if self.live.encoder is not None and X:
            await asyncio.to_thread(self.live._encode_ahead, self.as_inputs(X))

    def note_decisions(self, n: int) -> None:
        self.n_decided += n
        self._is_saved = False

    def note_change(self, position: int) -> None:
        """Record that the label at a position was corrected or removed. `relearn` must follow."""
        self._first_stale = min(position, self._first_stale)
        self._first_stale_meanwhile = min(position, self._first_stale_meanwhile)
        self._is_saved = False

    def learn_new_labels(self) -> None:
        """Teach the live model the labels that have been added to the store."""
        # Rows that a new model has only decided on must not fix its format, since no replay could.
        model = self.live if has_learned(self.live) else copy.copy(self._checkpoint)
        try:
            for page in self._labels.pages(self._live_position):
                self._learn(model, page, is_replay=False)
                self._live_position = page[-1].position
                self._n_labels_since_rule += len(page)
                self._is_saved = False
        except BaseException:  # such as a MemoryError. The store is whole, so relearn from that
            self.note_change(self._live_position + 1)
            self._live_position = self._labels.last_position
            raise
        if model is not self.live:
            self._make_live(model)

    def _make_live(self, model: OnlineTextClassifier) -> None:
        model._adopt_traffic(self.live)
        self.live = model
        self.input_format = InputFormat.of(model)
        self._shortlist_rule = None

    def _learn(
        self, model: OnlineTextClassifier, labels: Sequence[StoredLabel], *, is_replay: bool
    ) -> None:
        """Teach a model some labels. A replay also moves its clocks, as the decisions did."""
        input_format = InputFormat.of(model)
        is_untrained = not has_learned(model)
        for stored in labels:
            if stored.in_base:
                continue
            if is_replay and stored.n_decided and not is_untrained:
                model._pass_decisions(stored.n_decided)
            x = stored.x if input_format.is_undecided else input_format.convert(stored.x)
            if stored.source == "asked" and stored.decision:
                model.learn(x, stored.label, self._class_index.unpack(stored.decision))
            elif stored.source == "reported":
                model.learn(x, stored.label, _UNASKED)
            elif stored.source == "volunteered":
                model.learn(x, stored.label, None)
            else:
                learn_sampled(model, x, stored.label, stored.source)
            if is_untrained:
                input_format = InputFormat(getattr(model, "columns_", None))
                is_untrained = False

    # Rebuilding it.

    async def start(self) -> None:
        """Learn the stored labels that the model's file lacks, and save it."""
        if self._labels.last_position > self._live_position:
            self.note_change(self._live_position + 1)
        await self.save()

    async def relearn(self) -> None:
        """Replace the live model by one that never met the labels that have since changed."""
        if not self.is_relearning:
            return
        async with self._checkpoint_lock:
            while self.is_relearning:
                self._first_stale_meanwhile = math.inf
                model, self._live_position = await self._rebuild()
                self._make_live(model)
                self._first_stale = self._first_stale_meanwhile

    async def private_copy(self) -> OnlineTextClassifier:
        """Return a model like the live one, which a slow job may have to itself."""
        await self.relearn()
        async with self._checkpoint_lock:
            model, _ = await self._rebuild()
            model._adopt_traffic(self.live)
            return model

    async def _rebuild(self) -> tuple[OnlineTextClassifier, int]:
        """Return a new model that has learned every stored label, and the last one's position."""
        if self._first_stale <= self._checkpoint_position:
            await self._reset_checkpoint()
        await self._advance_checkpoint()
        model = await asyncio.to_thread(copy.copy, self._checkpoint)
        position = await self._replay(
            model, self._checkpoint_position, self._labels.pages(self._checkpoint_position)
        )
        if has_learned(model):
            model._pass_decisions(self.n_decided)
        return model, position

    async def _reset_checkpoint(self) -> None:
        parts = []
        for part in self._snapshots.base_parts():
            parts.append(part)
            await asyncio.sleep(0)
        base = await asyncio.to_thread(load_base, parts, self.live.encoder)
        self._checkpoint = base.set_params(**self.live.get_params())
        self._checkpoint_position = 0

    async def _advance_checkpoint(self) -> None:
        start = self._checkpoint_position
        until = self._labels.position_before_recent(_LAG_LABELS, time.time() - _LAG_SECONDS)
        try:
            position = await self._replay(self._checkpoint, start, self._labels.pages(start, until))
        except BaseException:  # it has learned an unknown part, so only the base can be trusted
            self.note_change(0)
            raise
        self._checkpoint_position = position

    async def _replay(
        self, model: OnlineTextClassifier, position: int, pages: Iterator[list[StoredLabel]]
    ) -> int:
        """Teach a model the pages that follow `position`, and return its new position.

        Requests are served between pages, but not between finding no more pages and returning.
        """
        for page in pages:
            await self.encode_ahead([stored.x for stored in page if not stored.in_base])
            self._learn(model, page, is_replay=True)
            position = page[-1].position
            await asyncio.sleep(0)
        return position

    # Saving it.

    async def update_checkpoint(self) -> None:
        """Teach the checkpoint the labels that are no longer recent, and save it if that is due."""
        await self.relearn()
        async with self._checkpoint_lock:
            await self._advance_checkpoint()
            if self._is_save_due():
                self._checkpoint._adopt_traffic(self.live)
                await self._save(self._checkpoint, self._checkpoint_position)

    async def save(self) -> None:
        """Save all that has been learned. No request may be served meanwhile."""
        await self.relearn()
        async with self._checkpoint_lock:
            if not self._is_saved:
                model = self.live if has_learned(self.live) else self._checkpoint
                await self._save(model, self._live_position)

    def _is_save_due(self) -> bool:
        elapsed = time.monotonic() - self._saved_at
        if self._is_saved or elapsed < _SAVE_PAUSE_FACTOR * self._save_duration:
            return False
        n_unsaved = self._checkpoint_position - self._saved_position
        return elapsed >= _SAVE_EVERY_SECONDS or n_unsaved >= _SAVE_EVERY_LABELS

    async def _save(self, model: OnlineTextClassifier, position: int) -> None:
        self._saved_at = time.monotonic()
        self._is_saved = position >= self._live_position
        try:
            checksum = await asyncio.to_thread(self._snapshots.write_draft, model)
            if self._first_stale > position:  # one of its labels may have changed meanwhile
                self._snapshots.publish_draft(checksum, position)
                self._saved_position = position
        except BaseException:
            self._is_saved = False
            raise
        finally:
            self._snapshots.discard_draft()
            self._save_duration = time.monotonic() - self._saved_at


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

    def write_draft(self, model: OnlineTextClassifier) -> str:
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
        if identity:
            shutil.copymode(self.path, self._draft)
        os.replace(self._draft, self.path)
        self._file_identity = _file_identity(self.path)

    def discard_draft(self) -> None:
        shutil.rmtree(self._draft_folder, ignore_errors=True)

    def set_base(self, model: OnlineTextClassifier) -> None:
        """Replace the base, and forget every earlier snapshot. Call it inside a transaction."""
        self._database.execute("DELETE FROM snapshots")
        self._database.execute("DELETE FROM base")
        self.write_draft(model)
        with self._draft.open("rb") as file:
            while part := file.read(_BASE_PART_BYTES):
                self._database.execute("INSERT INTO base (bytes) VALUES (?)", (part,))
        self.discard_draft()

    def base_parts(self) -> Iterator[bytes]:
        """Yield the bytes of the base, for `load_base`."""
        for (part,) in self._database.execute("SELECT part FROM base ORDER BY part").fetchall():
            yield self._database.scalar("SELECT bytes FROM base WHERE part = ?", part)


def load_base(parts: list[bytes], encoder: Any) -> OnlineTextClassifier:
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
