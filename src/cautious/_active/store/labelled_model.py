"""A model with its label store: giving, correcting and withdrawing labels, and erasing rows.

A change is validated, then committed, then learned. Only the methods that say so await, so each of
the others is atomic among a service's requests. `text_model` and `event_model` add how each kind
of model learns a change.
"""

import asyncio
import secrets
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from ..._io.table import quoted
from ..._utils.labels import sort_key
from ..._utils.messages import warn
from .class_changes import ClassSpellings, former_names
from .decisions import DecidedRow
from .errors import ConflictError, UnknownIdError
from .inputs import InputFormat
from .labels import StoredLabel, label_set
from .tables import Tables

LabelResult: TypeAlias = Literal["learned", "corrected", "unchanged", "removed"]

_N_OFFERED = 10_000  # questions that are remembered to have been offered


class GivenLabel(NamedTuple):
    """A label as someone gives it: with an id, with its row, or with both."""

    label: Any
    id: str | None = None
    x: Any = None
    annotator: str | None = None
    is_volunteered: bool = False  # it is sent because of the prediction
    time: float | None = None  # if it was not given just now


class Record(NamedTuple):
    """A text or record that one of the model's files holds."""

    id: str
    x: Any
    label: Any = None
    annotator: str | None = None


class Manager(Protocol):
    """Keeps a model in line with the store, and saves it now and then."""

    @property
    def input_format(self) -> InputFormat: ...

    @property
    def is_relearning(self) -> bool:
        """Whether the model has yet to take up a change, by `relearn`."""

    async def start(self) -> None:
        """Learn all that is stored, and that the model's file lacks."""

    async def relearn(self) -> None: ...

    async def update_checkpoint(self) -> None:
        """Save the model if that is due."""

    async def replace_file(self) -> None:
        """Replace the model's file by one that holds nothing that has been erased."""

    async def save(self) -> None:
        """Save all that has been learned. No request may be served meanwhile."""


