"""The stored labels, in the order in which they are learned. A correction keeps its position."""

import json
import time
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from .._active.label_log import Sampling
from .database import Database
from .decision_store import PackedDecision

#: Where a label came from. It is "asked" if its decision asked for it, "reported" if its decision
#: did not or it was sent because of the prediction, and "volunteered" if there was no decision.
#: For a row of a pool it is how the row was sampled. These names are stored.
LabelSource: TypeAlias = Literal["asked", "reported", "volunteered"] | Sampling

_BEYOND_ALL_POSITIONS = 2**62
#: Long jobs read this many labels at a time, and let requests be served in between.
_PAGE_SIZE = 128


class StoredLabel(NamedTuple):
    """A labelled text or record: one row of the table of labels."""

    position: int  # from 1 on. It is 0 until the label is stored
    id: str
    time: float
    source: LabelSource
    in_base: bool  # whether the base model has learned it, so that it is not replayed
    n_decided: int  # the decisions that were made since the label before
    label: Any  # a class, or for a tagger a list of tags
    prediction: Any  # the model's, just before it first learned this row
    #: Only for a row of a pool: its entry in the label log, if it has one, and under "given" the
    #: label as someone last wrote it in a file.
    note: Any
    x: Any
    decision: PackedDecision | None  # only if the source is "asked"

    @classmethod
    def blank(cls, id: str, x: Any, source: LabelSource, note: Any = None) -> Self:
        """Return one that is not stored, and has no label yet."""
        return cls(
            position=0,
            id=id,
            time=time.time(),
            source=source,
            in_base=False,
            n_decided=0,
            label=None,
            prediction=None,
            note=note,
            x=x,
            decision=None,
        )


class CalibrationSample(NamedTuple):
    label: Any
    prediction: Any
    weight: float


def label_set(label: Any) -> set[Any]:
    """Return the classes in a list of tags, in a single label, or in None."""
    if label is None:
        return set()
    return set(label) if type(label) is list else {label}


class LabelStore:
    """The table of labels. Change it only inside a transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def __len__(self) -> int:
        return self._database.scalar("SELECT count(*) FROM labels")

    @property
    def last_position(self) -> int:
        return self._database.scalar("SELECT max(position) FROM labels") or 0

    @property
    def withdrawn_ids(self) -> set[str]:
        """The ids of a pool's labels that were removed, which its file must not bring back."""
        return set(self._database.get_setting("undone") or ())

    def get(self, id: str) -> StoredLabel | None:
        matches = self._select("WHERE id = ?", id)
        return matches[0] if matches else None

    def pages(
        self, after: int = 0, until: int = _BEYOND_ALL_POSITIONS
    ) -> Iterator[list[StoredLabel]]:
        """Yield the labels after one position and up to another, a page at a time.

        Each page is read when it is asked for, so the store may change between pages.
        """
        condition = "WHERE position > ? AND position <= ? ORDER BY position LIMIT ?"
        while page := self._select(condition, after, until, _PAGE_SIZE):
            yield page
            after = page[-1].position

    def calibration_samples(self, n: int) -> Iterator[CalibrationSample]:
        """Yield the latest `n` labels that a decision asked for, or that were drawn at random."""
        query = (
            "SELECT label, guess, weight FROM labels WHERE source IN ('asked', 'drawn') "
            "AND guess != 'null' ORDER BY position DESC LIMIT ?"
        )
        for label, prediction, weight in self._database.execute(query, (n,)).fetchall():
            yield CalibrationSample(json.loads(label), json.loads(prediction), weight or 1.0)

    def position_before_recent(self, n: int, since: float) -> int:
        """Return the position before those of the last `n` labels that were given since a time."""
        query = "SELECT position, time FROM labels ORDER BY position DESC LIMIT ?"
        rows = self._database.execute(query, (n,))
        recent = [position for position, given_at in rows if given_at >= since]
        return min(recent) - 1 if recent else self.last_position

    def put(self, labels: Iterable[StoredLabel]) -> None:
        """Append the labels that have no position. One that has replaces what is there."""
        query = "REPLACE INTO labels VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)"
        self._database.executemany(query, map(_to_row, labels))

    def remove(self, stored: StoredLabel) -> int:
        """Delete a label, and add its count of decisions to that of the next label.

        Returns the count if there is no next label to take it, and else 0.
        """
        self._database.execute("DELETE FROM labels WHERE position = ?", (stored.position,))
        if stored.note:
            self._database.set_setting("undone", sorted(self.withdrawn_ids | {stored.id}))
        update = self._database.execute(
            "UPDATE labels SET n_decided = n_decided + ? "
            "WHERE position = (SELECT min(position) FROM labels WHERE position > ?)",
            (stored.n_decided, stored.position),
        )
        return 0 if update.rowcount else stored.n_decided

    def _select(self, condition: str, *parameters: Any) -> list[StoredLabel]:
        rows = self._database.execute(f"SELECT * FROM labels {condition}", parameters)
        return [_from_row(row) for row in rows]


def _to_row(stored: StoredLabel) -> tuple[Any, ...]:
    decision = stored.decision or [None] * len(PackedDecision._fields)
    return (
        stored.position or None,  # for which SQLite takes the next
        stored.id,
        stored.time,
        stored.source,
        stored.in_base,
        stored.n_decided,
        json.dumps(stored.label),
        json.dumps(stored.prediction),
        json.dumps(stored.note),
        json.dumps(stored.x),
        *decision,
    )


def _from_row(row: tuple[Any, ...]) -> StoredLabel:
    plain_cells = row[:6]
    json_cells = row[6:10]
    decision_cells = row[10:]
    values = json.loads(f"[{','.join(json_cells)}]")  # one call is quicker than four
    decision = None if decision_cells[0] is None else PackedDecision(*decision_cells)
    return StoredLabel._make((*plain_cells, *values, decision))
