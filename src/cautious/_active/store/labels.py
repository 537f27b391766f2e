"""The stored labels, in the order in which they are learned. A correction keeps its position."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from ..questions import Sampling
from .database import Database
from .decisions import PackedDecision
from .rows import row_key

#: How a label's row was chosen. The model's questions have their `Sampling`. Otherwise it is
#: "asked" if a client chose it among the decisions that asked, "reported" if its decision did not
#: ask or it was sent because of the prediction, "volunteered" if there was no decision, and
#: "imported" if a file had it. A label that no person gave is the "teacher"'s, however its row was
#: chosen. These names are stored.
LabelSource: TypeAlias = (
    Literal["asked", "reported", "volunteered", "imported", "teacher"] | Sampling
)
#: How a label is learned. `ModelManager` says what each does. These names are stored.
Method: TypeAlias = Literal[
    "sample", "picked", "selected", "reported", "volunteered", "answer", "weak"
]

_BEYOND_ALL_POSITIONS = 2**62
#: Long jobs read this many labels at a time, and let requests be served in between.
_PAGE_SIZE = 128
_N_COLUMNS = 22
_MAX_EARLIER = 100  # versions of one label, in case a client keeps changing it


class StoredLabel(NamedTuple):
    """A labelled text or record: one row of the table of labels."""

    position: int  # from 1 on. It is 0 until the label is stored
    id: str
    time: float
    source: LabelSource
    in_base: bool  # whether the base model has learned this label, so that it is not replayed
    n_decided: int  # the decisions that were made since the label before
    label: Any  # a class, or for a tagger a list of tags. It is None if its class was dropped
    prediction: Any  # the model's, just before it first learned this row
    #: Only for a row of a pool: its `Entry`, if it was asked about, and under "given" the label as
    #: someone last wrote it in a file.
    note: Any
    x: Any
    decision: PackedDecision | None  # only if the method is "answer"
    method: Method
    annotator: str | None = None
    probability: float | None = None  # with which its row was drawn at random, if it was
    row_in_base: bool = False  # whether the base has learned its row, under any label
    dropped: Sequence[Any] = ()  # the classes that were given, but have since been dropped
    earlier: Sequence[Any] = ()  # each [label, annotator, time] that it has replaced, oldest first

    @classmethod
    def blank(cls, id: str, x: Any, source: LabelSource, method: Method, note: Any = None) -> Self:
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
            method=method,
        )

    @property
    def given(self) -> Any:
        """The label with its dropped classes."""
        if not self.dropped:
            return self.label
        if self.label is None and len(self.dropped) == 1:
            return self.dropped[0]
        return [*(self.label or ()), *self.dropped]

    @property
    def is_by_person(self) -> bool:
        return self.source != "teacher" and self.label is not None

    def confirmed(self, annotator: str | None, given_at: float) -> Self:
        """Return it as another person's, so that it stays if either one's labels are undone."""
        earlier = [*self.earlier, [self.given, self.annotator, self.time]]
        return self._replace(annotator=annotator, time=given_at, earlier=earlier[-_MAX_EARLIER:])

    def corrected(self, label: Any, annotator: str | None, given_at: float) -> Self:
        """Return it with another label. The present one comes back if that is undone in bulk."""
        return self.confirmed(annotator, given_at)._replace(label=label, in_base=False, dropped=())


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

    @property
    def erased_ids(self) -> set[str]:
        """The ids of a pool's rows that were erased, about which nobody is asked again."""
        return set(self._database.get_setting("erased") or ())

    def note_withdrawn(self, labels: Iterable[StoredLabel]) -> None:
        if ids := {stored.id for stored in labels if stored.note}:
            self._database.set_setting("undone", sorted(self.withdrawn_ids | ids))

    def note_erased(self, labels: Iterable[StoredLabel]) -> None:
        if ids := {stored.id for stored in labels if stored.note}:
            self._database.set_setting("erased", sorted(self.erased_ids | ids))

    def get(self, id: str) -> StoredLabel | None:
        matches = self._select("WHERE id = ?", id)
        return matches[0] if matches else None

    def with_key(self, key: str) -> list[StoredLabel]:
        """Return the labels of every copy of a row, the latest last."""
        return self._select("WHERE key = ? ORDER BY time", key)

    def answers_for(self, X: Iterable[Any]) -> list[StoredLabel]:
        """Return any teacher's answers for these rows."""
        condition = "WHERE key = ? AND source = 'teacher'"
        return [stored for x in X for stored in self._select(condition, row_key(x))]

    def is_overruled(self, answer: StoredLabel) -> bool:
        """Return whether a person has labelled the row of a teacher's answer."""
        return any(stored.is_by_person for stored in self.with_key(row_key(answer.x)))

    def rows_with_ids(self, ids: Iterable[str]) -> dict[str, Any]:
        """Return the row of each of these ids that has a label."""
        query = "SELECT id, x FROM labels WHERE id IN (SELECT value FROM json_each(?))"
        rows = self._database.execute(query, (json.dumps(list(ids)),))
        return {id: json.loads(x) for id, x in rows}

    def count(self, condition: str) -> int:
        """Return how many labels meet a condition in SQL."""
        return self._database.scalar(f"SELECT count(*) FROM labels WHERE {condition}")

    def counts_by_annotator(self) -> dict[str | None, int]:
        """Return how many of the present labels each person gave, the most first."""
        query = "SELECT annotator, count(*) FROM labels GROUP BY annotator ORDER BY 2 DESC, 1"
        return dict(self._database.execute(query))

    def touched(self, annotator: str | None, since: float) -> list[StoredLabel]:
        """Return the labels that may have a version by an annotator, or anyone, since a time.

        A teacher's answers were paid for, so they are among them only if it is named.
        """
        condition = (
            "WHERE time >= ? AND (annotator = ? OR "
            "source != 'teacher' AND (? ISNULL OR earlier != '[]'))"
        )
        return self._select(condition, since, annotator, annotator)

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
        """Yield the latest `n` labels whose rows were drawn at random."""
        query = (
            "SELECT label, guess, weight FROM (SELECT label, guess, draws.weight, labels.position "
            "FROM labels LEFT JOIN draws USING (id) WHERE draws.position OR method = 'sample') "
            "WHERE guess != 'null' AND label != 'null' ORDER BY position DESC LIMIT ?"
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
        query = f"REPLACE INTO labels VALUES ({','.join('?' * _N_COLUMNS)})"
        self._database.executemany(query, map(_to_row, labels))

    def set_method(self, ids: Iterable[str], method: Method) -> None:
        query = "UPDATE labels SET method = ? WHERE id = ?"
        self._database.executemany(query, [(method, id) for id in ids])

    def remove(self, stored: StoredLabel) -> int:
        """Delete a label, and add its count of decisions to that of the next label.

        Returns the count if there is no next label to take it, and else 0.
        """
        self._database.execute("DELETE FROM labels WHERE position = ?", (stored.position,))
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
        stored.method,
        stored.annotator,
        stored.probability,
        stored.row_in_base,
        json.dumps(stored.dropped),
        json.dumps(stored.earlier),
        row_key(stored.x),
    )


def _from_row(row: tuple[Any, ...]) -> StoredLabel:
    first_cells, decision_cells, later_cells = row[:6], row[10:15], row[15:19]
    json_cells = *row[6:10], *row[19:21]
    *values, dropped, earlier = json.loads(f"[{','.join(json_cells)}]")  # quicker in one call
    decision = None if decision_cells[0] is None else PackedDecision(*decision_cells)
    return StoredLabel._make((*first_cells, *values, decision, *later_cells, dropped, earlier))
