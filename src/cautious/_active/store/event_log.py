"""The rows and verdicts that a served model of events has been given, in their order.

A row's decision depends on the verdicts that came before it. So a correction or an undo is one more
entry, and nothing leaves the log unless it is erased.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from .database import Database

_PAGE_SIZE = 1000  # entries that long jobs read at a time
_EVENT_COLUMNS = "id, label, x, confidence, reason, ask, risk, evidence"


class DecidedEvent(NamedTuple):
    """A row, with what the model made of it on its arrival."""

    id: str
    label: Any  # the prediction
    x: dict[str, Any]
    confidence: float
    reason: str | None  # why it abstained
    ask: bool
    risk: float
    #: Only if it asked: the class that the "reasons" speak "for", each with its weight, and the
    #: "probabilities" of the classes.
    evidence: dict[str, Any] | None


class LogEntry(NamedTuple):
    """A row if it has an `x`. Otherwise a verdict, in which None takes an earlier one back."""

    position: int
    id: str
    label: Any
    x: dict[str, Any] | None


class DecisionCounts(NamedTuple):
    n_decided: int
    n_answered: int
    n_asked: int


class EventLog:
    """The table of events. Change it only inside a transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database

    @property
    def last_position(self) -> int:
        return self._database.scalar("SELECT max(position) FROM events") or 0

    @property
    def base_position(self) -> int:
        """The position up to which the base is taken to have the entries."""
        return self._database.get_setting("base_position") or 0

    def set_base_position(self, position: int) -> None:
        self._database.set_setting("base_position", position)

    def add_rows(self, events: Iterable[DecidedEvent]) -> None:
        query = f"INSERT INTO events ({_EVENT_COLUMNS}) VALUES (?,?,?,?,?,?,?,?)"
        self._database.executemany(query, map(_to_row, events))

    def add_verdicts(self, labels: Mapping[str, Any]) -> None:
        rows = [(id, json.dumps(label)) for id, label in labels.items()]
        self._database.executemany("INSERT INTO events (id, label) VALUES (?,?)", rows)

    def get(self, id: str) -> DecidedEvent | None:
        return self.with_ids([id]).get(id)

    def with_ids(self, ids: Collection[str]) -> dict[str, DecidedEvent]:
        """Return the rows that have any of these ids."""
        query = (
            f"SELECT {_EVENT_COLUMNS} FROM events "
            "WHERE id IN (SELECT value FROM json_each(?)) AND x NOTNULL"
        )
        rows = self._database.execute(query, (json.dumps(list(ids)),))
        return {row[0]: _from_row(row) for row in rows}

    def pages(self, after: int = 0) -> Iterator[list[LogEntry]]:
        """Yield the entries after a position. The log may change between pages."""
        query = (
            "SELECT position, id, label, coalesce(x, 'null') FROM events "
            f"WHERE position > ? ORDER BY position LIMIT {_PAGE_SIZE}"
        )
        while rows := self._database.execute(query, (after,)).fetchall():
            yield [
                LogEntry(position, id, json.loads(label), json.loads(x))
                for position, id, label, x in rows
            ]
            after = rows[-1][0]

    def counts(self, n_latest: int = -1) -> DecisionCounts:
        """Count all the decisions, or only the latest."""
        query = (
            "SELECT count(*), count(*) - count(reason), coalesce(sum(ask), 0) FROM "
            "(SELECT reason, ask FROM events WHERE x NOTNULL ORDER BY position DESC LIMIT ?)"
        )
        return DecisionCounts(*self._database.execute(query, (n_latest,)).fetchone())

    def remove(self, ids: Iterable[str]) -> None:
        """Delete rows with all their verdicts."""
        self._database.executemany("DELETE FROM events WHERE id = ?", [(id,) for id in ids])


def _to_row(event: DecidedEvent) -> tuple[Any, ...]:
    id, label, x, *figures, evidence = event
    return id, json.dumps(label), json.dumps(x), *figures, json.dumps(evidence)


def _from_row(row: tuple[Any, ...]) -> DecidedEvent:
    id, label, x, confidence, reason, ask, risk, evidence = row
    label, x, evidence = json.loads(f"[{label},{x},{evidence}]")  # quicker in one call
    return DecidedEvent(id, label, x, confidence, reason, bool(ask), risk, evidence)
