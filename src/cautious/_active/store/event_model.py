"""A model of events with its label store. Each change of a label is a verdict in the event log."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from ..._io.table import quoted
from ..._protocol import OnlineEventModel
from ..loop import error_target
from .errors import StoreError, UnknownIdError
from .event_manager import EventManager, erase_rows
from .labelled_model import GivenLabel, LabelledModel, Record
from .labels import StoredLabel
from .tables import Tables


class LabelledEventModel(LabelledModel):
    """`position` is as for `EventManager`."""

    manager: EventManager

    def __init__(self, model: OnlineEventModel, position: int | None, tables: Tables) -> None:
        super().__init__(tables)
        self.manager = EventManager(model, position, tables)
        self.allowed_classes = [str(label) for label in self.classes]
        tables.draws.takes_only_answers = True

    @property
    def model(self) -> OnlineEventModel:
        return self.manager.live

    @property
    def classes(self) -> list[Any]:
        return list(self.model.classes_.tolist())

    async def ready(self) -> None:
        """Also wait until the model is not being saved, and has all that is in the log."""
        await super().ready()
        while self.manager.saving_lock.locked():
            async with self.manager.saving_lock:
                await super().ready()
        self.manager.catch_up()

    # Giving and withdrawing verdicts.

    def _check_classes(self, classes: Collection[Any]) -> None:
        """No new class gets past `allowed_classes`."""

    def _blank_label(self, id: str, item: GivenLabel) -> StoredLabel:
        if item.id is None:
            raise StoreError('a verdict needs the "id" of its event; post a new event to /decide')
        if event := self.tables.events.get(id):
            is_answer = event.ask and not item.is_volunteered
            blank = self._label_of_decision(id, event.x, is_answer=is_answer)
            return blank._replace(prediction=event.label)
        if self.model._has_row(id):  # which it was given before it was served
            return StoredLabel.blank(id, item.x or {}, "volunteered", "volunteered")
        raise UnknownIdError(f"no event has the id {quoted(id)}; post a new event to /decide")

    def _commit(
        self, new: list[StoredLabel], corrected: list[StoredLabel], confirmed: list[StoredLabel]
    ) -> None:
        tables = self.tables
        with tables.database.durable_transaction():
            tables.labels.put(confirmed + corrected + new)
            tables.events.add_verdicts({stored.id: stored.label for stored in corrected + new})
            if self._close_questions(new):
                tables.draws.settle(tables.labels.last_position, error_target(self.model))
        self.manager.catch_up()

    def _change(
        self,
        removed: Sequence[StoredLabel],
        replaced: Sequence[StoredLabel],
        *,
        trimmed: Sequence[StoredLabel] = (),
        reopens_draws: bool = False,
    ) -> None:
        verdicts = {stored.id: None for stored in removed}
        verdicts |= {stored.id: stored.label for stored in replaced}
        with self.tables.database.durable_transaction():
            self.tables.labels.put([*replaced, *trimmed])
            self._remove(removed, reopens_draws)
            self.tables.events.add_verdicts(verdicts)
        self.manager.catch_up()

    def _reopened_priority(self, id: str) -> float:
        event = self.tables.events.get(id)
        return event.risk if event else 0.0

    # Finding and erasing rows.

    def _other_records(self) -> Iterator[Iterable[Record]]:
        for page in self.tables.events.pages():
            yield (Record(entry.id, entry.x) for entry in page if entry.x is not None)

    async def erase(self, ids: Sequence[str]) -> None:
        await self.ready()
        tables = self.tables
        logged = tables.events.with_ids(ids)
        labels = [stored for id in ids if (stored := tables.labels.get(id))]
        decisions = [decided for id in ids if (decided := tables.decisions.get(id))]
        for id in ids:
            if id not in logged and not self.model._has_row(id) and not tables.labels.get(id):
                raise UnknownIdError(f"no record has the id {quoted(id)}")

        rows = {id: logged[id].x if id in logged else None for id in ids}
        base = tables.snapshots.base()
        erase_rows(base, rows)
        with tables.database.durable_transaction():
            self._delete(labels, decisions)
            for id in ids:  # a gap among the samples outlasts its question
                tables.draws.withdraw(id, reopens=False)
            tables.events.remove(ids)
            tables.snapshots.set_base(base)
            tables.snapshots.invalidate_from(0)
        self.manager.erase(rows)
