"""How a model of events follows the event log, and how it is saved.

Such a model can take a verdict back and erase a row by itself, so there is one copy, which never
relearns. After a kill, the entries that its file lacks are replayed in their order.
"""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from ..._io.vectors import vector_lengths
from ..._loading import load
from ..._protocol import OnlineEventModel
from .event_log import LogEntry
from .inputs import InputFormat
from .manager import SaveSchedule
from .snapshots import file_checksum
from .tables import Tables


class EventManager:
    """Keeps a model in line with the event log, and saves it now and then.

    `model` has the log's entries up to `position`, which is None if its file is missing or has a
    row that was since erased.

    Attributes
    ----------
    live : OnlineEventModel
        The model. Nothing may change it while `saving_lock` is held.
    """

    is_relearning = False

    def __init__(self, model: OnlineEventModel, position: int | None, tables: Tables) -> None:
        self._database = tables.database
        self._log = tables.events
        self._snapshots = tables.snapshots
        self.live = model
        columns = {name: use for name, use in model._columns().items() if use != "unused"}
        self.input_format = InputFormat(columns, vectors=vector_lengths(model._columns()))
        self.saving_lock = asyncio.Lock()
        self._position = position  # None while the model has a row that the log lacks
        self._is_saved = position is not None
        self._schedule = SaveSchedule()

    async def start(self) -> None:
        self.catch_up()

    async def relearn(self) -> None:
        """There is never anything to relearn."""

    def catch_up(self) -> None:
        """Bring the model into line with the log."""
        if self._position is None:
            self._position = self._reload()
        for page in self._log.pages(self._position):
            for entry in page:
                self._replay(entry)
                self._position = entry.position
                self._is_saved = False

    def _replay(self, entry: LogEntry) -> None:
        """The model may have been fitted again on a row, or lack an old row or an old class."""
        if not self.live._has_row(entry.id):
            if entry.x is not None:
                self.live.add(entry.id, entry.x)
        elif entry.x is None and entry.label in (None, *self.live.classes_.tolist()):
            self.live.learn(entry.id, entry.label)

    def _reload(self) -> int:
        """Go back to the model's file, or else to the base, and return its position."""
        path = self._snapshots.path
        position = self._snapshots.position_of(file_checksum(str(path)))
        if position is None:
            model, position = self._snapshots.base(), self._log.base_position
        else:
            model = load(path)
        self.live = model.set_params(**self.live.get_params())
        self._is_saved = False
        return position

    @contextmanager
    def adding(self) -> Iterator[None]:
        """Let the body of the `with` add rows to the model and then to the log.

        The model comes first because each row's decision must see the rows before it. If the body
        fails, the next `catch_up` takes them back.
        """
        self._position = None
        self._is_saved = False
        yield
        self._position = self._log.last_position

    def erase(self, rows: Mapping[str, Any]) -> None:
        """Do what `erase_rows` does, once the log has lost these rows."""
        position, self._position = self._position, None
        self._is_saved = False
        erase_rows(self.live, rows)
        self._position = position

    async def update_checkpoint(self) -> None:
        if self._schedule.is_due():
            await self.save()

    async def replace_file(self) -> None:
        await self.save()

    async def save(self) -> None:
        async with self.saving_lock:
            if self._is_saved:
                return
            self.catch_up()
            assert self._position is not None
            try:
                with self._schedule.saving():
                    checksum = await asyncio.to_thread(self._snapshots.write_draft, self.live)
                    await self._database.writable()
                    self._snapshots.publish_draft(checksum, self._position)
                self._is_saved = True
            finally:
                self._snapshots.discard_draft()


def erase_rows(model: OnlineEventModel, rows: Mapping[str, Any]) -> None:
    """Erase rows from a model's history. `rows` has the record of each id, or None.

    A row that the model was fitted on has no id until it is added, so it is added first.
    """
    for id, record in rows.items():
        if record is not None and not model._has_row(id):
            with suppress(ValueError):  # a model that cannot read it does not hold it
                model.add(id, record)
        if model._has_row(id):
            model._erase(id)