class LabelledModel(ABC):
    """Changes the store and the model together.

    Attributes
    ----------
    allowed_classes : list of str or None
        If there is such a list, any other label is refused.
    """

    manager: Manager

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.allowed_classes: list[str] | None = None
        self._offered_ids: dict[str, None] = {}  # oldest first
        self._erasing_lock = asyncio.Lock()

    async def start(self) -> None:
        """Catch up with the store. A full disk does not keep the model from being used."""
        await self.manager.start()
        try:
            await self.manager.save()
            await self.finish_erasing()  # which a kill may have cut short
        except (OSError, sqlite3.OperationalError) as error:
            warn(f"the model's files cannot be brought up to date, but no label is lost: {error}")

    @property
    @abstractmethod
    def classes(self) -> list[Any]: ...

    @property
    def is_multilabel(self) -> bool:
        return False

    @property
    def n_unstored(self) -> int:
        """How many labels the model is known to have been trained on that the store lacks."""
        return 0

    def spellings(self) -> ClassSpellings:
        return ClassSpellings(self.classes, former_names(self.tables), self.allowed_classes)

    # Giving labels.

    def note_offered(self, ids: Iterable[str]) -> None:
        """Record that reviewers were offered these of a service's questions, as uncertain ones."""
        self._offered_ids |= dict.fromkeys(ids)
        if len(self._offered_ids) > 2 * _N_OFFERED:
            self._offered_ids = dict.fromkeys(list(self._offered_ids)[-_N_OFFERED:])

    async def give(self, given: Sequence[GivenLabel]) -> list[tuple[str, LabelResult]]:
        """Commit all the labels or none, and return each one's id and what became of it.

        New labels are learned at once. After a correction, the manager must relearn.
        """
        await self.ready()
        resolved = self._resolve(given)
        latest = {stored.id: stored for stored, _ in resolved}
        changed = {
            stored.id: latest[stored.id] for stored, result in resolved if result != "unchanged"
        }
        new = [stored for stored in changed.values() if not stored.position]
        corrected = [stored for stored in changed.values() if stored.position]
        confirmed = [
            stored
            for id, stored in latest.items()
            if id not in changed and stored != self.tables.labels.get(id)
        ]
        if changed or confirmed:
            self._commit(new, corrected, confirmed)
        return [(stored.id, result) for stored, result in resolved]

    async def ready(self) -> None:
        """Wait until the database can be written, and has every decision."""
        await self.tables.database.writable()
        self.tables.decisions.flush()

    def _resolve(self, given: Sequence[GivenLabel]) -> list[tuple[StoredLabel, LabelResult]]:
        """Return what each label would leave stored, in turn, or raise. Nothing is changed."""
        spellings = self.spellings()
        resolved: list[tuple[StoredLabel, LabelResult]] = []
        latest: dict[str, StoredLabel] = {}
        for item in given:
            id = item.id or f"v{secrets.token_hex(8)}"
            present = latest.get(id) or self.tables.labels.get(id)
            if present and present.source == "teacher":  # which stays, and is overruled
                id, item = f"v{id}", item._replace(x=present.x) if item.x is None else item
                present = latest.get(id) or self.tables.labels.get(id)
            stored = present or self._blank_label(id, item)
            if item.x is not None and item.x != stored.x:
                raise ConflictError(f"the id {quoted(id)} belongs to another text or record")
            if isinstance(item.label, list):
                label = sorted({spellings.resolve(tag) for tag in item.label}, key=sort_key)
            else:
                label = spellings.resolve(item.label)

            given_at = time.time() if item.time is None else item.time
            result: LabelResult = "unchanged"
            if present is None:
                stored = stored._replace(label=label, annotator=item.annotator, time=given_at)
                result = "learned"
            elif present.label is None or label_set(label) != label_set(present.label):
                stored = present.corrected(label, item.annotator, given_at)
                result = "corrected"
            elif item.annotator not in (None, present.annotator):
                stored = present.confirmed(item.annotator, given_at)
            latest[id] = stored
            resolved.append((stored, result))

        self._check_classes(spellings.classes)
        return resolved

    @abstractmethod
    def _check_classes(self, classes: Collection[Any]) -> None:
        """Raise a `StoreError` if the model cannot have all these classes."""

    @abstractmethod
    def _blank_label(self, id: str, item: GivenLabel) -> StoredLabel:
        """Return a blank label for an id that has none, or raise if it cannot have one."""

    def _label_of_decision(self, id: str, x: Any, *, is_answer: bool) -> StoredLabel:
        """Return a blank label for a decided row. It `is_answer` if it was asked for."""
        if not is_answer:
            return StoredLabel.blank(id, x, "reported", "reported")
        source: Literal["picked", "asked"] = "picked" if id in self._offered_ids else "asked"
        return StoredLabel.blank(id, x, source, "selected")

    @abstractmethod
    def _commit(
        self, new: list[StoredLabel], corrected: list[StoredLabel], confirmed: list[StoredLabel]
    ) -> None:
        """Store labels in one durable transaction, and tell the manager."""

    def _close_questions(self, labels: Iterable[StoredLabel]) -> set[str]:
        """Take any questions that labels answer out of the queue, and return their ids."""
        decided = filter(None, (self.tables.decisions.get(stored.id) for stored in labels))
        questions = {row.id: row.number for row in decided if row.is_question}
        self.tables.decisions.set_priorities(dict.fromkeys(questions.values()))
        return set(questions)

    # Withdrawing them. The manager must then relearn.

    async def withdraw(self, ids: Iterable[str]) -> None:
        """Remove all these labels or none, and reopen their questions unless those have expired."""
        await self.ready()
        labels = []
        for id in dict.fromkeys(ids):
            stored = self.tables.labels.get(id)
            if stored is None:
                raise UnknownIdError(f"no label has the id {quoted(id)}")
            labels.append(stored)
        self._check_forgettable(labels)
        self._change(labels, [], reopens_draws=True)

    async def withdraw_all(self, annotator: str | None, since: float | None) -> list[str]:
        """Take back the labels of one annotator, those since a time, or those that are both.

        A label that replaced another person's gives way to that one. Returns the ids.
        """

        def is_withdrawn(version: Sequence[Any]) -> bool:
            _, given_by, given_at = version
            return annotator in (None, given_by) and given_at >= (since or 0)

        await self.ready()
        removed, reverted, unconfirmed, trimmed = [], [], [], []
        for stored in self.tables.labels.touched(annotator, since or 0):
            # A file's label has the time at which the file was first opened, and is nobody's.
            n_of_file = 1 if stored.source == "imported" else 0
            if len(stored.earlier) < n_of_file:
                continue
            of_file, of_people = stored.earlier[:n_of_file], stored.earlier[n_of_file:]
            kept = [*of_file, *(version for version in of_people if not is_withdrawn(version))]
            if not is_withdrawn([stored.label, stored.annotator, stored.time]):
                trimmed.append(stored._replace(earlier=kept))
            elif not kept:
                removed.append(stored)
            elif (previous := self._reverted(stored, kept)).label == stored.label:
                unconfirmed.append(previous)
            else:
                reverted.append(previous)
        self._check_forgettable([*removed, *(stored for stored in reverted if stored.in_base)])
        self._change(removed, reverted, trimmed=[*trimmed, *unconfirmed])
        return [stored.id for stored in sorted([*removed, *reverted, *unconfirmed])]

    def _reverted(self, stored: StoredLabel, versions: list[Any]) -> StoredLabel:
        """Return a label as it was in the last of some versions, but for classes since dropped."""
        *earlier, (given, annotator, given_at) = versions
        former, in_use = former_names(self.tables), self.classes
        classes = given if type(given) is list else [given]
        dropped = [
            name for name in classes if former.get(str(name), "") is None and name not in in_use
        ]
        label = [name for name in classes if name not in dropped]
        return stored._replace(
            label=label if type(given) is list else next(iter(label), None),
            annotator=annotator,
            time=given_at,
            dropped=dropped,
            earlier=earlier,
        )

    def _check_forgettable(self, labels: Iterable[StoredLabel]) -> None:
        for stored in labels:
            if stored.row_in_base:
                raise ConflictError(
                    f"the model was trained on the label {quoted(stored.id)} before it came to "
                    "this store, and cannot forget it; correct the label, or train the model again "
                    "without that row"
                )

    @abstractmethod
    def _change(
        self,
        removed: Sequence[StoredLabel],
        replaced: Sequence[StoredLabel],
        *,
        trimmed: Sequence[StoredLabel] = (),
        reopens_draws: bool = False,
    ) -> None:
        """Remove some labels and replace others. Those `trimmed` change only in their history."""

    def _remove(self, labels: Sequence[StoredLabel], reopens_draws: bool) -> tuple[int, int]:
        """Delete labels inside a transaction.

        Returns the first position that changes, and the decisions that no later label counts.
        """
        tables = self.tables
        positions = [tables.labels.last_position + 1]
        n_decided = 0
        tables.labels.note_withdrawn(labels)
        # The last comes first, so that each passes its count of decisions to one that stays.
        for stored in sorted(labels, reverse=True):
            n_decided += tables.labels.remove(stored)
            decided = tables.decisions.get(stored.id)
            if decided:
                priority = self._reopened_priority(stored.id)
                tables.decisions.set_priorities({decided.number: priority})
            positions += stored.position, tables.draws.position_of(stored.id) or stored.position
            tables.draws.withdraw(stored.id, reopens=reopens_draws and decided is not None)
        return min(positions), n_decided

    @abstractmethod
    def _reopened_priority(self, id: str) -> float:
        """Return the priority of a question whose label is withdrawn."""

    # Finding and erasing rows.

    async def find(self, wanted: str, limit: int) -> list[Record]:
        """Return the first records whose id or content has some text, regardless of case."""
        wanted = wanted.casefold()
        found: dict[str, Record] = {}
        await self.ready()  # or it would miss the decisions that wait in memory

        async def search(records: Iterable[Record]) -> None:
            for record in records:
                values = record.x.values() if type(record.x) is dict else [record.x]
                parts = [record.id, *(str(value) for value in values if value is not None)]
                if any(wanted in part.casefold() for part in parts):
                    found.setdefault(record.id, record)
            await asyncio.sleep(0)

        for labels in self.tables.labels.pages():
            await search(Record(row.id, row.x, row.given, row.annotator) for row in labels)
            if len(found) >= limit:
                break
        for records in self._other_records():
            await search(records)
            if len(found) >= limit:
                break
        return list(found.values())[:limit]

    @abstractmethod
    def _other_records(self) -> Iterator[Iterable[Record]]:
        """Yield, a page at a time, the records that are held apart from the labels."""

    @abstractmethod
    async def erase(self, ids: Sequence[str]) -> str | None:
        """Delete records with any labels. They stay in the files until `finish_erasing`.

        Returns a warning if the model keeps something that it learned from one.
        """

    def _delete(
        self, labels: Sequence[StoredLabel], decisions: Sequence[DecidedRow]
    ) -> tuple[int, int]:
        """Erase labels and decisions inside a transaction, and return what `_remove` does."""
        tables = self.tables
        first_changed, n_decided = self._remove(labels, reopens_draws=False)
        for decided in decisions:  # one without a label may be a gap among the samples
            position = tables.draws.position_of(decided.id)
            first_changed = min(position or first_changed, first_changed)
            tables.draws.withdraw(decided.id, reopens=False)
            tables.decisions.remove(decided.number)
        tables.labels.note_erased(labels)
        tables.database.set_setting("n_to_scrub", self._n_to_scrub + 1)
        return first_changed, n_decided

    @property
    def _n_to_scrub(self) -> int:
        return self.tables.database.get_setting("n_to_scrub") or 0

    async def finish_erasing(self) -> None:
        """Rewrite the files, if any record has been erased since they last were."""
        database = self.tables.database
        async with self._erasing_lock:
            if n_erased := self._n_to_scrub:
                await self.manager.replace_file()
                await database.scrub()
                with database.transaction():
                    database.set_setting("n_to_scrub", self._n_to_scrub - n_erased)
